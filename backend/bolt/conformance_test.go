package idembolt_test

import (
	"testing"

	idembolt "github.com/idemkit/idemkit/backend/bolt"
	"github.com/idemkit/idemkit/conformance"
	"github.com/idemkit/idemkit/idem"
)

func TestConformance(t *testing.T) {
	conformance.TestStore(t, func(t *testing.T) idem.Store {
		return open(t, tempPath(t), idembolt.WithMaxBytes(8<<20))
	}, conformance.WithFill(conformance.Fill))
}
