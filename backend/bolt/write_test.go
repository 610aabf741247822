package idembolt_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"

	idembolt "github.com/idemkit/idemkit/backend/bolt"
	"github.com/idemkit/idemkit/idem"
)

func TestCallsThatChangeNothingCommitNothing(t *testing.T) {
	store, db := openShared(t, idembolt.WithMaxBytes(4096))
	put(t, store, "k", "a", time.Hour)
	before := commits(t, db)

	ctx, x := t.Context(), []byte("x")
	_, put, putErr := store.PutIfAbsent(ctx, "k", x, time.Hour)
	_, swapped, swapErr := store.Swap(ctx, "k", x, x, time.Hour)
	_, deleted, deleteErr := store.DeleteIfEqual(ctx, "k", x)
	must(t, errors.Join(putErr, swapErr, deleteErr))
	if got := string(put) + string(swapped) + string(deleted); got != "aaa" {
		t.Errorf("the three calls found %q", got)
	}
	if _, _, err := store.PutIfAbsent(ctx, "large", make([]byte, 4096), time.Hour); !errors.Is(err, idem.ErrStoreFull) {
		t.Errorf("PutIfAbsent = %v; want ErrStoreFull", err)
	}
	if n := commits(t, db) - before; n != 0 {
		t.Errorf("they made %d commits", n)
	}
}

func TestLoneWriteWaitsForNoTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, start := open(t, tempPath(t)), time.Now()
		put(t, store, "k", "a", time.Hour)
		if waited := time.Since(start); waited != 0 {
			t.Errorf("the write waited %v", waited)
		}
	})
}

func TestConcurrentWritesShareCommits(t *testing.T) {
	store, db := openShared(t)
	before := commits(t, db)
	const writes = 4000
	putMany(t, store, "k", writes, []byte("a"), time.Hour)
	if n := commits(t, db) - before; n > writes/5 {
		t.Errorf("%d concurrent writes took %d commits", writes, n)
	}
}

func TestBusyWriterDelaysNeitherReplaysNorDeadlines(t *testing.T) {
	store, db := openShared(t)
	put(t, store, "old", "a", time.Hour)
	tx, err := db.Begin(true)
	must(t, err)
	release := sync.OnceFunc(func() { must(t, tx.Rollback()) })
	defer release()

	if _, current, err := store.PutIfAbsent(t.Context(), "old", []byte("b"), time.Hour); string(current) != "a" {
		t.Errorf("the replay found %q, %v", current, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, _, err := store.PutIfAbsent(ctx, "new", []byte("a"), time.Hour); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the write returned %v; want its deadline", err)
	}
	release()
	put(t, store, "new", "b", time.Hour)
}

// A reader sees a commit before its last sync has returned. To a second Store on the same
// database, every commit of the first looks like that.
func TestValueIsNotReturnedBeforeItIsKnownToBeSynced(t *testing.T) {
	writer, db := openShared(t)
	reader, err := idembolt.New(db)
	must(t, err)
	put(t, writer, "k", "a", time.Hour)

	before := commits(t, db)
	expect(t, reader, "k", "a")
	expect(t, reader, "k", "a")
	if n := commits(t, db) - before; n != 1 {
		t.Errorf("the reader made %d commits; want one, to be sure of the value", n)
	}
}

func TestFailedCommitAppliesNothingAndReplaysGoOn(t *testing.T) {
	db := openDB(t, tempPath(t), &bbolt.Options{MaxSize: 1 << 20})
	store, err := idembolt.New(db)
	must(t, err)
	put(t, store, "old", "a", time.Hour)

	if applied, _, err := store.PutIfAbsent(t.Context(), "large", make([]byte, 2<<20), time.Hour); applied || err == nil {
		t.Errorf("PutIfAbsent beyond the file's limit = %t, %v", applied, err)
	}
	expect(t, store, "large", "")
	expect(t, store, "old", "a")
	put(t, store, "small", "a", time.Hour)
}

func TestLimitSurvivesARestartAndExpiryMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, limit := tempPath(t), idembolt.WithMaxBytes(1<<20)
		store := open(t, path, limit)
		putMany(t, store, "k", 4000, make([]byte, 100), time.Hour)
		must(t, store.Close())

		store = open(t, path, limit)
		large := strings.Repeat("v", 1<<20-1000)
		if _, _, err := store.PutIfAbsent(t.Context(), "large", []byte(large), time.Hour); !errors.Is(err, idem.ErrStoreFull) {
			t.Fatalf("PutIfAbsent = %v; want ErrStoreFull", err)
		}
		time.Sleep(time.Hour)
		put(t, store, "large", large, time.Hour)
	})
}

func TestFileStopsGrowingUnderSteadyLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, db := openShared(t)
		size := func() (n int64) {
			must(t, db.View(func(tx *bbolt.Tx) error { n = tx.Size(); return nil }))
			return n
		}
		var settled int64
		for minute := range 60 {
			putMany(t, store, fmt.Sprint("k", minute, "."), 300, make([]byte, 300), 10*time.Minute)
			time.Sleep(time.Minute)
			if minute == 19 {
				settled = size()
			}
		}
		if size() > settled*5/4 {
			t.Errorf("the file had %d bytes after two retention periods, and %d after six", settled, size())
		}
	})
}

func TestSweepTakesBoundedStepsAndSkipsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, db := openShared(t)
		count := func(bucket string) (n int) {
			must(t, db.View(func(tx *bbolt.Tx) error {
				n = tx.Bucket([]byte("idemkit")).Bucket([]byte(bucket)).Stats().KeyN
				return nil
			}))
			return n
		}
		const expiring, lasting, writes = 2000, 100, 70
		putMany(t, store, "lasting", lasting, []byte("a"), 2*time.Hour)
		putMany(t, store, "expiring", expiring, []byte("a"), time.Hour)
		time.Sleep(time.Hour)

		for i := range writes {
			before := count("records")
			put(t, store, fmt.Sprint("new", i), "a", time.Hour)
			if removed := before + 1 - count("records"); removed > 100 {
				t.Fatalf("one small write removed %d records", removed)
			}
		}
		for _, bucket := range []string{"records", "keys", "expiry"} {
			if n := count(bucket); n != lasting+writes {
				t.Errorf("%s has %d entries, want %d", bucket, n, lasting+writes)
			}
		}
		if keys, err := list(t, store); len(keys) != lasting+writes {
			t.Errorf("%d keys are live (%v), want %d", len(keys), err, lasting+writes)
		}
	})
}

// A large write sweeps whole pages of the index empty, which others in its commit then search.
func TestWritesFindTheirPlaceAmongEmptiedPages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := open(t, tempPath(t), idembolt.WithMaxBytes(2<<20))
		for round := range 5 {
			putMany(t, store, fmt.Sprint("old", round, "."), 3000, make([]byte, 500), time.Hour)
			time.Sleep(time.Hour)
			var wg sync.WaitGroup
			for i := range 400 {
				size := 1
				if i == 100 {
					size = 1950 << 10
				}
				wg.Go(func() {
					if applied, _, err := store.PutIfAbsent(t.Context(), fmt.Sprint("new", i), make([]byte, size), time.Hour); !applied {
						t.Errorf("round %d: PutIfAbsent of %d bytes: %v", round, size, err)
					}
				})
			}
			wg.Wait()
			time.Sleep(time.Hour)
		}
	})
}
