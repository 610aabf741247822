package conformance_test

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/conformance"
	"github.com/idemkit/idemkit/idem"
)

// brokenStores maps each flaw of a brokenStore to the case that must catch it, and to words of that case's rule.
var brokenStores = map[string]struct{ caughtBy, rule string }{
	"absent is an empty slice":        {"AbsentKey", "nil, 0, nil"},
	"swap creates an absent key":      {"AbsentKey", "change nothing"},
	"put overwrites":                  {"PutIfAbsent", "otherwise changes nothing"},
	"put returns no current value":    {"PutIfAbsent", "returns the value that is there"},
	"swap ignores old":                {"Swap", "only if it equals old"},
	"delete ignores old":              {"DeleteIfEqual", "only if it holds old"},
	"old is compared as a prefix":     {"ExactComparison", "byte for byte"},
	"values are text":                 {"BinaryValues", "any bytes"},
	"values are cut at 1 MiB":         {"LargeValues", "1 MiB"},
	"keys ignore case":                {"ExactKeys", "compared exactly"},
	"keys are cut at 255 bytes":       {"LongKeys", "every byte counts"},
	"nothing expires":                 {"Expiry", "expired value is absent"},
	"life is rounded to seconds":      {"RemainingLife", "to the millisecond"},
	"swap keeps the old expiry":       {"SwapSetsLife", "the new ttl"},
	"the first expiry stays in force": {"EarlierExpiryIsVoid", "does not remove its successor"},
	"a refused put renews":            {"RefusedWriteKeepsLife", "leaves the expiry"},
	"zero ttl means for ever":         {"InvalidTTL", "is an error"},
	"keeps the caller's slice":        {"CallersSlices", "nor keeps them"},
	"returns its own slice":           {"ReturnedSlices", "belong to the caller"},
	"ignores the context":             {"EndedContext", "does nothing"},
	"put is a read and a write":       {"AtomicPut", "exactly one applies"},
	"swap is a read and a write":      {"AtomicSwap", "exactly one applies"},
	"delete is a read and a write":    {"AtomicDelete", "exactly one applies"},
	"get reads life separately":       {"AtomicGet", "from one instant"},
	"get reads a lagging copy":        {"AtomicGet", "never a value older"},
	"evicts beyond 100 keys":          {"IndependentKeys", "no live value is dropped"},
	"prefix is a pattern":             {"ListPrefix", "no pattern"},
	"lists expired keys":              {"ListLiveKeys", "had expired"},
	"lists one page":                  {"ListManyKeys", "every key"},
	"full refuses present keys":       {"FullRefusesNewKeys", "as usual"},
	"full gives a plain error":        {"FullRefusesNewKeys", "idem.ErrStoreFull"},
	"full refuses small swaps":        {"FullLetsWorkFinish", "idem.SmallValue"},
	"life never shrinks":              {"Engine/LapsedLease", "owner vanished"},
	"two attempts win one swap":       {"Engine/SimultaneousDuplicates", "one runs"},
}

const brokenStoreEnv = "IDEMKIT_BROKEN_STORE"

// A failure cannot be taken back in the process where it happens, so each store is tried in a child.
func TestBrokenStoresAreRejected(t *testing.T) {
	if flaw, ok := os.LookupEnv(brokenStoreEnv); ok {
		conformance.TestStore(t,
			func(*testing.T) idem.Store { return &brokenStore{mapStore: newMapStore(time.Now), flaw: flaw} },
			conformance.WithFill(func(_ *testing.T, store idem.Store) { store.(*brokenStore).full.Store(true) }))
		return
	}
	parent := t.Name()
	child := func(t *testing.T, flaw, only string) (string, error) {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+parent+"$/"+only)
		cmd.Env = append(os.Environ(), brokenStoreEnv+"="+flaw)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}

	t.Run("no flaw", func(t *testing.T) {
		if out, err := child(t, "none", ""); err != nil {
			t.Fatalf("the store was rejected without a flaw: %v\n%s", err, out)
		}
	})
	for _, flaw := range slices.Sorted(maps.Keys(brokenStores)) {
		t.Run(flaw, func(t *testing.T) {
			want := brokenStores[flaw]
			out, err := child(t, flaw, "^"+want.caughtBy+"$")
			_, rule, _ := strings.Cut(out, "broken rule: ")
			if err == nil || !strings.Contains(out, "--- FAIL: "+parent+"/"+want.caughtBy+" ") || !strings.Contains(rule, want.rule) {
				t.Errorf("want %s to fail and state a rule with %q; got %v\n%s", want.caughtBy, want.rule, err, out)
			}
		})
	}
}

// A brokenStore is a mapStore with one flaw.
type brokenStore struct {
	*mapStore
	flaw     string
	full     atomic.Bool
	lagging  sync.Map // the first value of each key
	expiries sync.Map // the first expiry of each key
	ttls     sync.Map // the last ttl of each key
}

// brokenStoreGap is the time between two steps that should have been one.
const brokenStoreGap = 20 * time.Millisecond

func (s *brokenStore) arguments(ctx context.Context, key string, value []byte, ttl time.Duration) (context.Context, string, []byte, time.Duration) {
	switch s.flaw {
	case "ignores the context":
		ctx = context.WithoutCancel(ctx)
	case "keys ignore case":
		key = strings.ToLower(key)
	case "keys are cut at 255 bytes":
		key = key[:min(len(key), 255)]
	case "values are text":
		value = bytes.ToValidUTF8(value, []byte("?"))
	case "values are cut at 1 MiB":
		value = value[:min(len(value), 1<<20)]
	case "nothing expires":
		ttl = 1000 * time.Hour
	case "zero ttl means for ever":
		if ttl <= 0 {
			ttl = 1000 * time.Hour
		}
	case "life never shrinks":
		if ttl > 0 {
			s.ttls.Store(key, ttl)
		}
	}
	return ctx, key, value, ttl
}

