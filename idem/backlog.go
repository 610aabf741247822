package idem

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"
)

// The backlog holds the writes that end a claim and have not been stored yet: outcomes, and
// withdrawals of claims whose fate is unknown. Each is retried for as long as its claim can live.
type backlog struct {
	mu          sync.Mutex
	writes      map[ownerID]*pendingWrite
	bytes       int
	withdrawals int
	abandoned   bool
}

// An outage makes a withdrawal of every request, so those have a limit of their own and
// cannot crowd out the outcomes of work that ran.
const (
	maxPendingOutcomes    = 50_000
	maxPendingWithdrawals = 10_000
	maxPendingBytes       = 64 << 20

	minRetryPause = 20 * time.Millisecond
	maxRetryPause = time.Second
)

type pendingWrite struct {
	claim  *Claim
	rec    record // constant
	giveUp time.Time
	pause  time.Duration
	timer  *time.Timer
}

func (b *backlog) add(c *Claim, rec record) {
	b.mu.Lock()
	withdrawal := !c.running
	if b.abandoned || withdrawal && b.withdrawals >= maxPendingWithdrawals || !withdrawal && len(b.writes)-b.withdrawals >= maxPendingOutcomes {
		b.mu.Unlock()
		c.log(slog.LevelError, "the write is given up, as the backlog is full or closed; the key may become unknown", &rec, "abandoned", nil)
		return
	}
	dropped := b.bytes+len(rec.value) > maxPendingBytes
	if dropped {
		rec.value = nil
	}
	rec.owner = c.owner
	rec.unalias()
	p := &pendingWrite{claim: c, rec: rec, pause: minRetryPause}
	p.giveUp = time.Now().Add(c.engine.policy.lease + c.engine.policy.holdPeriod())
	if b.writes == nil {
		b.writes = make(map[ownerID]*pendingWrite)
	}
	b.writes[c.owner] = p
	b.bytes += len(rec.value)
	if withdrawal {
		b.withdrawals++
	}
	c.engine.enter()
	p.timer = time.AfterFunc(minRetryPause, func() { b.retry(p) })
	b.mu.Unlock()

	c.observe(EventPending, &rec, "")
	if dropped {
		c.log(slog.LevelWarn, "the backlog has no room for the result, so retries will not get it", &rec, "result_not_kept", nil)
	}
}

func (b *backlog) retry(p *pendingWrite) {
	c, rec := p.claim, p.rec
	var seen sighting
	switch err := c.writeEnding(&rec, &seen); {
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
		if !c.running {
			b.withdrawals--
		}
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
	case p.rec.state.done() && p.claim.allowsTakeover(&p.rec):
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
			p.claim.log(slog.LevelError, "the engine closed before the write was stored; the key may become unknown", &p.rec, "abandoned", nil)
			undone++
		}
	}
	return undone
}
