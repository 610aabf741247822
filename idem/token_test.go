package idem_test

import (
	"testing"
	"time"

	"github.com/idemkit/idemkit/idem"
)

func issue(r *rig, p *process) idem.Request {
	r.Helper()
	token, err := p.IssueToken(r.Context(), "order", "alice")
	r.check(err)
	return idem.Request{Operation: "order", Scope: "alice", Key: token}
}

func TestATokenServesOneCallerAndOperationOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		p := r.process()
		req := issue(r, p)
		for _, wrong := range []idem.Request{
			{Operation: "order", Scope: "bob", Key: req.Key}, {Operation: "refund", Scope: "alice", Key: req.Key},
			{Operation: "order", Scope: "alice", Key: "guess"}, {Operation: "order", Scope: "alice"},
		} {
			r.want(p.call(wrong, returns("ran", nil), idem.WithSubmitToken()), "", idem.ErrTokenInvalid)
		}
		r.want(p.call(req, returns("as a plain key", nil)), "as a plain key", nil)
		r.want(p.call(req, returns("first", nil), idem.WithSubmitToken()), "first", nil)
		time.Sleep(2 * time.Hour)
		r.want(p.call(req, returns("second", nil), idem.WithSubmitToken()), "first", nil)
	})
}

func TestATokenThatComesBackKeepsItsExpiry(t *testing.T) {
	simulate(t, func(r *rig) {
		p := r.process()
		req := issue(r, p)
		id := idem.ID{Kind: idem.KindToken, Operation: "order", Scope: "alice", Key: req.Key}
		time.Sleep(30 * time.Minute)
		equal(r, begin(r, p, idem.Call{ID: id}).Finish(idem.Result{State: idem.StateFinal, Release: true}), idem.StateIssued)

		p.once(nil, loseReply, down)
		r.want(p.call(req, returns("ran", nil), idem.WithSubmitToken()), "", idem.ErrStoreUnavailable)
		time.Sleep(29 * time.Minute)
		status, err := p.Inspect(r.Context(), id)
		r.check(err)
		equal(r, []any{status.State, status.LifeLeft}, []any{idem.StateIssued, time.Minute})
		time.Sleep(time.Minute)
		r.want(p.call(req, returns("ran", nil), idem.WithSubmitToken()), "", idem.ErrTokenInvalid)
	})
}

func TestNoTokenIsGivenThatMayNotBeStored(t *testing.T) {
	simulate(t, func(r *rig) {
		p := r.process()
		p.once(resend, loseReply)
		equal(r, len(issue(r, p).Key), 22)
		_, err := p.IssueToken(r.Context(), "order", "alice")
		wantError(r, err, idem.ErrStoreUnavailable)
	})
}
