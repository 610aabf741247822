package idemchi_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/go-chi/chi/v5"

	idemchi "github.com/idemkit/idemkit/adapters/chi"
	"github.com/idemkit/idemkit/backend/memory"
	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

func ExampleMiddleware() {
	engine, err := idem.New(memory.New())
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Close()

	orders := 0
	create := func(w http.ResponseWriter, _ *http.Request) {
		orders++
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "order ", orders)
	}
	// The header stands in for authentication.
	userID := func(r *http.Request) string { return r.Header.Get("X-User-Id") }

	r := chi.NewRouter()
	r.With(idemchi.Middleware(engine, userID, idemhttp.WithOperation("createOrder"))).Post("/orders", create)

	for range 2 {
		req := httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(`{"amount": 5}`))
		req.Header.Set("X-User-Id", "user-1")
		req.Header.Set("Idempotency-Key", "7c9e6679")
		w := httptest.NewRecorder()
		r.ServeHTTP(w, req)
		fmt.Printf("%d %s replayed=%q\n", w.Code, w.Body, w.Header().Get("Idempotent-Replayed"))
	}
	// Output:
	// 201 order 1 replayed=""
	// 201 order 1 replayed="true"
}
