package idem

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// A Call is a request as a transport puts it to [Engine.Begin].
type Call struct {
	ID          ID
	Fingerprint Fingerprint

	// Recover, if set, is asked about an unknown outcome, with a context for [AttemptFrom].
	// A result in [StateSuccess] or [StateFinal] is stored and replayed, [StateRetryable]
	// lets the work run, and anything else, or an error, keeps the key held.
	Recover func(ctx context.Context) (Result, error)

	// Detach makes the work's context keep the caller's values and deadline, but ignore its
	// cancellation.
	Detach bool

	// Background allows [Claim.Go]. The claim takes one of the engine's job slots, and the
	// work's context keeps only the caller's values.
	Background bool

	// Method and Path appear in the logs, if set.
	Method, Path string

	request *Request // set by Do
}

// Begin puts a call to the state machine. It is the way in for transports; applications use
// [Do]. It returns one of three things:
//
//   - a claim: run the work with [Claim.Context], and call [Claim.Finish] however it ends;
//   - no claim and a result, in [StateSuccess] or [StateFinal]: replay it;
//   - an error: a refusal, or that of a context that had ended.
//
// Begin keeps none of call's strings, and the result's bytes belong to the caller. A store
// call that is under way ends at ctx's deadline or the store timeout, but is not cancelled:
// that would only put the claim in doubt.
func (e *Engine) Begin(ctx context.Context, call Call) (*Claim, Result, error) {
	if err := call.ID.check(); err != nil {
		return nil, Result{}, err
	}
	e.enter() // until c.end
	if err := e.admit(ctx); err != nil {
		e.leave()
		return nil, Result{}, err
	}
	c := e.newClaim(ctx, &call)

	// A key is assumed to be new, which makes the claim, or the replay, a single round trip.
	// A token must exist, and a duplicate must not take a job slot, so those are read first.
	var seen sighting
	var err error
	if c.token || c.background || e.backlog.size.Load() >= waryBacklog {
		err = c.look(c.parent, &seen)
	}
	if err == nil {
		err = c.advance(&seen)
	}
	if e.policy.wait > 0 && errors.Is(err, ErrInProgress) {
		err = c.await(&seen)
	}
	if err == nil && c.running {
		c.log(slog.LevelDebug, "key claimed", &c.rec, "claimed", nil)
		c.startLease(&c.work)
		return c, Result{}, nil
	}

	var res Result
	if err == nil {
		res, err = e.unpack(c.key, &seen.rec)
	}
	if c.dismiss(&seen, err); err == nil {
		c.recycle()
	}
	return nil, res, err
}

type step uint8

const (
	stepRefuse step = iota
	stepReplay
	stepRun
	stepRecover
	stepLook // the answer depends on the record's remaining life
)

// decide is the state table.
func (c *Claim) decide(seen *sighting) (step, error) {
	switch state := seen.state(); {
	case seen.err != nil:
		return stepRefuse, seen.err
	case state == StateNone && c.token:
		return stepRefuse, ErrTokenInvalid
	case state == StateNone, state == StateIssued && seen.timed:
		return stepRun, nil
	case state == StateIssued:
		return stepLook, nil
	case seen.rec.fingerprint != c.fingerprint:
		return stepRefuse, ErrKeyReused
	case state == StateSuccess, state == StateFinal:
		return stepReplay, nil
	case state == StateRetryable:
		return stepRun, nil
	case !seen.timed:
		return stepLook, nil
	case state == StateProcessing:
		return stepRefuse, ErrInProgress

	// The outcome is unknown.
	case c.recover != nil:
		return stepRecover, nil
	case c.engine.policy.rerun && !seen.rec.irreversible():
		return stepRun, nil
	default:
		return stepRefuse, ErrOutcomeUnknown
	}
}

// maxRounds bounds a loop in which each round means that another writer got there first.
const maxRounds = 16

// advance follows the state table from seen. Without an error, either c is running or
// seen holds the record to replay.
func (c *Claim) advance(seen *sighting) error {
	for range maxRounds {
		c.engine.backlog.foresee(seen)
		next, err := c.decide(seen)
		switch next {
		case stepRefuse, stepReplay:
			return err
		case stepLook:
			err = c.look(c.parent, seen)
		case stepRun:
			err = c.start(seen)
		case stepRecover:
			err = c.runRecovery(seen)
		}
		if err != nil || c.running {
			return err
		}
	}
	return ErrInProgress
}

