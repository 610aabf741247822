package idemfiber_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/gofiber/fiber/v3"

	idemfiber "github.com/idemkit/idemkit/adapters/fiber"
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
	create := func(c fiber.Ctx) error {
		orders++
		return c.Status(fiber.StatusCreated).SendString(fmt.Sprint("order ", orders))
	}
	// The header stands in for authentication.
	userID := func(c fiber.Ctx) string { return c.Get("X-User-Id") }

	app := fiber.New()
	app.Post("/orders", idemfiber.Middleware(engine, userID, idemhttp.WithOperation("createOrder")), create)

	for range 2 {
		req := httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(`{"amount": 5}`))
		req.Header.Set("X-User-Id", "user-1")
		req.Header.Set("Idempotency-Key", "7c9e6679")
		resp, err := app.Test(req, fiber.TestConfig{})
		if err != nil {
			panic(err)
		}
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		fmt.Printf("%d %s replayed=%q\n", resp.StatusCode, body, resp.Header.Get("Idempotent-Replayed"))
	}
	// Output:
	// 201 order 1 replayed=""
	// 201 order 1 replayed="true"
}

// These options keep the clients of fiber's own idempotency middleware working.
func ExampleMiddleware_fromFibersOwn() {
	engine, err := idem.New(memory.New(), idem.WithRetention(30*time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Close()
	userID := func(c fiber.Ctx) string { return c.Get("X-User-Id") }

	app := fiber.New()
	app.Use(idemfiber.Middleware(engine, userID,
		idemhttp.WithKeyHeader("X-Idempotency-Key"),
		idemhttp.WithOptionalKey(),
		idemhttp.WithPolicy(idem.WithWait(30*time.Second)),
	))

	orders := 0
	app.Post("/orders", func(c fiber.Ctx) error { orders++; return c.SendStatus(fiber.StatusCreated) })
	for _, key := range []string{"7c9e6679", "7c9e6679", ""} {
		req := httptest.NewRequest(http.MethodPost, "/orders", nil)
		if req.Header.Set("X-User-Id", "user-1"); key != "" {
			req.Header.Set("X-Idempotency-Key", key)
		}
		resp, err := app.Test(req, fiber.TestConfig{})
		if err != nil {
			panic(err)
		}
		resp.Body.Close()
		fmt.Println(resp.StatusCode, orders)
	}
	// Output:
	// 201 1
	// 201 1
	// 201 2
}
