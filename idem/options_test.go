package idem_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/backend/memory"
	"github.com/idemkit/idemkit/idem"
)

func wantText(tb testing.TB, err error, text string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		tb.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestBadConfigurationNamesTheOption(t *testing.T) {
	simulate(t, func(r *rig) {
		_, err := idem.New(nil)
		wantText(r, err, "store is nil")
		_, err = idem.New((*memory.Store)(nil))
		wantText(r, err, "store is nil")
		for text, opt := range map[string]idem.Option{
			"WithLease: got 30ns":    idem.WithLease(30),
			"WithRetention: got -1h": idem.WithRetention(-time.Hour),
			"WithHold: got 0s":       idem.WithHold(0),
			"WithMaxResult":          idem.WithMaxResult(1 << 30),
			"WithMaxJobs":            idem.WithMaxJobs(0),
			"WithPrefix":             idem.WithPrefix(""),
			"WithLogger":             idem.WithLogger(nil),
			"WithSealing: key 2":     idem.WithSealing(oldKey, []byte("password")),
			"pass it to idem.Do":     idem.WithSubmitToken(),
			"Option is empty":        {},
		} {
			_, err := idem.New(r.store, opt)
			wantText(r, err, text)
		}

		p := r.process()
		wantText(r, p.retry(idem.WithPrefix("x")).err, "pass it to idem.New")
		wantText(r, p.retry(idem.WithRecover(func(context.Context, idem.Attempt) (int, idem.Verdict, error) { return 0, idem.Done, nil })).err, "result type, string")
		_, err = idem.Do(r.Context(), nil, order, returns("", nil))
		wantText(r, err, "idem.New")
		equal(r, p.calls.Load(), 0)
	})
}

func TestAnOperationsSettingsLeaveTheEngineAlone(t *testing.T) {
	simulate(t, func(r *rig) {
		p := r.process()
		p.do(returns("", idem.Unknown(errWork)), idem.WithRetention(time.Hour))
		equal(r, r.status().LifeLeft, 7*time.Hour)
		time.Sleep(7 * time.Hour)
		p.retry()
		equal(r, r.status().LifeLeft, retention)
	})
}
