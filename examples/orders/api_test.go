package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/examples/internal/exampletest"
)

const (
	alice = "X-User-Id: alice"
	key   = "Idempotency-Key: 1"
	book  = `{"productId":"book","amount":19.99}`
)

func wantOrders(t *testing.T, s exampletest.Server, want int) {
	t.Helper()
	if list := s.Expect(200, "[", "GET /orders", "", alice).Body.String(); strings.Count(list, `"id":`) != want {
		t.Errorf("want %d orders, got %s", want, list)
	}
}

func TestAnOrderIsCreatedOncePerUserAndKey(t *testing.T) {
	s := exampletest.New(t, routes)
	first := s.Expect(201, `"productId":"book","amount":19.99`, "POST /orders", book, alice, key).Body.String()
	s.Expect(201, first, "POST /orders", `{ "amount": 19.99, "productId": "book" }`, alice, key)
	s.Expect(422, "key_reused", "POST /orders", `{"productId":"book","amount":1}`, alice, key)
	s.Expect(400, "key_missing", "POST /orders", book, alice)
	s.Expect(401, "caller_unknown", "POST /orders", book, key)
	s.Expect(401, "X-User-Id", "GET /orders", "")
	if s.Expect(201, "book", "POST /orders", book, "X-User-Id: bob", key).Body.String() == first {
		t.Error("bob got alice's order")
	}
	wantOrders(t, s, 1)
}

func TestAFailedOrderRunsAgain(t *testing.T) {
	s := exampletest.New(t, routes)
	s.Expect(503, "warehouse", "POST /orders", `{"productId":"flaky","amount":1}`, alice, key)
	wantOrders(t, s, 0)
	s.Expect(201, "flaky", "POST /orders", `{"productId":"flaky","amount":1}`, alice, key)
	wantOrders(t, s, 1)
}

func TestADuplicateOfASlowOrderIsInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, slow := exampletest.New(t, routes), `{"productId":"slow","amount":1}`
		go s.Expect(201, "slow", "POST /orders", slow, alice, key)
		synctest.Wait()
		s.Expect(409, "in_progress", "POST /orders", slow, alice, key)
		time.Sleep(time.Minute)
		wantOrders(t, s, 1)
	})
}

func TestABadOrderIsToldWhy(t *testing.T) {
	for body, why := range map[string]string{
		``:                                       "must be like",
		book + book:                              "must be like",
		`{"amount":1}`:                           "product id",
		`{"productId":"a"}`:                      "amount",
		`{"productId":"a","amount":0.00}`:        "amount",
		`{"productId":"a","amount":-1}`:          "amount",
		`{"productId":"a","amount":0.001}`:       "amount",
		"{\"productId\":\"\xe9\",\"amount\":25}": "UTF-8",
	} {
		s := exampletest.New(t, routes)
		s.Expect(400, why, "POST /orders", body, alice, key)
		wantOrders(t, s, 0)
	}
}
