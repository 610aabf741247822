package idembolt_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	idembolt "github.com/idemkit/idemkit/backend/bolt"
	"github.com/idemkit/idemkit/idem"
)

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "idembolt")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	serve := func() error {
		store, err := idembolt.Open(filepath.Join(dir, "idem.db"))
		if err != nil {
			return err
		}
		defer store.Close()

		engine, err := idem.New(store)
		if err != nil {
			return err
		}
		defer engine.Close()

		order, err := idem.Do(context.Background(), engine, idem.Request{Operation: "order", Key: "k1"},
			func(context.Context) (string, error) {
				fmt.Println("creating the order")
				return "order 1", nil
			})
		fmt.Println(order)
		return err
	}
	for range 2 { // the second time is after a restart
		if err := serve(); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// creating the order
	// order 1
	// order 1
}
