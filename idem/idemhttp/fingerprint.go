package idemhttp

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp/internal/fingerprint"
)

// The schemes are stored in records, so their numbers never change.
const (
	schemeMeaning  = 16
	schemeRaw      = 17
	schemeCustom   = 18
	schemeNone     = 19
	schemeBusiness = 20
)

func (c *call) fingerprinted() fingerprint.Request {
	return fingerprint.Request{
		Method: c.method, Path: c.path, Query: c.query, Body: c.body,
		ContentType: firstValue(c.header, "Content-Type"), ContentEncoding: firstValue(c.header, "Content-Encoding"),
	}
}

func (c *call) fingerprint() idem.Fingerprint {
	fp, r := idem.Fingerprint{Scheme: c.scheme}, c.fingerprinted()
	switch c.scheme {
	case schemeMeaning:
		fp.Sum = fingerprint.Meaning(&r)
	case schemeRaw:
		fp.Sum = fingerprint.Raw(&r)
	case schemeCustom:
		fp.Sum = sha256.Sum256(c.fingerprintFunc(c.request()))
	case schemeBusiness:
		fp.Sum = c.businessSum(r)
	}
	return fp
}

// businessSum leaves the query out, where providers put timestamps and signatures.
func (c *call) businessSum(r fingerprint.Request) [sha256.Size]byte {
	r.Query = ""
	var paths [][]string
	var names, headers []string
	for _, s := range c.covered {
		switch {
		case s.header != "":
			headers = append(headers, http.CanonicalHeaderKey(s.header))
		case s.form != "":
			names = append(names, s.form)
		default:
			paths = append(paths, s.json)
		}
	}
	text := fmt.Appendf(nil, "%q %q", r.Method, r.Path)
	if paths != nil {
		text = fmt.Appendf(text, " json %x", fingerprint.JSONFields(&r, paths...))
	}
	if names != nil {
		text = fmt.Appendf(text, " form %x", fingerprint.FormFields(&r, names...))
	}
	slices.Sort(headers)
	for _, name := range headers {
		for _, f := range c.header {
			if sameName(f.Name, name) {
				text = fmt.Appendf(text, " %s %x", name, strings.TrimSpace(f.Value))
			}
		}
	}
	return sha256.Sum256(text)
}
