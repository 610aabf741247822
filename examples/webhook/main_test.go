package main

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/examples/internal/exampletest"
	"github.com/idemkit/idemkit/idem"
)

func start(t *testing.T) exampletest.Server {
	return exampletest.New(t, func(engine *idem.Engine) http.Handler { return routes(engine, "secret") })
}

func event(id string, delivery, cents int) string {
	return fmt.Sprintf(`{"id":%q,"delivery":%d,"type":"payment.succeeded","payment":{"id":"pay_1","cents":%d}}`, id, delivery, cents)
}

func signed(secret, body string) []string {
	now := strconv.FormatInt(time.Now().Unix(), 10)
	return []string{"X-Timestamp: " + now, "X-Signature: " + hex.EncodeToString(sign(secret, now, []byte(body)))}
}

func wantBalance(t *testing.T, s exampletest.Server, want string) {
	t.Helper()
	if got := s.Expect(200, "", "GET /balance", "").Body.String(); got != want+"\n" {
		t.Errorf("the balance is %q, want %s", got, want)
	}
}

func TestAnEventIsBookedOnceThroughDaysOfRedelivery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t)
		deliver := func(status int, text, body string) {
			t.Helper()
			s.Expect(status, text, "POST /events", body, signed("secret", body)...)
		}
		for delivery := range 4 {
			deliver(200, "booked", event("evt_1", delivery, 500))
			time.Sleep(24 * time.Hour)
		}
		deliver(422, "key_reused", event("evt_1", 5, 900))
		deliver(400, "key_missing", event("", 1, 500))
		deliver(400, "above 0", event("evt_2", 1, -500))
		deliver(200, "ignored", `{"id":"evt_3","type":"customer.created"}`)
		wantBalance(t, s, "500")
	})
}

func TestAForgeryNeitherSpendsNorReplaysAnEvent(t *testing.T) {
	s, forged, genuine := start(t), event("evt_1", 1, 900), event("evt_1", 1, 500)
	s.Expect(401, "X-Signature", "POST /events", forged, signed("guess", forged)...)
	s.Expect(401, "X-Signature", "POST /events", forged, signed("secret", genuine)...)
	s.Expect(200, "booked", "POST /events", genuine, signed("secret", genuine)...)
	s.Expect(401, "X-Signature", "POST /events", genuine)
	wantBalance(t, s, "500")
}

func TestACapturedDeliveryIsRefusedAfterItsKeyHasExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, body := start(t), event("evt_1", 1, 500)
		captured := signed("secret", body)
		s.Expect(200, "booked", "POST /events", body, captured...)
		time.Sleep(8 * 24 * time.Hour)
		s.Expect(401, "X-Timestamp", "POST /events", body, captured...)
		wantBalance(t, s, "500")
	})
}
