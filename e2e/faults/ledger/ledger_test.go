package ledger

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestReadMergesFilesAndSkipsOnlyATornLastLine(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	var writers [2]*Writer
	for i := range writers {
		w, err := Create(dir)
		must(err)
		defer w.Close()
		writers[i] = w
	}
	want := []int64{1, 2, 3, 4}
	for _, request := range want {
		for before := Now(); Now() == before; { //nolint:revive // some clocks tick only every microsecond
		}
		writers[request%2].Add(Event{Kind: Start, Request: request})
	}
	_, err := writers[0].file.WriteString(`{"kind":"eff`)
	must(err)

	events, err := Read(dir)
	must(err)
	var got []int64
	for _, e := range events {
		got = append(got, e.Request)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}

	writers[0].Add(Event{Kind: End})
	if _, err := Read(dir); err == nil {
		t.Error("a damaged line in the middle of a file was accepted")
	}
}
