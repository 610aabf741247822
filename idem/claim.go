package idem

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Claim is the right to run one attempt, from [Engine.Begin] to [Claim.Finish]. Its lease
// renews by itself in between.
type Claim struct {
	// Fixed by Begin.
	engine       *Engine
	parent       context.Context
	key          string // the store key
	method, path string
	request      *Request
	fingerprint  Fingerprint
	recover      func(context.Context) (Result, error)
	owner        ownerID
	token        bool
	detach       bool
	background   bool
	leased       bool   // it has held a lease, for an attempt or a recovery
	running      bool   // it has started an attempt
	outer        *Claim // the guard of the same request that it runs inside, if any

	// Used by one writer at a time: Begin, then whoever holds the pen.
	last    []byte // the value that the key is believed to hold
	seq     uint64
	ending  storeContext // backs the first store call after Begin
	txErr   error
	doubted bool // the observer has been told of an unknown outcome

	mu       sync.Mutex
	*papers  // may be nil once the attempt has ended
	attempt  int
	previous State
	lease
	work     workContext
	inner    atomic.Pointer[refusal] // what an inner guard of the same request last refused with
	backed   atomic.Bool             // such a guard has the result of a success
	finished atomic.Bool
	lost     atomic.Bool // the observer has been told
}

// papers are the bulky half of a Claim. The work may keep its context, and with that the claim,
// for as long as it likes, but the papers can go to another call.
type papers struct {
	prior record               // stands for what the key held before the claim; fixed by Begin
	rec   record               // the lease last stored; changed under mu and with the pen
	first [recordOverhead]byte // backs the first value
}

var (
	sparePapers  = sync.Pool{New: func() any { return new(papers) }}
	spareClaims  = sync.Pool{New: func() any { return new(Claim) }}
	spareBuffers = sync.Pool{New: func() any { return new([]byte) }}
)

// recycle lets another call use c after a plain replay, of which nothing has kept a part. A
// second write means that the first may have failed, and a client may still be sending that.
func (c *Claim) recycle() {
	if !c.leased && c.seq <= 1 {
		*c.papers = papers{}
		*c = Claim{papers: c.papers}
		spareClaims.Put(c)
	}
}

// recyclePapers is recycle for an attempt that took two writes, both of which succeeded.
func (c *Claim) recyclePapers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	*c.papers = papers{}
	sparePapers.Put(c.papers)
	c.papers = nil
}

func (e *Engine) newClaim(ctx context.Context, call *Call) *Claim {
	// One allocation copies all the strings, which some frameworks reuse.
	var buf [256]byte
	b := appendStoreKey(buf[:0], e.prefix, call.ID)
	keyEnd, methodEnd := len(b), len(b)+len(call.Method)
	text := string(append(append(b, call.Method...), call.Path...))

	c := spareClaims.Get().(*Claim)
	if c.papers == nil {
		c.papers = sparePapers.Get().(*papers)
	}
	c.engine, c.parent, c.key, c.method, c.path = e, ctx, text[:keyEnd], text[keyEnd:methodEnd], text[methodEnd:]
	c.request, c.fingerprint, c.recover = call.request, call.Fingerprint, call.Recover
	c.token, c.detach, c.background = call.ID.Kind == KindToken, call.Detach || call.Background, call.Background
	c.penFree.L, c.work.claim = &c.mu, c
	rand.Read(c.owner[:])
	if e.observer != nil {
		c.parent = e.observer.Begin(ctx, splitStoreKey(c.key))
	}
	return c
}

func (c *Claim) storeContext() context.Context {
	if c.leased && c.ending.Context == nil { // a store may keep a context, so none is used twice
		return c.engine.bounded(c.parent, &c.ending)
	}
	return c.engine.bounded(c.parent, new(storeContext))
}

// acquire tries to put the lease next in place of seen.
func (c *Claim) acquire(seen *sighting, next record) (won bool, err error) {
	if c.engine.backlog.size.Load() >= fullBacklog {
		return false, unavailable(errBacklogFull)
	}
	if c.background && !c.engine.jobs.add(c) {
		return false, ErrBusy
	}
	c.prior, c.last = standIn(seen), seen.value
	return c.contend(seen, next)
}

// contend writes the lease next. If another writer was faster, it leaves that one's record
// in seen. A write whose fate is unknown is withdrawn.
func (c *Claim) contend(seen *sighting, next record) (won bool, err error) {
	ctx, cancel := sooner(c.parent, c.storeContext())
	defer cancel()
	err = c.writeLease(ctx, next, seen)
	if err != nil && !errors.Is(err, ErrLeaseLost) && !errors.Is(err, ErrStoreFull) && c.engine.tx == nil {
		// A broken connection fails fast, and a second write finds out what became of the first.
		if ctx.Err() == nil {
			err = c.writeLease(ctx, next, seen)
		}
		if err != nil && !errors.Is(err, ErrLeaseLost) {
			c.engine.backlog.add(c, c.prior)
		}
	}
	switch {
	case err == nil:
		c.running = next.behalf == ownerID{} // a recovery's lease is on the first owner's behalf
		return true, nil
	case errors.Is(err, ErrLeaseLost):
		return false, nil
	default:
		return false, unavailable(err)
	}
}

