package conformance_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/idemkit/idemkit/backend/memory"
	"github.com/idemkit/idemkit/conformance"
	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

func ExampleTestStore() {
	var t *testing.T // that of your test function

	conformance.TestStore(t, func(*testing.T) idem.Store {
		return memory.New(memory.WithMaxBytes(16 << 20))
	}, conformance.WithFill(conformance.Fill))
}

// This checks net/http's middleware. For another framework, build its router in the same way.
func ExampleTestHTTP() {
	var t *testing.T // that of your test function

	scope := func(g conformance.HTTPGuard) func(*http.Request) string {
		return func(r *http.Request) string { return r.Header.Get(g.ScopeHeader) }
	}
	open := func(*testing.T) idem.Store { return memory.New() }
	conformance.TestHTTP(t, open, func(t *testing.T, app conformance.HTTPApp) (string, *http.Client) {
		caller, opts := scope(app.Route), app.Route.Options
		mux := http.NewServeMux()
		mux.Handle("GET /token", idemhttp.TokenHandler(app.Engine, caller, opts...))
		mux.Handle("GET /status", idemhttp.StatusHandler(app.Engine, caller, opts...))
		mux.Handle("/", idemhttp.Middleware(app.Engine, caller, opts...)(app))

		var h http.Handler = mux
		if g := app.Global; g != nil {
			h = idemhttp.Middleware(app.Engine, scope(*g), g.Options...)(h)
		}
		if app.Timeout > 0 {
			h = http.TimeoutHandler(h, app.Timeout, "timed out")
		}
		// A full test also adds the framework's recovery, and what app.ParseForm and app.Decorate ask for.

		server := httptest.NewServer(h)
		t.Cleanup(server.Close)
		return server.URL, server.Client()
	})
}
