package memory

import (
	"time"
	"weak"
)

// Expired records are invisible at once, and sweeps only return their memory. A sweep reads
// whole shards, which spares every write the upkeep of an index by expiry.
const (
	// minSweepWait keeps sweeping to a small share of the time when records expire constantly.
	minSweepWait = int64(10 * time.Second)

	// maxSweepWait bounds how long a timer outlives a dropped store or an earlier sweep.
	maxSweepWait = int64(10 * time.Minute)
)

// scheduleSweep makes sure that a sweep runs no later than shortly after expires.
//
// Timers are never stopped or reset, since synctest forbids that from outside the bubble
// that made them. One that has been superseded does nothing.
func (s *Store) scheduleSweep(expires, now int64) {
	at := min(max(expires, now+minSweepWait), now+maxSweepWait)
	for {
		scheduled := s.sweepAt.Load()
		if scheduled-minSweepWait <= at {
			return
		}
		if s.sweepAt.CompareAndSwap(scheduled, at) {
			break
		}
	}
	ref := weak.Make(s)
	time.AfterFunc(time.Duration(at-now), func() {
		if s := ref.Value(); s != nil && s.sweepAt.CompareAndSwap(at, never) {
			s.sweep()
		}
	})
}

// sweep removes what has expired, and schedules its successor unless the store is empty.
func (s *Store) sweep() {
	now := s.now()
	next := int64(never)
	for i := range s.shards {
		s.sweepShard(&s.shards[i], now)
		next = min(next, s.shards[i].earliest.Load())
	}
	if next != never {
		s.scheduleSweep(next, s.now())
	}
}

// reclaim sweeps until growth more bytes fit, and reports whether they do. It takes no
// lock while nothing has expired, so a full store refuses quickly.
func (s *Store) reclaim(growth int64) bool {
	now := s.now()
	for i := range s.shards {
		s.sweepShard(&s.shards[i], now)
		if growth <= s.maxBytes-s.used.Load() {
			return true
		}
	}
	return false
}

func (s *Store) sweepShard(sh *shard, now int64) {
	if sh.earliest.Load() > now {
		return
	}
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.earliest.Load() > now {
		return // another caller swept it while this one waited for the lock
	}
	var freed int64
	earliest := int64(never)
	for key, e := range sh.entries {
		if e.expires <= now {
			freed += sh.remove(key, e)
		} else {
			earliest = min(earliest, e.expires)
		}
	}
	sh.shrink()
	// In this order, a caller who sees nothing left to sweep also sees the room.
	s.used.Add(-freed)
	sh.earliest.Store(earliest)
}
