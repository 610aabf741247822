package conformance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/idemkit/idemkit/idem"
)

// storeStateCases go through the engine's state table, row by row.
var storeStateCases = []storeCase{
	{
		name: "Success",
		rule: "work that succeeded is replayed, only to its own caller, and never for a different request",
		run: func(p *storeProbe) {
			a, b := p.process(), p.process()
			a.do(storeOrder, storeReturns("alice's")).runs(1, idem.StateNone)
			b.retry(storeOrder).replays("alice's")
			b.retry(storeAltered(storeOrder)).refused(idem.ErrKeyReused)

			bobs := storeOrder
			bobs.Scope = "bob"
			b.do(bobs, storeReturns("bob's")).runs(1, idem.StateNone)
			a.retry(bobs).replays("bob's")
			a.retry(storeOrder).replays("alice's")
		},
	},
	{
		name: "InProgress",
		rule: "while an attempt runs, a duplicate neither runs nor counts as done",
		run: func(p *storeProbe) {
			a, b := p.process(), p.process()
			resume := a.pause(storeOrder, storeNothing)
			duplicate := b.retry(storeOrder, idem.WithRerun())
			duplicate.refused(idem.ErrInProgress)
			if d := idem.DispositionOf(duplicate.err); d != idem.Redeliver {
				p.Fatalf("the duplicate's disposition is %q; want %q", d, idem.Redeliver)
			}
			b.retry(storeAltered(storeOrder)).refused(idem.ErrKeyReused)
			resume(storeReturns("first")).runs(1, idem.StateNone)
			b.retry(storeOrder).replays("first")
		},
	},
	{
		name: "Renewal",
		rule: "work that outlasts its lease renews it, and does not run twice",
		run: func(p *storeProbe) {
			link := &storeLink{Store: p.store, swapped: make(chan struct{})}
			a, b := p.processOn(link, idem.WithLease(3*storeShortLease)), p.process()
			resume := a.pause(storeOrder, storeNothing)
			p.outlive(3 * storeShortLease)
			for start := time.Now(); ; {
				storeAwait(p, link.swapped, "a renewal")
				// On a slow machine even a renewed lease may have lapsed again by now.
				if o := b.retry(storeOrder); !errors.Is(o.err, idem.ErrOutcomeUnknown) || time.Since(start) > storePatience {
					o.refused(idem.ErrInProgress)
					break
				}
			}
			resume(storeReturns("first")).runs(1, idem.StateNone)
			b.retry(storeOrder).replays("first")
		},
	},
	{
		name: "RetryableFailure",
		rule: "work that failed runs again for the same request, and is told so",
		run: func(p *storeProbe) {
			a, b := p.process(), p.process()
			a.do(storeOrder, storeFails(errStoreWork)).fails()
			b.retry(storeAltered(storeOrder)).refused(idem.ErrKeyReused)
			resume := b.pause(storeOrder, storeNothing)
			a.retry(storeOrder).refused(idem.ErrInProgress)
			resume(storeReturns("second")).runs(2, idem.StateRetryable)
			a.retry(storeOrder).replays("second")
		},
	},
	{
		name: "FinalFailure",
		rule: "a permanent failure, or any failure after an irreversible step, is replayed",
		run: func(p *storeProbe) {
			a, b := p.process(), p.process()
			charge := storeOrder
			charge.Key = "charge"
			a.do(storeOrder, storeFails(idem.Permanent(errStoreWork))).fails()
			a.pause(charge, idem.Irreversible)(storeFails(errStoreWork)).fails()
			for _, req := range []idem.Request{storeOrder, charge} {
				o := b.retry(req)
				if o.refused(idem.ErrPermanent); !strings.Contains(o.err.Error(), errStoreWork.Error()) {
					p.Fatalf("%v; want the text %q", o, errStoreWork)
				}
				b.retry(storeAltered(req)).refused(idem.ErrKeyReused)
			}
		},
	},
	{
		name: "DeclaredUnknown",
		rule: "work that could not tell how it ended holds its key until an operator resolves it",
		run: func(p *storeProbe) {
			a, b := p.process(), p.process()
			a.do(storeOrder, storeFails(idem.Unknown(errStoreWork))).fails()
			b.retry(storeOrder).refused(idem.ErrOutcomeUnknown)
			b.retry(storeAltered(storeOrder)).refused(idem.ErrKeyReused)

			status, err := b.Inspect(p.Context(), idem.ID{Kind: idem.KindDo, Operation: storeOrder.Operation, Scope: storeOrder.Scope, Key: storeOrder.Key})
			if err != nil || status.State != idem.StateUnknown {
				p.Fatalf("Inspect = %v, %v; want %v", status.State, err, idem.StateUnknown)
			}
			if err := b.Resolve(p.Context(), status, idem.Result{State: idem.StateSuccess, Value: []byte(`"resolved"`)}); err != nil {
				p.Fatalf("Resolve: %v", err)
			}
			a.retry(storeOrder).replays("resolved")
		},
	},
	{
		name: "LapsedLease",
		rule: "work whose owner vanished is held, not rerun, and the owner can still complete it",
		run: func(p *storeProbe) {
			b := p.process()
			resume := p.vanish(storeOrder, storeNothing)
			b.retry(storeOrder).refused(idem.ErrOutcomeUnknown)
			b.retry(storeAltered(storeOrder)).refused(idem.ErrKeyReused)
			resume(storeReturns("late")).runs(1, idem.StateNone)
			b.retry(storeOrder).replays("late")
		},
	},
	{
		name: "Rerun",
		rule: "after a rerun has taken a key over, its first owner can neither overwrite nor free the record",
		run: func(p *storeProbe) {
			b := p.process(idem.WithRerun())
			for i, ending := range []storeWork{storeReturns("stale"), storeFails(errStoreWork)} {
				req := storeOrder
				req.Key = fmt.Sprint("k", i)
				resumeFirst := p.vanish(req, storeNothing)
				resumeSecond := b.pause(req, storeNothing)
				resumeFirst(ending)
				b.retry(req).refused(idem.ErrInProgress)
				resumeSecond(storeReturns("second")).runs(2, idem.StateUnknown)
				b.retry(req).replays("second")
			}
		},
	},
	{
		name: "IrreversibleIsNotRerun",
		rule: "work that vanished after an irreversible step is not rerun",
		run: func(p *storeProbe) {
			p.vanish(storeOrder, idem.Irreversible)
			p.process(idem.WithRerun()).retry(storeOrder).refused(idem.ErrOutcomeUnknown)
		},
	},
	{
		name: "Recover",
		rule: "a recover hook decides what becomes of an unknown outcome",
		run: func(p *storeProbe) {
			b := p.process()
			hook := func(verdict idem.Verdict) idem.Option {
				return idem.WithRecover(func(context.Context, idem.Attempt) (string, idem.Verdict, error) {
					return "recovered", verdict, nil
				})
			}
			p.vanish(storeOrder, storeNothing)
			b.retry(storeOrder, hook(idem.CannotTell)).refused(idem.ErrOutcomeUnknown)
			b.retry(storeOrder, hook(idem.Done)).replays("recovered")
			b.retry(storeOrder).replays("recovered")

			undone := storeOrder
			undone.Key = "undone"
			p.vanish(undone, storeNothing)
			b.do(undone, storeReturns("second"), hook(idem.NotDone)).runs(2, idem.StateUnknown)
		},
	},
	{
		name: "RetentionAndHold",
		rule: "a key is new again after its retention, or for an unknown outcome after its hold",
		run: func(p *storeProbe) {
			a, b := p.process(), p.process()
			held := storeOrder
			held.Key = "held"
			a.do(storeOrder, storeReturns("first"), idem.WithRetention(storeShortTTL), idem.WithHold(storeLongTTL)).runs(1, idem.StateNone)
			a.do(held, storeFails(idem.Unknown(errStoreWork)), idem.WithHold(storeShortTTL)).fails()
			p.outlive(storeShortTTL)
			b.do(storeAltered(storeOrder), storeReturns("new")).runs(1, idem.StateNone)
			b.do(storeAltered(held), storeReturns("new")).runs(1, idem.StateNone)
		},
	},
	{
		name: "ResultNotKept",
		rule: "work whose result is not kept still spends its key",
		run: func(p *storeProbe) {
			p.process(idem.WithMaxResult(4)).do(storeOrder, storeReturns("too long")).runs(1, idem.StateNone)
			p.process().retry(storeOrder).refused(idem.ErrResultNotKept)
		},
	},
	{
		name: "WritesDeliveredTwice",
		rule: "a write that is delivered twice does not stand in its own way",
		run: func(p *storeProbe) {
			a := p.processOn(&storeLink{Store: p.store, twice: true})
			a.do(storeOrder, storeFails(errStoreWork)).fails()
			a.pause(storeOrder, idem.Irreversible)(storeReturns("second")).runs(2, idem.StateRetryable)
			p.process().retry(storeOrder).replays("second")
		},
	},
	{
		name:  "FullStore",
		rule:  "on a full store old keys replay, new keys do not run, and running work spends its key",
		fills: true,
		run: func(p *storeProbe) {
			a, b := p.process(), p.process()
			small, large, fresh := storeOrder, storeOrder, storeOrder
			small.Key, large.Key, fresh.Key = "small", "large", "fresh"
			a.do(storeOrder, storeReturns("first")).runs(1, idem.StateNone)
			resumeSmall, resumeLarge := a.pause(small, storeNothing), a.pause(large, storeNothing)
			p.fill(p.T, p.store)

			b.retry(storeOrder).replays("first")
			o := b.retry(fresh)
			o.refused(idem.ErrStoreUnavailable)
			o.refused(idem.ErrStoreFull)

			resumeSmall(storeReturns("small")).runs(1, idem.StateNone)
			b.retry(small).replays("small")
			result := fmt.Sprintf("%x", storeNoise(30, 128<<10))
			resumeLarge(storeReturns(result)).runs(1, idem.StateNone)
			if o := b.retry(large); o.err == nil {
				o.replays(result)
			} else {
				o.refused(idem.ErrResultNotKept)
			}
		},
	},
}
