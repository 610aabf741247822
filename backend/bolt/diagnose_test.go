package idembolt_test

import (
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"

	idembolt "github.com/idemkit/idemkit/backend/bolt"
	"github.com/idemkit/idemkit/idem"
)

func TestDiagnose(t *testing.T) {
	for _, c := range []struct {
		name, check string
		severity    idem.Severity
		spoil       func(*idembolt.Store, *bbolt.DB) error
	}{
		{"NoSync set later", "durability", idem.SeverityWarning, func(_ *idembolt.Store, db *bbolt.DB) error { db.NoSync = true; return nil }},
		{"readable by all", "permissions", idem.SeverityWarning, func(_ *idembolt.Store, db *bbolt.DB) error { return os.Chmod(db.Path(), 0o644) }},
		{"file removed", "permissions", idem.SeverityError, func(_ *idembolt.Store, db *bbolt.DB) error { return os.Remove(db.Path()) }},
		{"low MaxSize", "capacity", idem.SeverityWarning, func(_ *idembolt.Store, db *bbolt.DB) error { db.MaxSize = 1 << 20; return nil }},
		{"nearly full", "capacity", idem.SeverityWarning, func(s *idembolt.Store, _ *bbolt.DB) error {
			_, _, err := s.PutIfAbsent(t.Context(), "large", make([]byte, 1000<<10), time.Hour)
			return err
		}},
		{"closed", "integrity", idem.SeverityError, func(s *idembolt.Store, _ *bbolt.DB) error { return s.Close() }},
		{"index entry lost", "integrity", idem.SeverityError, func(_ *idembolt.Store, db *bbolt.DB) error {
			return db.Update(func(tx *bbolt.Tx) error {
				c := tx.Bucket([]byte("idemkit")).Bucket([]byte("keys")).Cursor()
				c.First()
				return c.Delete()
			})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.check == "permissions" && runtime.GOOS == "windows" {
				t.Skip("no file modes")
			}
			store, db := openShared(t, idembolt.WithMaxBytes(1<<20))
			put(t, store, "k", "a", time.Hour)
			if found := problems(t, store); len(found) > 0 {
				t.Fatalf("a sound store has the problems %v", found)
			}
			must(t, c.spoil(store, db))
			if diff := cmp.Diff(map[string]idem.Severity{c.check: c.severity}, problems(t, store)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
