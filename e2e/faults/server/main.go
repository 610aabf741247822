// Server is the service that the fault harness starts, kills and freezes.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/idemkit/idemkit/e2e/faults/app"
	"github.com/idemkit/idemkit/e2e/faults/ledger"
	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: server <configuration as JSON>")
	}
	var config app.Config
	if err := json.Unmarshal([]byte(os.Args[1]), &config); err != nil {
		log.Fatal(err)
	}
	if err := serve(config); err != nil {
		log.Fatal(err)
	}
	log.Print(app.Drained)
}

func serve(config app.Config) error {
	book, err := ledger.Create(config.Ledger)
	if err != nil {
		return err
	}
	store, inner := connect(config)
	var opts []idem.Option
	if config.Rerun {
		opts = append(opts, idem.WithRerun())
	}
	recorded := &recordedStore{store: store, book: book, name: config.Name}
	recorded.seq.Store(ledger.Now().Microseconds()) // past the numbers of this server's earlier processes
	engine, err := idem.New(recorded, opts...)
	if err != nil {
		return err
	}

	work := &handler{book: book, inner: inner}
	scope := func(r *http.Request) string { return r.Header.Get(app.HeaderScope) }
	mux := http.NewServeMux()
	mux.Handle(app.DefaultLease, idemhttp.Middleware(engine, scope)(work))
	mux.Handle(app.ShortLease, idemhttp.Middleware(engine, scope, idemhttp.WithPolicy(idem.WithLease(config.Lease)))(work))
	server := &http.Server{Addr: config.Listen, Handler: identify(config.Name, mux)}

	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-stopping.Done():
		return errors.Join(server.Shutdown(context.Background()), engine.Close())
	}
}
