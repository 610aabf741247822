package idembolt_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"

	idembolt "github.com/idemkit/idemkit/backend/bolt"
)

// Files in this format are in use. A change needs a new version, and a way to read this one.
const goldenFormat = `expiry sequence 0
	0d234cdd4a8a58000000000000000002 16367aacb67a4a017c8da8ab95682ccb
	0d23501582fba0000000000000000001 a7937b64b8caa58f03721bb6bacf5c78
format 01
keys sequence 0
	16367aacb67a4a017c8da8ab95682ccb 000000000000000249ddf758
	a7937b64b8caa58f03721bb6bacf5c78 0000000000000001bbc9f0ee
records sequence 2
	0000000000000001 d6bcbe9f00000000000000030d23501582fba00000056669727374726573756c74
	0000000000000002 69808fe500000000000000020d234cdd4a8a580000067365636f6e64746f6b656e
state 0000000000000003000000000000012a
`

func TestFormatIsPinned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // its clock starts on 1 January 2000
		store, db := openShared(t)
		put(t, store, "first", "claim", 7*time.Hour)
		put(t, store, "second", "token", time.Minute)
		_, _, err := store.Swap(t.Context(), "first", []byte("claim"), []byte("result"), time.Hour)
		must(t, err)

		var got strings.Builder
		must(t, db.View(func(tx *bbolt.Tx) error {
			root := tx.Bucket([]byte("idemkit"))
			return root.ForEach(func(name, value []byte) error {
				if value != nil {
					fmt.Fprintf(&got, "%s %x\n", name, value)
					return nil
				}
				fmt.Fprintf(&got, "%s sequence %d\n", name, root.Bucket(name).Sequence())
				return root.Bucket(name).ForEach(func(key, value []byte) error {
					fmt.Fprintf(&got, "\t%x %x\n", key, value)
					return nil
				})
			})
		}))
		if diff := cmp.Diff(goldenFormat, got.String()); diff != "" {
			t.Errorf("the format has changed (-want +got):\n%s", diff)
		}
	})
}

func TestUnknownFormatIsRefused(t *testing.T) {
	for format, want := range map[string]string{"\x02": "has format 2", "": "something other than an idemkit store"} {
		_, db := openShared(t)
		must(t, db.Update(func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte("idemkit")).Put([]byte("format"), []byte(format))
		}))
		_, err := idembolt.New(db)
		expectError(t, err, want)
	}
}
