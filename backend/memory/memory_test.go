package memory_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/backend/memory"
	"github.com/idemkit/idemkit/idem"
)

func put(t testing.TB, store idem.Store, key string, value []byte, ttl time.Duration) {
	if applied, _, err := store.PutIfAbsent(t.Context(), key, value, ttl); !applied || err != nil {
		t.Fatalf("PutIfAbsent(%q) = %t, %v; want it to apply", key, applied, err)
	}
}

// fill writes values of size bytes until the store refuses one, and returns how many it took.
func fill(t *testing.T, store idem.Store, prefix string, size int, ttl time.Duration) int {
	t.Helper()
	for n := 0; ; n++ {
		_, _, err := store.PutIfAbsent(t.Context(), fmt.Sprintf("%s%06d", prefix, n), make([]byte, size), ttl)
		if errors.Is(err, idem.ErrStoreFull) {
			return n
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func TestExpiryIsExact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		put(t, store, "day", []byte("a"), 24*time.Hour)
		put(t, store, "longest", []byte("a"), math.MaxInt64)

		time.Sleep(24*time.Hour - time.Nanosecond)
		if value, life, _ := store.Get(t.Context(), "day"); value == nil || life != 1 {
			t.Errorf("just before the expiry: Get = %q, %v", value, life)
		}
		time.Sleep(time.Nanosecond)
		if value, _, _ := store.Get(t.Context(), "day"); value != nil {
			t.Errorf("at the expiry: Get = %q", value)
		}
		if value, _, _ := store.Get(t.Context(), "longest"); value == nil {
			t.Error("the longest ttl overflowed")
		}
	})
}

func TestStoreMadeOutsideTheBubble(t *testing.T) {
	store := memory.New()
	synctest.Test(t, func(t *testing.T) {
		put(t, store, "k", []byte("a"), time.Hour)
		if _, life, _ := store.Get(t.Context(), "k"); life != time.Hour {
			t.Errorf("life = %v, want 1h", life)
		}
		time.Sleep(time.Hour)
		put(t, store, "k", []byte("b"), time.Hour)
	})
	put(t, store, "after", []byte("a"), time.Hour)
}

func TestLimitCoversTheWholeStore(t *testing.T) {
	store := memory.New(memory.WithMaxBytes(10<<20 + 4096))
	if n := fill(t, store, "k", 1<<20, time.Hour); n != 10 {
		t.Errorf("a store of 10 MiB took %d values of 1 MiB", n)
	}
}

func TestLimitHoldsUnderContention(t *testing.T) {
	const limit = 1 << 20
	want := fill(t, memory.New(memory.WithMaxBytes(limit)), "0", 100, time.Hour)

	store := memory.New(memory.WithMaxBytes(limit))
	var got atomic.Int64
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() { got.Add(int64(fill(t, store, fmt.Sprint(i), 100, time.Hour))) })
	}
	wg.Wait()
	if got.Load() != int64(want) {
		t.Errorf("8 writers stored %d records, and one stores %d", got.Load(), want)
	}
}

func TestExpiredRecordsMakeRoomAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New(memory.WithMaxBytes(1 << 20))
		first := fill(t, store, "a", 100, time.Second)
		time.Sleep(time.Second) // before any sweep
		if second := fill(t, store, "b", 100, time.Second); second != first {
			t.Errorf("the store took %d records, and %d once those had expired", first, second)
		}
	})
}

func TestEveryWayOutReturnsItsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 256 << 10
		store, random := memory.New(memory.WithMaxBytes(limit)), rand.New(rand.NewPCG(1, 2))
		for range 20_000 {
			key, value := fmt.Sprint("k", random.IntN(300)), make([]byte, 1+random.IntN(2*idem.SmallValue))
			ttl := time.Duration(1+random.IntN(60)) * time.Second
			_, current, err := store.PutIfAbsent(t.Context(), key, value, ttl)
			if current != nil && random.IntN(3) == 0 {
				_, _, err = store.DeleteIfEqual(t.Context(), key, current)
			} else if current != nil {
				_, _, err = store.Swap(t.Context(), key, current, value, ttl)
			}
			if err != nil && !errors.Is(err, idem.ErrStoreFull) {
				t.Fatal(err)
			}
			time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
		}
		time.Sleep(time.Minute)
		got, want := fill(t, store, "f", 1, time.Hour), fill(t, memory.New(memory.WithMaxBytes(limit)), "f", 1, time.Hour)
		if got != want {
			t.Errorf("the used store took %d records, and a new one %d", got, want)
		}
	})
}

func TestKeysSurvivesShrinking(t *testing.T) {
	store := memory.New()
	const all, kept = 20_000, 1000
	for i := range all {
		put(t, store, fmt.Sprint(i), []byte("a"), time.Hour)
	}
	seen := make(map[string]bool)
	for key, err := range store.Keys(t.Context(), "") {
		if err != nil {
			t.Fatal(err)
		}
		if len(seen) == 0 {
			for i := kept; i < all; i++ {
				if applied, _, _ := store.DeleteIfEqual(t.Context(), fmt.Sprint(i), []byte("a")); !applied {
					t.Fatalf("key %d was not deleted", i)
				}
			}
		}
		seen[key] = true
	}
	for i := range kept {
		if !seen[fmt.Sprint(i)] {
			t.Fatalf("key %d was live throughout and not listed", i)
		}
	}
}

func TestCallsOutsideTheContractStoreNothing(t *testing.T) {
	store := memory.New()
	for key, value := range map[string]string{"": "a", strings.Repeat("k", idem.MaxStoreKey+1): "a", "k": ""} {
		if applied, _, err := store.PutIfAbsent(t.Context(), key, []byte(value), time.Hour); applied || err == nil {
			t.Errorf("PutIfAbsent(%.8q, %q) = %t, %v; want an error", key, value, applied, err)
		}
	}
	if applied, _, _ := store.Swap(t.Context(), "k", nil, []byte("a"), time.Hour); applied {
		t.Error("a Swap from nothing applied")
	}
	if applied, _, _ := store.DeleteIfEqual(t.Context(), "k", nil); applied {
		t.Error("a DeleteIfEqual of nothing applied")
	}
	for key := range store.Keys(t.Context(), "") {
		t.Errorf("the store holds %.8q", key)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, opt := range map[string]memory.Option{"WithMaxBytes(0)": memory.WithMaxBytes(0), "Option is nil": nil} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if p := fmt.Sprint(recover()); !strings.Contains(p, want) {
					t.Errorf("New panicked with %s", p)
				}
			}()
			memory.New(opt)
		})
	}
}
