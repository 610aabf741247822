package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/idemkit/idemkit/idem"
)

type order struct {
	ID        string      `json:"id"`
	ProductID string      `json:"productId"`
	Amount    json.Number `json:"amount"`
}

var isAmount = regexp.MustCompile(`^(0|[1-9]\d{0,11})(\.\d\d?)?$`).MatchString

func (o order) validate() error {
	if strings.TrimSpace(o.ProductID) == "" || utf8.RuneCountInString(o.ProductID) > 100 {
		return errors.New("the product id must have 1 to 100 characters")
	}
	if amount, _ := o.Amount.Float64(); !isAmount(o.Amount.String()) || amount == 0 {
		return errors.New("the amount must be above 0, and written like 25 or 19.99")
	}
	return nil
}

// A shop keeps orders in its own memory, where a real one has a database.
type shop struct {
	engine *idem.Engine

	mu     sync.Mutex
	orders map[string][]order // by user
}

// place creates an order each time that it is called. Only the middleware prevents duplicates.
func (s *shop) place(ctx context.Context, user string, o order) (order, error) {
	if err := reserveStock(ctx, o.ProductID); err != nil {
		return order{}, err
	}
	o.ID = rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.orders[user] = append(s.orders[user], o)
	log.Printf("created order %s for %q", o.ID, user)
	return o, nil
}

func (s *shop) ordersOf(user string) []order {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]order{}, s.orders[user]...)
}

// reserveStock plays a warehouse that has trouble with two products on a request's first attempt.
func reserveStock(ctx context.Context, product string) error {
	switch attempt, _ := idem.AttemptFrom(ctx); {
	case attempt.Number == 1 && product == "flaky":
		return errors.New("the warehouse is closed for a moment; send the order again")
	case attempt.Number == 1 && product == "slow":
		select {
		case <-time.After(10 * time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
