// Package drained tells a request body that outer middleware has used up from one that was
// sent empty. Without a Content-Length, reading either gives nothing.
package drained

import (
	"errors"
	"io"
	"reflect"
)

// Err says that the request had a body, which is gone.
var Err = errors.New("idemhttp: the request body has already been read")

// trail names, for each type in a server's body, the field that leads to a sign of bytes received.
var trail = map[string]string{
	"http.maxBytesReader":       "r",
	"http.expectContinueReader": "readCloser",
	"http.body":                 "src",
	"internal.chunkedReader":    "buf", // the line end after a chunk's data
	"http.http2requestBody":     "stream",
	"http.http2stream":          "bodyBytes",
	"fiber.trailerDropReader":   "r",
	"fasthttp.requestStream":    "totalBytesRead",
}

// HadBytes reports whether a body that has been read to its end was not empty. Servers have no
// call for that, so it looks at their fields, and is false for any reader that it does not know.
func HadBytes(body io.Reader) bool {
	for v := reflect.ValueOf(body); ; {
		switch v.Kind() {
		case reflect.Pointer, reflect.Interface:
			v = v.Elem()
		case reflect.Struct:
			v = v.FieldByName(trail[v.Type().String()])
			if v.CanInt() || v.Kind() == reflect.Array {
				return !v.IsZero()
			}
		default:
			return false
		}
	}
}
