// Package idemchi makes chi routes safe to retry. chi's middleware and handlers are those of
// net/http, so these are [idemhttp]'s, and take its options.
//
// Put chi's Recoverer, Timeout, Compress and RequestID before this middleware.
package idemchi

import (
	"net/http"

	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

// Middleware is [idemhttp.Middleware], for a router's Use or a route's With. Under Use the
// route is not yet known, so scope cannot read URL parameters there.
func Middleware(engine *idem.Engine, scope func(*http.Request) string, opts ...idemhttp.Option) func(http.Handler) http.Handler {
	return idemhttp.Middleware(engine, scope, opts...)
}

// TokenHandler is [idemhttp.TokenHandler], for a router's Get or Post.
func TokenHandler(engine *idem.Engine, scope func(*http.Request) string, opts ...idemhttp.Option) http.HandlerFunc {
	return idemhttp.TokenHandler(engine, scope, opts...).ServeHTTP
}

// StatusHandler is [idemhttp.StatusHandler], for a router's Get.
func StatusHandler(engine *idem.Engine, scope func(*http.Request) string, opts ...idemhttp.Option) http.HandlerFunc {
	return idemhttp.StatusHandler(engine, scope, opts...).ServeHTTP
}
