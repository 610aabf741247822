package idem

import (
	"context"
	"errors"
	"time"
)

// A Tx is one key's record inside an open database transaction, which the work writes to as
// well. Backends implement it; applications call the backend's own DoTx.
//
// Until the transaction ends, no other may write its key. A method that finds the key held
// must not wait, but return an error that wraps [ErrInProgress]. Once the work has run, an
// error wraps [ErrStoreUnavailable] unless the work caused it, as by breaking a deferred constraint.
type Tx interface {
	// These three are as in [Store].
	Get(ctx context.Context, key string) (value []byte, life time.Duration, err error)
	PutIfAbsent(ctx context.Context, key string, value []byte, ttl time.Duration) (applied bool, current []byte, err error)
	Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (applied bool, current []byte, err error)

	// Discard undoes what the work wrote, and leaves the transaction usable and its key locked.
	Discard(ctx context.Context) error

	// Commit ends the transaction. After an error it may have committed or not.
	Commit(ctx context.Context) error
}

// DoTx is [Do] on a transaction, for authors of backends. Work that succeeds commits together
// with its record. Work that fails is discarded, and only its record commits. If DoTx returns
// without a commit, as it does for a replay, its caller rolls tx back.
//
// If the commit fails, DoTx returns its error and no result. The next retry finds
// out which way it went. As there is no engine, opts may include those meant for [New].
func DoTx[T any](ctx context.Context, tx Tx, req Request, work func(ctx context.Context) (T, error), opts ...Option) (T, error) {
	var zero T
	if tx == nil {
		return zero, errors.New("idem: DoTx: the transaction is nil")
	}
	s := defaults()
	if err := s.set(forTx, opts); err != nil {
		return zero, err
	}
	f, err := bind[T](&Engine{&core{config: s.config, store: txStore{tx}, tx: tx}, s.policy}, KindTx, s.hooks)
	if err != nil {
		return zero, err
	}
	return f.do(ctx, req, work)
}

// txStore makes a Store of a Tx. Only operators delete, and not through a transaction.
type txStore struct{ Tx }

func (txStore) DeleteIfEqual(context.Context, string, []byte) (bool, []byte, error) {
	return false, nil, errors.ErrUnsupported
}

// commit is settle for a transaction, where a write that fails takes the effect with it.
func (c *Claim) commit(rec record, seen *sighting) error {
	tx := c.engine.tx
	if c.running && rec.state != StateSuccess {
		if err := tx.Discard(c.storeContext()); err != nil {
			return err
		}
	}
	if err := c.writeEnding(&rec, seen); err != nil {
		return err
	}
	return tx.Commit(c.storeContext())
}
