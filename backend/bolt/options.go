package idembolt

import (
	"errors"
	"fmt"
	"time"
)

const (
	defaultMaxBytes    = 4 << 30
	defaultLockTimeout = time.Second
)

// An Option configures [Open] or [New].
type Option func(*config)

type config struct {
	maxBytes    int64
	lockTimeout time.Duration
	lockOption  bool // whether WithLockTimeout was given
	mustExist   bool
}

// WithMaxBytes sets the size at which the store refuses new keys with [idem.ErrStoreFull].
// It counts keys, values and their index entries, but not the unused part of each page,
// so leave disk space for twice as much. The default is 4 GiB.
func WithMaxBytes(n int64) Option {
	return func(c *config) { c.maxBytes = n }
}

// WithLockTimeout sets how long [Open] waits for another process to release the file before
// it fails with [ErrLocked]. The default is one second.
func WithLockTimeout(d time.Duration) Option {
	return func(c *config) { c.lockTimeout, c.lockOption = d, true }
}

// WithMustExist makes it an error, wrapping [io/fs.ErrNotExist], if there is no store yet.
// A mistyped path or a volume that was not mounted then cannot pass for an empty store.
func WithMustExist() Option {
	return func(c *config) { c.mustExist = true }
}

func newConfig(opts []Option) (config, error) {
	c := config{maxBytes: defaultMaxBytes, lockTimeout: defaultLockTimeout}
	for _, opt := range opts {
		if opt == nil {
			return c, errors.New("idembolt: an Option is nil: make options with the With functions")
		}
		opt(&c)
	}
	if c.maxBytes <= 0 {
		return c, fmt.Errorf("idembolt: WithMaxBytes(%d): give a positive size, or leave the option out for 4 GiB", c.maxBytes)
	}
	if c.lockTimeout < time.Millisecond {
		return c, fmt.Errorf("idembolt: WithLockTimeout(%v): give 1ms or more, or leave the option out for %v", c.lockTimeout, defaultLockTimeout)
	}
	return c, nil
}