func (c *Claim) look(ctx context.Context, seen *sighting) error {
	ctx, cancel := sooner(ctx, c.storeContext())
	defer cancel()
	return c.engine.get(ctx, c.key, seen)
}

// start claims the key for the attempt after the one in seen.
func (c *Claim) start(seen *sighting) error {
	state := seen.state()
	next := record{state: StateProcessing, previous: state, attempt: seen.rec.attempt + 1, fingerprint: c.fingerprint}
	if state == StateNone || state == StateIssued {
		next.previous = seen.rec.previous
	}
	won, err := c.acquire(seen, next)
	if won && state == StateUnknown {
		c.reportUnknown(&c.rec, "running work again whose outcome is unknown", "rerun")
	}
	return err
}

// runRecovery leases the key without starting an attempt, so that one caller asks the hook
// while the first owner can still complete. It leaves in seen whatever the key holds next.
func (c *Claim) runRecovery(seen *sighting) error {
	inquiry := standIn(seen)
	inquiry.state = StateProcessing
	if won, err := c.acquire(seen, inquiry); !won {
		return err
	}
	c.reportUnknown(&c.prior, "recovering an unknown outcome", "recovering")

	hook := &workContext{claim: c}
	defer hook.end(nil)
	c.startLease(hook)
	answered := false
	defer func() {
		if !answered { // the hook panicked
			c.Finish(Result{State: StateUnknown})
		}
	}()
	res, err := c.recover(hook)
	answered = true

	if err == nil && res.State == StateRetryable {
		c.stopLease()
		next := record{state: StateProcessing, previous: StateUnknown, attempt: inquiry.attempt + 1, fingerprint: c.fingerprint}
		_, err = c.contend(seen, next)
		return err
	}

	verdict := c.prior
	if err != nil {
		c.log(slog.LevelWarn, "the recover hook failed", &c.prior, "outcome_unknown", err)
	} else if res.State.done() {
		verdict.state, verdict.ends = res.State, time.Now().Add(c.engine.policy.retention)
		c.engine.pack(c.key, &verdict, res)
	}
	c.stopLease()
	switch err := c.settle(verdict, seen); {
	case errors.Is(err, ErrLeaseLost): // the first owner is back
		return nil
	case err != nil: // it is written later, unless the first owner's result gets there first
		return unavailable(err)
	}
	if *seen = (sighting{rec: verdict}); !verdict.state.done() {
		return ErrOutcomeUnknown
	}
	return nil
}

// standIn returns a record that means what seen means, for a writer other than its owner.
func standIn(seen *sighting) record {
	rec := seen.rec
	rec.state, rec.behalf, rec.hold = seen.state(), rec.subject(), 0
	return rec
}

// conclude returns the record that ends c's attempt with res.
func (c *Claim) conclude(res Result) record {
	p := &c.engine.policy
	rec := c.rec
	rec.state, rec.hold = res.State, 0
	switch {
	case !c.running: // a recovery that got no answer
		return c.prior
	case !res.State.done() && res.State != StateRetryable, c.defersToInner(res):
		rec.state, rec.ends = StateUnknown, time.Now().Add(p.holdPeriod())
		return rec
	case rec.irreversible() && res.State == StateRetryable:
		rec.state = StateFinal
	case rec.irreversible():
	case res.Release || c.disowned(res.State):
		return c.release()
	}
	rec.ends = time.Now().Add(p.retention)
	if rec.state.done() {
		c.engine.pack(c.key, &rec, res)
	}
	return rec
}

// release returns the record that gives the key back. An unknown outcome that c took over
// is still unknown, unless an inner guard has shown that this request never had the key.
func (c *Claim) release() record {
	rec := c.prior
	if rec.state == StateRetryable || rec.state == StateUnknown && c.isImpostor() {
		rec = record{attempt: rec.attempt, previous: StateRetryable}
		if c.token {
			rec.state, rec.ends = StateIssued, time.Now().Add(c.engine.policy.tokenLife)
		}
	}
	return rec
}
