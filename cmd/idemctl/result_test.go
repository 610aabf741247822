package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

func (s *site) file(content string) string {
	path := filepath.Join(s.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		s.Fatal(err)
	}
	return path
}

func TestARouteReplaysTheOperatorsResponse(t *testing.T) {
	s := newSite(t)
	token, err := s.app.IssueToken(t.Context(), "order", "alice")
	if err != nil {
		t.Fatal(err)
	}
	for key, post := range map[string]func() *http.Response{
		"idem:http:order:alice:k":         func() *http.Response { return s.post("Idempotency-Key", "k").Result() },
		"idem:token:order:alice:" + token: func() *http.Response { return s.post("Idempotent-Token", token, idemhttp.WithSubmitToken()).Result() },
	} {
		post().Body.Close()
		s.ctl(exitOK, s.resolving(key, "done", "--status", "201", "--header", "location: /orders/7", "--result-file", s.file(`{"id":7}`), "--unsealed")...)
		want := &resultView{Kept: true, Status: 201, Text: `{"id":7}`, Header: http.Header{"Location": {"/orders/7"}, "Content-Type": {"application/json"}}}
		equal(s, want, s.get(key, "--result").Result)

		resp := post()
		got := &resultView{Kept: true, Status: resp.StatusCode, Header: resp.Header}
		body, _ := readAtMost(resp.Body, maxResult)
		resp.Body.Close()
		got.setContent(body)
		want.Header.Set(idemhttp.HeaderReplayed, "true")
		got.Header.Del("Content-Length")
		equal(s, want, got)
	}

	s.post("Idempotency-Key", "failed")
	s.ctl(exitOK, s.resolving("idem:http:order:alice:failed", "failed", "--status", "402", "--unsealed")...)
	equal(s, http.StatusPaymentRequired, s.post("Idempotency-Key", "failed").Code)
	s.post("Idempotency-Key", "bare")
	s.ctl(exitOK, s.resolving("idem:http:order:alice:bare", "done")...)
	equal(s, http.StatusGone, s.post("Idempotency-Key", "bare").Code)
}

func TestATokenOfDoTakesJSONOrAReference(t *testing.T) {
	s := newSite(t)
	reference := idem.WithReference(func(receipt) string { return "" }, func(_ context.Context, id string) (receipt, error) { return receipt{len(id)}, nil })
	for cents, result := range map[int]string{7: `--result={"Cents":7}`, 3: "--reference=abc"} {
		token, _ := s.app.IssueToken(t.Context(), "pay", "alice")
		_, _ = s.pay(token, errTimeout, idem.WithSubmitToken())
		s.ctl(exitOK, s.resolving("idem:token:pay:alice:"+token, "done", result, "--unsealed", "--unchecked")...)
		s.wantPaid(token, cents, idem.WithSubmitToken(), reference)
	}
}

func TestAResultThatCouldNotBeReplayedIsRefused(t *testing.T) {
	s := newSite(t)
	s.wantPaid("other", 100)
	s.post("Idempotency-Key", "k")
	do, route := s.hold("k"), "idem:http:order:alice:k"
	for _, c := range [][]string{
		{"not JSON", do, "done", "--result", "{Cents: 7}"},
		{"not JSON", do, "done", "--result", ""},
		{"not UTF-8", do, "done", "--result", "\"\xff\""},
		{"others of this operation are a JSON object", do, "done", "--result", "7"},
		{"others of this operation are a JSON object", do, "done", "--result", "gob", "--raw"},
		{"others of this operation are a JSON object", do, "done", "--reference", "7"},
		{"over the limit", do, "done", "--result-file", s.file(strings.Repeat("1", maxResult+1))},
		{"not an HTTP request's", do, "done", "--status", "200"},
		{"has no result", do, "safe-to-run", "--result", "{}"},
		{"needs a --status", route, "done", "--result", "{}"},
		{"200 to 399", route, "done", "--status", "404"},
		{"400 to 599", route, "failed"},
		{"has no body", route, "done", "--status", "204", "--result", "{}"},
		{"without --raw", route, "done", "--result", "{}", "--raw"},
		{"Name: value", route, "done", "--status", "200", "--header", "A: b\r\nC: d"},
		{"Set-Cookie would not", route, "done", "--status", "200", "--header", "Set-Cookie: a=b"},
		{"Content-Length would not", route, "done", "--status", "200", "--header", "Content-Length: 9"},
		{"not JSON", route, "done", "--status", "200", "--header", "Content-Type: application/json", "--result", "{"},
	} {
		s.refuses(exitUsage, c[0], s.resolving(c[1], c[2], append(c[3:], "--unsealed")...)...)
		equal(s, "unknown", s.get(c[1]).State)
	}
}

var rightKey, wrongKey = bytes.Repeat([]byte{0xfb}, keySize), bytes.Repeat([]byte{2}, keySize)

func TestSealedResults(t *testing.T) {
	s := newSite(t, idem.WithSealing(rightKey))
	s.wantPaid("other", 100)
	key := s.hold("k")
	resolve := s.resolving(key, "done", "--result", `{"Cents":7}`)
	s.refuses(exitUsage, "--unsealed", resolve...)
	s.refuses(exitUnreadable, keysVariable, "get", "idem:do:pay:alice:other", "--result")

	s.env[keysVariable] = "s3cret"
	if _, stderr := s.ctl(exitUsage, resolve...); !strings.Contains(stderr, "key 1 in") || strings.Contains(stderr, "s3cret") {
		t.Errorf("a malformed key: %s", stderr)
	}
	s.env[keysVariable] = hex.EncodeToString(wrongKey) + "," + base64.RawURLEncoding.EncodeToString(rightKey)
	equal(s, `{"Cents":100}`, s.get("idem:do:pay:alice:other", "--result").Result.Text)
	s.refuses(exitUsage, "first sealing key", resolve...)

	s.ctl(exitOK, append(resolve, "--sealing-keys", s.file(base64.StdEncoding.EncodeToString(rightKey)+"\n"))...)
	s.wantPaid("k", 7)
	if stored, _, err := s.store.Get(t.Context(), key); err != nil || bytes.Contains(stored, []byte("Cents")) {
		t.Errorf("the store holds %q, %v", stored, err)
	}
}

func TestAStrayKeyDoesNotLockOutAnApplicationThatDoesNotSeal(t *testing.T) {
	s := newSite(t)
	s.wantPaid("other", 100)
	s.env[keysVariable] = hex.EncodeToString(wrongKey)
	resolve := s.resolving(s.hold("k"), "done", "--result", `{"Cents":7}`)
	s.refuses(exitUsage, "first sealing key", resolve...)
	s.ctl(exitOK, append(resolve, "--unsealed")...)
	s.wantPaid("k", 7)

	s.ctl(exitOK, s.resolving(s.hold("bare"), "done")...)
	if _, err := s.pay("bare", nil); !errors.Is(err, idem.ErrResultNotKept) {
		t.Errorf("done without a result: got %v", err)
	}
}
