package idemclient_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/backend/memory"
	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

// guarded returns a base transport that calls handle, with the number of its
// run, through the middleware.
func guarded(t *testing.T, handle func(run int32, w http.ResponseWriter, r *http.Request)) (roundTripFunc, *atomic.Int32) {
	store := memory.New()
	engine, err := idem.New(store, idem.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { engine.Close() })
	runs := new(atomic.Int32)
	handler := idemhttp.Middleware(engine, func(*http.Request) string { return "caller" })(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(runs.Add(1), w, r) }))
	return func(req *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, req)
		return w.Result(), nil
	}, runs
}

func TestAgainstTheMiddleware(t *testing.T) {
	inBubble(t, "slow work whose connection breaks runs once", func(t *testing.T) {
		api, runs := guarded(t, func(run int32, w http.ResponseWriter, _ *http.Request) {
			time.Sleep(3 * time.Second)
			fmt.Fprint(w, "order ", run)
		})
		attempts := 0
		got := do(newClient(t, roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if attempts++; attempts > 1 {
				return api(req)
			}
			go api(req) //nolint:errcheck // the response is lost
			return nil, io.ErrUnexpectedEOF
		})), order(t.Context()))
		if got.body != "order 1" || got.header.Get("Idempotent-Replayed") != "true" || runs.Load() != 1 || attempts < 3 {
			t.Errorf("got %+v after %d attempts and %d runs", got, attempts, runs.Load())
		}
	})

	failure := errors.New("provider failed")
	for name, tt := range map[string]struct {
		mark                   func(*http.Request)
		status, attempts, runs int
	}{
		"a failure runs again":            {func(*http.Request) {}, 200, 2, 2},
		"a final failure ends on replay":  {func(r *http.Request) { idemhttp.Fail(r.Context(), idem.Permanent(failure)) }, 502, 2, 1},
		"an unknown outcome ends retries": {func(r *http.Request) { idemhttp.Fail(r.Context(), idem.Unknown(failure)) }, 409, 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api, runs := guarded(t, func(run int32, w http.ResponseWriter, r *http.Request) {
					if run == 1 {
						tt.mark(r)
						w.WriteHeader(http.StatusBadGateway)
					}
				})
				attempts := 0
				got := do(newClient(t, roundTripFunc(func(req *http.Request) (*http.Response, error) {
					attempts++
					return api(req)
				})), order(t.Context()))
				if got.status != tt.status || attempts != tt.attempts || int(runs.Load()) != tt.runs {
					t.Errorf("got %+v after %d attempts and %d runs", got, attempts, runs.Load())
				}
			})
		})
	}
}
