package idemhttp

import (
	"cmp"
	"context"
	"net/http"

	"github.com/idemkit/idemkit/idem"
)

// jobResult returns the work that runs job and says how it ended.
func (r *route) jobResult(claim *idem.Claim, job func(context.Context) (Response, error), req *Request, reference string) func(context.Context) idem.Result {
	return func(parent context.Context) idem.Result {
		ctx := &notedContext{Context: parent, notes: notes{reference: reference}}
		resp, err := job(ctx)
		if err != nil {
			ctx.fail(err)
		}
		switch n := ctx.read(); {
		case n.err == nil:
			state := idem.StateNone
			defer func() {
				if state == idem.StateNone { // the classifier panicked, which is no failure of the job
					claim.Finish(idem.Result{State: idem.StateUnknown})
				}
			}()
			state = r.classified(req, cmp.Or(resp.Status, http.StatusOK), resp.edits(), resp.Body)
			return r.resultOf(resp, state, n.reference)
		case resp.Status == 0:
			return failure(n.err)
		default:
			return r.resultOf(resp, idem.StateOf(n.err), "")
		}
	}
}

// accepted is the answer to a request whose job is running.
func (c *call) accepted() Response {
	u := *c.statusURL
	query := u.Query()
	query.Set("key", c.request().Key)
	u.RawQuery = query.Encode()
	resp := jsonResponse(http.StatusAccepted, jsonType, struct {
		State     string `json:"state"`
		StatusURL string `json:"status_url"`
	}{idem.StateProcessing.String(), u.String()})
	resp.Header.Set("Location", u.String())
	resp.Header.Set("Retry-After", retryAfter)
	return resp
}
