package batch

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

// A gate is a flush that ignores its context, as one stuck on a socket does, until it is opened.
type gate struct {
	*Batcher
	open chan struct{}

	mu      sync.Mutex
	batches []string // the keys of each
	values  []string // as they were once it was open
	ctxs    []context.Context
}

func newGate(config Config) *gate {
	g := &gate{open: make(chan struct{})}
	g.Batcher = New(func(ctx context.Context, calls []*Call) error {
		keys := ""
		for _, c := range calls {
			keys += c.Key
		}
		g.mu.Lock()
		g.batches, g.ctxs = append(g.batches, keys), append(g.ctxs, ctx)
		g.mu.Unlock()
		<-g.open
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, c := range calls {
			g.values = append(g.values, string(c.Old)+string(c.Value))
			c.Current = []byte(c.Key)
		}
		return nil
	}, config)
	return g
}

// start makes a call for each letter of keys, in order, and lets each get as far as it can.
func (g *gate) start(ctx context.Context, keys string, size int) <-chan Reply {
	replies := make(chan Reply, len(keys))
	for _, key := range strings.Split(keys, "") {
		go func() { replies <- g.Do(ctx, Request{Key: key, Value: make([]byte, size)}) }()
		synctest.Wait()
	}
	return replies
}

func (g *gate) expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	if diff := cmp.Diff(want, g.batches); diff != "" {
		t.Errorf("batches (-want +got):\n%s", diff)
	}
}

// In all these tests, synctest also shows that no worker outlives the queue.
func TestCallsThatArriveDuringAFlushShareTheNext(t *testing.T) {
	for name, c := range map[string]struct {
		config        Config
		size          int
		before, after []string
	}{
		"defaults":       {Config{}, 0, []string{"a"}, []string{"a", "bcde"}},
		"calls":          {Config{BatchCalls: 3}, 0, []string{"a"}, []string{"a", "bcd", "e"}},
		"bytes":          {Config{BatchBytes: 25000}, 10000, []string{"a"}, []string{"a", "bc", "de"}},
		"oversized call": {Config{BatchBytes: 600, QueueBytes: 600}, 10000, []string{"a"}, []string{"a", "b", "c", "d", "e"}},
		"two flushes":    {Config{Flushes: 2}, 0, []string{"a", "b"}, []string{"a", "b", "cde"}},
		"full flushes":   {Config{FullFlushes: 1, Enough: 2}, 0, []string{"a", "bc"}, []string{"a", "bc", "de"}},
		"never full":     {Config{FullFlushes: 1, Enough: 5}, 0, []string{"a"}, []string{"a", "bcde"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, start := newGate(c.config), time.Now()
				g.start(t.Context(), "abcde", c.size)
				g.expect(t, c.before...)
				close(g.open)
				g.expect(t, c.after...)
				if waited := time.Since(start); waited != 0 {
					t.Errorf("a timer held the calls for %v", waited)
				}
			})
		})
	}
}

func TestCallerLeavesAStuckFlushAndKeepsItsBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := newGate(Config{}), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		buf := []byte("oldnew")
		reply := g.Do(ctx, Request{Key: "a", Old: buf[:3], Value: buf[3:]})
		if !errors.Is(reply.Err, context.DeadlineExceeded) || time.Since(start) != time.Second {
			t.Errorf("got %v after %v; want the deadline's error at the deadline", reply.Err, time.Since(start))
		}
		copy(buf, "reused")
		close(g.open)
		if synctest.Wait(); g.values[0] != "oldnew" {
			t.Errorf("the flush saw %q", g.values[0])
		}
	})
}

func TestCallThatEndsInTheQueueIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(Config{})
		ctx, cancel := context.WithCancel(t.Context())
		g.start(t.Context(), "ab", 0)
		g.start(ctx, "x", 0)
		g.start(t.Context(), "c", 0)
		cancel()
		g.start(ctx, "y", 0)
		close(g.open)
		g.expect(t, "a", "bc")
	})
}

func TestFullQueueHoldsCallersUntilTheirDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(Config{QueueBytes: 25000})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		g.start(t.Context(), "ab", 10000)
		err := (<-g.start(ctx, "x", 10000)).Err
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "room") {
			t.Errorf("got %v; want a deadline that passed waiting for room", err)
		}
		patient := g.start(t.Context(), "c", 10000)
		close(g.open)
		if reply := <-patient; string(reply.Current) != "c" {
			t.Errorf("once there was room, got %+v", reply)
		}
	})
}

func TestAbandonedFlushIsCancelledAndMakesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(Config{Stragglers: 2})
		for _, key := range []string{"a", "b", "c"} {
			ctx, cancel := context.WithCancel(t.Context())
			g.start(ctx, key, 0)
			cancel()
		}
		g.start(t.Context(), "d", 0)
		g.expect(t, "a", "b", "c")
		close(g.open)
		g.expect(t, "a", "b", "c", "d")
		for i, ctx := range g.ctxs {
			if abandoned := i < 3; abandoned != (ctx.Err() != nil) {
				t.Errorf("the context of flush %d has the error %v", i, ctx.Err())
			}
		}
	})
}

