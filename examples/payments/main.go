// Payments takes each payment exactly once, with Redis in front and PostgreSQL behind.
//
//	go run ./examples/payments -postgres postgres://localhost/payments -redis redis://localhost:6379
//	curl -i localhost:8080/payments -H 'X-Payer: alice' -H 'Idempotency-Key: 1' --json '{"invoice": "A-17", "cents": 1200}'
//
// Three things stop a second payment. Redis replays a retry. If Redis has forgotten the key,
// or the process died before telling it, the record in the payment's own transaction does.
// And if the client retries with a new key, the unique index on the invoice number does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	idempostgres "github.com/idemkit/idemkit/backend/postgres"
	idemredis "github.com/idemkit/idemkit/backend/redis"
	"github.com/idemkit/idemkit/examples/internal/serve"
	"github.com/idemkit/idemkit/idem"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "address to listen on")
	postgresURL := flag.String("postgres", "postgres://localhost/payments", "URL of a PostgreSQL database")
	redisURL := flag.String("redis", "redis://localhost:6379", "URL of a Redis server")
	flag.Parse()

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, listener, *postgresURL, *redisURL)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends. It then lets requests finish, and closes the engine before the
// clients that the engine writes through.
func run(ctx context.Context, listener net.Listener, postgresURL, redisURL string) (err error) {
	pool, err := pgxpool.New(ctx, postgresURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	records, err := idempostgres.New(ctx, pool)
	if err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, ledgerSchema); err != nil {
		return fmt.Errorf("creating the ledger: %w", err)
	}

	options, err := redis.ParseURL(redisURL)
	if err != nil {
		return err
	}
	rdb := redis.NewClient(options)
	defer rdb.Close()
	front, err := idemredis.New(ctx, rdb)
	if err != nil {
		return err
	}
	engine, err := idem.New(front)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()

	return serve.Until(ctx, listener, &http.Server{Handler: routes(engine, records), ReadTimeout: 10 * time.Second}, "")
}
