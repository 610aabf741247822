package memory_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/idemkit/idemkit/backend/memory"
)

func BenchmarkStore(b *testing.B) {
	claim, result := make([]byte, 80), make([]byte, 330)
	for _, records := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("records=", records), func(b *testing.B) {
			store, ctx := memory.New(), b.Context()
			keys := make([]string, records)
			for i := range keys {
				keys[i] = "idem:http:createOrder:user:" + strconv.Itoa(i)
				put(b, store, keys[i], result, time.Hour)
			}
			run := func(name string, call func(key string)) {
				b.Run(name, func(b *testing.B) {
					b.ReportAllocs()
					b.RunParallel(func(pb *testing.PB) {
						for pb.Next() {
							call(keys[rand.IntN(records)])
						}
					})
				})
			}
			run("replay", func(key string) { _, _, _ = store.PutIfAbsent(ctx, key, claim, time.Hour) })
			// The deletion keeps the number of records steady.
			run("first", func(key string) {
				_, _, _ = store.DeleteIfEqual(ctx, key, result)
				_, _, _ = store.PutIfAbsent(ctx, key, claim, time.Hour)
				_, _, _ = store.Swap(ctx, key, claim, result, time.Hour)
			})
		})
	}
}
