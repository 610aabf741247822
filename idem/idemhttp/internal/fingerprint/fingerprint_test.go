package fingerprint

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func typed(contentType, body string) Request {
	return Request{Method: "POST", Path: "/orders", ContentType: contentType, Body: []byte(body)}
}

func asJSON(body string) Request { return typed("application/json", body) }
func asForm(body string) Request { return typed(formType, body) }
func asQuery(q string) Request   { return Request{Method: "POST", Path: "/orders", Query: q} }

func encoded(coding string, r Request) Request {
	r.ContentEncoding = coding
	return r
}

// parts builds a multipart body from parts that are each headers, a blank line and content.
func parts(subtype, boundary string, parts ...string) Request {
	var body strings.Builder
	for _, part := range parts {
		fmt.Fprintf(&body, "--%s\r\n%s\r\n", boundary, part)
	}
	return typed("multipart/"+subtype+"; boundary="+boundary, body.String()+"--"+boundary+"--\r\n")
}

func asUpload(p ...string) Request { return parts("form-data", "xyz", p...) }

func part(params, content string, headers ...string) string {
	return strings.Join(append([]string{"Content-Disposition: form-data; " + params}, headers...), "\r\n") + "\r\n\r\n" + content
}

func each(build func(string) Request, spellings ...string) (requests []Request) {
	for _, s := range spellings {
		requests = append(requests, build(s))
	}
	return requests
}

// classes are sets of requests that are equal within a set and differ between sets.
type classes [][]Request

func (c *classes) same(spellings ...Request) { *c = append(*c, spellings) }

func (c *classes) distinct(requests ...Request) {
	for _, r := range requests {
		c.same(r)
	}
}

func (c classes) check(t *testing.T, sum func(*Request) [32]byte) {
	t.Helper()
	seen := map[[32]byte]Request{}
	for _, class := range c {
		want := sum(&class[0])
		if other, ok := seen[want]; ok {
			t.Errorf("different requests share a fingerprint:\n%.300q\n%.300q", other, class[0])
		}
		seen[want] = class[0]
		for _, r := range class {
			before := slices.Clone(r.Body)
			if sum(&r) != want {
				t.Errorf("spellings of one request differ:\n%.300q\n%.300q", class[0], r)
			}
			if !slices.Equal(before, r.Body) {
				t.Errorf("the body %.300q was changed", before)
			}
		}
	}
}

func TestJSONCountsByMeaning(t *testing.T) {
	var c classes
	for _, spellings := range [][]string{
		{`{"a":1,"b":2}`, `{ "b": 2, "a": 1 }`, "\r\n{\t\"\\u0062\" :2,\"a\":1}\n"},
		{`{"x":[{"a":true,"b":null}],"y":{}}`, `{"y":{ },"x":[ {"b":null,"a":true} ]}`},
		{`"é/😀\n\"\\"`, `"\u00E9\/\ud83d\ude00\u000a\u0022\u005c"`},
		{`{"名前":1,"住所":2}`, `{"住所":2,"名前":1}`},
		{`{"имя":1,"год":2}`, `{"год":2,"имя":1}`},
		{`{"id":1,"_id":2,"idx":3}`, `{"idx":3,"_id":2,"id":1}`},
		{`{"shipping_a":1,"shipping_b":2}`, `{"shipping_b":2,"shipping_a":1}`},
		{`{"a":1,"z":0,"a":2}`, `{"z":0,"a":1,"a":2}`},
		{`{"é":1,"z":0,"É":2}`, `{"z":0,"é":1,"É":2}`},
	} {
		c.same(each(asJSON, spellings...)...)
	}
	c.distinct(each(asJSON,
		`{"a":2,"z":0,"a":1}`, `{"a":2,"z":0}`, `{"É":2,"z":0,"é":1}`,
		`{"to":1,"TO":2}`, `{"TO":2,"to":1}`, `{"k":1,"\u212a":2}`, `{"\u212a":2,"k":1}`, `{"S":1,"ſ":2}`, `{"ſ":2,"S":1}`,
		`{"a":1}`, `{"A":1}`, `{"a":"1"}`, `{"a":[1]}`, `{"a":null}`, `{}`, `[]`, `[[]]`, `[{}]`, `null`, `"null"`, `""`,
		`1`, `1.0`, `1e0`, `1E0`, `0`, `-0`, `9007199254740992`, `9007199254740993`,
		`[1,2]`, `[2,1]`, `[12]`, `[[1],2]`, `[[1,2]]`, `["a","b"]`, `["ab"]`, `["a\"b"]`, `["a","b",""]`,
		`{"a":{"b":1},"c":2}`, `{"a":{"b":1,"c":2}}`, `"é"`, `"e\u0301"`,
		`"\ufffd"`, `"\ud800"`, `"\ud801"`, "\"\xff\"", "\"\xfe\"",
		`{"a":1}{"a":2}`, `{"a":1}{"a":3}`, `{"a":1}x`, `{"a":1,}`, `{"a":1, }`, `{"a":1`, "\uFEFF{\"a\":1}", ` `, ``,
	)...)
	c.check(t, Meaning)
}

