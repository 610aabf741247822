package idempostgres_test

import (
	"testing"

	idempostgres "github.com/idemkit/idemkit/backend/postgres"
	"github.com/idemkit/idemkit/conformance"
	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/internal/testserver"
)

func TestConformance(t *testing.T) {
	server := testserver.StartPostgres(t)
	conformance.TestStore(t, func(t *testing.T) idem.Store {
		s, err := idempostgres.New(t.Context(), testserver.PostgresPool(t, server.Database(t)))
		if err != nil {
			t.Fatal(err)
		}
		return s
	})
}
