package idembolt_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"

	idembolt "github.com/idemkit/idemkit/backend/bolt"
	"github.com/idemkit/idemkit/idem"
)

const soundRecords = 120

func soundValue(i int) string {
	if i%60 == 0 {
		return strings.Repeat(fmt.Sprint("large ", i), 1500) // it spans pages
	}
	return fmt.Sprintf("value %0100d", i)
}

// soundFile returns the bytes of a file with soundRecords records, up to its last page in use.
func soundFile(t *testing.T) (file []byte, pageSize int) {
	store, db := openShared(t)
	for i := range soundRecords {
		put(t, store, fmt.Sprint("k", i), soundValue(i), time.Hour)
	}
	must(t, db.View(func(tx *bbolt.Tx) error {
		file = readFile(t, db.Path())[:tx.Size()]
		return nil
	}))
	return file, db.Info().PageSize
}

// tryDamaged opens file and uses it in every way. Each call may fail, but none may panic,
// hang or give a wrong answer. It reports whether any failed.
func tryDamaged(t *testing.T, file []byte) (noticed bool) {
	path := tempPath(t)
	must(t, os.WriteFile(path, file, 0o600))
	store, err := idembolt.Open(path)
	if err != nil {
		if _, err := idembolt.Open(path); err == nil || errors.Is(err, idembolt.ErrLocked) {
			t.Errorf("a second Open = %v; want the damage again", err)
		}
		return true
	}
	defer func() { must(t, store.Close()) }()

	for i := range soundRecords {
		applied, current, err := store.PutIfAbsent(t.Context(), fmt.Sprint("k", i), []byte("a duplicate"), time.Hour)
		if applied || err == nil && string(current) != soundValue(i) {
			t.Fatalf("PutIfAbsent on record %d = %t, %.40q, %v", i, applied, current, err)
		}
		noticed = noticed || err != nil
	}
	if keys, err := list(t, store); err == nil && len(keys) != soundRecords {
		t.Errorf("Keys yielded %d keys and no error", len(keys))
	}
	if found := problems(t, store); noticed && found["integrity"] != idem.SeverityError {
		t.Errorf("calls fail, and Diagnose finds %v", found)
	}
	for i := range 3 {
		_, _, err := store.PutIfAbsent(t.Context(), fmt.Sprint("new", i), []byte("a"), time.Hour)
		noticed = noticed || err != nil
	}
	return noticed
}

func TestOverwrittenPageGivesErrors(t *testing.T) {
	sound, pageSize := soundFile(t)
	for _, filler := range []byte{0, 0xff} {
		noticed := 0
		// Not the two meta pages: bbolt takes a bad one for a commit that was cut short.
		for page := 2; page < len(sound)/pageSize; page++ {
			file := bytes.Clone(sound)
			copy(file[page*pageSize:], bytes.Repeat([]byte{filler}, pageSize))
			if tryDamaged(t, file) {
				noticed++
			}
		}
		if noticed < 3 {
			t.Errorf("only %d pages filled with %#x made a call fail", noticed, filler)
		}
	}
}

func TestTruncatedFileGivesErrors(t *testing.T) {
	sound, pageSize := soundFile(t)
	for _, size := range []int{100, pageSize, 2 * pageSize, len(sound) / 2, len(sound) - pageSize} {
		if !tryDamaged(t, sound[:size]) {
			t.Errorf("a cut from %d bytes to %d went unnoticed", len(sound), size)
		}
	}
}

func TestFileTruncatedWhileOpenGivesErrors(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be truncated")
	}
	store, db := openShared(t)
	put(t, store, "k", "a", time.Hour)
	must(t, os.Truncate(db.Path(), 2*int64(db.Info().PageSize)))
	_, _, err := store.Get(t.Context(), "k")
	expectError(t, err, "damaged")
	_, _, err = store.Swap(t.Context(), "k", []byte("a"), []byte("b"), time.Hour)
	expectError(t, err, "damaged")
}

func TestChangedByteIsNeverReplayed(t *testing.T) {
	sound, _ := soundFile(t)
	path := tempPath(t)
	must(t, os.WriteFile(path, bytes.ReplaceAll(sound, []byte(soundValue(7)), []byte(soundValue(8))), 0o600))
	store := open(t, path)
	_, _, err := store.Get(t.Context(), "k7")
	expectError(t, err, path, "damaged", "checksum")

	expect(t, store, "k8", soundValue(8))
	put(t, store, "new", "a", time.Hour)
	if diff := cmp.Diff(map[string]idem.Severity{"integrity": idem.SeverityError}, problems(t, store)); diff != "" {
		t.Errorf("Diagnose (-want +got):\n%s", diff)
	}
}

func TestChangedIndexEntryDoesNotMakeItsKeyNew(t *testing.T) {
	sound, _ := soundFile(t)
	for i := range soundRecords {
		digest := sha256.Sum256(fmt.Append(nil, "k", i))
		changed := digest
		changed[i%16] ^= 0x80 >> (i % 7)
		if !tryDamaged(t, bytes.ReplaceAll(sound, digest[:16], changed[:16])) {
			t.Errorf("the change to the entry of record %d went unnoticed", i)
		}
	}
}

func TestDamagedFreeListHangsNothing(t *testing.T) {
	sound, pageSize := soundFile(t)
	// A page begins with its number (8 bytes), type (2), count (2) and further pages (4).
	const freeListType = 0x10
	for page := sound; len(page) > 0; page = page[pageSize:] {
		if binary.NativeEndian.Uint16(page[8:]) == freeListType {
			binary.NativeEndian.PutUint32(page[12:], 1<<14)
		}
	}
	path := tempPath(t)
	must(t, os.WriteFile(path, sound, 0o600))
	store, err := idembolt.Open(path)
	must(t, err)
	var errs []error
	for i := range soundRecords {
		_, _, err := store.Swap(t.Context(), fmt.Sprint("k", i), []byte(soundValue(i)), []byte("new"), time.Hour)
		errs = append(errs, err)
	}
	expectError(t, errors.Join(append(errs, store.Close())...), "damaged")
}

func TestChangedBucketNameDoesNotEmptyTheStore(t *testing.T) {
	sound, _ := soundFile(t)
	if !tryDamaged(t, bytes.ReplaceAll(sound, []byte("idemkit"), []byte("idemkiT"))) {
		t.Error("the change went unnoticed")
	}
}
