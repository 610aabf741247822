package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"html/template"
	"log"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/idemkit/idemkit/idem/idemhttp"
)

//go:embed page.html
var pageHTML string

var pageTemplate = template.Must(template.New("page").Parse(pageHTML))

// A page shows the form if it has a token, and otherwise the order, if there is one.
type page struct {
	Title, Problem, Token string
	Order                 order
}

func (p page) render() []byte {
	var html bytes.Buffer
	if err := pageTemplate.Execute(&html, p); err != nil {
		panic(err) // only a fault in the template gets here
	}
	return html.Bytes()
}

func (p page) send(w http.ResponseWriter, status int) {
	// A new visit gets a new token. With no-store so could the Back button, and sending the
	// form again from there would be a second order.
	w.Header().Set("Cache-Control", "private, no-cache")
	w.WriteHeader(status)
	_, _ = w.Write(p.render())
}

func (s *shop) showForm(w http.ResponseWriter, r *http.Request) {
	token, err := s.engine.IssueToken(r.Context(), "checkout", signedIn(r))
	if err != nil {
		log.Printf("issuing a token: %v", err)
		page{Title: "Please try again later", Problem: "We cannot take orders at the moment."}.send(w, http.StatusServiceUnavailable)
		return
	}
	page{Title: "New order", Token: token}.send(w, http.StatusOK)
}

func (s *shop) checkout(w http.ResponseWriter, r *http.Request) {
	o := order{ProductID: r.PostFormValue("productId"), Amount: json.Number(strings.TrimSpace(r.PostFormValue("amount")))}
	again := func(status int, err error) {
		page{Title: "Nothing was ordered", Problem: err.Error(), Token: r.PostFormValue(idemhttp.TokenField), Order: o}.send(w, status)
	}
	if err := o.validate(); err != nil {
		again(http.StatusUnprocessableEntity, err) // a 4xx hands the token back, for the corrected form
		return
	}
	placed, err := s.place(r.Context(), signedIn(r), o)
	if err != nil {
		again(http.StatusServiceUnavailable, err) // after a 5xx the token is good for the same order
		return
	}
	http.Redirect(w, r, "/receipts/"+placed.ID, http.StatusSeeOther)
}

func (s *shop) showReceipt(w http.ResponseWriter, r *http.Request) {
	for _, o := range s.ordersOf(signedIn(r)) {
		if o.ID == chi.URLParam(r, "id") {
			page{Title: "Thank you", Order: o}.send(w, http.StatusOK)
			return
		}
	}
	page{Title: "No such order", Problem: "This example forgets its orders when it stops."}.send(w, http.StatusNotFound)
}

// refusalPage says in a shopper's words what the middleware would say in JSON.
func refusalPage(_ context.Context, _ *idemhttp.Request, refusal idemhttp.Refusal) idemhttp.Response {
	p := page{Title: "Please try again later", Problem: "We cannot take this form at the moment. Reload the page to send it again."}
	switch refusal.Code {
	case "token_invalid":
		p = page{Title: "This form has expired", Problem: "If you sent it earlier, check your orders before you start a new one."}
	case "key_reused":
		p = page{Title: "This form was already sent", Problem: "It had other values then. These changes were not ordered."}
	case "in_progress":
		p = page{Title: "We are still working on your order", Problem: "Reload the page to see whether it is done."}
	case "outcome_unknown":
		p = page{Title: "We are checking your order", Problem: "It may have gone through, so please do not order it again."}
	case "request_too_large":
		p = page{Title: "This form is too large", Problem: "Go back and shorten what you entered."}
	}
	return idemhttp.Response{Body: p.render()}
}
