package idem

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
)

// Context returns the context for the work. [AttemptFrom] and [Irreversible] read it. It ends
// when ownership is lost or about to be, at the run limit, and after [Claim.Finish].
//
// The context holds c under the key (*Claim)(nil). A framework whose request type is a
// context of its own can be given that value, and then stands in for this one.
func (c *Claim) Context() context.Context { return &c.work }

// Cancel ends the work's context with cause. The claim stands until [Claim.Finish].
func (c *Claim) Cancel(cause error) { c.work.end(cause) }

// A workContext is that of the work, or of a recover hook. It builds its cancellation at the
// first use, which much work never makes.
type workContext struct {
	claim  *Claim
	cause  error // why it has ended; guarded by the claim's mu
	cancel atomic.Pointer[canceller]
}

func (w *workContext) end(cause error) {
	w.claim.mu.Lock()
	defer w.claim.mu.Unlock()
	if w.cause == nil {
		w.cause = cmp.Or(cause, context.Canceled)
		if k := w.cancel.Load(); k != nil {
			k.end(w.cause)
		}
	}
}

func claimFrom(ctx context.Context) *Claim {
	c, _ := ctx.Value((*Claim)(nil)).(*Claim)
	return c
}

type canceller struct {
	ctx          context.Context
	cancel       context.CancelCauseFunc
	stopDeadline context.CancelFunc
}

func (k *canceller) end(cause error) {
	k.cancel(cause)
	if k.stopDeadline != nil {
		k.stopDeadline()
	}
}

func (w *workContext) live() context.Context {
	if k := w.cancel.Load(); k != nil {
		return k.ctx
	}
	w.claim.mu.Lock()
	defer w.claim.mu.Unlock()
	if k := w.cancel.Load(); k != nil {
		return k.ctx
	}
	k := &canceller{ctx: w.claim.parent}
	if w.claim.detach {
		k.ctx = context.WithoutCancel(k.ctx)
		if deadline, ok := w.Deadline(); ok {
			k.ctx, k.stopDeadline = context.WithDeadline(k.ctx, deadline)
		}
	}
	k.ctx, k.cancel = context.WithCancelCause(k.ctx)
	if w.cause != nil {
		k.end(w.cause)
	}
	w.cancel.Store(k)
	return k.ctx
}

func (w *workContext) Done() <-chan struct{} { return w.live().Done() }
func (w *workContext) Err() error            { return w.live().Err() }

// String keeps fmt from printing the claim's fields, which other goroutines write.
func (w *workContext) String() string { return "idem.Claim.Context" }

func (w *workContext) Deadline() (time.Time, bool) {
	if w.claim.background {
		return time.Time{}, false
	}
	return w.claim.parent.Deadline()
}

func (w *workContext) Value(key any) any {
	if _, ok := key.(*Claim); ok {
		return w.claim
	}
	if k := w.cancel.Load(); k != nil {
		return k.ctx.Value(key)
	}
	return w.claim.parent.Value(key)
}