// write stores rec as c's next value. It returns ErrLeaseLost, and the record in its way
// in seen, if c may not replace that.
func (c *Claim) write(ctx context.Context, rec *record, ttl time.Duration, seen *sighting) error {
	c.seq++
	rec.owner, rec.seq = c.owner, c.seq
	var spare *[]byte
	var buf []byte
	switch {
	case rec.state.done():
		spare = spareBuffers.Get().(*[]byte)
		buf = slices.Grow((*spare)[:0], recordOverhead+len(rec.value)+len(rec.summary))
	case c.seq == 1:
		buf = c.first[:0]
	default:
		buf = make([]byte, 0, recordOverhead)
	}
	value := rec.encode(buf)
	for range maxRounds {
		applied, current, err := c.engine.put(ctx, c.key, c.last, value, ttl)
		if err != nil {
			return err
		}
		if applied {
			if c.last = value; spare != nil { // a result is c's last write
				*spare, c.last = value, nil
				spareBuffers.Put(spare)
			}
			return nil
		}
		switch seen.set(current); {
		case !c.mayReplace(seen, rec):
			return ErrLeaseLost
		case seen.rec.owner != c.owner || !seen.rec.state.done():
			c.last = current
		case c.last == nil:
			c.last = noRecord
		default: // c's outcome is stored already, with a result that rec may have had to drop since
			return nil
		}
	}
	return errContended
}

var errContended = errors.New("the record keeps changing")

// noRecord makes a swap lose. Only that vouches that the record in the way will not be rolled back.
var noRecord = []byte("no record")

// mayReplace is the fence: it reports whether c may write rec over a value that it did not expect.
func (c *Claim) mayReplace(seen *sighting, rec *record) bool {
	switch found := &seen.rec; {
	case seen.err != nil:
		return false
	case found.owner == c.owner: // an earlier write whose reply was lost
		return true
	case found.behalf == c.owner: // c was given up for dead, but no new attempt has begun
		return !found.state.done() && rec.state != StateUnknown // which would be no news
	case rec.state == StateProcessing && !c.running: // a claim decides afresh
		return false
	case seen.value == nil: // the record vanished, or a doubtful claim has not arrived
		return true
	default: // the store lost c's claim, and holds an older record or one that stands for none
		stale := found.state == StateNone || found.state.open() && found.attempt < rec.attempt
		return stale && c.running && !rec.state.open()
	}
}

// Finish ends the attempt with res, which it does not keep, and returns the state in which
// that leaves the key. A [Result.State] that is not an ending counts as [StateUnknown].
// Only the first call has an effect; later ones return [StateNone].
//
// Finish writes the outcome before it returns, whatever became of the caller's context. If
// the store fails, the claim stands and the write is retried in the background, so the
// caller should pass on the real result in any case.
func (c *Claim) Finish(res Result) State {
	defer c.Cancel(context.Canceled)
	return c.finish(res)
}

// Yield gives the key back, as [Result.Release] does, but lets the context live on until
// [Claim.Finish]. It is for a guard that steps aside for another one further in.
func (c *Claim) Yield() { c.finish(Result{State: StateRetryable, Release: true}) }

func (c *Claim) finish(res Result) State {
	if c.finished.Swap(true) {
		return StateNone
	}
	c.stopLease()
	rec := c.conclude(res)
	if rec.state.done() && len(res.Value) > c.engine.policy.maxResult && c.engine.policy.maxResult > 0 {
		c.log(slog.LevelWarn, "the result is over the size limit, so retries will not get it", &rec, "result_not_kept", nil)
	}
	var seen sighting
	err := c.settle(rec, &seen)
	if errors.Is(err, ErrLeaseLost) {
		c.reportLost(&seen)
	} else if err == nil && c.outer != nil {
		c.outer.noteInner(rec.state, rec.value)
	}
	c.report(&rec)
	if err == nil && c.running && c.seq == 2 {
		c.recyclePapers()
	}
	c.end()
	return rec.state
}

// settle writes the record that ends c's lease, now or in the background.
func (c *Claim) settle(rec record, seen *sighting) error {
	if c.engine.tx != nil {
		c.txErr = c.commit(rec, seen)
		return c.txErr
	}
	err := c.writeEnding(&rec, seen)
	if err != nil && !errors.Is(err, ErrLeaseLost) {
		c.log(slog.LevelWarn, "the outcome could not be stored, and is retried in the background", &rec, "pending", err)
		c.engine.backlog.add(c, rec)
	}
	return err
}

func (c *Claim) writeEnding(rec *record, seen *sighting) error {
	ttl := c.engine.policy.retention // for a stand-in whose original's life was not read
	if rec.state != StateNone && !rec.ends.IsZero() {
		ttl = time.Until(rec.ends)
	}
	err := c.write(c.storeContext(), rec, ttl, seen)
	if rec.value != nil && errors.Is(err, ErrStoreFull) {
		c.log(slog.LevelWarn, "the result does not fit the store, so retries will not get it", rec, "result_not_kept", err)
		rec.value = nil
		err = c.write(c.storeContext(), rec, ttl, seen)
	}
	return err
}

// end frees what c holds in this process.
func (c *Claim) end() {
	if c.background {
		c.engine.jobs.remove(c)
	}
	if c.leased {
		c.engine.watches.wake(c.key)
	}
	c.engine.leave()
}
