package memory_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/idemkit/idemkit/backend/memory"
	"github.com/idemkit/idemkit/idem"
)

func ExampleWithMaxBytes() {
	store := memory.New(memory.WithMaxBytes(1 << 20))

	ctx, large := context.Background(), make([]byte, 600<<10)
	for _, key := range []string{"first", "second", "first"} {
		applied, current, err := store.PutIfAbsent(ctx, key, large, time.Hour)
		fmt.Printf("%s: applied %t, found %t, full %t\n", key, applied, current != nil, errors.Is(err, idem.ErrStoreFull))
	}
	// Output:
	// first: applied true, found false, full false
	// second: applied false, found false, full true
	// first: applied false, found true, full false
}

func Example() {
	engine, err := idem.New(memory.New())
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Close()

	for range 2 {
		order, err := idem.Do(context.Background(), engine, idem.Request{Operation: "order", Key: "k1"},
			func(context.Context) (string, error) {
				fmt.Println("creating the order")
				return "order 1", nil
			})
		fmt.Println(order, err)
	}
	// Output:
	// creating the order
	// order 1 <nil>
	// order 1 <nil>
}
