package redisstore

import (
	"maps"
	"sync"
	"time"
)

const (
	// lookEvery is how long a settled count of replicas is trusted.
	lookEvery = 100 * time.Millisecond

	// blindLookEvery is the same for a server that refuses INFO, where looking costs a wait.
	blindLookEvery = time.Second

	// wariness is how long a lane that has had replicas and now has none asks with every
	// batch. Around a failover one may come online, or the lane reach another server, at any moment.
	wariness = 10 * time.Minute

	// stall is a silence in which much may have happened unseen.
	stall = time.Second

	longWait  = 1200 * time.Millisecond // a replica that has just come online may need a second
	shortWait = 50 * time.Millisecond   // when a replica is known to be away, so that replays behind it go on
)

// A replicaWatch decides how many replicas must acknowledge the writes of one lane.
//
// The answer is all that are online, since any of them may be promoted. It rises at once.
// It falls only after a grace period, because a primary whose replica has died looks just
// like one whose replica has been promoted in its place. A promoted server starts afresh.
type replicaWatch struct {
	grace     time.Duration
	failsOver bool // see [Transport]

	mu        sync.Mutex
	servers   map[string]*primary // by run id: under Sentinel or a DNS name, a lane sees several
	current   *primary
	waryUntil time.Time
}

// A primary is what is known of one server process.
type primary struct {
	replID   string // changes with each promotion
	syncs    int64  // how many times a replica has finished attaching
	expected int
	lively   int
	blind    bool
	seen     time.Time // when the last look was sent
	short    time.Time // since when fewer than expected have been present; zero if all are
}

// plan returns the number to wait for, and whether it must be checked first.
func (w *replicaWatch) plan(now time.Time) (acks int, look bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.current
	switch {
	case p == nil:
		return 0, true
	case p.blind:
		return p.expected, now.Sub(p.seen) >= blindLookEvery
	}
	return p.expected, now.Sub(p.seen) >= lookEvery || !p.short.IsZero() || p.expected == 0 && now.Before(w.waryUntil)
}

// patience returns how long to wait for the replicas.
func (w *replicaWatch) patience() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.current; p != nil && !p.blind && p.lively < p.expected {
		return shortWait
	}
	return longWait
}

// stalled restarts a running grace period: time that the server spent frozen or out of
// reach is just when it would have been deposed.
func (w *replicaWatch) stalled() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current != nil {
		w.current.short = time.Time{}
	}
}

// confirm reports whether the replication section of INFO shows that nothing has changed.
// If not, it takes [replicaWatch.observe] and the whole of INFO, which costs the server more.
//
// Both take the times at which the question was sent, now, and answered. The server may have
// spoken at any moment in between, for instance on waking from a freeze.
func (w *replicaWatch) confirm(brief info, now, answered time.Time) (acks int, ok bool) {
	replicas := brief.census()
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.current
	if p == nil || p.replID != brief.get("master_replid") || !p.short.IsZero() ||
		replicas.connected != p.expected || replicas.lively != p.expected {
		return 0, false
	}
	if p.expected == 0 && brief.get("repl_backlog_active") == "1" && answered.Sub(p.seen) > stall {
		return 0, false // a replica may have come and gone
	}
	p.lively, p.blind = replicas.lively, false
	w.settle(p, replicas.present, now)
	return p.expected, true
}

type change struct{ newServer, gaveUp bool }

// observe takes in the whole of INFO, and returns the number to wait for on that server.
func (w *replicaWatch) observe(server info, now, answered time.Time) (acks int, _ change) {
	replicas, id, replID := server.census(), server.get("run_id"), server.get("master_replid")
	syncs := server.int("sync_full") + server.int("sync_partial_ok") - int64(replicas.connected-replicas.online)
	w.mu.Lock()
	defer w.mu.Unlock()

	p, known := w.servers[id]
	switch {
	case !known:
		p = &primary{syncs: syncs, expected: replicas.online}
		if w.current != nil && !server.promoted() {
			// A primary that restarted may find that its replica is being promoted.
			p.expected = max(p.expected, w.current.expected)
		}
		if w.failsOver && w.mayBeReplaced(server, syncs) {
			p.expected = max(p.expected, 1)
		}
		w.remember(id, p, now)
	case replID != p.replID && server.promoted():
		p.expected, p.short = 0, time.Time{}
	}
	if syncs > p.syncs {
		p.expected = max(p.expected, replicas.online)
		if replicas.online == 0 && answered.Sub(p.seen) > stall {
			p.expected, p.short = max(p.expected, 1), time.Time{} // it came and went unseen
		}
	}
	if replicas.connected > 0 || w.current != nil && w.current != p {
		w.waryUntil = now.Add(wariness)
	}
	p.replID, p.syncs, p.lively, p.blind = replID, syncs, replicas.lively, false
	gaveUp := w.settle(p, replicas.present, now)
	return p.expected, change{newServer: !known, gaveUp: gaveUp}
}

// mayBeReplaced reports whether a primary that is seen for the first time may have had a replica,
// which can have taken its place.
func (w *replicaWatch) mayBeReplaced(server info, syncs int64) bool {
	// The server frees its backlog after an hour without replicas.
	if syncs > 0 && server.get("repl_backlog_active") == "1" {
		return true
	}
	// A restart leaves no trace of them. A cluster node asks its peers before it accepts writes.
	uptime := time.Duration(server.int("uptime_in_seconds")) * time.Second
	return uptime < w.grace && !server.promoted() && server.get("cluster_enabled") == "0"
}

// refused notes that the server would not answer INFO, and returns the number to wait for.
func (w *replicaWatch) refused(now time.Time) (acks int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current == nil {
		w.current = new(primary)
	}
	w.current.blind, w.current.seen = true, now
	return w.current.expected
}

// answered notes how many replicas answered a WAIT. Where the server refuses INFO, that
// stands in for observe.
func (w *replicaWatch) answered(acked int, now time.Time) (acks int, gaveUp bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.current
	if p == nil || !p.blind {
		return acked, false
	}
	gaveUp = w.settle(p, acked, now)
	return p.expected, gaveUp
}

func (w *replicaWatch) settle(p *primary, present int, now time.Time) (gaveUp bool) {
	switch {
	case present >= p.expected:
		p.expected, p.short = present, time.Time{}
	case p.short.IsZero():
		p.short = now
	case now.Sub(p.short) >= w.grace:
		p.expected, p.short, gaveUp = present, time.Time{}, true
	}
	if p.expected > 0 {
		w.waryUntil = now.Add(wariness)
	}
	if w.current = p; !p.blind {
		p.seen = now
	}
	return gaveUp
}

func (w *replicaWatch) remember(id string, p *primary, now time.Time) {
	if w.servers == nil {
		w.servers = map[string]*primary{}
	}
	maps.DeleteFunc(w.servers, func(_ string, old *primary) bool { return now.Sub(old.seen) > 24*time.Hour })
	w.servers[id] = p
}
