package redisstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/backend/internal/batch"
)

// A lane is the queue to one primary, so that a slow one holds up no other.
type lane struct {
	store *Store
	addr  string

	routed   *batch.Batcher
	asking   *batch.Batcher // for keys whose slot is on its way to this server
	replicas replicaWatch

	// lacks says which operations have no command of their own here. Versions do not tell
	// (Valkey poses as Redis 7.2), so the first refusal does.
	lacks [batch.DeleteIfEqual + 1]atomic.Bool

	// oneSlot says that a script may take any keys together: this is no cluster and no proxy.
	oneSlot atomic.Bool

	valkey atomic.Bool // it has its own name for a conditional delete

	repeats atomic.Int64 // how many claims in a row have found their keys taken
}

func newLane(s *Store, addr string) *lane {
	l := &lane{store: s, addr: addr}
	l.replicas.grace, l.replicas.failsOver = s.config.ReplicaGrace, s.transport.FailsOver()
	l.lacks[batch.Get].Store(true) // a value and its life take two commands
	queue := func(asking bool) *batch.Batcher {
		config := batch.Config{Flushes: 2, Enough: 24, FullFlushes: 2, Stragglers: 16, BatchCalls: 256, BatchBytes: 1 << 20}
		if s.transport.Punctual() {
			config.Direct = func(ctx context.Context, calls []*batch.Call) (bool, error) {
				p := l.plan(calls, asking)
				if p.pinned() {
					return false, nil
				}
				return true, l.flush(ctx, calls, p)
			}
		}
		return batch.New(func(ctx context.Context, calls []*batch.Call) error {
			return l.flush(ctx, calls, l.plan(calls, asking))
		}, config)
	}
	l.routed, l.asking = queue(false), queue(true)
	return l
}

// meet adapts the lane to a server that it has not used before.
func (l *lane) meet(server info) {
	l.oneSlot.Store(server.get("cluster_enabled") == "0")
	l.valkey.Store(server.get("valkey_version") != "")
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// flush carries out calls, and has the replicas acknowledge what they wrote.
func (l *lane) flush(ctx context.Context, calls []*batch.Call, p plan) (err error) {
	ctx = &flushContext{ctx.Done(), lastDeadline(p.start, calls)}
	conn, err := l.store.transport.Open(ctx, l.addr, p.pinned())
	if err != nil {
		return err
	}
	x := exchanges.Get().(*exchange)
	x.begin(l, calls, p.asking)
	defer func() { conn.Release(err != nil || x.stale); x.end() }()

	closing, last, err := x.run(ctx, conn, l.closing(ctx, p), p.early)
	silence := time.Since(p.start)
	missed := p.early && err == nil && closing.Err == "" && int(closing.Int) < p.acks
	if missed {
		silence -= longWait // that was a replica's, and must not restart the grace
	}
	if silence > stall {
		l.replicas.stalled()
	}
	if err != nil {
		return err
	}
	l.countRepeats(calls, x.troubled)
	if p.look {
		p.acks, err = l.look(ctx, conn, info(closing.Text), p.start)
	}
	if err == nil && p.acks > 0 && len(x.written) > 0 {
		// A replica that has missed one WAIT gets no other, which would outlast the replays' deadline.
		if covered := p.early && last; !covered && !missed {
			closing, err = wait(ctx, conn, p.acks, l.replicas.patience())
		}
		if err == nil {
			err = l.acknowledged(closing, p.acks)
		}
	}
	if err != nil {
		// The other replies, replays among them, promise nothing about replicas.
		for _, c := range x.written {
			c.Reply = batch.Reply{Err: err}
		}
		x.stale = x.stale || !errors.Is(err, errUnacknowledged)
	}
	return nil
}

// lastDeadline is the latest of the callers' deadlines, so that none cuts another short.
func lastDeadline(now time.Time, calls []*batch.Call) (last time.Time) {
	for _, c := range calls {
		deadline := c.Deadline
		if deadline.IsZero() {
			deadline = now.Add(adminTimeout)
		}
		if deadline.After(last) {
			last = deadline
		}
	}
	return last
}

// A flushContext tells a client what deadline to put on its socket. It needs no timer, since
// done closes when the last caller's context ends. A client may keep it beyond the call, so
// it holds nothing else of theirs.
type flushContext struct {
	done     <-chan struct{}
	deadline time.Time
}

func (c *flushContext) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *flushContext) Done() <-chan struct{}       { return c.done }
func (c *flushContext) Value(any) any               { return nil }

func (c *flushContext) Err() error {
	select {
	case <-c.done:
		return context.DeadlineExceeded
	default:
		return nil
	}
}