type deadlineOnly struct{ context.Context }

func (deadlineOnly) EndsOnlyAtDeadline() {}

func TestOnlyALoneCallThatCannotBeCancelledGoesDirect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		direct, release := "", make(chan struct{})
		g := newGate(Config{QueueBytes: 5000, Direct: func(_ context.Context, calls []*Call) (bool, error) {
			if calls[0].Key == "n" {
				return false, nil
			}
			direct += calls[0].Key
			<-release
			return true, nil
		}})
		close(g.open)
		g.start(t.Context(), "x", 0)
		g.start(deadlineOnly{t.Context()}, "nabc", 0)
		close(release)
		if g.expect(t, "x", "n", "bc"); direct != "a" || !g.room.TryAcquire(5000) {
			t.Errorf("%q went direct, or room was not given back", direct)
		}
	})
}

func TestSleepingCallersLeaveAtTheirOwnDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(Config{Flushes: 2})
		defer close(g.open)
		var wg sync.WaitGroup
		// The first two are stuck in flushes, and the rest in the queue. Some come after an alarm.
		for _, c := range []struct{ after, timeout int }{{0, 9}, {0, 3}, {0, 5}, {0, 1}, {2, 20}, {0, 4}, {30, 1}} {
			time.Sleep(time.Duration(c.after) * time.Second)
			wg.Go(func() {
				start, timeout := time.Now(), time.Duration(c.timeout)*time.Second
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				err := g.Do(deadlineOnly{ctx}, Request{Key: "k"}).Err
				if took := time.Since(start); took != timeout || !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("a call with %d s got %v after %v", c.timeout, err, took)
				}
			})
			synctest.Wait()
		}
		wg.Wait()
	})
}

func TestErrorOrPanicFailsTheWholeFlush(t *testing.T) {
	b := New(func(_ context.Context, calls []*Call) error {
		if calls[0].Applied = true; calls[0].Key == "panic" {
			panic("panic")
		}
		return errors.New("error")
	}, Config{})
	for _, key := range []string{"panic", "error"} {
		if r := b.Do(t.Context(), Request{Key: key}); r.Applied || r.Err == nil || !strings.Contains(r.Err.Error(), key) {
			t.Errorf("%s: got %+v", key, r)
		}
	}
}

func TestEveryCallerGetsItsOwnReplyAmidTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const room = 20000
		b := New(func(_ context.Context, calls []*Call) error {
			time.Sleep(time.Duration(len(calls[0].Key)%5) * time.Millisecond)
			for _, c := range calls {
				c.Current = append(c.Current, c.Value...)
			}
			return nil
		}, Config{Flushes: 2, Stragglers: 1, BatchCalls: 8, Enough: 3, FullFlushes: 1, QueueBytes: room})
		var wg sync.WaitGroup
		for caller := range uint64(50) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(caller, 0))
				for range 100 {
					value := strconv.Itoa(random.IntN(1 << random.IntN(30)))
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(20))*time.Millisecond)
					if random.IntN(2) == 0 {
						ctx = deadlineOnly{ctx}
					}
					if r := b.Do(ctx, Request{Key: value, Value: []byte(value)}); string(r.Current) != value && ctx.Err() == nil {
						t.Errorf("sent %q, got %+v", value, r)
					}
					if deadline, _ := ctx.Deadline(); time.Now().After(deadline) {
						t.Errorf("a call returned %v after its deadline", time.Since(deadline))
					}
					cancel()
				}
			})
		}
		wg.Wait()
		time.Sleep(time.Second)
		b.mu.Lock()
		defer b.mu.Unlock()
		if !b.room.TryAcquire(room) || b.running+b.gathering+b.stragglers+len(b.flushing) != 0 {
			t.Errorf("the idle batcher still holds room or workers: %d, %d, %d", b.running, b.gathering, b.stragglers)
		}
	})
}

func TestHurriedFlushesStayWithinTheLimit(t *testing.T) {
	var flushing atomic.Int64
	batcher := New(func(context.Context, []*Call) error {
		defer flushing.Add(-1)
		if flushing.Add(1) > 2 {
			return errors.New("more than two flushes at once")
		}
		runtime.Gosched()
		return nil
	}, Config{Flushes: 1, Enough: 4, FullFlushes: 1})
	var wg sync.WaitGroup
	for range 64 {
		wg.Go(func() {
			for range 500 {
				if err := batcher.Do(t.Context(), Request{Key: "k"}).Err; err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func BenchmarkDo(b *testing.B) {
	batcher := New(func(context.Context, []*Call) error { return nil }, Config{Flushes: 2})
	req := Request{Key: "key", Value: make([]byte, 300)}
	b.Run("alone", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			batcher.Do(b.Context(), req)
		}
	})
	b.Run("crowd", func(b *testing.B) {
		b.ReportAllocs()
		b.SetParallelism(32)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				batcher.Do(b.Context(), req)
			}
		})
	})
}
