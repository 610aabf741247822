package conformance

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

var httpSourceCases = []httpCase{
	{"Tokens", "tokens are independent, each runs once, and only for the caller it was issued to", func(p *httpProbe) {
		p.start(httpCreate, idemhttp.WithSubmitToken())
		one, two := p.token(), p.token()
		p.wantRefusal(p.send(httpRequest{}), 403, "token_invalid")
		p.wantRefusal(p.send(httpRequest{method: "PUT"}), 403, "token_invalid")
		p.wantRefusal(p.send(httpWithToken("made-up")), 403, "token_invalid")
		p.wantRefusal(p.send(httpRequest{header: http.Header{idemhttp.HeaderToken: {one}, httpCaller: {"bob"}}}), 403, "token_invalid")
		p.wantFirst(p.send(httpWithToken(two)), 201, "order 1")
		p.wantFirst(p.send(httpWithToken(one)), 201, "order 2")
		p.wantReplay(p.send(httpWithToken(two)), 201, "order 1")
		p.race(httpWithToken(p.token()))
	}},
	{"TokenInForm", "a form can carry the token, and a 4xx hands it back for a corrected form", func(p *httpProbe) {
		p.start(func(c HTTPContext, run int) error {
			if c.FormValue("note") == "" {
				return c.Error(http.StatusUnprocessableEntity, "a note is needed")
			}
			return httpEchoField(c, run)
		}, idemhttp.WithSubmitToken())
		token, err := p.engine.IssueToken(p.Context(), idemhttp.DefaultOperation, "ann")
		p.must(err)
		form := func(note string) httpReply {
			return p.send(httpRequest{contentType: httpForm, body: idemhttp.TokenField + "=" + token + "&note=" + note})
		}
		p.wantState(token, "issued")
		p.wantStatus(form(""), 422)
		p.wantFirst(form("hello"), 201, "hello")
		p.wantReplay(form("hello"), 201, "hello")
		p.wantRefusal(form("other"), 422, "key_reused")
		p.wantState(token, "success")

		token = p.token()
		p.wantFirst(p.send(httpUpload("", "file", "note", "scan", idemhttp.TokenField, token)), 201, "scan")
		p.wantReplay(p.send(httpUpload("", "file", "note", "scan", idemhttp.TokenField, token)), 201, "scan")
	}},
	{"KeySpaces", "a client's key touches neither a token nor a message of the same name", func(p *httpProbe) {
		p.start(httpCreate)
		token := p.token()
		p.wantFirst(p.send(httpRequest{key: token}), 201, "order 1")
		got, err := idem.Do(p.Context(), p.engine, idem.Request{Operation: idemhttp.DefaultOperation, Scope: "ann", Key: token},
			func(context.Context) (string, error) { return "message", nil })
		if got != "message" {
			p.Fatalf("Do returned %q, %v, want it to run", got, err)
		}
		p.wantReplay(p.send(httpRequest{key: token}), 201, "order 1")
		p.start(httpCreate, idemhttp.WithSubmitToken())
		p.wantFirst(p.send(httpWithToken(token)), 201, "order 2")
	}},
	{"Webhook", "a failed event runs again, and a duplicate is acknowledged only when the work is done", func(p *httpProbe) {
		gate := p.gate()
		p.start(func(c HTTPContext, run int) error {
			if run == 1 {
				return errors.New("the database is down")
			}
			gate.stop()
			return httpCreate(c, run)
		}, idemhttp.WithOperation("event"), idemhttp.WithBusinessKey(idemhttp.FromJSON("event", "id"), idemhttp.FromJSON("amount")))
		delivery := func(n, amount int) httpRequest {
			return httpRequest{target: fmt.Sprint("/hook?sent=", n), body: fmt.Sprintf(`{"delivery":%d,"event":{"id":"e1"},"amount":%d}`, n, amount)}
		}
		p.wantRefusal(p.send(httpRequest{body: `{"event":{}}`}), 400, "key_missing")
		p.wantStatus(p.send(delivery(1, 5)), 500)
		second := p.begin(delivery(2, 5))
		gate.await()
		p.wantRefusal(p.send(delivery(3, 5)), 409, "in_progress")
		gate.open()
		p.wantFirst(second(), 201, "order 2")
		p.wantReplay(p.send(delivery(4, 5)), 201, "order 2")
		p.wantRefusal(p.send(delivery(5, 6)), 422, "key_reused")
	}},
	{"BusinessKeys", "a key can come from a header or a form field, and a missing one is refused", func(p *httpProbe) {
		p.start(httpCreate, idemhttp.WithOperation("event"), idemhttp.WithBusinessKey(idemhttp.FromHeader("x-delivery")))
		p.wantRefusal(p.send(httpRequest{key: "k", method: "PUT"}), 400, "key_missing")
		p.wantFirst(p.send(httpRequest{header: http.Header{"X-Delivery": {"d1"}}, body: "1"}), 201, "order 1")
		p.wantReplay(p.send(httpRequest{header: http.Header{"X-Delivery": {"d1"}}, body: "2"}), 201, "order 1")

		p.start(httpCreate, idemhttp.WithOperation("event"), idemhttp.WithBusinessKey(idemhttp.FromForm("serial"), idemhttp.FromForm("amount")))
		form := func(body string) httpReply { return p.send(httpRequest{body: body, contentType: httpForm}) }
		p.wantRefusal(form("serial=&amount=5"), 400, "key_missing")
		p.wantRefusal(form("serial=a&serial=b"), 400, "key_invalid")
		p.wantFirst(form("serial=s1&amount=5&time=1"), 201, "order 2")
		p.wantReplay(form("time=2&amount=5&serial=s1"), 201, "order 2")
		p.wantRefusal(form("serial=s1&amount=6"), 422, "key_reused")
	}},
	{"Status", "the status handler shows one caller's state, and no result unless allowed", func(p *httpProbe) {
		p.start(httpCreate)
		p.wantRefusal(p.send(httpRequest{method: "GET", target: "/status?key=k"}), 404, "key_unknown")
		p.wantRefusal(p.send(httpRequest{method: "GET", target: "/status"}), 400, "key_missing")
		p.wantFirst(p.send(httpRequest{key: "k"}), 201, "order 1")
		if reply := p.wantState("k", "success"); reply.member("result") != "" {
			p.Fatalf("got %v, want no result", reply)
		}
		p.wantRefusal(p.send(httpRequest{method: "GET", target: "/status?key=k", header: http.Header{httpCaller: {"bob"}}}), 404, "key_unknown")
	}},
	{"Job", "long work is accepted, also on a retry, then polled, and in the end replayed", func(p *httpProbe) {
		gate := p.gate()
		p.start(func(c HTTPContext, run int) error {
			err := idemhttp.Go(c.Context(), func(ctx context.Context) (idemhttp.Response, error) {
				gate.stop()
				attempt, _ := idem.AttemptFrom(ctx)
				body := fmt.Appendf(nil, `{"attempt":%d}`, attempt.Number)
				return idemhttp.Response{Status: 201, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}, ctx.Err()
			})
			if run == 1 { // drops the job
				return c.Error(http.StatusTooManyRequests, "later")
			}
			return err
		}, idemhttp.WithBackground("/status"), idemhttp.WithStatusResult())
		r := httpRequest{key: "a&b"}
		p.wantStatus(p.send(r), 429)
		first := p.send(r)
		p.wantStatus(first, 202)
		p.wantHeader(first.header, "Location", "/status?key=a%26b")
		p.wantReplay(p.send(r), 202, first.body)
		p.wantState("a%26b", "processing")
		gate.open()
		done := p.until(httpRequest{method: "GET", target: first.header.Get("Location")}, func(r httpReply) bool { return r.member("state") != "processing" })
		if result := (httpReply{body: done.member("result")}); result.member("status") != "201" || result.member("json") != `{"attempt":2}` {
			p.Fatalf("got %v, want the job's result", done)
		}
		p.wantReplay(p.send(r), 201, `{"attempt":2}`)
		p.wantRuns(2)
	}},
}

func httpWithToken(token string) httpRequest {
	return httpRequest{header: http.Header{idemhttp.HeaderToken: {token}}}
}

func (p *httpProbe) token() string {
	p.Helper()
	reply := p.send(httpRequest{method: "GET", target: "/token"})
	p.wantStatus(reply, 200)
	p.wantHeader(reply.header, "Cache-Control", "no-store")
	return reply.member("token")
}

func (p *httpProbe) wantState(key, state string) httpReply {
	p.Helper()
	reply := p.send(httpRequest{method: "GET", target: "/status?key=" + key})
	if reply.member("state") != state {
		p.Fatalf("got %v, want the state %s", reply, state)
	}
	return reply
}