// force sets key without a condition, and without copying value. A nil value deletes it.
func (s *brokenStore) force(key string, value []byte, ttl time.Duration) (bool, []byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[key] = (mapEntry{value, s.now().Add(ttl)}); value == nil {
		delete(s.entries, key)
	}
	return true, nil, nil
}

func (s *brokenStore) inTwoSteps(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, []byte, error) {
	if current, _, err := s.mapStore.Get(ctx, key); err != nil || !bytes.Equal(current, old) {
		return false, current, err
	}
	time.Sleep(brokenStoreGap)
	return s.force(key, bytes.Clone(value), ttl)
}

func (s *brokenStore) Get(ctx context.Context, key string) ([]byte, time.Duration, error) {
	ctx, key, _, _ = s.arguments(ctx, key, nil, 0)
	value, life, err := s.mapStore.Get(ctx, key)
	switch s.flaw {
	case "absent is an empty slice":
		value = append([]byte{}, value...)
	case "life is rounded to seconds":
		life = life.Round(time.Second)
	case "life never shrinks":
		if ttl, ok := s.ttls.Load(key); ok {
			life = ttl.(time.Duration)
		}
	case "the first expiry stays in force":
		if first, ok := s.expiries.Load(key); ok && s.now().After(first.(time.Time)) {
			value, life = nil, 0
		}
	case "returns its own slice":
		s.mu.Lock()
		defer s.mu.Unlock()
		value = s.entries[key].value
	case "get reads life separately":
		time.Sleep(brokenStoreGap)
		_, life, err = s.mapStore.Get(ctx, key)
	case "get reads a lagging copy":
		time.Sleep(time.Millisecond)
		if first, ok := s.lagging.Load(key); ok {
			value, life = first.([]byte), time.Hour
		}
	}
	return value, life, err
}

func (s *brokenStore) PutIfAbsent(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, []byte, error) {
	ctx, key, value, ttl = s.arguments(ctx, key, value, ttl)
	if s.full.Load() {
		current, _, err := s.mapStore.Get(ctx, key)
		switch {
		case current != nil && s.flaw != "full refuses present keys":
			return false, current, err
		case s.flaw == "full gives a plain error":
			return false, nil, errors.New("out of memory")
		}
		return false, nil, idem.ErrStoreFull
	}

	switch s.flaw {
	case "put overwrites":
		return s.force(key, bytes.Clone(value), ttl)
	case "keeps the caller's slice":
		return s.force(key, value, ttl)
	case "put is a read and a write":
		return s.inTwoSteps(ctx, key, nil, value, ttl)
	case "get reads a lagging copy":
		s.lagging.LoadOrStore(key, bytes.Clone(value))
	case "the first expiry stays in force":
		s.expiries.LoadOrStore(key, s.now().Add(ttl))
	case "evicts beyond 100 keys":
		s.mu.Lock()
		if len(s.entries) >= 100 {
			delete(s.entries, slices.Min(slices.Collect(maps.Keys(s.entries))))
		}
		s.mu.Unlock()
	}
	applied, current, err := s.mapStore.PutIfAbsent(ctx, key, value, ttl)
	switch {
	case s.flaw == "put returns no current value":
		current = nil
	case s.flaw == "a refused put renews" && current != nil:
		_, _, _ = s.force(key, bytes.Clone(current), ttl)
	}
	return applied, current, err
}

func (s *brokenStore) Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, []byte, error) {
	ctx, key, value, ttl = s.arguments(ctx, key, value, ttl)
	if s.full.Load() && (len(value) > idem.SmallValue || s.flaw == "full refuses small swaps") {
		return false, nil, idem.ErrStoreFull
	}
	current, life, _ := s.mapStore.Get(ctx, key)
	switch s.flaw {
	case "swap ignores old":
		old = current
	case "swap creates an absent key":
		if current == nil {
			old = nil
		}
	case "old is compared as a prefix":
		if bytes.HasPrefix(current, old) {
			old = current
		}
	case "swap keeps the old expiry":
		ttl = life
	case "swap is a read and a write", "two attempts win one swap":
		return s.inTwoSteps(ctx, key, old, value, ttl)
	case "get reads life separately", "get reads a lagging copy":
		time.Sleep(5 * time.Millisecond) // as over a network, so that reads fall between writes
	}
	return s.mapStore.Swap(ctx, key, old, value, ttl)
}

func (s *brokenStore) DeleteIfEqual(ctx context.Context, key string, old []byte) (bool, []byte, error) {
	ctx, key, _, _ = s.arguments(ctx, key, nil, 0)
	switch s.flaw {
	case "delete ignores old":
		return s.force(key, nil, 0)
	case "delete is a read and a write":
		return s.inTwoSteps(ctx, key, old, nil, 0)
	}
	return s.mapStore.DeleteIfEqual(ctx, key, old)
}

func (s *brokenStore) Keys(ctx context.Context, prefix string) iter.Seq2[string, error] {
	listed := 0
	return s.keysWhere(ctx, s.flaw == "lists expired keys", func(key string) bool {
		switch listed++; s.flaw {
		case "prefix is a pattern":
			matched, _ := path.Match(prefix+"*", key)
			return matched
		case "lists one page":
			return listed <= 1000
		}
		return strings.HasPrefix(key, prefix)
	})
}
