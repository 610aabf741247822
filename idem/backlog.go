package idem

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The backlog holds the writes that end a claim and have not been stored yet: outcomes, and
// withdrawals of claims whose fate is unknown. Each is retried for as long as its claim can
// live. None is dropped for room; instead, a long backlog stops new claims.
type backlog struct {
	size      atomic.Int64 // len(writes)
	mu        sync.Mutex
	writes    map[ownerID]*pendingWrite
	bytes     int
	abandoned bool
}

const (
	// From this size a call reads before it claims. Keys on a dead node then add nothing more,
	// and those on the other nodes go on.
	waryBacklog = 10_000
	// From this size nothing is claimed, and only replays go on.
	fullBacklog     = 20_000
	maxPendingBytes = 64 << 20

	minRetryPause = 20 * time.Millisecond
	maxRetryPause = time.Second
)

var errBacklogFull = errors.New("too many earlier writes are still waiting for it")

type pendingWrite struct {
	claim    *Claim
	rec      record // constant
	takeover bool   // whether a retry may act on the key once the lease lapses
	giveUp   time.Time
	pause    time.Duration
	timer    *time.Timer
}

func (b *backlog) add(c *Claim, rec record) {
	b.mu.Lock()
	if b.abandoned {
		b.mu.Unlock()
		c.log(slog.LevelError, abandonedText, &rec, "abandoned", nil)
		return
	}
	dropped := b.bytes+len(rec.value) > maxPendingBytes
	if dropped {
		rec.value = nil
	}
	rec.owner = c.owner
	rec.unalias()
	p := &pendingWrite{claim: c.successor(), rec: rec, takeover: c.allowsTakeover(&rec), pause: minRetryPause}
	p.giveUp = time.Now().Add(c.engine.policy.lease + c.engine.policy.holdPeriod())
	if b.writes == nil {
		b.writes = make(map[ownerID]*pendingWrite)
	}
	b.writes[c.owner] = p
	b.bytes += len(rec.value)
	b.size.Add(1)
	c.engine.enter()
	p.timer = time.AfterFunc(minRetryPause, func() { b.retry(p) })
	b.mu.Unlock()

	c.observe(EventPending, &rec, "")
	if dropped {
		c.log(slog.LevelWarn, "the backlog has no room for the result, so retries will not get it", &rec, "result_not_kept", nil)
	}
}

const abandonedText = "the engine closed before the write was stored; the key may become unknown"

// successor returns a claim that can go on writing for c. It has neither c's request nor its
// context, which could keep any amount of memory alive.
func (c *Claim) successor() *Claim {
	next := &Claim{
		engine: c.engine, parent: context.Background(), key: strings.Clone(c.key), method: strings.Clone(c.method),
		path: strings.Clone(c.path[:min(len(c.path), MaxStoreKey)]), owner: c.owner, running: c.running, last: bytes.Clone(c.last), seq: c.seq,
	}
	next.lost.Store(c.lost.Load())
	return next
}

func (b *backlog) retry(p *pendingWrite) {
	c, rec := p.claim, p.rec
	var seen sighting
	err := c.writeEnding(&rec, &seen)
	if errors.Is(err, ErrLeaseLost) && c.last == nil {
		c.last = noRecord
		err = c.writeEnding(&rec, &seen)
	}
	switch {
	case err == nil && c.running:
		c.log(slog.LevelInfo, "the outcome is stored at last", &rec, rec.state.String(), nil)
	case err == nil, errors.Is(err, ErrLeaseLost) && (!c.running || rec.state.open()):
		// Another record in the way of a withdrawal or a retryable failure does as well.
		c.log(slog.LevelDebug, "claim withdrawn", &rec, "withdrawn", nil)
	case errors.Is(err, ErrLeaseLost):
		c.reportLost(&seen)
	case time.Now().After(p.giveUp):
		c.log(slog.LevelError, "the write is given up, as its claim has expired", &rec, "abandoned", err)
	default:
		b.mu.Lock()
		defer b.mu.Unlock()
		if !b.abandoned {
			p.pause = min(2*p.pause, maxRetryPause)
			p.timer.Reset(p.pause/2 + rand.N(p.pause/2))
		}
		return
	}
	b.remove(p)
}

func (b *backlog) remove(p *pendingWrite) bool {
	c := p.claim
	b.mu.Lock()
	_, present := b.writes[c.owner]
	if present {
		p.timer.Stop()
		b.bytes -= len(p.rec.value)
		b.size.Add(-1)
		if delete(b.writes, c.owner); len(b.writes) == 0 {
			b.writes = nil // a map does not shrink
		}
	}
	b.mu.Unlock()
	if present {
		c.observe(EventSettled, &p.rec, "")
		c.engine.watches.wake(c.key)
		c.engine.leave()
	}
	return present
}

// foresee replaces a lease of this engine's by the record that is waiting to end it, so that
// a retry which gets here before the background write is not refused or told "unknown".
func (b *backlog) foresee(seen *sighting) {
	if seen.rec.state != StateProcessing {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch p := b.writes[seen.rec.owner]; {
	case p == nil:
	case p.rec.state.done() && p.takeover:
		// Another result may still get there first, so this one counts as in progress.
		seen.timed, seen.life = true, seen.rec.hold+time.Millisecond
	default:
		seen.rec, seen.timed = p.rec, true
		seen.rec.unalias()
	}
}

// abandon stops all retries for good, and returns how many writes that leaves undone.
func (b *backlog) abandon() (undone int) {
	b.mu.Lock()
	b.abandoned = true
	var writes []*pendingWrite
	for _, p := range b.writes {
		writes = append(writes, p)
	}
	b.mu.Unlock()
	for _, p := range writes {
		if b.remove(p) {
			p.claim.log(slog.LevelError, abandonedText, &p.rec, "abandoned", nil)
			undone++
		}
	}
	return undone
}
