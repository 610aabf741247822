package idemecho_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/labstack/echo/v5"

	idemecho "github.com/idemkit/idemkit/adapters/echo"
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
	create := func(c *echo.Context) error {
		orders++
		return c.String(http.StatusCreated, fmt.Sprint("order ", orders))
	}
	// The header stands in for authentication.
	userID := func(c *echo.Context) string { return c.Request().Header.Get("X-User-Id") }

	e := echo.New()
	e.POST("/orders", create, idemecho.Middleware(engine, userID, idemhttp.WithOperation("createOrder")))

	for range 2 {
		req := httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(`{"amount": 5}`))
		req.Header.Set("X-User-Id", "user-1")
		req.Header.Set("Idempotency-Key", "7c9e6679")
		w := httptest.NewRecorder()
		e.ServeHTTP(w, req)
		fmt.Printf("%d %s replayed=%q\n", w.Code, w.Body, w.Header().Get("Idempotent-Replayed"))
	}
	// Output:
	// 201 order 1 replayed=""
	// 201 order 1 replayed="true"
}
