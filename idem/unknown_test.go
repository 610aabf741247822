package idem_test

import (
	"context"
	"testing"
	"time"

	"github.com/idemkit/idemkit/idem"
)

func verdict(value string, v idem.Verdict, err error, after time.Duration) idem.Option {
	return idem.WithRecover(func(context.Context, idem.Attempt) (string, idem.Verdict, error) {
		time.Sleep(after)
		return value, v, err
	})
}

func TestAnUnknownOutcomeIsHeldAndRetriesDoNotLengthenTheHold(t *testing.T) {
	for cause, leave := range map[string]func(*rig){
		"crash": func(r *rig) { r.crash() },
		"said so": func(r *rig) {
			r.want(r.process().do(returns("", idem.Unknown(errWork))), "", idem.ErrOutcomeUnknown)
		},
	} {
		for policy, opts := range map[string][]idem.Option{
			"default":       nil,
			"cannot tell":   {verdict("", idem.CannotTell, nil, lease)},
			"hook fails":    {verdict("", idem.NotDone, errNetwork, 0)},
			"hook outranks": {idem.WithRerun(), verdict("", idem.CannotTell, nil, 0)},
		} {
			t.Run(cause+", "+policy, func(t *testing.T) {
				simulate(t, func(r *rig) {
					leave(r)
					ends := time.Now().Add(hold)
					p := r.process()
					for range 6 {
						r.want(p.retry(opts...), "", idem.ErrOutcomeUnknown)
						time.Sleep(retention)
					}
					r.wantLog("WARN", "outcome_unknown")
					equal(r, r.status().LifeLeft.Round(time.Second), time.Until(ends).Round(time.Second))
					time.Sleep(time.Until(ends))
					r.want(p.retry(opts...), "second", nil)
				})
			})
		}
	}
}

func TestRerunTellsTheAttemptAndSparesIrreversibleWork(t *testing.T) {
	simulate(t, func(r *rig) {
		r.crash()
		r.want(r.process().do(func(ctx context.Context) (string, error) {
			attempt, _ := idem.AttemptFrom(ctx)
			equal(r, attempt.Number, 2)
			return attempt.Previous.String(), nil
		}, idem.WithRerun()), "unknown", nil)
		r.wantLog("WARN", "rerun")
	})
	simulate(t, func(r *rig) {
		r.crash(idem.Irreversible)
		r.want(r.process().retry(verdict("", idem.CannotTell, nil, 0)), "", idem.ErrOutcomeUnknown)
		r.want(r.process().retry(idem.WithRerun()), "", idem.ErrOutcomeUnknown)
	})
}

func TestTheRecoverHooksAnswerStands(t *testing.T) {
	for name, tc := range map[string]struct {
		hook idem.Option
		want answer
		runs int64
	}{
		"done":     {verdict("found", idem.Done, nil, 2*lease), answer{"found", nil}, 1},
		"declined": {verdict("", idem.Done, idem.Permanent(errWork), 2*lease), answer{"", idem.ErrPermanent}, 1},
		"not done": {verdict("", idem.NotDone, nil, 2*lease), answer{"second", nil}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.crash(idem.Irreversible)
				recovery := r.process().begin(returns("second", nil), tc.hook)
				time.Sleep(lease + time.Second)
				r.want(r.process().retry(verdict("rival", idem.Done, nil, 0)), "", idem.ErrInProgress)
				r.want(recovery(), tc.want.value, tc.want.err)
				r.want(r.process().do(returns("third", nil)), tc.want.value, tc.want.err)
				r.wantRuns(tc.runs)
			})
		})
	}
}

func TestTheRecoverHookSeesTheAbandonedAttempt(t *testing.T) {
	simulate(t, func(r *rig) {
		var abandoned idem.Attempt
		r.crash(func(ctx context.Context) error { abandoned, _ = idem.AttemptFrom(ctx); return nil })
		r.want(r.process().retry(idem.WithRecover(func(_ context.Context, got idem.Attempt) (string, idem.Verdict, error) {
			equal(r, got, abandoned)
			return "found", idem.Done, nil
		})), "found", nil)
	})
}

func TestTheFirstOwnerCanCompleteDuringAndAfterARecovery(t *testing.T) {
	for name, hook := range map[string]idem.Option{
		"not done":    verdict("", idem.NotDone, nil, 5*time.Second),
		"done":        verdict("found", idem.Done, nil, 5*time.Second),
		"cannot tell": verdict("", idem.CannotTell, nil, 0),
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				a := r.process()
				first := a.begin(takes(lease+time.Second, "first", nil))
				a.set(down)
				time.Sleep(lease)
				recovery := r.process().begin(returns("second", nil), hook)
				a.set(nil)
				r.want(first(), "first", nil)
				if got := recovery(); name != "cannot tell" {
					r.want(got, "first", nil)
				}
				r.want(r.process().retry(), "first", nil)
				r.wantRuns(1)
			})
		})
	}
}

func TestARecoveryThatBreaksOffLeavesTheKeyUnknown(t *testing.T) {
	simulate(t, func(r *rig) {
		r.crash()
		p := r.process()
		equal(r, recovered(func() {
			p.retry(idem.WithRecover(func(context.Context, idem.Attempt) (string, idem.Verdict, error) { panic("boom") }))
		}), "boom")
		equal(r, r.status().State, idem.StateUnknown)

		p.once(nil, nil, nil, loseReply, down) // the claim that follows "not done" is in doubt
		r.want(p.retry(verdict("", idem.NotDone, nil, 0)), "", idem.ErrStoreUnavailable)
		time.Sleep(time.Second)
		equal(r, []any{r.status().State, r.status().Attempt}, []any{idem.StateUnknown, 1})
		r.wantRuns(1)
	})
}

func TestAnAttemptAfterALostRecoveryHasALiveContext(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.process()
		first := a.begin(takes(lease+5*time.Second, "", errWork))
		a.set(down)
		time.Sleep(lease)
		second := r.process().begin(func(ctx context.Context) (string, error) { return "second", ctx.Err() }, verdict("", idem.CannotTell, nil, lease))
		a.set(nil)
		first()
		r.want(second(), "second", nil)
	})
}

func TestAResentUnknownDoesNotUndoARelease(t *testing.T) {
	simulate(t, func(r *rig) {
		a, b := r.process(), r.process()
		a.once(nil, loseReply)
		a.do(returns("", idem.Unknown(errWork)))
		r.check(b.Resolve(r.Context(), r.status(), idem.Result{State: idem.StateRetryable}))
		r.check(a.Close())
		r.want(b.retry(), "second", nil)
	})
}

func TestARecoveryDoesNotUndoAWithdrawal(t *testing.T) {
	simulate(t, func(r *rig) {
		a := r.process()
		a.once(loseReply)
		a.set(down)
		r.want(a.do(returns("first", nil)), "", idem.ErrStoreUnavailable)
		time.Sleep(lease)
		second := r.process().begin(returns("second", nil), verdict("", idem.CannotTell, nil, 5*time.Second))
		a.set(nil)
		r.want(second(), "second", nil)
	})
}
