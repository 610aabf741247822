package idempostgres

import (
	"context"
	"sync"
	"time"
)

const (
	sweepInterval = time.Minute
	batchTimeout  = 30 * time.Second
)

// A sweeper lets writes start a sweep now and then. No goroutine or timer is left in
// between, so the store needs no Close, and a table that is not written does not grow.
type sweeper struct {
	mu     sync.Mutex // held throughout a sweep
	due    time.Time
	failed bool
}

func (r *records) sweepIfDue() {
	s := &r.sweeper
	if !s.mu.TryLock() {
		return
	}
	if time.Now().Before(s.due) {
		s.mu.Unlock()
		return
	}
	go func() {
		defer s.mu.Unlock()
		_, err := r.Sweep(context.Background())
		if err != nil && s.failed { // a single failure may be a pool that closed
			r.log().Warn("expired records cannot be swept", "table", r.name, "error", err)
		}
		s.due, s.failed = time.Now().Add(sweepInterval), err != nil
	}()
}

// Sweep deletes expired records, a thousand to a transaction, and returns how many. A store
// that is written to does this by itself every minute, and an expired record is never
// served, so call it only to have results erased while there is no traffic.
func (r *records) Sweep(ctx context.Context) (deleted int, err error) {
	for n := batchSize; n == batchSize; deleted += n {
		batch, cancel := context.WithTimeout(ctx, batchTimeout)
		err := r.scan(batch, r.sql.sweep, nil, &n)
		cancel()
		if err != nil {
			return deleted, err
		}
	}
	return deleted, nil
}
