package faults

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/idemkit/idemkit/e2e/faults/ledger"
	"github.com/idemkit/idemkit/internal/testserver"
)

// A fault does its harm, undoes it, and returns.
type fault struct {
	name   string
	inject func(*run, *rand.Rand)
}

// A lane injects count faults one after another, each kind in turn, in rounds of a shuffled
// order. Lanes run side by side, so their faults overlap.
type lane struct {
	count  int
	faults []fault
}

// pastStoreTimeout is longer than the engine waits for a store call.
const pastStoreTimeout = 3500 * time.Millisecond

var (
	kill = fault{"server SIGKILL", func(r *run, rng *rand.Rand) {
		// The first server is spared, so that no death can excuse an outcome that it fails to store.
		s := r.servers[1+rng.IntN(len(r.servers)-1)]
		s.await()
		s.Kill()
		r.book.Add(ledger.Event{Kind: ledger.Killed, Server: s.name})
		s.Restart()
	}}
	freeze = fault{"server SIGSTOP", func(r *run, rng *rand.Rand) {
		s := r.servers[rng.IntN(len(r.servers))]
		if !s.frozen.TryLock() { // the long freeze has it
			s = r.servers[1]
			s.frozen.Lock()
		}
		defer s.frozen.Unlock()
		s.await()
		pause(s, r.lease+between(rng, r.lease/10, r.lease/2))
	}}
	longFreeze = fault{"server SIGSTOP past the default lease", func(r *run, _ *rand.Rand) {
		s := r.servers[0]
		s.frozen.Lock()
		defer s.frozen.Unlock()
		pause(s, defaultLease+3*time.Second)
	}}

	loseReply = fault{"reply lost with its connection", func(r *run, rng *rand.Rand) {
		proxies := r.anyLink(rng)
		lost := func() (n int) {
			for _, p := range proxies {
				n += p.Lost()
			}
			return n
		}
		before := lost()
		for _, p := range proxies {
			p.LoseReplyTo("idem:")
		}
		testserver.Await(r.t, "a reply to be lost", func() error { return unless(lost() > before, "none was") })
	}}
	dropReplies = fault{"replies dropped in silence", func(r *run, rng *rand.Rand) {
		proxies := r.anyLink(rng)
		disturb(proxies, (*testserver.Proxy).DropReplies, true, between(rng, 100*time.Millisecond, 500*time.Millisecond))
	}}
	delayReplies = fault{"replies delayed", func(r *run, rng *rand.Rand) {
		proxies := r.anyLink(rng)
		disturb(proxies, (*testserver.Proxy).DelayReplies, between(rng, 100*time.Millisecond, pastStoreTimeout+time.Second), 300*time.Millisecond)
	}}

	restartRedis = fault{"store restart", func(r *run, rng *rand.Rand) {
		r.redis.anyPrimary(rng).Restart()
		r.redis.awaitHealth()
	}}
	freezeRedis    = fault{"store SIGSTOP", func(r *run, rng *rand.Rand) { pause(r.redis.anyPrimary(rng), pastStoreTimeout) }}
	failOverByKill = fault{"failover by SIGKILL", func(r *run, rng *rand.Rand) {
		r.failOver(rng, (*testserver.Redis).Kill, (*testserver.Redis).Restart)
	}}
	failOverByFreeze = fault{"failover by SIGSTOP", func(r *run, rng *rand.Rand) {
		r.failOver(rng, (*testserver.Redis).Pause, (*testserver.Redis).Resume)
	}}
	flushAll = fault{"FLUSHALL", func(r *run, rng *rand.Rand) {
		since := ledger.Now()
		r.redis.anyPrimary(rng).Do("FLUSHALL")
		r.book.Add(ledger.Event{Kind: ledger.Flushed, Since: since})
	}}

	restartPostgres = fault{"store restart", func(r *run, _ *rand.Rand) { r.postgres.Restart() }}
	freezePostgres  = fault{"store SIGSTOP", func(r *run, _ *rand.Rand) { pause(r.postgres, pastStoreTimeout) }}
)

type freezable interface {
	Pause()
	Resume()
}

func pause(process freezable, d time.Duration) {
	process.Pause()
	time.Sleep(d)
	process.Resume()
}

// disturb gives the proxies a setting for d.
func disturb[T any](proxies []*testserver.Proxy, set func(*testserver.Proxy, T), value T, d time.Duration) {
	var normal T
	for _, p := range proxies {
		set(p, value)
		defer set(p, normal)
	}
	time.Sleep(d)
}

func (r *run) anyLink(rng *rand.Rand) []*testserver.Proxy { return r.links[rng.IntN(len(r.links))] }

// failOver brings the old primary back soon after its replica is promoted, while clients still know it.
func (r *run) failOver(rng *rand.Rand, down, up func(*testserver.Redis)) {
	g := r.redis
	old, window := g.anyPrimary(rng), ledger.Event{Kind: ledger.Failover, Since: ledger.Now()}
	down(old)
	g.failOverAfter(jumpy, old)
	g.awaitPrimaries(old)
	if g.watch != nil {
		g.watch.Primary(old)
	}
	g.failOverAfter(steady, old)
	time.Sleep(between(rng, 0, time.Second))
	window.Woke = ledger.Now()
	up(old)
	g.failOverAfter(steady, nil)
	g.awaitHealth()
	r.book.Add(window)
}

// injectFaults spreads each lane over the run's duration, and counts the faults by name.
func (r *run) injectFaults() map[string]int {
	var (
		wg     sync.WaitGroup
		mu     sync.Mutex
		counts = map[string]int{}
		start  = time.Now()
	)
	for i, l := range r.lanes {
		wg.Go(func() {
			rng, slot := r.random(streamLanes+uint64(i)), r.duration/time.Duration(l.count)
			var round []int
			for n := 0; n < l.count && !r.t.Failed(); n++ {
				if len(round) == 0 {
					round = rng.Perm(len(l.faults))
				}
				f := l.faults[round[0]]
				round = round[1:]
				// A lane that is late still leaves a gap, so that work is under way when the next fault strikes.
				due := start.Add(time.Duration(n)*slot + between(rng, 0, slot/2))
				time.Sleep(max(time.Until(due), 500*time.Millisecond))
				f.inject(r, rng)
				mu.Lock()
				counts[f.name]++
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	return counts
}

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)))
}
