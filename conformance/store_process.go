package conformance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/idemkit/idemkit/idem"
)

const storeShortLease = 30 * time.Millisecond

var (
	storeOrder = idem.Request{Operation: "order", Scope: "alice", Key: "k", Payload: "one book"}

	errStoreWork = errors.New("the work failed")
	errStoreCut  = errors.New("the link to the store is cut")
)

type storeWork = func(context.Context) (string, error)

// A storeProcess is an engine of its own on the store under test, as another process would have.
type storeProcess struct {
	*idem.Engine
	p *storeProbe
}

func (p *storeProbe) process(opts ...idem.Option) storeProcess {
	p.Helper()
	return p.processOn(p.store, opts...)
}

func (p *storeProbe) processOn(store idem.Store, opts ...idem.Option) storeProcess {
	p.Helper()
	engine, err := idem.New(store, append([]idem.Option{
		idem.WithLogger(slog.New(slog.DiscardHandler)),
		idem.WithLease(storeLongTTL),
		idem.WithStoreTimeout(storePatience),
	}, opts...)...)
	if err != nil {
		p.Fatal(err)
	}
	p.Cleanup(func() {
		if err := engine.Close(); err != nil {
			p.Errorf("closing the engine: %v", err)
		}
	})
	return storeProcess{engine, p}
}

// A storeOutcome is what one call of Do came to.
type storeOutcome struct {
	attempt idem.Attempt // zero if the work did not run
	result  string
	err     error
	p       *storeProbe
}

func (pr storeProcess) do(req idem.Request, work storeWork, opts ...idem.Option) storeOutcome {
	o := storeOutcome{p: pr.p}
	o.result, o.err = idem.Do(pr.p.Context(), pr.Engine, req, func(ctx context.Context) (string, error) {
		o.attempt, _ = idem.AttemptFrom(ctx)
		return work(ctx)
	}, opts...)
	return o
}

// retry makes a call that is not expected to run.
func (pr storeProcess) retry(req idem.Request, opts ...idem.Option) storeOutcome {
	return pr.do(req, storeReturns("a second run"), opts...)
}

// pause starts req, and holds it up after before has run. The function that it returns lets
// the work end as after does.
func (pr storeProcess) pause(req idem.Request, before func(context.Context) error) (resume func(after storeWork) storeOutcome) {
	pr.p.Helper()
	started, rest, done := make(chan error, 2), make(chan storeWork, 1), make(chan storeOutcome, 1)
	var wg sync.WaitGroup
	wg.Go(func() {
		o := pr.do(req, func(ctx context.Context) (string, error) {
			started <- before(ctx)
			select {
			case after := <-rest:
				return after(ctx)
			case <-pr.p.Context().Done():
				return "", errStoreWork
			}
		})
		started <- fmt.Errorf("%v; want it to run", o)
		done <- o
	})
	pr.p.Cleanup(wg.Wait)
	if err := storeAwait(pr.p, started, "the work to start"); err != nil {
		pr.p.Fatal(err)
	}
	return func(after storeWork) storeOutcome {
		rest <- after
		return storeAwait(pr.p, done, "the work to end")
	}
}

// vanish starts req in a process that then loses the store until its lease has lapsed. The
// function that it returns brings that process back.
func (p *storeProbe) vanish(req idem.Request, before func(context.Context) error) (resume func(after storeWork) storeOutcome) {
	p.Helper()
	link := &storeLink{Store: p.store}
	finish := p.processOn(link, idem.WithLease(storeShortLease)).pause(req, before)
	link.setCut(true)
	p.Cleanup(func() { link.setCut(false) })
	p.outlive(storeShortLease)
	return func(after storeWork) storeOutcome {
		link.setCut(false)
		return finish(after)
	}
}

func storeNothing(context.Context) error { return nil }

func storeReturns(result string) storeWork {
	return func(context.Context) (string, error) { return result, nil }
}

func storeFails(err error) storeWork {
	return func(context.Context) (string, error) { return "", err }
}

// storeAltered returns a different request with req's key.
func storeAltered(req idem.Request) idem.Request {
	req.Payload = "something else"
	return req
}

func (o storeOutcome) ran() bool { return o.attempt.Number > 0 }

func (o storeOutcome) String() string {
	how := "without running the work"
	if o.ran() {
		how = fmt.Sprintf("from attempt %d, after %v", o.attempt.Number, o.attempt.Previous)
	}
	return fmt.Sprintf("Do = %.48q, %v, %s", o.result, o.err, how)
}

// runs expects that the work ran as the given attempt, and succeeded.
func (o storeOutcome) runs(number int, previous idem.State) {
	o.p.Helper()
	if o.attempt.Number != number || o.attempt.Previous != previous || o.err != nil {
		o.p.Fatalf("%v; want success from attempt %d, after %v", o, number, previous)
	}
}

// fails expects that the work ran, and failed with errStoreWork.
func (o storeOutcome) fails() {
	o.p.Helper()
	if !o.ran() || !errors.Is(o.err, errStoreWork) {
		o.p.Fatalf("%v; want the work to run and fail", o)
	}
}

func (o storeOutcome) replays(result string) {
	o.p.Helper()
	if o.ran() || o.result != result || o.err != nil {
		o.p.Fatalf("%v; want a replay of %.48q", o, result)
	}
}

func (o storeOutcome) refused(want error) {
	o.p.Helper()
	if o.ran() || !errors.Is(o.err, want) {
		o.p.Fatalf("%v; want %q and no run", o, want)
	}
}

// A storeLink stands between an engine and the store, and can disturb its writes.
type storeLink struct {
	idem.Store
	twice   bool          // deliver each write twice, as a client does that lost a reply
	swapped chan struct{} // told of a Swap that applied, if it has room

	mu  sync.RWMutex // held across a Swap, so that none is under way once the link is cut
	cut bool
}

func (l *storeLink) setCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = cut
}

func (l *storeLink) PutIfAbsent(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, []byte, error) {
	if l.twice {
		_, _, _ = l.Store.PutIfAbsent(ctx, key, value, ttl)
	}
	return l.Store.PutIfAbsent(ctx, key, value, ttl)
}

func (l *storeLink) Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, []byte, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.cut {
		return false, nil, errStoreCut
	}
	if l.twice {
		_, _, _ = l.Store.Swap(ctx, key, old, value, ttl)
	}
	applied, current, err := l.Store.Swap(ctx, key, old, value, ttl)
	if applied {
		select {
		case l.swapped <- struct{}{}:
		default:
		}
	}
	return applied, current, err
}
