package fingerprint

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"mime/multipart"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

// A node is a JSON value or a form, which a speller can write in many ways.
type node struct {
	kind     byte // one of {["0
	name     string
	text     string
	children []*node
}

type speller struct{ *rand.Rand }

func newSpeller(seed uint64) speller { return speller{rand.New(rand.NewPCG(seed, 1))} }

func (s speller) pick(from ...string) string { return from[s.IntN(len(from))] }

func (s speller) word() (w string) {
	for range s.IntN(4) {
		w += s.pick("a", "B", "é", "語", "😀", `"`, `\`, "/", " ", "\n", "+", "&", "=", "%", ";", ",", "}", ":", strings.Repeat("long", 40))
	}
	return w
}

func (s speller) name() string {
	return s.pick("a", "A", "ab", "id", "_id", "k", "\u212a", "é", "É", "名", "shipping_a", "Shipping_A", "shipping_b")
}

func (s speller) value(depth int) *node {
	n := &node{name: s.name()}
	switch choice := s.IntN(6); {
	case depth > 0 && choice < 4:
		n.kind = "{{{["[choice]
		for range s.IntN(6) {
			n.children = append(n.children, s.value(depth-1))
		}
	case choice%2 == 0:
		n.kind, n.text = '"', s.word()
	default:
		n.kind, n.text = '0', s.pick("0", "-1", "1.50", "2e3", "9007199254740993")
	}
	return n
}

// shuffle keeps the order of names that differ only in case.
func (s speller) shuffle(nodes []*node) []*node {
	nodes = slices.Clone(nodes)
	for range len(nodes) * len(nodes) {
		if i := s.IntN(len(nodes)); i > 0 && !strings.EqualFold(nodes[i-1].name, nodes[i].name) {
			nodes[i-1], nodes[i] = nodes[i], nodes[i-1]
		}
	}
	return nodes
}

func (s speller) space() string { return s.pick("", "", " ", "\r\n\t") }

func (s speller) quote(text string) string {
	var b strings.Builder
	for _, r := range text {
		if s.IntN(8) > 0 {
			quoted, _ := json.Marshal(string(r))
			b.Write(quoted[1 : len(quoted)-1])
			continue
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			fmt.Fprintf(&b, s.pick(`\u%04x`, `\u%04X`), unit)
		}
	}
	return `"` + b.String() + `"`
}

func (s speller) json(n *node) string {
	text := n.text
	var items []string
	switch n.kind {
	case '"':
		text = s.quote(n.text)
	case '[':
		for _, child := range n.children {
			items = append(items, s.json(child))
		}
		text = "[" + strings.Join(items, ",") + s.space() + "]"
	case '{':
		for _, child := range s.shuffle(n.children) {
			items = append(items, s.space()+s.quote(child.name)+s.space()+":"+s.json(child))
		}
		text = "{" + strings.Join(items, ",") + s.space() + "}"
	}
	return s.space() + text + s.space()
}

func (s speller) escape(text string) string {
	var b strings.Builder
	for i := range len(text) {
		b.WriteString(s.pick(url.QueryEscape(text[i:i+1]), fmt.Sprintf("%%%02x", text[i])))
	}
	return b.String()
}

func (s speller) form(n *node) string {
	var fields []string
	for _, field := range s.shuffle(n.children) {
		fields = append(fields, s.escape(field.name)+"="+s.escape(field.text))
	}
	return strings.Join(fields, s.pick("&", "&&"))
}

func (s speller) upload(n *node) Request {
	var written []string
	for _, field := range s.shuffle(n.children) {
		params := `name="` + field.name + `"`
		if field.kind == '0' {
			params += s.pick(`; filename="f"`, `;filename=f`)
		}
		written = append(written, part(params, field.text))
	}
	return parts("form-data", fmt.Sprint("b", s.Uint64()), written...)
}

// checkSpellings writes root twice, and then once more for each value changed.
func checkSpellings(t *testing.T, root *node, spell func(*node) Request) {
	t.Helper()
	var c classes
	c.same(spell(root), spell(root))
	var change func(n *node, named bool)
	change = func(n *node, named bool) {
		was := *n
		if named {
			n.name += "x"
			c.distinct(spell(root))
			*n = was
		}
		if n.kind == '"' || n.kind == '0' {
			n.text = "7" + strings.TrimPrefix(n.text, "-")
			c.distinct(spell(root))
			*n = was
		}
		for _, child := range n.children {
			change(child, n.kind == '{')
		}
	}
	change(root, false)
	c[:1].check(t, Meaning)
	for _, changed := range c[1:] {
		classes{c[0][:1], changed}.check(t, Meaning)
	}
}

func FuzzSpellingNeverCountsAndValuesAlwaysDo(f *testing.F) {
	for seed := range uint64(80) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		s := newSpeller(seed)
		checkSpellings(t, s.value(3), func(n *node) Request { return asJSON(s.json(n)) })

		form := &node{kind: '{'}
		for range 1 + s.IntN(8) {
			form.children = append(form.children, s.value(0))
		}
		checkSpellings(t, form, func(n *node) Request { return asForm(s.form(n)) })
		checkSpellings(t, form, func(n *node) Request { return asQuery(s.form(n)) })
		checkSpellings(t, form, s.upload)
	})
}

// A view is what handlers built on the standard library can read from a body.
type view struct {
	JSON   any
	Struct struct{ A, K, É any }
	Form   url.Values
	Failed [2]bool
}

func read(r Request) (v view) {
	// The body of a form is read both ways, unless it is plainly JSON with no fields.
	if r.ContentType == formType && (!isDocument(string(r.Body)) || bytes.ContainsAny(r.Body, "=&")) {
		v.Form, _ = url.ParseQuery(string(r.Body))
	}
	if r.ContentType == formDataType+"; boundary=xyz" {
		form, err := multipart.NewReader(bytes.NewReader(r.Body), "xyz").ReadForm(1 << 30)
		if v.Failed[0] = err != nil; err == nil {
			v.Form = form.Value
		}
	} else if r.ContentType != formType || isDocument(string(r.Body)) {
		for i, into := range []any{&v.JSON, &v.Struct} {
			d := json.NewDecoder(bytes.NewReader(r.Body))
			d.UseNumber()
			v.Failed[i] = d.Decode(into) != nil
		}
	}
	return v
}

// The second body is the first with a piece replaced, so that the two are often equal in meaning.
func FuzzEqualRequestsReadTheSame(f *testing.F) {
	f.Add(`{"a":1,"k":["\\",2],"é":{}}`, uint8(1), uint8(0), " ")
	f.Add(`{"a":1,"A":2}`, uint8(1), uint8(11), `"A":2,"a":1`)
	f.Add(`{"a":"x+y=z"}`, uint8(7), uint8(1), " ")
	f.Add("a=1&b=x+y&a[]=2", uint8(7), uint8(1), "%20")
	f.Add(string(asUpload(part(`name="a"`, "1")).Body), uint8(0), uint8(0), "\r\n")
	f.Fuzz(func(t *testing.T, body string, at, cut uint8, insert string) {
		from := min(int(at), len(body))
		other := body[:from] + insert + body[min(from+int(cut), len(body)):]
		for _, contentType := range []string{"application/json", "", formType, formDataType + "; boundary=xyz"} {
			a, b := typed(contentType, body), typed(contentType, other)
			_, _ = JSONValue(a.Body, "a", "0") // must not panic
			JSONFields(&a, []string{"a"}, []string{"k", "0"})
			FormFields(&a, "a")
			if Meaning(&a) != Meaning(&b) {
				continue
			}
			if diff := cmp.Diff(read(a), read(b)); diff != "" {
				t.Errorf("as %q, %q and %q are equal but read differently:\n%s", contentType, body, other, diff)
			}
		}
	})
}