func TestContentTypeDecidesHowTheBodyIsRead(t *testing.T) {
	const ab, ba = `{"a":1,"b":2}`, `{"b":2, "a":1}`
	var c classes
	c.same(asJSON(ab), typed("Application/JSON", ba), typed("application/json;charset=UTF-8", ba),
		typed(` application/json ; Charset="utf-8"`, ba), typed("application/json;", ba), encoded("Identity", asJSON(ba)))
	c.same(typed("application/json; v=2; p=x", ab), typed(`application/json;P="x";charset=utf-8;v=2`, ba))
	for _, contentType := range []string{"application/merge-patch+json", "application/vnd.api+json", "text/json", "application/json; v=3", "", formType} {
		c.same(typed(contentType, ab), typed(contentType, ba))
	}
	for _, contentType := range []string{"text/plain", "application/octet-stream", "application/json; charset=latin1", "application/json; v", "application/json; v*=x''1", "application/json; v*=x''2"} {
		c.distinct(typed(contentType, ab), typed(contentType, ba))
	}
	c.same(encoded("gzip", asJSON(ab)), encoded("GZIP", asJSON(ab)))
	c.distinct(encoded("gzip", asJSON(ba)), encoded("br", asJSON(ab)))
	c.same(typed("", ""), asJSON(""), asForm(""))
	c.distinct(typed("", "1"), typed("", " 1"), typed("", "a=1&b=2"), typed("", "b=2&a=1"))
	// Documents labelled as forms, which a handler may read either way.
	c.distinct(each(asForm, `{"a":"x+y"}`, `{"a":"x y"}`, `{"a":"x%20y"}`, `{"a":"=+"}`, `{"a":"= "}`,
		`{"a":"&n=1&"}`, `{"a":"\u0026n=1&"}`, `{"a":"&n&"}`, `{"a":"\u0026n&"}`, `"+"`, `" "`,
		`<a>1+1</a>`, `<a>1 1</a>`, `{"a":"+"}x`, `{"a":" "}x`, "\uFEFF[\"+\"]", "\uFEFF[\" \"]")...)
	c.check(t, Meaning)
}

