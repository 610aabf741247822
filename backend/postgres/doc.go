// Package idempostgres keeps idempotency records in PostgreSQL.
//
// A [Store] serves an [idem.Engine] as any other store does. [DoTx] goes further: it commits
// the work's own writes together with the record, so that they happen exactly once, through
// crashes. [NewSQL] and [DoSQLTx] are the same for database/sql.
package idempostgres
