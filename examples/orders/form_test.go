package main

import (
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/examples/internal/exampletest"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

const urlencoded = "Content-Type: application/x-www-form-urlencoded"

// fill returns the form on a page as a browser would send it.
func fill(t *testing.T, page *httptest.ResponseRecorder, product, amount string) string {
	t.Helper()
	token := regexp.MustCompile(`name="` + idemhttp.TokenField + `" value="(.+)"`).FindStringSubmatch(page.Body.String())
	if token == nil {
		t.Fatalf("the page has no token: %s", page.Body)
	}
	return url.Values{idemhttp.TokenField: token[1:], "productId": {product}, "amount": {amount}}.Encode()
}

func TestTheSecondClickWaitsForTheFirstOnesReceipt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := exampletest.New(t, routes)
		form := fill(t, s.Expect(200, "<form", "GET /", ""), "slow", "25")
		receipts := make(chan string)
		for range 2 {
			go func() { receipts <- s.Expect(303, "", "POST /checkout", form, urlencoded).Header().Get("Location") }()
		}
		first, second := <-receipts, <-receipts
		if first != second {
			t.Errorf("the clicks led to %s and %s", first, second)
		}
		s.Expect(200, "Thank you", "GET "+first, "")
		wantOrders(t, s, 1)
	})
}

func TestARejectedFormCanBeCorrectedAndKeepsItsText(t *testing.T) {
	s, product := exampletest.New(t, routes), `"><b>bold</b>`
	escaped := "&#34;&gt;&lt;b&gt;bold&lt;/b&gt;"
	rejected := s.Expect(422, escaped, "POST /checkout", fill(t, s.Expect(200, "", "GET /", ""), product, "free"), urlencoded)
	placed := s.Expect(303, "", "POST /checkout", fill(t, rejected, product, " 25 "), urlencoded)
	s.Expect(200, escaped, "GET "+placed.Header().Get("Location"), "")
	wantOrders(t, s, 1)
}

func TestAFailedFormCanBeSentAgain(t *testing.T) {
	s := exampletest.New(t, routes)
	failed := s.Expect(503, "warehouse", "POST /checkout", fill(t, s.Expect(200, "", "GET /", ""), "flaky", "25"), urlencoded)
	s.Expect(303, "", "POST /checkout", fill(t, failed, "flaky", "25"), urlencoded)
	wantOrders(t, s, 1)
}

func TestRefusalsArePages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := exampletest.New(t, routes)
		used, stale := s.Expect(200, "", "GET /", ""), s.Expect(200, "", "GET /", "")
		s.Expect(303, "", "POST /checkout", fill(t, used, "book", "25"), urlencoded)
		time.Sleep(2 * time.Hour)
		for _, page := range []*httptest.ResponseRecorder{
			s.Expect(422, "already sent", "POST /checkout", fill(t, used, "book", "26"), urlencoded),
			s.Expect(403, "expired", "POST /checkout", fill(t, stale, "book", "25"), urlencoded),
			s.Expect(403, "expired", "POST /checkout", "productId=book&amount=25", urlencoded),
		} {
			if got := page.Header().Get("Content-Type"); !strings.HasPrefix(got, "text/html") {
				t.Errorf("a refusal has the type %q", got)
			}
		}
		wantOrders(t, s, 1)
	})
}
