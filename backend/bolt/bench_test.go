package idembolt_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"
)

var (
	benchClaim  = make([]byte, 80)
	benchResult = make([]byte, 330)
)

func randomKey() string {
	return fmt.Sprintf("idem:http:createOrder:user:%016x%016x", rand.Uint64(), rand.Uint64())
}

// drive shares b.N calls of f among callers, and reports what they cost the disk.
func drive(b *testing.B, db *bbolt.DB, callers int, f func() error) {
	b.ReportAllocs()
	firstCommit, before := commits(b, db), db.Stats()
	var next atomic.Int64
	var group errgroup.Group
	b.ResetTimer()
	for range callers {
		group.Go(func() (err error) {
			for err == nil && next.Add(1) <= int64(b.N) {
				err = f()
			}
			return err
		})
	}
	must(b, group.Wait())
	after := db.Stats()
	b.ReportMetric(float64(commits(b, db)-firstCommit)/float64(b.N), "commits/op")
	b.ReportMetric(float64(after.TxStats.GetPageCount()-before.TxStats.GetPageCount())/float64(b.N), "pages/op")
}

// BenchmarkFirstRequest makes the two writes of a first request, under random keys.
func BenchmarkFirstRequest(b *testing.B) {
	for _, records := range []int{0, 100_000, 1_000_000} {
		b.Run(fmt.Sprint("records=", records), func(b *testing.B) {
			store, db := openShared(b)
			db.NoSync = true
			putMany(b, store, "idem:http:createOrder:user:an-earlier-request-", records, benchResult, time.Hour)
			db.NoSync = false
			must(b, db.Sync())
			for _, callers := range []int{1, 64} {
				b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
					drive(b, db, callers, func() error {
						key := randomKey()
						_, _, err := store.PutIfAbsent(b.Context(), key, benchClaim, 7*time.Hour)
						if err == nil {
							_, _, err = store.Swap(b.Context(), key, benchClaim, benchResult, time.Hour)
						}
						return err
					})
				})
			}
		})
	}
}

// BenchmarkUpdatePerWrite is the baseline for BenchmarkFirstRequest.
func BenchmarkUpdatePerWrite(b *testing.B) {
	db := openDB(b, tempPath(b), nil)
	write := func(key, value []byte) error {
		return db.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("plain"))
			if err != nil {
				return err
			}
			return bucket.Put(key, value)
		})
	}
	drive(b, db, 64, func() error {
		key := []byte(randomKey())
		return errors.Join(write(key, benchClaim), write(key, benchResult))
	})
}

func BenchmarkReplay(b *testing.B) {
	store, db := openShared(b)
	const records = 10_000
	putMany(b, store, "k", records, benchResult, time.Hour)
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			drive(b, db, callers, func() error {
				_, _, err := store.PutIfAbsent(b.Context(), fmt.Sprint("k", rand.IntN(records)), benchClaim, time.Hour)
				return err
			})
		})
	}
}
