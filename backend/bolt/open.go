package idembolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrLocked is what [Open] wraps when another process or Store has the file open.
var ErrLocked = errors.New("the file is locked")

var errNoStore = fmt.Errorf("no idemkit store in it: %w", fs.ErrNotExist)

// Open opens the store in the file at path, which it creates, readable only by its owner, if
// there is none. The file stays locked against other processes until [Store.Close].
func Open(path string, opts ...Option) (*Store, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	if path == "" {
		return nil, errors.New("idembolt: the path is empty: give the name of the store's file")
	}
	db, err := openDB(path, c)
	if err != nil {
		return nil, fmt.Errorf("idembolt: %s: %w", path, err)
	}
	s, err := newStore(db, true, c)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// New returns a store that keeps its records in the bucket "idemkit" of db, next to whatever
// else db holds. It refuses a database that is read-only or does not sync its commits.
func New(db *bbolt.DB, opts ...Option) (*Store, error) {
	c, err := newConfig(opts)
	switch {
	case err != nil:
		return nil, err
	case c.lockOption:
		return nil, errors.New("idembolt: WithLockTimeout is for Open: set bbolt.Options.Timeout where you open the database")
	case db == nil:
		return nil, errors.New("idembolt: New was given a nil database: open one with bbolt.Open, or use idembolt.Open")
	case db.IsReadOnly():
		return nil, errors.New("idembolt: the database is read-only: open it without bbolt.Options.ReadOnly")
	}
	if option := unsafeOption(db); option != "" {
		return nil, fmt.Errorf("idembolt: the database has %s set, so a power cut would lose records: open it without, or give the store a file of its own with idembolt.Open", option)
	}
	return newStore(db, false, c)
}

// unsafeOption names a setting of db under which a commit may not be on disk, if it has one.
func unsafeOption(db *bbolt.DB) string {
	switch {
	case db.NoSync:
		return "NoSync"
	case db.NoGrowSync:
		return "NoGrowSync"
	}
	return ""
}

func openDB(path string, c config) (db *bbolt.DB, err error) {
	var file *os.File
	// NoFreelistSync would save a page per commit, but makes bbolt read the whole file at
	// start, on a goroutine of its own where a damaged page ends the process.
	options := &bbolt.Options{
		Timeout: c.lockTimeout,
		OpenFile: func(name string, flag int, perm os.FileMode) (f *os.File, err error) {
			if c.mustExist {
				if info, err := os.Stat(name); err == nil && info.Size() == 0 {
					return nil, errNoStore // bbolt would initialize it
				}
				flag &^= os.O_CREATE
			}
			file, err = os.OpenFile(name, flag, perm)
			return file, err
		},
	}
	err = guard(func() (err error) {
		db, err = bbolt.Open(path, 0o600, options)
		return err
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%w, and was not released within %v: only one process can use it at a time, so stop the one that has it open", ErrLocked, c.lockTimeout)
	case errors.Is(err, errDamaged):
		abandon(file) // bbolt panicked, and left it open
	}
	return db, err
}

// setUp checks the file, creates the store's buckets if it may, and syncs what it found.
func (s *Store) setUp(create bool) error {
	var exists, used bool
	err := guard(func() error {
		return s.db.View(func(tx *bbolt.Tx) error {
			// The path may not lead to the file if the caller opened it in a way of its own.
			if info, err := os.Stat(s.path); err == nil && info.Size() < tx.Size() {
				return fmt.Errorf("%w: it was cut from %d bytes to %d", errDamaged, tx.Size(), info.Size())
			}
			exists, used = tx.Bucket(rootBucket) != nil, tx.ID() > 1 // a new file is at transaction 1
			return nil
		})
	})
	switch {
	case err != nil:
		return err
	case !exists && !create:
		return errNoStore
	case !exists && used && s.ownsDB:
		// Starting afresh would forget every key if it is only the bucket's name that is damaged.
		return errors.New("the file has been written to and has no store, so it is damaged or another program's: to share a database, use New")
	case !exists:
		if err := s.transact(createTables); err != nil {
			return err
		}
		if err := syncDir(filepath.Dir(s.path)); err != nil {
			return err
		}
	}

	var last uint64
	if err := s.view(func(t *tables) error { last = t.commit; return nil }); err != nil {
		return err
	}
	// A process that was killed may have left its last commit in the page cache only.
	if err := s.db.Sync(); err != nil {
		return err
	}
	s.synced.Store(last)
	return nil
}

// syncDir makes a new file's name durable, which bbolt leaves undone.
func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it has no such call
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
