// Package batch lets concurrent store calls share one round trip or one commit.
//
// No timer holds a call back: one that finds a flush free leaves at once, and the calls that
// arrive meanwhile leave together in the next. Flushes run on goroutines of their own,
// which exit when the queue is empty, so a caller can always give up and there is
// nothing to close. [Config.Direct] is the one exception.
package batch

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// A Flush carries out calls, which are in order of arrival, and sets the Reply of each.
// An error that it returns, or a panic, fails them all. Its context has no deadline, and
// ends when the last of the callers has given up.
//
// It must not use the calls after it returns, with one exception: the bytes of a call
// that failed are never reused, since a client library may still be sending them.
type Flush func(ctx context.Context, calls []*Call) error

// Config sets the limits of a [Batcher]. A zero field takes the default.
type Config struct {
	// Flushes is how many flushes may run at once. The default is 1.
	Flushes int

	// Stragglers is how many more may run on after all their callers have given up, so
	// that a dead connection does not hold up later calls. The default is none.
	Stragglers int

	// BatchCalls and BatchBytes bound one flush, which always takes at least one call.
	// The defaults are 512 and 4 MiB.
	BatchCalls, BatchBytes int

	// Enough is how many waiting calls leave at once, without waiting for callers that are
	// about to join them. The server then works on those while this process prepares the
	// next. The default is to wait, which suits a flush whose cost is mostly fixed.
	Enough int

	// FullFlushes is how many flushes may run beyond Flushes, each for Enough calls or more.
	// Smaller ones would only cost the server more. The default is none.
	FullFlushes int

	// QueueBytes bounds all calls that are queued or being flushed, and with that their
	// number, since each counts as at least 512 bytes. Further callers wait for room.
	// The default is 64 MiB.
	QueueBytes int

	// Direct, if set, is offered a lone call on its caller's goroutine, which saves two
	// handovers between threads. It gets only calls whose context is [DeadlineOnly], and
	// must return by that deadline. If it declines, the call is flushed as usual.
	Direct func(ctx context.Context, calls []*Call) (done bool, err error)
}

// DeadlineOnly is a context that nothing ends before its deadline. A deadline can be put on
// a socket, whereas only a second goroutine can notice a cancellation.
type DeadlineOnly interface {
	context.Context
	EndsOnlyAtDeadline()
}

// A Batcher queues calls and hands them to a [Flush]. It is safe for concurrent use.
type Batcher struct {
	flush   Flush
	config  Config
	room    *semaphore.Weighted
	calls   sync.Pool
	workers sync.Pool

	mu         sync.Mutex
	head, tail *Call
	queued     int
	running    int       // workers that count against Config.Flushes
	gathering  int       // those of them that are about to look at the queue
	stragglers int       // workers that count against Config.Stragglers
	crowded    bool      // whether the last flush had company
	flushing   []*worker // those that have calls
	alarm      time.Time // when sleeping callers are next roused; zero if there is none
	timer      *time.Timer
}

// A worker is the state of one flushing goroutine.
type worker struct {
	run     func() // kept, so that starting the goroutine allocates no closure
	ctx     context.Context
	cancel  context.CancelFunc
	calls   []*Call
	hurried bool // it was started for Config.Enough

	// Guarded by Batcher.mu.
	waiting    int // callers that still wait for this flush
	straggling bool
}

// New returns a Batcher that sends its calls to flush.
func New(flush Flush, config Config) *Batcher {
	config.Flushes = cmp.Or(config.Flushes, 1)
	config.BatchCalls = cmp.Or(config.BatchCalls, 512)
	config.BatchBytes = cmp.Or(config.BatchBytes, 4<<20)
	config.QueueBytes = cmp.Or(config.QueueBytes, 64<<20)
	b := &Batcher{flush: flush, config: config, room: semaphore.NewWeighted(int64(config.QueueBytes))}
	b.calls.New = func() any { return &Call{done: make(chan bool, 2)} }
	b.workers.New = func() any {
		w := new(worker)
		w.ctx, w.cancel = context.WithCancel(context.Background())
		w.run = func() { b.work(w) }
		return w
	}
	return b
}

// Do has a copy of req flushed and returns the reply. As soon as ctx ends it returns the
// context's error instead; the request is then dropped, unless its flush has begun.
func (b *Batcher) Do(ctx context.Context, req Request) Reply {
	cost := min(req.size(), b.config.QueueBytes)
	if err := ctx.Err(); err != nil {
		return Reply{Err: err}
	}
	if !b.room.TryAcquire(int64(cost)) {
		if err := b.room.Acquire(ctx, int64(cost)); err != nil {
			return Reply{Err: fmt.Errorf("waiting for room in the queue: %w", err)}
		}
	}
	c := b.calls.Get().(*Call)
	c.fill(ctx, req, cost)

	_, punctual := ctx.(DeadlineOnly)
	b.mu.Lock()
	if punctual && b.config.Direct != nil && b.running == 0 && !b.crowded { // it has no call to share a flush with
		b.running++
		b.mu.Unlock()
		if b.direct(ctx, c) {
			return b.recycle(c)
		}
		b.mu.Lock()
	}
	if b.head == nil {
		b.head = c
	} else {
		b.tail.next = c
	}
	b.tail = c
	if b.queued++; b.queued == b.config.Enough && b.mayFlush() {
		b.hire(true)
	} else {
		b.staff()
	}
	asleep := punctual && b.setAlarm(c)
	b.mu.Unlock()

	if asleep && <-c.done {
		return b.recycle(c)
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		if b.leave(c) {
			return Reply{Err: ctx.Err()}
		}
		<-c.done
	}
	return b.recycle(c)
}

