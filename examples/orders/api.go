package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"unicode/utf8"
)

func (s *shop) createOrder(w http.ResponseWriter, r *http.Request) {
	o, err := readOrder(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest) // final: a corrected order needs a new key
		return
	}
	if o, err = s.place(r.Context(), userID(r), o); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable) // a retry runs this handler again
		return
	}
	writeJSON(w, http.StatusCreated, o)
}

func (s *shop) listOrders(w http.ResponseWriter, r *http.Request) {
	if userID(r) == "" {
		http.Error(w, "the request needs the header X-User-Id", http.StatusUnauthorized)
		return
	}
	writeJSON(w, http.StatusOK, s.ordersOf(userID(r)))
}

func readOrder(r *http.Request) (o order, err error) {
	body, err := io.ReadAll(r.Body) // the middleware has bounded it
	if err != nil {
		return o, err
	}
	if !utf8.Valid(body) {
		return o, errors.New("the body must be UTF-8")
	}
	if err := json.Unmarshal(body, &o); err != nil {
		return o, fmt.Errorf(`the body must be like {"productId":"book","amount":25}: %w`, err)
	}
	return o, o.validate()
}

func writeJSON[T any](w http.ResponseWriter, status int, v T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // a client that has left gets it from its retry
}
