package conformance

import (
	"compress/gzip"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

const httpTimeout = 200 * time.Millisecond

var httpMiddlewareCases = []httpCase{
	{"OuterHeaders", "a replay has outer middleware's fresh headers and encoding, and none twice", func(p *httpProbe) {
		body := strings.Repeat("compressible ", 500)
		p.startApp(HTTPApp{Decorate: true}, func(c HTTPContext, run int) error {
			c.AddHeader("Content-Type", "text/plain")
			if c.AddHeader("Vary", "X-Plan"); run == 1 {
				return c.Send(201, []byte(body))
			}
			return c.Stream(201, nil, func(w io.Writer) error { _, err := io.WriteString(w, body); return err })
		})
		for _, key := range []string{"sent", "streamed"} {
			zipped := httpRequest{key: key, header: http.Header{"Accept-Encoding": {"gzip"}, "Origin": {"https://a.example"}}}
			first := p.gunzip(p.send(zipped))
			p.wantFirst(first, 201, body)
			p.wantReplay(p.gunzip(p.send(zipped)), 201, body)

			plain := p.send(httpRequest{key: key, header: http.Header{"Origin": {"https://b.example"}}})
			p.wantReplay(plain, 201, body)
			p.wantHeader(plain.header, "Content-Encoding")
			p.wantHeader(plain.header, "Access-Control-Allow-Origin", "https://b.example")
			if ids := plain.header.Values("X-Request-Id"); len(ids) != 1 || ids[0] == first.header.Get("X-Request-Id") {
				p.Fatalf("the replay has the request ids %q, want one of its own", ids)
			}
			vary := strings.Join(plain.header.Values("Vary"), ",")
			if strings.Count(vary, "X-Plan") != 1 || strings.Count(vary, "Origin") != 1 {
				p.Fatalf("Vary is %q, want Origin and X-Plan once each", vary)
			}
			p.wantHeader(p.send(httpRequest{key: key}).header, "Access-Control-Allow-Origin")
		}
		p.wantRuns(2)
	}},
	{"OuterError", "an error passes through outer middleware once", func(p *httpProbe) {
		p.startApp(HTTPApp{Decorate: true}, func(c HTTPContext, _ int) error { return c.Error(422, strings.Repeat("no ", 1000)) })
		first := p.gunzip(p.send(httpRequest{key: "k", header: http.Header{"Accept-Encoding": {"gzip"}}}))
		p.wantStatus(first, 422)
		p.wantReplay(p.send(httpRequest{key: "k"}), 422, first.body)
	}},
	{"TimeoutThenSuccess", "a handler that succeeds after its timeout is replayed", func(p *httpProbe) {
		p.startApp(HTTPApp{Timeout: httpTimeout}, func(c HTTPContext, run int) error {
			<-c.Context().Done()
			time.Sleep(50 * time.Millisecond)
			return httpCreate(c, run)
		})
		p.wantReplay(p.until(httpRequest{key: "k"}, httpReply.replayed), 201, "order 1")
		p.wantRuns(1)
	}},
	{"TimeoutThenStream", "an attempt ends even if nobody reads the stream that it answers with after its timeout", func(p *httpProbe) {
		p.startApp(HTTPApp{Timeout: httpTimeout}, func(c HTTPContext, _ int) error {
			<-c.Context().Done()
			time.Sleep(50 * time.Millisecond)
			return c.Stream(201, nil, func(w io.Writer) error { _, err := io.WriteString(w, "order"); return err })
		})
		p.send(httpRequest{key: "k"})
		p.wantRefusal(p.settled(httpRequest{key: "k"}), 410, "result_not_kept")
		p.wantRuns(1)
	}},
	{"TimeoutThenSilence", "a handler that is silent after its timeout leaves an unknown outcome, not an empty 200", func(p *httpProbe) {
		p.startApp(HTTPApp{Timeout: httpTimeout}, func(c HTTPContext, _ int) error {
			<-c.Context().Done()
			return nil
		})
		p.wantRefusal(p.until(httpRequest{key: "k"}, func(r httpReply) bool {
			return r.replayed() || r.member("code") == "outcome_unknown" || p.runs.Load() > 1
		}), 409, "outcome_unknown")
		p.wantRuns(1)
	}},
	{"TimeoutThenError", "a handler that reports its timeout may be retried", func(p *httpProbe) {
		p.startApp(HTTPApp{Timeout: httpTimeout}, func(c HTTPContext, run int) error {
			if run > 2 {
				return httpCreate(c, run)
			}
			if <-c.Context().Done(); run == 1 {
				return c.Context().Err()
			}
			time.Sleep(50 * time.Millisecond)
			return c.Error(http.StatusBadGateway, "too late")
		})
		if got := p.send(httpRequest{key: "k"}); got.status != http.StatusRequestTimeout && got.status/100 != 5 {
			p.Fatalf("got %v, want the timeout's answer", got)
		}
		p.wantReplay(p.until(httpRequest{key: "k"}, httpReply.replayed), 201, "order 3")
	}},
	{"ParsedForm", "forms that outer middleware has parsed are still told apart", func(p *httpProbe) {
		p.startApp(HTTPApp{ParseForm: true}, httpEchoField)
		form := func(body string) httpReply {
			return p.send(httpRequest{key: "form", body: body, contentType: httpForm})
		}
		p.wantFirst(form("note=a&x=1"), 201, "a")
		p.wantReplay(form("x=1&note=a"), 201, "a")
		p.wantRefusal(form("note=b&x=1"), 422, "key_reused")
		for _, chunked := range []bool{false, true} {
			upload := func(file string) httpReply {
				r := httpUpload(strconv.FormatBool(chunked), file, "note", "a")
				r.chunked = chunked
				return p.send(r)
			}
			p.wantFirst(upload("file"), 201, "a")
			p.wantReplay(upload("file"), 201, "a")
			p.wantRefusal(upload("File"), 422, "key_reused")
		}
		p.wantFirst(p.send(httpRequest{key: "empty", contentType: httpForm, chunked: true}), 201, "")
	}},
	{"TwiceAlike", "a request that meets the same guard twice does not conflict with itself", func(p *httpProbe) {
		p.startApp(HTTPApp{Global: &HTTPGuard{ScopeHeader: httpCaller}}, httpEcho)
		p.wantFirst(p.send(httpRequest{key: "k", body: "[1]"}), 201, "[1]")
		p.wantReplay(p.send(httpRequest{key: "k", body: "[1]"}), 201, "[1]")
		p.wantRuns(1)
	}},
	{"TwiceStricter", "a route's stricter scope holds inside a global guard", func(p *httpProbe) {
		p.startApp(HTTPApp{Global: &HTTPGuard{ScopeHeader: httpCaller}, Route: HTTPGuard{ScopeHeader: "X-Member"}}, httpCreate)
		as := func(member ...string) httpReply {
			return p.send(httpRequest{key: "k", header: http.Header{"X-Member": member}})
		}
		p.wantRefusal(as(), 401, "caller_unknown")
		p.wantFirst(as("1"), 201, "order 1")
		p.wantFirst(as("2"), 201, "order 2")
		p.wantReplay(as("1"), 201, "order 1")
	}},
	{"TwiceNamed", "a route's own operation and policy hold inside a global guard", func(p *httpProbe) {
		gate := p.gate()
		p.startApp(HTTPApp{Global: &HTTPGuard{ScopeHeader: httpCaller}, Route: HTTPGuard{Options: []idemhttp.Option{
			idemhttp.WithOperation("pay"), idemhttp.WithPolicy(idem.WithoutResult(), idem.WithWait(httpPatience)),
		}}}, func(c HTTPContext, run int) error {
			if gate.stop(); c.Context().Err() != nil {
				return c.Context().Err()
			}
			return httpCreate(c, run)
		})
		first := p.begin(httpRequest{key: "k"})
		gate.await()
		time.AfterFunc(100*time.Millisecond, gate.open)
		p.wantRefusal(p.send(httpRequest{key: "k"}), 410, "result_not_kept")
		p.wantFirst(first(), 201, "order 1")
		p.wantRuns(1)
	}},
	{"TwiceToken", "a route's token is demanded inside a global guard", func(p *httpProbe) {
		p.startApp(HTTPApp{
			Global: &HTTPGuard{httpCaller, []idemhttp.Option{idemhttp.WithOptionalKey()}},
			Route:  HTTPGuard{Options: []idemhttp.Option{idemhttp.WithSubmitToken()}},
		}, httpCreate)
		p.wantRefusal(p.send(httpRequest{key: "k"}), 403, "token_invalid")
		token := http.Header{idemhttp.HeaderToken: {p.token()}}
		p.wantFirst(p.send(httpRequest{key: "k", header: token}), 201, "order 1")
		p.wantReplay(p.send(httpRequest{header: token}), 201, "order 1")
		p.wantRefusal(p.send(httpRequest{key: "k"}), 403, "token_invalid")
	}},
	{"TwiceAtOdds", "two guards that would treat one record differently refuse, rather than ignore an option", func(p *httpProbe) {
		p.startApp(HTTPApp{
			Global: &HTTPGuard{ScopeHeader: httpCaller},
			Route:  HTTPGuard{Options: []idemhttp.Option{idemhttp.WithPolicy(idem.WithoutResult())}},
		}, httpCreate)
		p.wantRefusal(p.send(httpRequest{key: "k"}), 500, "misconfigured")
		p.wantRuns(0)
	}},
}

// gunzip checks that r is compressed, and returns it decompressed.
func (p *httpProbe) gunzip(r httpReply) httpReply {
	p.Helper()
	if !slices.Equal(r.header.Values("Content-Encoding"), []string{"gzip"}) {
		p.Fatalf("got %v with the encoding %q, want gzip", r, r.header.Values("Content-Encoding"))
	}
	zr, err := gzip.NewReader(strings.NewReader(r.body))
	p.must(err)
	body, err := io.ReadAll(zr)
	p.must(err)
	r.body = string(body)
	return r
}
