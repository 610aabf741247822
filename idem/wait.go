package idem

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	minPollPause = 10 * time.Millisecond
	maxPollPause = 250 * time.Millisecond
)

// watches holds a watch for each key that has waiters in this process.
type watches struct {
	count atomic.Int64 // of keys; spares an attempt that nobody waits for the lock
	mu    sync.Mutex
	byKey map[string]*watch
}

// A watch lets the waiters on a key share their store calls. They queue for the turn; the
// one who has it polls, and leaves what it saw for the others.
type watch struct {
	waiters int // guarded by watches.mu
	turn    chan struct{}
	woken   chan struct{}
	looks   atomic.Int64 // how many reads have begun

	// Guarded by the turn.
	seen     sighting
	seenAt   int64 // the value of looks for the read behind seen; 0 if there is none
	pause    time.Duration
	nextPoll time.Time
}

func (ws *watches) join(key string) *watch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.byKey[key]
	if w == nil {
		if ws.byKey == nil {
			ws.byKey = make(map[string]*watch)
		}
		w = &watch{turn: make(chan struct{}, 1), woken: make(chan struct{}, 1), pause: minPollPause}
		w.turn <- struct{}{}
		ws.byKey[key] = w
		ws.count.Add(1)
	}
	w.waiters++
	return w
}

func (ws *watches) leave(key string, w *watch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w.waiters--; w.waiters == 0 {
		delete(ws.byKey, key)
		if ws.count.Add(-1) == 0 {
			ws.byKey = nil // a map does not shrink
		}
	}
}

// wake has key's waiters look at once.
func (ws *watches) wake(key string) {
	if ws.count.Load() == 0 {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w := ws.byKey[key]; w != nil {
		signal(w.woken)
	}
}

// await goes on from ErrInProgress, and returns as advance does.
func (c *Claim) await(seen *sighting) error {
	w := c.engine.watches.join(c.key)
	defer c.engine.watches.leave(c.key, w)
	joined := w.looks.Load()
	ctx, cancel := context.WithTimeout(c.parent, c.engine.policy.wait)
	defer cancel()

	if !c.sleep(ctx, w.turn, nil) {
		return ErrInProgress
	}
	defer signal(w.turn)

	if w.seenAt > joined || w.seen.rec.state.done() {
		*seen = w.seen
		if next, err := c.decide(seen); next == stepReplay || next == stepRefuse && !errors.Is(err, ErrInProgress) {
			seen.rec.unalias()
			return err
		}
	}
	for {
		poll := time.NewTimer(time.Until(w.nextPoll))
		awake := c.sleep(ctx, w.woken, poll.C)
		if poll.Stop(); !awake {
			return ErrInProgress
		}
		look := w.looks.Add(1)
		err := c.look(ctx, seen)
		w.nextPoll, w.pause = time.Now().Add(w.pause), min(2*w.pause, maxPollPause)
		if err != nil {
			continue // the work was last seen running, and the store may be back in time
		}
		err = c.advance(seen)
		if w.seenAt = 0; !c.running {
			w.seen, w.seenAt = *seen, look
			w.seen.rec.unalias()
		}
		if !errors.Is(err, ErrInProgress) {
			return err
		}
	}
}

// sleep waits for event or tick, and reports false if the waiter must give up first.
func (c *Claim) sleep(ctx context.Context, event <-chan struct{}, tick <-chan time.Time) bool {
	select {
	case <-event:
		return true
	case <-tick:
		return true
	case <-ctx.Done():
	case <-c.engine.closing:
	}
	return false
}
