package conformance_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/conformance"
	"github.com/idemkit/idemkit/idem"
)

func TestMapStore(t *testing.T) {
	conformance.TestStore(t, func(*testing.T) idem.Store {
		return newMapStore(time.Now)
	})
}

func TestMapStoreOnManualClock(t *testing.T) {
	start := time.Now()
	var elapsed atomic.Int64
	now := func() time.Time { return start.Add(time.Duration(elapsed.Load())) }
	conformance.TestStore(t, func(*testing.T) idem.Store {
		// The embedding hides Keys, to show that listing is optional.
		return struct{ idem.Store }{newMapStore(now)}
	}, conformance.WithAdvance(func(d time.Duration) { elapsed.Add(int64(d)) }))
}
