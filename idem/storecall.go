package idem

import (
	"context"
	"time"
)

// A sharedDeadline serves all store calls that begin within 1/32 of the store timeout of
// each other. A context.WithTimeout for each would cost more than the rest of a replay.
type sharedDeadline struct {
	ctx    context.Context
	cancel context.CancelFunc // never called: the context is in use until it expires
	ends   time.Time
}

// A storeContext has a request's values and a shared deadline.
type storeContext struct {
	context.Context
	values context.Context
}

func (s *storeContext) Value(key any) any {
	// The context package finds the canceller behind Done through Value.
	if v := s.Context.Value(key); v != nil {
		return v
	}
	return s.values.Value(key)
}

// EndsOnlyAtDeadline lets the backends see that a socket's deadline is enough to honour s,
// so that they need no second goroutine to watch for a cancellation.
func (*storeContext) EndsOnlyAtDeadline() {}

// bounded makes s a context with ctx's values that ends only at the store timeout.
func (c *core) bounded(ctx context.Context, s *storeContext) context.Context {
	d := c.deadline.Load()
	if d == nil || time.Until(d.ends) < c.storeTimeout-c.storeTimeout/32 {
		d = &sharedDeadline{ends: time.Now().Add(c.storeTimeout)}
		d.ctx, d.cancel = context.WithDeadline(context.Background(), d.ends)
		c.deadline.Store(d)
	}
	*s = storeContext{d.ctx, ctx}
	return s
}

// sooner gives bounded the deadline of caller, if that comes first, but not its cancellation.
func sooner(caller, bounded context.Context) (context.Context, context.CancelFunc) {
	if own, ok := caller.Deadline(); ok {
		if limit, _ := bounded.Deadline(); own.Before(limit) {
			ctx, cancel := context.WithDeadline(context.Background(), own)
			return &storeContext{ctx, bounded}, cancel
		}
	}
	return bounded, func() {}
}

// A sighting is what the store was seen to hold under a key.
type sighting struct {
	value []byte // nil if the key is absent
	rec   record
	err   error         // why value is no record
	timed bool          // whether life was read; a write that loses does not return it
	life  time.Duration // by the store's clock
}

func (s *sighting) set(value []byte) {
	*s = sighting{value: value}
	if value != nil {
		if err := s.rec.decode(value); err != nil {
			s.rec, s.err = record{}, unavailable(err)
		}
	}
}

// state is the record's state, or unknown once its lease has lapsed.
func (s *sighting) state() State {
	if s.rec.state == StateProcessing && s.timed && s.life <= s.rec.hold {
		return StateUnknown
	}
	return s.rec.state
}

func (c *core) get(ctx context.Context, key string, s *sighting) error {
	asked := time.Now()
	value, life, err := c.store.Get(ctx, key)
	c.observeStore(ctx, key, "get", asked, err)
	if err != nil {
		return unavailable(err)
	}
	s.set(value)
	s.timed, s.life, s.rec.ends = true, life, asked.Add(life)
	return nil
}

// put replaces old, which is nil for an absent key, by value. It counts finding that very
// value as success: the command was delivered twice.
func (c *core) put(ctx context.Context, key string, old, value []byte, ttl time.Duration) (applied bool, current []byte, err error) {
	var asked time.Time
	if c.observer != nil {
		asked = time.Now()
	}
	ttl = max(ttl, time.Millisecond)
	method := "swap"
	if old == nil {
		method = "put_if_absent"
		applied, current, err = c.store.PutIfAbsent(ctx, key, value, ttl)
	} else {
		applied, current, err = c.store.Swap(ctx, key, old, value, ttl)
	}
	c.observeStore(ctx, key, method, asked, err)
	return applied || string(current) == string(value), current, err
}
