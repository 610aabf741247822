package main

import (
	"context"
	"hash/fnv"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/e2e/faults/app"
	"github.com/idemkit/idemkit/e2e/faults/ledger"
	"github.com/idemkit/idemkit/idem"
)

type identityKey struct{}

// identify notes who a request is from before the SDK sees it, so that the ledger does not
// depend on the SDK's own idea of that.
func identify(server string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.ParseInt(r.Header.Get(app.HeaderRequest), 10, 64)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		subject := app.Subject(r.Header.Get(app.HeaderScope), r.Header.Get("Idempotency-Key"))
		identity := ledger.Event{Server: server, Subject: subject, Request: id}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), identityKey{}, identity)))
	})
}

// event returns an event of the request that ctx belongs to, if any.
func event(ctx context.Context, kind ledger.Kind) ledger.Event {
	e, _ := ctx.Value(identityKey{}).(ledger.Event)
	e.Kind = kind
	return e
}

// A recordedStore writes a store's history to the ledger. A call that fails gets no return,
// like one whose process dies: it may still take effect.
type recordedStore struct {
	store idem.Store
	book  *ledger.Writer
	name  string // of the server
	seq   atomic.Int64
}

func (s *recordedStore) record(ctx context.Context, key string, old, value []byte, do func() (bool, []byte, error)) (bool, []byte, error) {
	// A write in the background has no request to tell whose it is. Store keys end in scope and key.
	call, parts := event(ctx, ledger.Call), strings.Split(key, ":")
	call.Server, call.Subject, call.Seq = s.name, app.Subject(parts[len(parts)-2], parts[len(parts)-1]), s.seq.Add(1)
	ret := call
	call.Old, call.Value = hash(old), hash(value)
	s.book.Add(call)
	applied, current, err := do()
	if err == nil {
		ret.Kind, ret.Applied, ret.Current = ledger.Return, applied, hash(current)
		s.book.Add(ret)
	}
	return applied, current, err
}

func (s *recordedStore) Get(ctx context.Context, key string) (value []byte, life time.Duration, err error) {
	_, value, err = s.record(ctx, key, nil, nil, func() (_ bool, value []byte, err error) {
		value, life, err = s.store.Get(ctx, key)
		return false, value, err
	})
	return value, life, err
}

func (s *recordedStore) PutIfAbsent(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, []byte, error) {
	return s.record(ctx, key, nil, value, func() (bool, []byte, error) { return s.store.PutIfAbsent(ctx, key, value, ttl) })
}

func (s *recordedStore) Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, []byte, error) {
	return s.record(ctx, key, old, value, func() (bool, []byte, error) { return s.store.Swap(ctx, key, old, value, ttl) })
}

func (s *recordedStore) DeleteIfEqual(context.Context, string, []byte) (bool, []byte, error) {
	panic("only an operator deletes records, and the harness has none")
}

func hash(value []byte) uint64 {
	if value == nil {
		return 0
	}
	h := fnv.New64a()
	h.Write(value)
	return h.Sum64()
}
