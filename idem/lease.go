package idem

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// lease is the part of a Claim that keeps it alive. The claim's mu guards it.
//
// Renewals, Irreversible and the ending all write the record, so they take turns with a
// pen. It is a flag and not a mutex because it is held across store calls, and time in a
// synctest bubble stands still while a goroutine waits for a mutex.
type lease struct {
	penTaken bool
	penFree  sync.Cond

	holder    *workContext // whom the lease is for
	timer     *leaseTimer  // nil while no lease is held
	fuse      *time.Timer  // cancels the work if renewals fail; lit at the first renewal
	started   time.Time
	safeUntil time.Time // by when the work must stop unless a renewal succeeds
}

// A leaseTimer is pooled, so that work which ends before its first renewal allocates none.
type leaseTimer struct {
	*time.Timer
	claim atomic.Pointer[Claim]
}

var errRunLimit = fmt.Errorf("idem: the work reached its run limit: %w", context.DeadlineExceeded)

// writeLease stores rec, which is processing, with a fresh lease.
func (c *Claim) writeLease(ctx context.Context, rec record, seen *sighting) error {
	p := &c.engine.policy
	sent := time.Now()
	rec.hold = p.holdPeriod()
	if !rec.ends.IsZero() { // a recovery must not lengthen the hold
		rec.hold = max(0, rec.ends.Sub(sent)-p.lease).Truncate(time.Millisecond)
	}
	if err := c.write(ctx, &rec, p.lease+rec.hold, seen); err != nil {
		return err
	}
	// The store started the lease after sent, so counting from there errs on the safe side.
	safe := p.lease - p.lease/10
	if !c.allowsTakeover(&rec) {
		safe += rec.hold
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rec, c.safeUntil = rec, sent.Add(safe)
	c.attempt, c.previous = rec.attempt, rec.previous
	if c.timer == nil {
		c.started = sent
	}
	return nil
}

// allowsTakeover reports whether c's policy lets a retry act on rec once its lease has lapsed.
func (c *Claim) allowsTakeover(rec *record) bool {
	return c.recover != nil || c.engine.policy.rerun && !rec.irreversible()
}

func (c *Claim) startLease(holder *workContext) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t, _ := c.engine.timers.Get().(*leaseTimer)
	if t == nil {
		t = new(leaseTimer)
		t.Timer = time.AfterFunc(longestPeriod, func() {
			if c := t.claim.Load(); c != nil {
				c.renew(t)
			}
		})
	}
	t.claim.Store(c)
	c.holder, c.timer, c.leased = holder, t, true
	c.schedule(c.started.Add(c.engine.policy.lease / 3))
}

// schedule sets the next renewal, or the run limit if that comes first. The caller holds mu.
func (c *Claim) schedule(renewal time.Time) {
	next := c.started.Add(c.engine.policy.runLimit)
	if c.engine.tx == nil && renewal.Before(next) { // a transaction needs no lease
		next = renewal
	}
	c.timer.Reset(time.Until(next))
}

// stopLease ends renewal and waits for a write that is under way. From then on its caller
// is the only writer.
func (c *Claim) stopLease() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.timer; t != nil && t.Stop() {
		t.claim.Store(nil)
		c.engine.timers.Put(t)
	}
	if c.fuse != nil {
		c.fuse.Stop()
	}
	c.timer, c.fuse = nil, nil
	for c.penTaken {
		c.penFree.Wait()
	}
}

// extend stores the lease again, with flags added. It returns ErrNoAttempt if the lease has ended.
func (c *Claim) extend(flags uint8) error {
	c.mu.Lock()
	for c.penTaken {
		c.penFree.Wait()
	}
	if c.timer == nil {
		c.mu.Unlock()
		return ErrNoAttempt
	}
	c.penTaken = true
	rec, holder := c.rec, c.holder
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.penTaken = false
		c.penFree.Broadcast()
	}()

	rec.flags |= flags
	var seen sighting
	switch err := c.writeLease(c.storeContext(), rec, &seen); {
	case err == nil:
		c.log(slog.LevelDebug, "lease renewed", &rec, "renewed", nil)
		return nil
	case errors.Is(err, ErrLeaseLost):
		c.reportLost(&seen)
		holder.end(err)
		return err
	default:
		c.log(slog.LevelWarn, "the lease could not be renewed", &rec, "store_unavailable", err)
		return unavailable(err)
	}
}

func (c *Claim) renew(t *leaseTimer) {
	p := &c.engine.policy
	now := time.Now()
	c.mu.Lock()
	if c.timer != t {
		c.mu.Unlock()
		return
	}
	rec, holder, overdue := c.rec, c.holder, now.Sub(c.started) >= p.runLimit
	if c.fuse == nil && !overdue {
		c.fuse = time.AfterFunc(c.safeUntil.Sub(now), c.checkFuse)
	}
	c.mu.Unlock()
	if overdue {
		c.log(slog.LevelWarn, "the work reached its run limit; it is cancelled and its lease will lapse", &rec, "run_limit", nil)
		holder.end(errRunLimit)
		return
	}

	pause := p.lease / 3
	switch err := c.extend(0); {
	case errors.Is(err, ErrStoreUnavailable):
		pause = min(p.lease/12, maxRetryPause)
	case err != nil:
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer == t {
		c.schedule(now.Add(pause))
	}
}

// checkFuse cancels the work shortly before someone else could take its key over.
func (c *Claim) checkFuse() {
	c.mu.Lock()
	if c.fuse == nil {
		c.mu.Unlock()
		return
	}
	rec, holder, left := c.rec, c.holder, time.Until(c.safeUntil)
	if left > 0 {
		c.fuse.Reset(left)
	}
	c.mu.Unlock()
	if left <= 0 {
		c.log(slog.LevelError, "the lease is about to lapse, so the work is cancelled", &rec, "lease_lost", nil)
		c.observeLost(&rec)
		holder.end(ErrLeaseLost)
	}
}