func TestQueriesAndFormsCountByMeaning(t *testing.T) {
	for name, build := range map[string]func(string) Request{"query": asQuery, "form": asForm} {
		t.Run(name, func(t *testing.T) {
			var c classes
			for _, spellings := range [][]string{
				{"a=1&b=2", "b=2&a=1", "&%62=%32&&a=1&"},
				{"a=x+y", "a=x%20y"},
				{"a=%c3%a9", "a=%C3%A9", "a=é"},
				{"a=1&b=0&a=2", "b=0&a=1&a=2"},
				{"a=1&ab=2", "ab=2&a=1"},
				{"u[name]=x&u[mail]=y", "u%5Bmail%5D=y&u%5Bname%5D=x"},
				{"i[0][sku]=x&i[0][n]=1&i[1][sku]=y", "i[1][sku]=y&i[0][n]=1&i[0][sku]=x"},
				{"t[]=1&z=0&t[]=2", "z=0&t[]=1&t[]=2"},
				{"1=a&2=b", "2=b&1=a"},
				{"名=1&姓=2", "姓=2&名=1"},
			} {
				c.same(each(build, spellings...)...)
			}
			for _, pair := range [][2]string{
				{"n=1", "n=2"}, {"n=1", "N=2"}, {"n=1", "n[]=2"}, {"n[]=1", "n[0]=2"}, {"n[0]=1", "n[1]=2"},
				{"n[x]=1", "n.x=2"}, {"n=1", "n[x]=2"}, {"n[][x]=1", "n[][y]=2"}, {"n[0][x]=1", "n.00.X=2"},
				{"é=1", "É=2"}, {"n=1;m=2", "o=3"}, {"n=%zz", "o=3"}, {"%=1", "o=3"},
			} {
				c.distinct(build(pair[0]+"&"+pair[1]), build(pair[1]+"&"+pair[0]))
			}
			c.distinct(each(build, "", "a", "a=", "=a", "=", "a==", "a=1", "A=1", "a=1&a=1", "a=1%26b=2", "a%3D1", "a=x%2By",
				"a=1;b=2", "a=1%3Bb=2", "a=%zz", "a=%25zz", "a=%ff", "a=%fe", "a=1"+strings.Repeat("&", maxURLFields))...)
			c.check(t, Meaning)
		})
	}
}

func TestMultipartCountsByMeaning(t *testing.T) {
	title, file := part(`name="title"`, "Q3"), part(`name="doc"; filename="a.txt"`, "hello", "Content-Type: text/plain")
	framed := asUpload(title, file)
	framed.Body = slices.Concat([]byte("preamble\r\n"), framed.Body, []byte("epilogue"))
	quoted := asUpload(title, file)
	quoted.ContentType = `Multipart/Form-Data; charset=UTF-8; Boundary="xyz"`

	var c classes
	c.same(asUpload(title, file), parts("form-data", "other", file, title), framed, quoted, asUpload(
		part(`name=title`, "Q3", "Content-Type: text/plain; charset=utf-8", "Content-Length: 2", "Content-Transfer-Encoding: 8bit"),
		"content-type: text/plain\r\ncontent-disposition: Form-Data; filename=a.txt; NAME=doc\r\n\r\nhello"))
	// fasthttp writes a form out again with its values first, in map order.
	t0, t1, doc := part(`name="t[0]"`, "x"), part(`name="t[1]"`, "y"), part(`name="doc"`, "v")
	c.same(asUpload(t0, t1, file, doc), asUpload(t1, doc, t0, file))
	c.same(parts("mixed", "a", title, file), parts("mixed", "b", title, file))
	c.distinct(parts("mixed", "a", file, title))
	// A parsed form has only the name and the decoded value of a plain field.
	c.same(asUpload(title, part(`name="doc"`, "hello")), asUpload(title, part(`name="doc"; filename=""`, "hello")),
		asUpload(title, part(`name="doc"`, "hello", "Content-Type: application/json")),
		asUpload(title, part(`name="doc"`, "hell=6F", "Content-Transfer-Encoding: quoted-printable")))

	for _, other := range []string{
		part(`name="doc"; filename="a.txt"`, "hellO", "Content-Type: text/plain"),
		part(`name="doc"; filename="a.txt"`, "hello\r\n", "Content-Type: text/plain"),
		part(`name="doc"; filename="a.txt"`, "hello", "Content-Type: text/html"),
		part(`name="doc"; filename="a.txt"`, "hello", "Content-Type: text/plain", "X-Owner: 7"),
		part(`name="doc"; filename="a.txt"`, "hello"),
		part(`name="doc"; filename="b.txt"`, "hello"),
		part(`name="doc"; filename="x/a.txt"`, "hello"),
		part(`name="doc"; filename="x\a.txt"`, "hello"),
		part(`name="doc"; filename="x\\a.txt"`, "hello"),
		part(`name="doc"; filename="a.txt"; filename*=latin1''%e9`, "hello"),
		part(`name="doc"; filename="a.txt"; filename*=latin1''%e8`, "hello"),
		part(`name="Doc"`, "hello"),
		part(`name="doc"`, "hell=6F"),
		"\r\nno name", "\r\nno name either",
	} {
		c.distinct(asUpload(title, other))
	}
	one, two := part(`name="n"`, "1"), part(`name="n"`, "2")
	c.distinct(asUpload(one, two), asUpload(two, one), asUpload(one), asUpload(one, one), asUpload())
	for _, rest := range []string{"--xyz\r\n", "--xyz\r\nContent-Disposition: form-data", "--xyz\r\n" + two, "--xyz\r\nbad\r\n\r\n\r\n--xyz--"} {
		c.distinct(typed(formDataType+"; boundary=xyz", "--xyz\r\n"+one+"\r\n"+rest))
	}
	body := string(asUpload(one).Body)
	c.distinct(typed(formDataType, body), typed(formDataType+"; boundary=p", body), typed(formDataType+"; boundary=q", body))
	c.check(t, Meaning)
}

