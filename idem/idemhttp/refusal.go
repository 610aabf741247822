package idemhttp

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/internal/drained"
)

// The refusals that package idem has no error for.
var (
	// ErrCallerUnknown refuses a request for which the scope function returned "".
	ErrCallerUnknown = errors.New("idemhttp: the caller is unknown")
	// ErrRequestTooLarge refuses a body over the limit of [WithMaxBody].
	ErrRequestTooLarge = errors.New("idemhttp: the request body is too large")
)

var (
	errUnreadableBody = errors.New("idemhttp: the request body cannot be read")
	errBodyMaybeTaken = errors.New("idemhttp: the request body is empty or has already been read")
	errMisconfigured  = errors.New("idemhttp: the middleware is misconfigured")
	errMethod         = errors.New("idemhttp: the method is not allowed")
)

// A Refusal is an answer that the guard gives in place of the handler's.
type Refusal struct {
	Status int
	Code   string // such as "in_progress"; it never changes
	Detail string // for people, and safe to show to the client
	Err    error  // for [errors.Is] and logs; it may name servers, so do not show it

	// For result_not_kept, what is known of the first response.
	FirstStatus int
	Location    string
}

const retryAfter = "1"

// refusals is in order of precedence, for an error that matches several. The first ones, up to
// ErrClosed, are those that the engine also returns to a handler.
var refusals = [...]Refusal{
	{Err: idem.ErrOutcomeUnknown, Status: 409, Code: "outcome_unknown", Detail: "The request may or may not have taken effect. Do not send it with a new key."},
	{Err: idem.ErrStoreUnavailable, Status: 503, Code: "store_unavailable", Detail: "The request cannot be served now. Retry with the same key."},
	{Err: idem.ErrInProgress, Status: 409, Code: "in_progress", Detail: "A request with this key is in progress. Retry with the same key."},
	{Err: idem.ErrKeyReused, Status: 422, Code: "key_reused", Detail: "The key was used for a different request."},
	{Err: idem.ErrResultNotKept, Status: 410, Code: "result_not_kept", Detail: "The request was carried out, but its response was not kept."},
	{Err: idem.ErrKeyMissing, Status: 400, Code: "key_missing", Detail: "The request has no key."},
	{Err: idem.ErrKeyInvalid, Status: 400, Code: "key_invalid", Detail: "The key, or the caller's identity, is too long."},
	{Err: idem.ErrTokenInvalid, Status: 403, Code: "token_invalid", Detail: "The submit token is missing, unknown or expired. Fetch a new one."},
	{Err: idem.ErrBusy, Status: 503, Code: "busy", Detail: "Too many jobs are running. Retry with the same key."},
	{Err: idem.ErrClosed, Status: 503, Code: "closed", Detail: "The server is shutting down. Retry with the same key."},

	{Err: ErrCallerUnknown, Status: 401, Code: "caller_unknown", Detail: "The caller is not identified."},
	{Err: ErrRequestTooLarge, Status: 413, Code: "request_too_large", Detail: "The request body is too large."},
	{Err: errUnreadableBody, Status: 400, Code: "request_unreadable", Detail: "The request body broke off."},
	{Err: errMisconfigured, Status: 500, Code: "misconfigured", Detail: "The server's idempotency middleware is set up wrongly. Its log says how."},
	{Err: idem.ErrNotFound, Status: 404, Code: "key_unknown", Detail: "There is no record of this key."},
	{Err: errMethod, Status: 405, Code: "method_not_allowed", Detail: "The method is not allowed."},
}

// isRefusal reports whether a handler's error is one that the guard answers for it.
func isRefusal(err error) bool {
	if err == nil || idem.StateOf(err) == idem.StateFinal {
		return false
	}
	for _, r := range refusals {
		if errors.Is(err, r.Err) {
			return true
		}
		if r.Code == "closed" {
			break
		}
	}
	return false
}

