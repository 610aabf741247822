// Package app is what the harness and its server processes agree on.
package app

import (
	"net/http"
	"time"
)

// Config is a server's only argument, as JSON.
type Config struct {
	Name   string
	Listen string
	Ledger string // a directory

	Client   string   // GoRedis, Rueidis, or empty if PostgreSQL is the store
	Redis    []string // the server, the sentinels or the cluster's nodes
	Master   string   // the primary's name under Sentinel
	Postgres string   // a URL; together with Client it makes the double defence

	// Detours maps the address of each Redis node to the proxy through which it is to be reached.
	Detours map[string]string

	Lease time.Duration // on ShortLease
	Rerun bool
}

// The Redis clients.
const (
	GoRedis = "go-redis"
	Rueidis = "rueidis"
)

// The routes, which differ only in their lease.
const (
	ShortLease   = "/short"
	DefaultLease = "/default"
)

// The headers that a request has besides its key.
const (
	HeaderScope   = "X-Scope"
	HeaderRequest = "X-Request"
)

// An Order is a request's body. It tells the handler how to behave.
type Order struct {
	Variant  int
	Failures int  // how many attempts fail retryably first
	Panics   bool // whether they do so by a panic
	Ending   Ending

	Before, After time.Duration // how long the work takes on either side of its effect
}

// An Ending is how the last attempt ends. Its value is the status of the response.
type Ending int

// The endings.
const (
	Succeed       Ending = http.StatusCreated
	Decline       Ending = http.StatusPaymentRequired     // without an effect
	FailAfterward Ending = http.StatusInternalServerError // after an irreversible effect
)

// Drained is what a server prints when it has stopped on SIGTERM with every outcome stored.
const Drained = "drained"

// Subject names one caller's key in the ledger.
func Subject(scope, key string) string { return scope + "/" + key }
