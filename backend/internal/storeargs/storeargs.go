// Package storeargs refuses the calls that the contract of idem.Store rules out, before
// they can leave a value that is invisible or never expires.
package storeargs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idemkit/idemkit/idem"
)

// CheckKey vets a call that stores no value.
func CheckKey(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if key == "" || len(key) > idem.MaxStoreKey {
		return fmt.Errorf("store key has %d bytes, want 1 to %d", len(key), idem.MaxStoreKey)
	}
	return nil
}

// CheckWrite vets a call that stores value for ttl.
func CheckWrite(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if err := CheckKey(ctx, key); err != nil {
		return err
	}
	if len(value) == 0 {
		return errors.New("value is empty")
	}
	if ttl < time.Millisecond {
		return fmt.Errorf("ttl is %v, want at least 1ms", ttl)
	}
	return nil
}
