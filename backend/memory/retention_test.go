package memory_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/backend/memory"
	"github.com/idemkit/idemkit/idem"
)

func TestKeyIsNewAfterADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine, err := idem.New(memory.New())
		if err != nil {
			t.Fatal(err)
		}
		runs := 0
		count := func(context.Context) (int, error) { runs++; return runs, nil }

		for _, want := range []int{1, 1, 2} { // at 0, 13 and 26 hours
			got, err := idem.Do(t.Context(), engine, idem.Request{Operation: "count", Key: "k"}, count)
			if got != want || err != nil {
				t.Fatalf("got %d, %v; want %d", got, err, want)
			}
			time.Sleep(13 * time.Hour)
		}
	})
}
