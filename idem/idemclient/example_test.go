package idemclient_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/idemkit/idemkit/idem/idemclient"
)

// flakyAPI answers 503 the first time that it sees a key, and 201 after that.
func flakyAPI() *httptest.Server {
	var seen sync.Map
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, again := seen.LoadOrStore(r.Header.Get("Idempotency-Key"), true); again {
			w.WriteHeader(http.StatusCreated)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
}

func Example() {
	api := flakyAPI()
	defer api.Close()

	transport, err := idemclient.New(http.DefaultTransport)
	if err != nil {
		log.Panic(err)
	}
	client := &http.Client{Transport: transport, Timeout: time.Minute}

	resp, err := client.Post(api.URL+"/orders", "application/json", strings.NewReader(`{"sku":"A-1"}`))
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
	// Output: 201 Created
}

func ExampleKey() {
	api := flakyAPI()
	defer api.Close()
	transport, err := idemclient.New(nil, idemclient.WithAttempts(1))
	if err != nil {
		log.Panic(err)
	}
	client := &http.Client{Transport: transport}
	newOrder := func() *http.Request {
		req, _ := http.NewRequest(http.MethodPost, api.URL+"/orders", strings.NewReader(`{"sku":"A-1"}`))
		return req
	}

	resp, err := client.Do(newOrder())
	key := idemclient.Key(resp, err) // keep it with the order
	if err == nil {
		fmt.Println(resp.Status)
		resp.Body.Close()
	}

	// Later, perhaps in another process:
	retry := newOrder()
	retry.Header.Set("Idempotency-Key", key)
	resp, err = client.Do(retry)
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
	// Output:
	// 503 Service Unavailable
	// 201 Created
}
