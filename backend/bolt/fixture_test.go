package idembolt_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"

	idembolt "github.com/idemkit/idemkit/backend/bolt"
	"github.com/idemkit/idemkit/idem"
)

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "idem.db") }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, path string, opts ...idembolt.Option) *idembolt.Store {
	t.Helper()
	store, err := idembolt.Open(path, opts...)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func openDB(t testing.TB, path string, options *bbolt.Options) *bbolt.DB {
	t.Helper()
	db, err := bbolt.Open(path, 0o600, options)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

// openShared returns a new store together with its database.
func openShared(t testing.TB, opts ...idembolt.Option) (*idembolt.Store, *bbolt.DB) {
	t.Helper()
	db := openDB(t, tempPath(t), nil)
	store, err := idembolt.New(db, opts...)
	must(t, err)
	return store, db
}

func put(t testing.TB, store idem.Store, key, value string, ttl time.Duration) {
	t.Helper()
	if applied, current, err := store.PutIfAbsent(t.Context(), key, []byte(value), ttl); !applied || err != nil {
		t.Fatalf("PutIfAbsent(%q) = %t, %.40q, %v; want it to apply", key, applied, current, err)
	}
}

// putMany writes the keys prefix0 to prefix<n-1>, many at a time.
func putMany(t testing.TB, store idem.Store, prefix string, n int, value []byte, ttl time.Duration) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(1024)
	for i := range n {
		group.Go(func() error {
			_, _, err := store.PutIfAbsent(t.Context(), fmt.Sprint(prefix, i), value, ttl)
			return err
		})
	}
	must(t, group.Wait())
}

func expect(t testing.TB, store idem.Store, key, want string) {
	t.Helper()
	if value, _, err := store.Get(t.Context(), key); string(value) != want || err != nil {
		t.Fatalf("Get(%q) = %.40q, %v; want %.40q", key, value, err, want)
	}
}

func commits(t testing.TB, db *bbolt.DB) (n int) {
	t.Helper()
	must(t, db.View(func(tx *bbolt.Tx) error { n = tx.ID(); return nil }))
	return n
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	b, err := os.ReadFile(path)
	must(t, err)
	return b
}

func list(t testing.TB, lister idem.Lister) (keys []string, err error) {
	for key, err := range lister.Keys(t.Context(), "") {
		if err != nil {
			return keys, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// problems returns the findings that are not ok, by check.
func problems(t testing.TB, store idem.Diagnoser) map[string]idem.Severity {
	found := make(map[string]idem.Severity)
	for _, f := range store.Diagnose(t.Context()) {
		if f.Severity != idem.SeverityOK {
			found[f.Check] = f.Severity
		}
	}
	return found
}
