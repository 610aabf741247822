// Orders creates each order once, whether it comes from an API client that retries or from a
// browser whose user clicks twice.
//
//	go run ./examples/orders
//
// It prints what to try. With -store, several processes share their keys, and keys outlive a crash.
package main

import (
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	idemchi "github.com/idemkit/idemkit/adapters/chi"
	"github.com/idemkit/idemkit/examples/internal/serve"
	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

func main() { serve.Main(routes, tips) }

// userID stands in for authentication. A real service takes the identity that it has verified.
func userID(r *http.Request) string { return r.Header.Get("X-User-Id") }

// signedIn stands in for a browser's session. It names the user, not the session, which may
// change between two submissions.
func signedIn(*http.Request) string { return "alice" }

func routes(engine *idem.Engine) http.Handler {
	s := &shop{engine: engine, orders: map[string][]order{}}
	r := chi.NewRouter()
	r.Use(middleware.Recoverer)

	r.With(idemchi.Middleware(engine, userID, idemhttp.WithOperation("createOrder"))).Post("/orders", s.createOrder)
	r.Get("/orders", s.listOrders)

	r.With(idemchi.Middleware(engine, signedIn,
		idemhttp.WithOperation("checkout"),
		idemhttp.WithSubmitToken(),
		idemhttp.WithPolicy(idem.WithWait(30*time.Second)), // a browser shows the second click's answer
		idemhttp.WithRefusal(refusalPage),
	)).Post("/checkout", s.checkout)
	r.Get("/", s.showForm)
	r.Get("/receipts/{id}", s.showReceipt)
	return r
}

const tips = `
Create an order. Send it again, and the same order comes back with Idempotent-Replayed: true.
  curl -i $URL/orders -H 'X-User-Id: alice' -H 'Idempotency-Key: order-1' -H 'Content-Type: application/json' -d '{"productId":"book","amount":25}'

The same key for another order is refused.
  curl -i $URL/orders -H 'X-User-Id: alice' -H 'Idempotency-Key: order-1' -H 'Content-Type: application/json' -d '{"productId":"book","amount":99}'

The product "flaky" fails at first. Send it again, and it runs again.
  curl -i $URL/orders -H 'X-User-Id: alice' -H 'Idempotency-Key: order-2' -H 'Content-Type: application/json' -d '{"productId":"flaky","amount":25}'

The product "slow" takes ten seconds at first. Meanwhile a duplicate gets 409 in_progress.
  curl -i $URL/orders -H 'X-User-Id: alice' -H 'Idempotency-Key: order-3' -H 'Content-Type: application/json' -d '{"productId":"slow","amount":25}'

List the orders that this process has created.
  curl -i $URL/orders -H 'X-User-Id: alice'

For a form that survives a double click, open $URL/ in a browser.

To see a crash, start with -store bolt:keys.db -lease 2s, order "slow", and press Ctrl-C twice.
After a restart the retry gets 409 outcome_unknown, until you stop the server and resolve the key:
    go run ./cmd/idemctl list --store bolt:keys.db --state unknown
    go run ./cmd/idemctl resolve --store bolt:keys.db idem:http:createOrder:alice:order-3 --as safe-to-run
`
