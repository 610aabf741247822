package conformance_test

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"strings"
	"sync"
	"time"

	"github.com/idemkit/idemkit/idem"
)

// mapStore is the smallest store that keeps the contract. It never frees an expired value
// unless its key is written again, and it has no size limit.
type mapStore struct {
	now     func() time.Time
	mu      sync.Mutex
	entries map[string]mapEntry
}

type mapEntry struct {
	value   []byte
	expires time.Time
}

var errMapTTL = errors.New("ttl is under a millisecond")

func newMapStore(now func() time.Time) *mapStore {
	return &mapStore{now: now, entries: make(map[string]mapEntry)}
}

// live returns a copy of the value under key and its life, or nil. The caller holds mu.
func (s *mapStore) live(key string) ([]byte, time.Duration) {
	entry := s.entries[key]
	if life := entry.expires.Sub(s.now()); life > 0 {
		return bytes.Clone(entry.value), life
	}
	return nil, 0
}

func (s *mapStore) Get(ctx context.Context, key string) ([]byte, time.Duration, error) {
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	value, life := s.live(key)
	return value, life, nil
}

func (s *mapStore) PutIfAbsent(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, []byte, error) {
	return s.Swap(ctx, key, nil, value, ttl) // no value is empty, so nil matches only an absent key
}

func (s *mapStore) Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, []byte, error) {
	if err := ctx.Err(); err != nil {
		return false, nil, err
	}
	if ttl < time.Millisecond {
		return false, nil, errMapTTL
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if current, _ := s.live(key); !bytes.Equal(current, old) {
		return false, current, nil
	}
	s.entries[key] = mapEntry{bytes.Clone(value), s.now().Add(ttl)}
	return true, nil, nil
}

func (s *mapStore) DeleteIfEqual(ctx context.Context, key string, old []byte) (bool, []byte, error) {
	if err := ctx.Err(); err != nil {
		return false, nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if current, _ := s.live(key); !bytes.Equal(current, old) {
		return false, current, nil
	}
	delete(s.entries, key)
	return true, nil, nil
}

// keysWhere lists the keys that match, including those that have expired if stale is set.
func (s *mapStore) keysWhere(ctx context.Context, stale bool, match func(string) bool) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if err := ctx.Err(); err != nil {
			yield("", err)
			return
		}
		var keys []string
		s.mu.Lock()
		for key := range s.entries {
			if value, _ := s.live(key); (value != nil || stale) && match(key) {
				keys = append(keys, key)
			}
		}
		s.mu.Unlock()
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}
}

func (s *mapStore) Keys(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return s.keysWhere(ctx, false, func(key string) bool { return strings.HasPrefix(key, prefix) })
}

var _ idem.Lister = (*mapStore)(nil)
