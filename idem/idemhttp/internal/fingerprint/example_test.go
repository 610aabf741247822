package fingerprint_test

import (
	"fmt"

	"github.com/idemkit/idemkit/idem/idemhttp/internal/fingerprint"
)

func ExampleMeaning() {
	of := func(body string) [32]byte {
		return fingerprint.Meaning(&fingerprint.Request{
			Method: "POST", Path: "/orders", ContentType: "application/json", Body: []byte(body),
		})
	}
	first := of(`{"sku":"A","count":1}`)
	fmt.Println(first == of(`{ "count": 1, "sku": "\u0041" }`))
	fmt.Println(first == of(`{"sku":"A","count":2}`))
	// Output:
	// true
	// false
}
