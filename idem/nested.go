package idem

import (
	"context"
	"errors"
)

// A request may be guarded twice: by a fast store outside, and by one that does not forget
// inside. The inner guard is then the authority on which request a key belongs to.

// serves reports whether call is for the very request that c is running.
func (c *Claim) serves(call *Call) bool {
	id := splitStoreKey(c.key)
	id.Kind = call.ID.Kind
	return id == call.ID && c.fingerprint == call.Fingerprint
}

// beginInside is Begin for a request that outer guards already.
func (e *Engine) beginInside(ctx context.Context, outer *Claim, call Call) (*Claim, Result, error) {
	// As long as the outer record can lead to a rerun, the inner one must be there to answer it.
	inner, p := *e, &outer.engine.policy
	inner.policy.hold = inner.policy.holdPeriod()
	inner.policy.retention = max(inner.policy.retention, p.runLimit+p.lease+max(p.retention, p.holdPeriod()))
	claim, res, err := inner.Begin(ctx, call)
	refused, _ := errors.AsType[*refusal](err)
	outer.inner.Store(refused)
	if outer.noteInner(res.State, res.Value); claim != nil {
		claim.outer = outer
	}
	return claim, res, err
}

// noteInner tells c what the inner guard's store holds.
func (c *Claim) noteInner(state State, value []byte) {
	if state == StateSuccess && value != nil {
		c.backed.Store(true)
	}
}

// defersToInner reports whether a success that lost its result along with its lease should
// count as unknown. A retry then reruns, as it could have while the lease had lapsed, and gets
// the result from the inner guard.
func (c *Claim) defersToInner(res Result) bool {
	p := &c.engine.policy
	lacking := res.State == StateSuccess && res.Value == nil && p.maxResult > 0
	reruns := p.rerun && c.recover == nil && !c.rec.irreversible()
	return lacking && reruns && c.backed.Load() && errors.Is(context.Cause(&c.work), ErrLeaseLost)
}

// disowned reports whether an attempt that ends in state must give its key back, because the
// inner guard did not accept the key as this request's. An outer store that had forgotten the
// key would otherwise tie it to an impostor, and refuse the original from then on.
func (c *Claim) disowned(state State) bool {
	return state == StateRetryable && c.inner.Load() != nil || state == StateFinal && c.isImpostor()
}

// isImpostor reports whether the inner guard knows c's key as another request's.
func (c *Claim) isImpostor() bool {
	refused := c.inner.Load()
	return refused != nil && errors.Is(refused, ErrKeyReused)
}
