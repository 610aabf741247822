package idembolt_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/backend/memory"
	"github.com/idemkit/idemkit/idem"
)

// The file has three structures to keep in step, through batches, sweeps and restarts.
// The memory store has one, so it serves as the model.
func TestAgreesWithTheMemoryStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, model := tempPath(t), memory.New()
		for round := range uint64(20) {
			store := open(t, path)
			var wg sync.WaitGroup
			for caller := range uint64(16) {
				wg.Go(func() {
					random := rand.New(rand.NewPCG(round, caller))
					for range 40 {
						key := fmt.Sprint("k", caller, ".", random.IntN(30))
						value := bytes.Repeat([]byte{byte(random.Uint32())}, 1+random.IntN(1<<random.IntN(14)))
						ttl, op := time.Duration(1+random.IntN(30))*time.Second, random.IntN(5)
						old, _, _ := model.Get(t.Context(), key)
						if old == nil || random.IntN(4) == 0 {
							old = []byte("stale")
						}
						call := func(s idem.Store) string {
							switch op {
							case 0:
								return fmt.Sprint(s.Get(t.Context(), key))
							case 1:
								return fmt.Sprint(s.Swap(t.Context(), key, old, value, ttl))
							case 2:
								return fmt.Sprint(s.DeleteIfEqual(t.Context(), key, old))
							}
							return fmt.Sprint(s.PutIfAbsent(t.Context(), key, value, ttl))
						}
						if got, want := call(store), call(model); got != want {
							t.Errorf("round %d, call %d on %s: got %.80s, want %.80s", round, op, key, got, want)
							return
						}
						time.Sleep(time.Duration(random.IntN(2)) * time.Second)
					}
				})
			}
			wg.Wait()
			if found := problems(t, store); len(found) > 0 {
				t.Fatalf("round %d: Diagnose found %v", round, found)
			}
			must(t, store.Close())
		}
	})
}