// engineRefusal makes a refusal of the engine's only other error, that of an ended context.
func engineRefusal(err error) error {
	if isRefusal(err) {
		return err
	}
	return fmt.Errorf("%w: %w", idem.ErrStoreUnavailable, err)
}

// explained is a refusal with a more exact detail for the client.
type explained struct {
	err    error
	detail string
}

func (e *explained) Error() string { return e.err.Error() + ": " + e.detail }
func (e *explained) Unwrap() error { return e.err }

func refusalOf(err error) Refusal {
	refusal := Refusal{Status: http.StatusInternalServerError, Code: "failed", Detail: "The request failed."}
	for _, r := range refusals {
		if errors.Is(err, r.Err) && idem.StateOf(err) != idem.StateFinal {
			refusal = r
			break
		}
	}
	refusal.Err = err
	if e, ok := errors.AsType[*explained](err); ok {
		refusal.Detail = e.detail
	}
	if e, ok := errors.AsType[*notKept](err); ok {
		refusal.FirstStatus, refusal.Location = e.status, e.location
	}
	return refusal
}

// Response returns the standard answer: a problem document (RFC 9457) that is never cached.
func (r Refusal) Response() Response {
	resp := jsonResponse(r.Status, "application/problem+json", struct {
		Title       string `json:"title"`
		Status      int    `json:"status"`
		Code        string `json:"code"`
		Detail      string `json:"detail"`
		FirstStatus int    `json:"first_status,omitempty"`
		Location    string `json:"location,omitempty"`
	}{http.StatusText(r.Status), r.Status, r.Code, r.Detail, r.FirstStatus, r.Location})
	if r.Status == http.StatusServiceUnavailable || r.Code == "in_progress" {
		resp.Header.Set("Retry-After", retryAfter)
	}
	if r.Location != "" {
		resp.Header.Set("Location", r.Location)
	}
	return resp
}

func (c *call) refuse(err error) { c.send(c.refusalResponse(err)) }

func (c *call) refusalResponse(err error) Response {
	refusal := refusalOf(err)
	resp := refusal.Response()
	if c.refusal != nil {
		resp.Header.Del("Content-Type")
		resp = c.refusal(c.ctx, c.request(), refusal).filledFrom(resp)
	}
	return resp
}

// bodyRefusal returns the refusal for an error from reading the body, or nil if the route can
// do without the body.
func (c *call) bodyRefusal(err error) error {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return ErrRequestTooLarge
	}
	switch {
	case errors.Is(err, ErrRequestTooLarge):
		return &explained{err, fmt.Sprintf("The request body is over the limit of %d bytes.", c.maxBody)}
	case errors.Is(err, errBodyMaybeTaken) && !c.bodyTaken.Load():
		return nil
	case !errors.Is(err, drained.Err) && !errors.Is(err, errBodyMaybeTaken):
		return fmt.Errorf("%w: %w", errUnreadableBody, err)
	case c.id.Key != "" && (c.scheme == schemeNone || c.scheme == schemeBusiness && c.covered == nil):
		return nil
	}
	c.bodyTaken.Store(true)
	return c.misconfigured("outer middleware read the request body and did not put it back, so requests cannot be told apart: restore it there")
}

func (c *call) misconfigured(how string) error {
	err := fmt.Errorf("%w: %s", errMisconfigured, how)
	c.logError("the request is refused", "misconfigured", err)
	return err
}

func (c *call) unreadable(err error) error {
	c.logError("the first response cannot be replayed", "store_unavailable", err)
	return fmt.Errorf("%w: %w", idem.ErrStoreUnavailable, err)
}

func (c *call) logError(msg, outcome string, err error) {
	r := c.request()
	c.engine.Logger().LogAttrs(c.ctx, slog.LevelError, "idem: "+msg,
		slog.String("operation", r.Operation), slog.String("key", r.Key), slog.String("outcome", outcome),
		slog.String("method", r.Method), slog.String("path", r.Path), slog.String("error", err.Error()))
}