// direct offers c to Config.Direct, and then frees the place that its caller took in b.running.
func (b *Batcher) direct(ctx context.Context, c *Call) (done bool) {
	done = true // also if it panics
	defer func() {
		b.mu.Lock()
		b.running--
		b.staff()
		b.mu.Unlock()
		if done {
			b.room.Release(int64(c.cost))
		}
	}()
	c.alone[0] = c
	var err error
	if done, err = b.config.Direct(ctx, c.alone[:]); err != nil {
		c.Reply = Reply{Err: err}
	}
	return done
}

func (b *Batcher) recycle(c *Call) Reply {
	reply := c.Reply
	if reply.Err == nil {
		c.reset()
		b.calls.Put(c)
	}
	return reply
}

// mayFlush reports whether the queue may have one more flush. The caller holds b.mu.
func (b *Batcher) mayFlush() bool {
	limit := b.config.Flushes
	if b.queued >= b.config.Enough {
		limit += b.config.FullFlushes
	}
	return b.running-b.gathering < limit
}

// staff starts a worker if the queue needs one and may have one. The caller holds b.mu.
func (b *Batcher) staff() {
	if b.head != nil && b.gathering == 0 && b.mayFlush() {
		b.hire(false)
	}
}

func (b *Batcher) hire(hurried bool) {
	b.running++
	b.gathering++
	w := b.workers.Get().(*worker)
	w.hurried = hurried
	go w.run()
}

// leave gives c up, unless its reply is ready.
func (b *Batcher) leave(c *Call) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.answered {
		return false
	}
	c.ctx = nil
	w := c.worker
	if w == nil {
		return true
	}
	if w.waiting--; w.waiting == 0 {
		w.cancel()
		if b.stragglers < b.config.Stragglers {
			w.straggling = true
			b.stragglers++
			b.running--
			b.staff()
		}
	}
	return true
}

// growStack takes a new goroutine's stack to the size that a client library needs, while
// there is nothing on it to copy. A lone caller would pay for each step, on each call.
//
//go:noinline
func growStack(i int) byte {
	var frame [10 << 10]byte
	return frame[i]
}

func (b *Batcher) work(w *worker) {
	growStack(0)
	for b.gather(w) {
		if err := b.send(w); err != nil {
			for _, c := range w.calls {
				c.Reply = Reply{Err: err}
			}
		}
		if !b.answer(w) {
			break
		}
	}
	if w.ctx.Err() == nil {
		b.workers.Put(w)
	}
}

// gather moves the next batch from the queue to w. If there is none, it retires w.
func (b *Batcher) gather(w *worker) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !w.hurried && (b.crowded || b.running > 1) {
		// Callers that are ready to run join this batch. A lone caller is spared the detour.
		b.mu.Unlock()
		runtime.Gosched()
		b.mu.Lock()
	}
	w.hurried = false
	free := b.mayFlush() // a hurried worker may have taken w's place
	size, dropped := 0, 0
	for c := b.head; c != nil && free && len(w.calls) < b.config.BatchCalls; c = b.head {
		if size > 0 && size+c.cost > b.config.BatchBytes {
			break
		}
		b.head, c.next = c.next, nil
		b.queued--
		if c.ctx == nil || c.ctx.Err() != nil {
			c.rouse()
			dropped += c.cost
			continue
		}
		c.worker = w
		size += c.cost
		w.calls = append(w.calls, c)
	}
	if b.head == nil {
		b.tail = nil
	}
	if dropped > 0 {
		b.room.Release(int64(dropped))
	}
	b.gathering--
	if w.waiting = len(w.calls); w.waiting == 0 {
		b.running--
		return false
	}
	b.flushing = append(b.flushing, w)
	b.crowded = w.waiting > 1 || b.running > 1
	b.staff()
	return true
}

// send turns a panic into an error, since no caller could recover it from this goroutine.
func (b *Batcher) send(w *worker) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic in a batch of store calls: %v", p)
		}
	}()
	return b.flush(w.ctx, slices.Clip(w.calls))
}

// answer wakes the callers of a finished flush, and reports whether w is to go on.
func (b *Batcher) answer(w *worker) (more bool) {
	size := 0
	b.mu.Lock()
	for _, c := range w.calls {
		c.answered = true
		size += c.cost
	}
	b.flushing = slices.DeleteFunc(b.flushing, func(other *worker) bool { return other == w })
	switch {
	case w.straggling:
		b.stragglers--
	case w.waiting > 0 && (b.head != nil || b.crowded) && b.gathering == 0:
		b.gathering++
		more = true
	default:
		b.running--
		b.staff()
	}
	b.mu.Unlock()

	b.room.Release(int64(size))
	for _, c := range w.calls {
		c.done <- true
	}
	clear(w.calls)
	w.calls = w.calls[:0]
	return more
}
