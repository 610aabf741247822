// Package stripe_test puts the middleware in front of a client that makes its own keys and
// retries by its own rules. The client talks only to a server on loopback.
package stripe_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stripe/stripe-go/v85"

	"github.com/idemkit/idemkit/backend/memory"
	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
	"github.com/idemkit/idemkit/internal/testserver"
)

type outcome struct {
	Requests, Created int64
	ID, Replayed      string
}

// createCustomer has stripe-go create one customer, through a proxy that drops the first response.
func createCustomer(t *testing.T, guard func(http.Handler) http.Handler) outcome {
	var requests, created atomic.Int64
	create := guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"object":"customer","id":"cus_%d","name":%q}`, created.Add(1), r.FormValue("name"))
	}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		create.ServeHTTP(w, r)
	}))
	defer server.Close()
	proxy := testserver.StartProxy(t, server.Listener.Addr().String())
	proxy.LoseReplyTo("POST /v1/customers")

	client := stripe.NewClient("not-a-real-key", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL:             new("http://" + proxy.Addr),
		HTTPClient:      server.Client(),
		EnableTelemetry: new(false),
		LeveledLogger:   &stripe.LeveledLogger{Level: stripe.LevelNull},
	})))
	customer, err := client.V1Customers.Create(t.Context(), &stripe.CustomerCreateParams{
		Name: new("Alice & Co"), Metadata: map[string]string{"plan": "team", "seats": "5"},
	})
	if err != nil {
		t.Fatal(err)
	}
	if proxy.Lost() != 1 || customer.Name != "Alice & Co" {
		t.Errorf("%d responses were lost, and the customer is named %q", proxy.Lost(), customer.Name)
	}
	return outcome{requests.Load(), created.Load(), customer.ID, customer.LastResponse.Header.Get(idemhttp.HeaderReplayed)}
}

func TestALostResponseCreatesOneCustomer(t *testing.T) {
	engine, err := idem.New(memory.New())
	if err != nil {
		t.Fatal(err)
	}
	defer engine.Close()
	got := createCustomer(t, idemhttp.Middleware(engine, func(*http.Request) string { return "account-1" }))
	if diff := cmp.Diff(outcome{Requests: 2, Created: 1, ID: "cus_1", Replayed: "true"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWithoutTheMiddlewareItCreatesTwo(t *testing.T) {
	got := createCustomer(t, func(next http.Handler) http.Handler { return next })
	if diff := cmp.Diff(outcome{Requests: 2, Created: 2, ID: "cus_2"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
