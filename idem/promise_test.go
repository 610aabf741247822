package idem_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/idem"
)

var seeds = flag.Uint64("seeds", 60, "how many schedules TestThePromisesHoldOnAFaultyStore tries for each policy")

// TestThePromisesHoldOnAFaultyStore has clients in several processes retry a few keys while
// store calls fail, lose their replies, arrive twice or late, and freeze their callers.
func TestThePromisesHoldOnAFaultyStore(t *testing.T) {
	for _, policy := range []string{"hold", "recover", "rerun"} {
		t.Run(policy, func(t *testing.T) {
			for seed := uint64(0); seed < *seeds && !t.Failed(); seed++ {
				simulate(t, func(r *rig) {
					w := &world{rig: r, policy: policy, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), keys: map[idem.ID]*history{}}
					w.run()
				})
			}
		})
	}
}

type world struct {
	*rig
	policy string
	seed   uint64
	honest *idem.Engine // sees the store without faults
	calm   atomic.Bool
	late   sync.WaitGroup

	mu     sync.Mutex
	random *rand.Rand
	keys   map[idem.ID]*history
}

// A history is the truth about one key, kept outside the engine.
type history struct {
	payload string
	running int
	attempt int        // the number of the latest to start
	ended   idem.State // how it ended
	result  string     // of the latest that succeeded
	crashed bool       // some attempt's process was cut off for good
	replay  string     // what retries have been given
}

func (w *world) violated(id idem.ID, format string, args ...any) {
	w.Errorf("seed %d, %s/%s: promise violated: %s", w.seed, id.Scope, id.Key, fmt.Sprintf(format, args...))
}

