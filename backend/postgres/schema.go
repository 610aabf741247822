package idempostgres

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Schema returns the SQL that creates the table, for teams that run their own migrations.
// Of the options, only [WithTable] affects it.
func Schema(opts ...Option) (string, error) {
	c, err := configure(opts)
	if err != nil {
		return "", err
	}
	return c.schema(), nil
}

func (c *config) schema() string {
	return fmt.Sprintf(`CREATE TABLE %[1]s (
    key        text COLLATE "C" PRIMARY KEY,
    long_key   text,
    value      bytea NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX ON %[1]s (expires_at);
`, c.table.Sanitize())
}

// maxPlainKey keeps the key column well under the 2,704 bytes that a btree entry can hold.
const maxPlainKey = 1024

// indexKey returns the key column for key. A long key keeps its beginning, so that listing
// can use the index, and ends in its hash, which makes it longer than any plain key.
func indexKey(key string) string {
	if len(key) <= maxPlainKey {
		return key
	}
	return fmt.Sprintf("%s%x", key[:maxPlainKey], sha256.Sum256([]byte(key)))
}

// longKey returns the long_key column for key, which is null unless indexKey shortens it.
func longKey(key string) *string {
	if len(key) <= maxPlainKey {
		return nil
	}
	return &key
}

// ensureTable returns the table's name, quoted and with its schema, so that work which
// changes the search path cannot redirect its record.
func (c *config) ensureTable(ctx context.Context, db database) (string, error) {
	name, err := c.findTable(ctx, db)
	if name != "" || err != nil {
		return name, err
	}
	if !c.create {
		return "", fmt.Errorf("the table %s does not exist: create it with the SQL from Schema, or leave out WithoutCreate", c.table.Sanitize())
	}
	// The script is one transaction. Of several that run at once, the losers fail after the
	// winner has committed, so the table's presence decides and the error does not.
	createErr := db.exec(ctx, c.schema())
	if name, err = c.findTable(ctx, db); name == "" {
		return "", fmt.Errorf("the table %s could not be created: use a role that may, or run the SQL from Schema: %w",
			c.table.Sanitize(), errors.Join(createErr, err))
	}
	return name, nil
}

func (c *config) findTable(ctx context.Context, db database) (string, error) {
	var schema *string
	err := db.queryRow(ctx, `SELECT (SELECT nspname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE c.oid = to_regclass($1::text))`, c.table.Sanitize()).Scan(&schema)
	if err != nil || schema == nil {
		return "", err
	}
	return pgx.Identifier{*schema, c.table[len(c.table)-1]}.Sanitize(), nil
}
