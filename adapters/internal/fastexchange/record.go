package fastexchange

import (
	"errors"
	"io"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/idemkit/idemkit/idem/idemhttp"
)

// ErrTooLate is for a render function that can no longer call the error handler.
var ErrTooLate = errors.New("the request has timed out")

// Record calls next, has render answer its error if the guard wants that, and reports the
// response to rec. fasthttp sends nothing before all handlers have returned.
func (x *Exchange) Record(rec *idemhttp.Recording, next func() error, render func(error) error) error {
	resp := &x.Ctx.Response
	returned := false
	defer func() {
		if !returned { // a panic, before which the handler may have written a success
			x.head(rec)
		}
	}()
	err := next()
	returned = true

	if failure := rec.Failed(err); failure != nil {
		renderErr := render(failure)
		if x.Answered = !errors.Is(renderErr, ErrTooLate); x.Answered && renderErr != nil {
			resp.SetStatusCode(fasthttp.StatusInternalServerError)
		}
	}
	if err != nil && !x.Answered { // fiber drops what a failed handler wrote
		rec.End(nil, nil, false)
		return err
	}

	switch x.head(rec); {
	case x.Ctx.Hijacked():
		rec.Stream()
		rec.End(nil, nil, false)
	case resp.IsBodyStream():
		rec.Stream()
		tee(resp, rec)
	default:
		body := resp.Body()
		rec.End(body, nil, len(body) <= rec.Limit())
	}
	return err
}

func (x *Exchange) head(rec *idemhttp.Recording) {
	if resp := &x.Ctx.Response; resp.StatusCode() != fasthttp.StatusOK || resp.IsBodyStream() || len(resp.Body()) > 0 {
		rec.Head(resp.StatusCode())
	}
}

// A stream records a body as fasthttp reads it, which is after the handler has returned.
type stream struct {
	source io.Reader
	owner  fasthttp.Response // closes source
	header *fasthttp.ResponseHeader
	size   int // -1 if it is not known

	mu   sync.Mutex // a compressor reads in its own goroutine
	rec  *idemhttp.Recording
	body []byte
	read int
}

func tee(resp *fasthttp.Response, rec *idemhttp.Recording) {
	s := &stream{source: resp.BodyStream(), header: &resp.Header, size: resp.Header.ContentLength(), rec: rec}
	// SetBodyStream closes the stream that it replaces, so that one moves to another response.
	swap(resp, &s.owner)
	swap(&resp.Header, &s.owner.Header)
	resp.ImmediateHeaderFlush, resp.SkipBody = s.owner.ImmediateHeaderFlush, s.owner.SkipBody
	resp.SetBodyStream(s, s.size)
}

func swap[T any](a, b *T) { *a, *b = *b, *a }

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.source.Read(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rec == nil {
		return n, err
	}
	if s.read += n; s.read <= s.rec.Limit() {
		s.body = append(s.body, p[:n]...)
	}
	// The outcome is stored before the client sees the end of the body.
	if err != nil || s.size >= 0 && s.read >= s.size {
		s.end(s.read == s.size || s.size < 0 && errors.Is(err, io.EOF))
	}
	return n, err
}

func (s *stream) Close() error {
	s.mu.Lock()
	if s.rec != nil {
		s.end(s.size == 0)
	}
	s.mu.Unlock()
	return s.owner.CloseBodyStream()
}

func (s *stream) end(whole bool) {
	var trailer []idemhttp.Field
	if whole && s.size < 0 {
		for _, name := range s.header.PeekTrailerKeys() {
			for _, value := range s.header.PeekAll(string(name)) {
				trailer = append(trailer, idemhttp.Field{Name: string(name), Value: string(value)})
			}
		}
	}
	rec := s.rec
	s.rec = nil
	rec.End(s.body, trailer, whole && s.read <= rec.Limit())
}
