package idembolt

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/idemkit/idemkit/backend/internal/batch"
)

// errUnsynced is a reader's reply when the value that it sees may not be on disk yet.
var errUnsynced = errors.New("value not yet synced")

func (s *Store) read(ctx context.Context, key string) batch.Reply {
	request := batch.Request{Op: batch.Get, Key: key}
	reply := s.reads.Do(ctx, request)
	if errors.Is(reply.Err, errUnsynced) {
		return s.writes.Do(ctx, request) // the writer answers once the value is on disk
	}
	return reply
}

func (s *Store) flushReads(_ context.Context, calls []*batch.Call) error {
	return s.view(func(t *tables) error {
		for _, call := range calls {
			found, err := t.find([]byte(call.Key))
			switch {
			case err != nil:
				call.Err = err
			case t.live(&found) && found.commit > s.synced.Load():
				call.Err = errUnsynced
			default:
				call.Reply = t.current(&found)
			}
		}
		return nil
	})
}

// current is the reply of a call that found r and changed nothing.
func (t *tables) current(r *record) batch.Reply {
	if !t.live(r) {
		return batch.Reply{}
	}
	return batch.Reply{Current: bytes.Clone(r.value), Life: time.Duration(r.expires - t.now)}
}
