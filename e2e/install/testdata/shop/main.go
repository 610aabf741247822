// Shop is a user's first program. It sends itself one order twice.
package main

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/idemkit/idemkit/backend/memory"
	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

func main() {
	engine, err := idem.New(memory.New())
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Close()

	orders := 0
	guard := idemhttp.Middleware(engine, func(*http.Request) string { return "alice" })
	handler := guard(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		orders++
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "order ", orders)
	}))

	for range 2 {
		r := httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(`{"productId":"book","amount":25}`))
		r.Header.Set(idemhttp.HeaderKey, "order-1")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Printf("%d %s, replayed: %q\n", w.Code, w.Body, w.Header().Get(idemhttp.HeaderReplayed))
	}
}
