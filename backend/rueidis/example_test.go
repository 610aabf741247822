package idemrueidis_test

import (
	"context"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/rueidis"

	idemrueidis "github.com/idemkit/idemkit/backend/rueidis"
	"github.com/idemkit/idemkit/idem"
)

func Example() {
	server, err := miniredis.Run() // stands in for Redis
	if err != nil {
		log.Fatal(err)
	}
	ctx, addr := context.Background(), server.Addr()

	// Only miniredis needs the last two options.
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}, DisableCache: true, ForceSingleClient: true})
	if err != nil {
		log.Fatal(err)
	}
	store, err := idemrueidis.New(ctx, client)
	if err != nil {
		log.Fatal(err)
	}

	engine, err := idem.New(store)
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		fmt.Println(idem.Do(ctx, engine, idem.Request{Operation: "charge", Key: "order-7"}, func(context.Context) (string, error) {
			fmt.Println("charging")
			return "receipt-1", nil
		}))
	}
	engine.Close()
	client.Close()
	server.Close()
	// Output:
	// charging
	// receipt-1 <nil>
	// receipt-1 <nil>
}
