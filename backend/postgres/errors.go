package idempostgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemkit/idemkit/idem"
)

// The SQLSTATE codes that the store acts on.
const (
	serializationFailure = "40001"
	deadlockDetected     = "40P01"
	diskFull             = "53100"
)

// A serverError is how the PostgreSQL drivers report an error from the server.
type serverError interface {
	error
	SQLState() string
}

// refusal returns the SQLSTATE of a statement that the server refused and rolled back. It
// returns "" for any other error, such as a server that dies in mid-commit.
func refusal(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.SeverityUnlocalized != "ERROR" {
		return ""
	}
	if e, ok := errors.AsType[serverError](err); ok {
		return e.SQLState()
	}
	return ""
}

func lostRace(err error) bool {
	code := refusal(err)
	return code == serializationFailure || code == deadlockDetected
}

// withCause makes err match the error of a context that has ended, which not every driver's does.
func withCause(ctx context.Context, err error) error {
	if err == nil || ctx.Err() == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	return fmt.Errorf("%w: %w", ctx.Err(), err)
}

// failure puts err in the terms of the store contract.
func failure(err error) error {
	switch {
	case err == nil:
		return nil
	case refusal(err) == diskFull:
		return fmt.Errorf("idempostgres: %w: %w", idem.ErrStoreFull, err)
	default:
		return fmt.Errorf("idempostgres: %w", err)
	}
}
