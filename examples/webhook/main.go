// Webhook books each of a payment provider's events once, however often it is delivered.
//
//	go run ./examples/webhook
//
// It prints shell lines that play the provider.
package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/examples/internal/serve"
	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

func main() {
	secret := rand.Text() // a real service gets it from its provider, and never prints it
	serve.Main(func(engine *idem.Engine) http.Handler { return routes(engine, secret) }, "\n  secret="+secret+tips)
}

// provider is the scope: whoever holds the secret is the one caller.
func provider(*http.Request) string { return "payment-provider" }

func routes(engine *idem.Engine, secret string) http.Handler {
	var balance atomic.Int64
	mux := http.NewServeMux()

	once := idemhttp.Middleware(engine, provider,
		idemhttp.WithOperation("paymentEvent"),
		// The event's id is the key. Only the values after it must agree between deliveries.
		idemhttp.WithBusinessKey(idemhttp.FromJSON("id"),
			idemhttp.FromJSON("type"), idemhttp.FromJSON("payment", "id"), idemhttp.FromJSON("payment", "cents")),
		idemhttp.WithPolicy(idem.WithRetention(7*24*time.Hour)), // longer than the provider retries
	)
	// The signature comes first, or a forger could spend an event's id before the provider does.
	mux.Handle("POST /events", verifySignature(secret, once(book(&balance))))

	mux.HandleFunc("GET /balance", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, balance.Load()) })
	return mux
}

func book(balance *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var event struct {
			Type    string
			Payment struct{ Cents int64 }
		}
		switch err := json.NewDecoder(r.Body).Decode(&event); {
		case err != nil:
			http.Error(w, "the event cannot be read: "+err.Error(), http.StatusBadRequest)
		case event.Type != "payment.succeeded":
			fmt.Fprintln(w, "ignored") // acknowledged, or the provider would go on sending it
		case event.Payment.Cents <= 0:
			http.Error(w, "payment.cents must be above 0", http.StatusBadRequest)
		default:
			balance.Add(event.Payment.Cents)
			fmt.Fprintln(w, "booked")
		}
	}
}

const tips = `
  deliver() { t=$(date +%s); curl -i $URL/events -H "X-Timestamp: $t" -H "X-Signature: $(printf %s "$t.$1" | openssl dgst -sha256 -hmac "$secret" -r | cut -c1-64)" -H 'Content-Type: application/json' -d "$1"; }

With those two lines in your shell, deliver an event twice. The second delivery differs, and is still a replay.
  deliver '{"id":"evt_1","delivery":1,"type":"payment.succeeded","payment":{"id":"pay_1","cents":500}}'
  deliver '{"id":"evt_1","delivery":2,"type":"payment.succeeded","payment":{"id":"pay_1","cents":500}}'

It was booked once.
  curl -i $URL/balance
`
