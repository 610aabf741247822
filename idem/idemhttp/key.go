package idemhttp

import (
	"net/http"
	"slices"
	"strings"

	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp/internal/fingerprint"
)

// A Source names a value in a request, for [WithBusinessKey].
type Source struct {
	header, form string
	json         []string
}

// FromHeader names a request header.
func FromHeader(name string) Source { return Source{header: name} }

// FromForm names a field of an urlencoded or multipart body.
func FromForm(name string) Source { return Source{form: name} }

// FromJSON names a value in a JSON body by the member names and array indexes that lead to
// it, as in FromJSON("data", "items", "0", "id"). A key must be a string or a number.
func FromJSON(path ...string) Source { return Source{json: slices.Clone(path)} }

func (s Source) valid() bool { return isToken(s.header) || s.form != "" || len(s.json) > 0 }

const maxKey = 255

var (
	errKeyEmpty    = &explained{idem.ErrKeyMissing, "The key is empty."}
	errKeySeveral  = &explained{idem.ErrKeyInvalid, "The request carries several different keys."}
	errKeySpelling = &explained{idem.ErrKeyInvalid, "A key has 1 to 255 printable ASCII characters, bare or in double quotes."}
)

// findKey sets the key from the header or, if body is true and the route looks there, from
// the body. It leaves the key empty if the request has none.
func (c *call) findKey(body bool) (err error) {
	switch source := c.businessKey; {
	case body && c.keyFunc != nil:
		c.id.Key = c.keyFunc(c.request())
	case body && source == nil:
		c.id.Key, err = c.formKey(c.tokenField)
	case body && source.form != "":
		c.id.Key, err = c.formKey(source.form)
	case body:
		if c.id.Key, err = fingerprint.JSONValue(c.body, source.json...); err != nil && c.optional {
			return nil
		} else if err != nil {
			err = &explained{idem.ErrKeyMissing, "The JSON body needs one string or number at " + strings.Join(source.json, ".") + "."}
		}
	case source != nil:
		c.id.Key, err = c.headerKey(source.header)
	case c.keyFunc == nil:
		c.id.Key, err = c.headerKey(c.keyHeader)
	}
	if err == nil && c.id.Key != "" && c.validate != nil {
		if err = c.validate(strings.Clone(c.id.Key)); err != nil {
			err = &explained{idem.ErrKeyInvalid, err.Error()}
		}
	}
	if err != nil && c.kind == idem.KindToken {
		return idem.ErrTokenInvalid
	}
	return err
}

// keyInBody reports whether the body can hold a key that the header does not.
func (c *call) keyInBody() bool {
	return c.keyFunc != nil || c.kind == idem.KindToken || c.businessKey != nil && c.businessKey.header == ""
}

// keyMissing returns the refusal for a request without a key, or nil if it may run unguarded.
func (c *call) keyMissing() error {
	switch source := c.businessKey; {
	case c.optional:
		return nil
	case c.kind == idem.KindToken:
		return idem.ErrTokenInvalid
	case source != nil && source.form != "":
		return &explained{idem.ErrKeyMissing, "The form needs the field " + source.form + "."}
	case source != nil:
		return &explained{idem.ErrKeyMissing, "The request needs the header " + source.header + "."}
	case c.method == http.MethodPut || c.method == http.MethodDelete:
		return nil
	case c.keyFunc != nil:
		return idem.ErrKeyMissing
	}
	return &explained{idem.ErrKeyMissing, "The request needs the header " + c.keyHeader + "."}
}

func (c *call) headerKey(name string) (key string, err error) {
	for _, f := range c.header {
		if sameName(f.Name, name) {
			if key, err = parseKey(f.Value, key); err != nil {
				return "", err
			}
		}
	}
	return key, nil
}

func (c *call) formKey(name string) (string, error) {
	r := c.fingerprinted()
	switch values := slices.Compact(fingerprint.FormValues(&r, name)); len(values) {
	case 0:
		return "", nil
	case 1:
		return values[0], nil
	}
	return "", errKeySeveral
}

// parseKey returns the key in a header's value, which must agree with an earlier one. Clients
// and proxies join repeated headers with ", ", so outside quotes that separates keys.
func parseKey(value, earlier string) (string, error) {
	if value = strings.Trim(value, " \t"); value == "" {
		return "", errKeyEmpty
	}
	for more := true; more; {
		var key string
		if value = strings.TrimLeft(value, " "); strings.HasPrefix(value, `"`) {
			key, value = unquote(value)
			if value, more = strings.CutPrefix(value, ","); !more && value != "" {
				return "", errKeySpelling
			}
		} else {
			key, value, more = strings.Cut(value, ", ")
		}
		if key == "" || len(key) > maxKey || !isPrintable(key) {
			return "", errKeySpelling
		}
		if earlier != "" && key != earlier {
			return "", errKeySeveral
		}
		earlier = key
	}
	return earlier, nil
}

func isPrintable(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}

var unescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`)

// unquote reads the structured-field string (RFC 9651) that s starts with. The text is empty
// if it is malformed.
func unquote(s string) (text, rest string) {
	escaped := false
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '"':
			if text = s[1:i]; escaped {
				text = unescaper.Replace(text)
			}
			return text, s[i+1:]
		case '\\':
			if i++; i == len(s) || s[i] != '"' && s[i] != '\\' {
				return "", ""
			}
			escaped = true
		}
	}
	return "", ""
}
