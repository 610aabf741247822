package idembolt_test

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"

	idembolt "github.com/idemkit/idemkit/backend/bolt"
)

func expectError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got the error %v; want one with %q", err, word)
		}
	}
}

func TestRecordsAndTheirExpirySurviveARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		store := open(t, path)
		put(t, store, "hour", "a", time.Hour)
		put(t, store, "day", "b", 24*time.Hour)
		must(t, store.Close())

		time.Sleep(time.Hour)
		store = open(t, path, idembolt.WithMustExist())
		expect(t, store, "hour", "")
		if value, life, err := store.Get(t.Context(), "day"); string(value) != "b" || life != 23*time.Hour {
			t.Errorf("Get = %q, %v, %v; want b for 23h", value, life, err)
		}
	})
}

func TestNewFileIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no file modes")
	}
	path := tempPath(t)
	open(t, path)
	info, err := os.Stat(path)
	must(t, err)
	if mode := info.Mode().Perm(); mode != 0o600 {
		t.Errorf("mode = %o, want 600", mode)
	}
}

func TestLockedFileIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		first := open(t, path)
		start := time.Now()
		_, err := idembolt.Open(path)
		if !errors.Is(err, idembolt.ErrLocked) || time.Since(start) > time.Second {
			t.Errorf("Open = %v after %v; want ErrLocked within a second", err, time.Since(start))
		}
		expectError(t, err, path, "stop the one that has it open")
		put(t, first, "k", "a", time.Hour)

		time.AfterFunc(10*time.Second, func() { _ = first.Close() })
		expect(t, open(t, path, idembolt.WithLockTimeout(time.Minute)), "k", "a")
	})
}

func TestMustExistCreatesNothing(t *testing.T) {
	missing, empty, foreign := tempPath(t), tempPath(t), tempPath(t)
	must(t, os.WriteFile(empty, nil, 0o600))
	must(t, openDB(t, foreign, nil).Close())
	before := readFile(t, foreign)

	for _, path := range []string{missing, empty, foreign} {
		if _, err := idembolt.Open(path, idembolt.WithMustExist()); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Open = %v; want fs.ErrNotExist", err)
		}
	}
	if _, err := os.Stat(missing); err == nil {
		t.Error("the missing file was created")
	}
	if len(readFile(t, empty)) > 0 || string(readFile(t, foreign)) != string(before) {
		t.Error("a file without a store was changed")
	}
}

func TestOtherKindOfFileIsLeftAlone(t *testing.T) {
	for _, text := range []string{"notes", strings.Repeat("notes\n", 10_000)} {
		path := tempPath(t)
		must(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := idembolt.Open(path)
		expectError(t, err, path, "invalid database")
		if string(readFile(t, path)) != text {
			t.Error("the file was changed")
		}
	}
}

func TestBadConfiguration(t *testing.T) {
	_, err := idembolt.Open(tempPath(t), idembolt.WithMaxBytes(0))
	expectError(t, err, "WithMaxBytes")
	_, err = idembolt.Open(tempPath(t), idembolt.WithLockTimeout(0))
	expectError(t, err, "WithLockTimeout")
	_, err = idembolt.Open(tempPath(t), idembolt.WithLockTimeout(30))
	expectError(t, err, "WithLockTimeout(30ns)")
	_, err = idembolt.Open(tempPath(t), nil)
	expectError(t, err, "Option is nil")
	_, err = idembolt.Open("")
	expectError(t, err, "path is empty")
	_, err = idembolt.New(nil)
	expectError(t, err, "nil database")
	_, err = idembolt.New(openDB(t, tempPath(t), nil), idembolt.WithLockTimeout(time.Second))
	expectError(t, err, "WithLockTimeout is for Open")

	path := tempPath(t)
	must(t, open(t, path).Close())
	for option, options := range map[string]*bbolt.Options{"NoSync": {NoSync: true}, "NoGrowSync": {NoGrowSync: true}, "ReadOnly": {ReadOnly: true}} {
		db := openDB(t, path, options)
		_, err = idembolt.New(db)
		expectError(t, err, option)
		must(t, db.Close())
	}
}

func TestClosedStoreGivesErrors(t *testing.T) {
	shared, db := openShared(t)
	for _, store := range []*idembolt.Store{open(t, tempPath(t)), shared} {
		put(t, store, "k", "a", time.Hour)
		must(t, store.Close())
		must(t, store.Close())

		ctx, a := t.Context(), []byte("a")
		_, _, getErr := store.Get(ctx, "k")
		_, _, putErr := store.PutIfAbsent(ctx, "k", a, time.Hour)
		_, _, swapErr := store.Swap(ctx, "k", a, a, time.Hour)
		_, _, deleteErr := store.DeleteIfEqual(ctx, "k", a)
		_, listErr := list(t, store)
		for _, err := range []error{getErr, putErr, swapErr, deleteErr, listErr} {
			expectError(t, err, "closed")
		}
	}

	again, err := idembolt.New(db)
	must(t, err) // the database that was given is still open
	expect(t, again, "k", "a")
	must(t, db.Close())
	_, _, err = again.Get(t.Context(), "k")
	expectError(t, err, "not open")
}

func TestCloseUnderLoadLosesNothingAcknowledged(t *testing.T) {
	path := tempPath(t)
	store := open(t, path)
	acknowledged := make(chan string)
	var wg sync.WaitGroup
	for range 32 {
		wg.Go(func() {
			for {
				key := randomKey()
				if _, _, err := store.PutIfAbsent(t.Context(), key, []byte("a"), time.Hour); err != nil {
					return
				}
				acknowledged <- key
			}
		})
	}
	go func() { wg.Wait(); close(acknowledged) }()
	var keys []string
	for key := range acknowledged {
		if keys = append(keys, key); len(keys) == 200 {
			must(t, store.Close())
		}
	}
	if len(keys) < 200 {
		t.Fatalf("writes failed after %d, before Close", len(keys))
	}
	store = open(t, path)
	for _, key := range keys {
		expect(t, store, key, "a")
	}
}
