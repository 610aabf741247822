package adapters_test

import (
	"io"
	"log"
	"net"
	"net/http"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/idemkit/idemkit/idem/idemhttp"
)

func listenFast(t *testing.T, server *fasthttp.Server) (string, *http.Client) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server.Logger = log.New(io.Discard, "", 0)
	done := make(chan error)
	go func() { done <- server.Serve(ln) }()
	t.Cleanup(func() { ln.Close(); <-done })
	return "http://" + ln.Addr().String(), newClient(t, nil)
}

func serveFast(h fasthttp.RequestHandler, path, key string) *fasthttp.Response {
	var ctx fasthttp.RequestCtx
	ctx.Request.Header.SetMethod(http.MethodPost)
	ctx.Request.SetRequestURI(path)
	ctx.Request.Header.Set(idemhttp.HeaderKey, key)
	h(&ctx)
	return &ctx.Response
}

func callFast(h fasthttp.RequestHandler, path, key string) answer {
	resp := serveFast(h, path, key)
	return answer{resp.StatusCode(), string(resp.Body()), resp.Header.Peek(idemhttp.HeaderReplayed) != nil}
}

// fastContext is the part of a conformance.HTTPContext that both versions of fiber share.
type fastContext struct{ fast *fasthttp.RequestCtx }

func (c fastContext) Body() ([]byte, error)        { return c.fast.PostBody(), nil }
func (c fastContext) FormValue(name string) string { return string(c.fast.FormValue(name)) }
func (c fastContext) AddHeader(name, value string) { c.fast.Response.Header.Add(name, value) }
func (c fastContext) EarlyHints() error            { return c.fast.EarlyHints() }

func (c fastContext) Send(status int, body []byte) error {
	c.fast.SetStatusCode(status)
	c.fast.SetBody(body)
	return nil
}

func (c fastContext) Stream(status int, trailer http.Header, write func(io.Writer) error) error {
	h := &c.fast.Response.Header
	for name := range trailer {
		if err := h.AddTrailer(name); err != nil {
			return err
		}
	}
	r, w := io.Pipe()
	c.fast.SetStatusCode(status)
	c.fast.SetBodyStream(r, -1)
	go func() {
		err := write(w)
		if len(trailer) > 0 {
			_, _ = w.Write(nil) // returns once the server has gone on to read
		}
		for name := range trailer {
			h.Set(name, trailer.Get(name))
		}
		w.CloseWithError(err)
	}()
	return nil
}

func (c fastContext) Hijack(serve func(net.Conn)) error {
	c.fast.HijackSetNoResponse(true)
	c.fast.Hijack(serve)
	return nil
}