func TestNoPieceRunsIntoTheNext(t *testing.T) {
	var c classes
	c.distinct(
		Request{Method: "POST", Path: "/a/b"}, Request{Method: "PUT", Path: "/a/b"}, Request{Method: "POST/", Path: "a/b"},
		Request{Method: "POST", Path: "/a/b/"}, Request{Method: "POST", Path: "/A/b"},
		Request{Method: "POST", Path: "/a%2Fb"}, Request{Method: "POST", Path: "/a%2fb"},
		Request{Path: "/ab"}, Request{Path: "/a", Query: "b"}, Request{Path: "/a?b"}, Request{Path: "/a", Body: []byte("b")},
		asQuery("a=1"), asForm("a=1"),
	)
	c.check(t, Meaning)
	c.check(t, Raw)
}

func TestRawCountsEveryByte(t *testing.T) {
	var c classes
	c.distinct(asJSON(`{"a":1}`), asJSON(`{"a": 1}`), asQuery("a=1&b=2"), asQuery("b=2&a=1"))
	c.same(asJSON("x"), asForm("x"))
	c.check(t, Raw)
}

func nested(depth int, open, leaf, end string) string {
	return strings.Repeat(open, depth) + leaf + strings.Repeat(end, depth)
}

func numbered(n int, format string) (items []string) {
	for i := range n {
		items = append(items, fmt.Sprintf(format, i))
	}
	return items
}

func reversed(items []string) []string {
	items = slices.Clone(items)
	slices.Reverse(items)
	return items
}

func TestDeepAndWideBodies(t *testing.T) {
	var c classes
	for _, leaf := range []string{"1", "2"} {
		c.same(asJSON(nested(maxDepth, `{"b":0,"a":`, leaf, `}`)), asJSON(nested(maxDepth, `{"a":`, leaf, `,"b":0}`)))
	}
	// Past the limits, bytes count.
	c.distinct(asJSON(nested(maxDepth+1, "[", "1", "]")), asJSON(nested(maxDepth+1, "[", " 1", "]")), asJSON(nested(1<<20, "[", "", "]")))
	tooMany := numbered(maxFields+1, "f%d=1")
	c.distinct(asForm(strings.Join(tooMany, "&")), asForm(strings.Join(reversed(tooMany), "&")))

	members, fields, uploads := numbered(20000, `"member_%d":1`), numbered(20000, "f%d=1"), numbered(3000, part(`name="f%d"`, "1"))
	c.same(asJSON("{"+strings.Join(members, ",")+"}"), asJSON("{"+strings.Join(reversed(members), ",")+"}"))
	c.same(asForm(strings.Join(fields, "&")), asForm(strings.Join(reversed(fields), "&")))
	c.same(asUpload(uploads...), asUpload(reversed(uploads)...))
	c.check(t, Meaning)
}
