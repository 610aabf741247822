package idem_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/idem"
)

func TestAJobOutlivesItsCallerAndCloseDrainsIt(t *testing.T) {
	simulate(t, func(r *rig) {
		p := r.process()
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		r.check(idem.Start(ctx, p.Engine, order, func(ctx context.Context) (string, error) {
			time.Sleep(20 * time.Second)
			return idem.Do(ctx, p.Engine, idem.Request{Operation: "step", Key: "k"}, returns("first", ctx.Err()))
		}))
		equal(r, r.status().State, idem.StateProcessing)
		wantError(r, idem.Start(ctx, p.Engine, order, returns("second", nil)), idem.ErrInProgress)
		r.check(p.Close())
		r.want(r.process().retry(), "first", nil)
		r.check(idem.Start(r.Context(), r.process().Engine, order, returns("second", nil)))
	})
}

func TestJobsAreBoundedAndDuplicatesNeedNoSlot(t *testing.T) {
	simulate(t, func(r *rig) {
		p := r.process(idem.WithMaxJobs(1))
		start := func(key string) error {
			return idem.Start(r.Context(), p.Engine, idem.Request{Operation: "o", Key: key}, takes(time.Second, "", nil))
		}
		r.check(start("a"))
		wantError(r, start("a"), idem.ErrInProgress)
		wantError(r, start("b"), idem.ErrBusy)
		time.Sleep(2 * time.Second)
		p.once(nil, down, down)
		wantError(r, start("b"), idem.ErrStoreUnavailable)
		r.check(start("b"))
		r.check(start("a"))
	})
}

func TestCloseCancelsJobsThatTakeTooLong(t *testing.T) {
	simulate(t, func(r *rig) {
		p := r.process()
		r.check(idem.Start(r.Context(), p.Engine, order, untilCancelled))
		if err := p.Close(); err == nil || !strings.Contains(err.Error(), "1 jobs cancelled, 0 outcomes") {
			r.Fatalf("Close returned %v", err)
		}
		equal(r, r.status().State, idem.StateRetryable)
	})
}

func TestAJobsPanicIsLoggedAndRetryable(t *testing.T) {
	simulate(t, func(r *rig) {
		p := r.process()
		r.check(idem.Start(r.Context(), p.Engine, order, func(context.Context) (string, error) { panic("boom") }))
		synctest.Wait()
		r.wantLog("ERROR", "panic")
		r.want(p.retry(), "second", nil)
	})
}
