package idembolt

import (
	"errors"
	"fmt"
	"runtime/debug"

	"go.etcd.io/bbolt"
)

var (
	errClosed  = errors.New("the store is closed")
	errDamaged = errors.New("the file is damaged")
	errStuck   = fmt.Errorf("%w: a write could not be rolled back, so the file stays locked until the process ends", errDamaged)
)

// guard runs f, which reads the file. bbolt reports a bad page by a panic, and the system
// reports one that it cannot read by a fault in the mapping.
func guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: %v", errDamaged, p)
		}
	}()
	return f()
}

// view runs f in a read transaction.
func (s *Store) view(f func(*tables) error) error {
	if s.closed.Load() {
		return errClosed
	}
	return guard(func() error {
		return s.db.View(func(tx *bbolt.Tx) error {
			t, err := openTables(tx)
			if err != nil {
				return err
			}
			return f(t)
		})
	})
}

// transact runs f in a write transaction, which is rolled back unless f commits it.
//
// DB.Update would commit, and sync twice, even if nothing had changed. After a panic it also
// reads the file again, and keeps the write lock for ever if that panics too.
func (s *Store) transact(f func(*bbolt.Tx) error) error {
	if s.closed.Load() {
		return errClosed
	}
	if s.stuck.Load() {
		return errStuck
	}
	return guard(func() error {
		tx, err := s.db.Begin(true)
		if err != nil {
			return err
		}
		defer func() { s.stuck.Store(tx.DB() != nil) }()
		defer func() { _ = tx.Rollback() }() // it fails only if the transaction is over
		return f(tx)
	})
}