func (w *world) roll(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

// pause sleeps for up to limit. Instants all differ, which makes a seed's schedule repeatable.
func (w *world) pause(limit time.Duration) {
	time.Sleep(time.Duration(w.roll(int(limit/time.Millisecond)))*time.Millisecond + time.Duration(w.roll(1e6)))
}

func (w *world) fault(_ context.Context, deliver func()) error {
	w.pause(2 * time.Millisecond)
	later := func() { w.late.Go(func() { w.pause(3 * lease); deliver() }) }
	switch n := w.roll(20); {
	case w.calm.Load() || n > 7:
		deliver()
	case n == 0:
		return errNetwork
	case n <= 2:
		deliver()
		return errNetwork
	case n == 3:
		deliver()
		w.pause(time.Second)
		deliver()
	case n == 4:
		later()
		return errNetwork
	case n == 5:
		deliver()
		later()
		return errNetwork
	case n == 6:
		w.pause(2 * lease)
		deliver()
	default:
		deliver()
		w.pause(2 * lease)
	}
	return nil
}

func (w *world) boot() *process {
	p := w.process(idem.WithLogger(discard), idem.WithCloseTimeout(time.Millisecond))
	p.set(w.fault)
	return p
}

func (w *world) run() {
	w.honest = w.process(idem.WithLogger(discard)).Engine
	shared := w.boot()
	var clients sync.WaitGroup
	for i := range 8 {
		clients.Go(func() {
			p := shared
			for range 12 {
				if i >= 3 {
					p = w.boot()
				}
				w.pause(lease / 2)
				id := idem.ID{Kind: idem.KindDo, Operation: "o", Scope: []string{"alice", "bob"}[w.roll(2)], Key: fmt.Sprint(w.roll(4))}
				_ = w.request(p, p != shared, id, []string{"other", "usual"}[min(w.roll(8), 1)])
			}
		})
	}
	clients.Wait()
	w.calm.Store(true)
	time.Sleep(10 * lease)
	w.late.Wait()

	// Once the faults stop, only a crash or the work's own doubt may leave a key unsettled.
	for id, h := range w.keys {
		if h.attempt == 0 {
			continue
		}
		err := w.request(w.boot(), false, id, h.payload)
		excused := errors.Is(err, idem.ErrOutcomeUnknown) && (h.crashed || h.ended == idem.StateUnknown)
		if err != nil && !errors.Is(err, idem.ErrPermanent) && !excused {
			w.violated(id, "the key did not settle: %v", err)
		}
	}
}

func (w *world) request(p *process, mortal bool, id idem.ID, payload string) error {
	var opts []idem.Option
	switch w.policy {
	case "rerun":
		opts = append(opts, idem.WithRerun())
	case "recover":
		opts = append(opts, idem.WithRecover(func(_ context.Context, attempt idem.Attempt) (string, idem.Verdict, error) {
			w.pause(lease)
			return w.lookUp(id, attempt)
		}))
	}
	if w.roll(4) == 0 {
		opts = append(opts, idem.WithWait(lease))
	}
	ran := false
	got := p.call(idem.Request{Operation: id.Operation, Scope: id.Scope, Key: id.Key, Payload: payload}, func(ctx context.Context) (string, error) {
		ran = true
		return w.work(ctx, p, mortal, id, payload)
	}, opts...)

	w.mu.Lock()
	defer w.mu.Unlock()
	if h := w.keys[id]; got.err == nil && !ran {
		if !strings.HasPrefix(got.value, id.Scope+id.Key+payload) {
			w.violated(id, "a request for %q was given %q", payload, got.value)
		}
		if h.replay != "" && h.replay != got.value || w.policy != "rerun" && got.value != h.result {
			w.violated(id, "%q was replayed, after %q, for work that returned %q", got.value, h.replay, h.result)
		}
		h.replay = got.value
	}
	return got.err
}

// lookUp is a recover hook that tells the truth, and no more than it can know.
func (w *world) lookUp(id idem.ID, attempt idem.Attempt) (string, idem.Verdict, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch h := w.keys[id]; {
	case h == nil || h.attempt != attempt.Number || h.running > 0:
	case h.ended == idem.StateSuccess:
		return h.result, idem.Done, nil
	case h.ended == idem.StateFinal:
		return "", idem.Done, idem.Permanent(errWork)
	case h.ended == idem.StateRetryable:
		return "", idem.NotDone, nil
	}
	return "", idem.CannotTell, nil
}

func (w *world) work(ctx context.Context, p *process, mortal bool, id idem.ID, payload string) (string, error) {
	attempt, _ := idem.AttemptFrom(ctx)
	h := w.started(id, payload, attempt)
	w.pause([]time.Duration{time.Second, 3 * lease}[w.roll(2)])

	result := fmt.Sprint(id.Scope, id.Key, payload, attempt.Number)
	var err error
	if !w.calm.Load() {
		err = []error{nil, nil, nil, errWork, errWork, errWork, errWork, errWork, idem.Permanent(errWork), idem.Unknown(errWork)}[w.roll(10)]
	}
	crash := mortal && w.roll(8) == 0
	if crash {
		p.set(down)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	h.running--
	h.crashed = h.crashed || crash
	if attempt.Number == h.attempt {
		h.ended = idem.StateOf(err)
	}
	if err == nil {
		h.result = result
	}
	return result, err
}

func (w *world) started(id idem.ID, payload string, attempt idem.Attempt) *history {
	status, err := w.honest.Inspect(context.Background(), id)
	w.mu.Lock()
	defer w.mu.Unlock()
	h := w.keys[id]
	if h == nil {
		h = &history{payload: payload}
		w.keys[id] = h
	}
	if payload != h.payload {
		w.violated(id, "%q ran under the key of %q", payload, h.payload)
	}
	if err != nil || status.Attempt < attempt.Number {
		w.violated(id, "attempt %d runs without a claim: the store has attempt %d, %v", attempt.Number, status.Attempt, err)
	}
	// The application takes on the first two promises for work that it reruns, and so for an
	// attempt that was frozen, and overtaken, between its claim and its start.
	if rerun := w.policy == "rerun"; !rerun || attempt.Previous != idem.StateUnknown && status.Attempt == attempt.Number && h.attempt == attempt.Number-1 {
		switch {
		case h.running > 0 && !rerun:
			w.violated(id, "attempt %d overlaps another", attempt.Number)
		case h.attempt > 0 && h.ended != idem.StateRetryable:
			w.violated(id, "attempt %d runs after one that ended as %v", attempt.Number, h.ended)
		case attempt.Number != h.attempt+1, w.policy == "hold" && attempt.Previous != h.ended:
			w.violated(id, "the attempt after %d, %v, was told %d, %v", h.attempt, h.ended, attempt.Number, attempt.Previous)
		}
	}
	if attempt.Number == h.attempt || attempt.Number > h.attempt && h.replay != "" && status.Attempt == attempt.Number && status.State == idem.StateProcessing {
		w.violated(id, "attempt %d runs twice, or after %q was replayed", attempt.Number, h.replay)
	}
	h.running++
	if attempt.Number > h.attempt {
		h.attempt, h.ended = attempt.Number, idem.StateProcessing
	}
	return h
}
