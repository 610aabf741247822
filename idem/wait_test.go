package idem_test

import (
	"context"
	"testing"
	"time"

	"github.com/idemkit/idemkit/idem"
)

// crowd has n calls wait in one process for an owner in another, and returns their store
// calls, not counting each one's own first attempt.
func crowd(t *testing.T, n int, ending error) (calls int64) {
	simulate(t, func(r *rig) {
		first := r.process().begin(takes(5*time.Second, "first", ending))
		p := r.process(idem.WithWait(time.Minute), idem.WithLogger(discard))
		var waiters []func() answer
		for range n {
			waiters = append(waiters, p.begin(takes(1111*time.Millisecond, "second", nil)))
		}
		want, runs := "first", int64(1)
		if first().err != nil {
			want, runs = "second", 2
		}
		for _, waiter := range waiters {
			r.want(waiter(), want, nil)
		}
		r.wantRuns(runs)
		calls = p.calls.Load() - 2*int64(n)
	})
	return calls
}

func TestAThousandWaitersCostNoMoreThanTen(t *testing.T) {
	for name, ending := range map[string]error{"success": nil, "failure": errWork} {
		t.Run(name, func(t *testing.T) {
			ten, thousand := crowd(t, 10, ending), crowd(t, 1000, ending)
			t.Logf("store calls: %d for 10 waiters, %d for 1,000", ten, thousand)
			if thousand > ten {
				t.Fail()
			}
		})
	}
}

func TestWaitersWakeAtOnceWhenTheOwnerIsLocal(t *testing.T) {
	simulate(t, func(r *rig) {
		p := r.process(idem.WithWait(time.Minute))
		began := time.Now()
		p.begin(takes(1234*time.Millisecond, "first", nil))
		other := p.begin(returns("second", nil))
		r.want(p.retry(), "first", nil)
		r.want(other(), "first", nil)
		equal(r, time.Since(began), 1234*time.Millisecond)
	})
}

func TestWaitingIsBounded(t *testing.T) {
	simulate(t, func(r *rig) {
		first := r.process().begin(takes(time.Minute, "first", nil))
		p := r.process()
		began := time.Now()
		patient := p.begin(returns("second", nil), idem.WithWait(time.Hour))
		r.want(p.retry(idem.WithWait(2*time.Second)), "", idem.ErrInProgress)
		equal(r, time.Since(began), 2*time.Second)

		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		_, err := idem.Do(ctx, p.Engine, order, returns("second", nil), idem.WithWait(time.Hour))
		wantError(r, err, idem.ErrInProgress)
		r.check(p.Close())
		r.want(patient(), "", idem.ErrInProgress)
		equal(r, time.Since(began), 3*time.Second)
		first()
	})
}

func TestAStoreThatHangsDoesNotProlongTheWait(t *testing.T) {
	simulate(t, func(r *rig) {
		first := r.process().begin(takes(time.Minute, "first", nil))
		p := r.process(idem.WithWait(time.Second))
		began := time.Now()
		waiter := p.begin(returns("second", nil))
		p.set(hang)
		r.want(waiter(), "", idem.ErrInProgress)
		equal(r, time.Since(began), time.Second)
		first()
	})
}

func TestWaitersLearnThatTheOwnerVanished(t *testing.T) {
	simulate(t, func(r *rig) {
		a, p := r.process(), r.process(idem.WithWait(time.Hour))
		first := a.begin(takes(2*lease, "first", nil))
		a.set(down)
		other := p.begin(returns("second", nil))
		p.once(nil, nil, down, down)
		r.want(p.retry(), "", idem.ErrOutcomeUnknown)
		r.want(other(), "", idem.ErrOutcomeUnknown)
		first()
	})
}
