package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/idemkit/idemkit/idem"
)

const ledgerSchema = `CREATE TABLE IF NOT EXISTS payments (
	id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	invoice text NOT NULL UNIQUE,
	payer   text NOT NULL,
	cents   bigint NOT NULL
)`

type order struct {
	Invoice string `json:"invoice"`
	Cents   int64  `json:"cents"`
}

type receipt struct {
	ID int64 `json:"id"`
	order
	AlreadyPaid bool `json:"already_paid,omitempty"`
}

// It does not say by whom or how much: that is another payer's business.
var errPaidOtherwise = errors.New("the invoice has been paid with another amount or by another payer")

// pay enters a payment. An invoice that is in the ledger already counts as done, but only if
// it is the same payment.
func pay(ctx context.Context, tx pgx.Tx, payer string, o order) (receipt, error) {
	r := receipt{order: o}

	// ON CONFLICT reports the violation without failing the transaction, as an error would.
	err := tx.QueryRow(ctx, `INSERT INTO payments (invoice, payer, cents) VALUES ($1, $2, $3)
		ON CONFLICT (invoice) DO NOTHING RETURNING id`, o.Invoice, payer, o.Cents).Scan(&r.ID)
	if !errors.Is(err, pgx.ErrNoRows) {
		return r, err
	}

	err = tx.QueryRow(ctx, `SELECT id, payer = $2 AND cents = $3 FROM payments WHERE invoice = $1`,
		o.Invoice, payer, o.Cents).Scan(&r.ID, &r.AlreadyPaid)
	if err == nil && !r.AlreadyPaid {
		return receipt{}, idem.Permanent(errPaidOtherwise)
	}
	return r, err
}
