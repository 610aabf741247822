package main

import (
	"context"
	"errors"

	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

func (t *tool) get(ctx context.Context) error {
	var keys keyring
	var err error
	if t.showResult {
		if keys, err = t.sealingKeys(); err != nil {
			return err
		}
	}
	engine, err := t.connect(ctx, keys.options()...)
	if err != nil {
		return err
	}
	rec, err := t.inspect(ctx, engine)
	if err != nil {
		return err
	}
	v := rec.view()
	if rec.damage != nil {
		err = failure{rec.damage, exitUnreadable}
	} else if t.showResult {
		v.Result, err = rec.storedResult()
	}
	return errors.Join(t.print(v), err)
}

func (r record) storedResult() (*resultView, error) {
	res, err := r.Result()
	if err != nil {
		return nil, fail(exitUnreadable, "%w\nThe application's sealing keys go in $%s, or in a file for --sealing-keys", err, keysVariable)
	}
	return r.viewResult(res)
}

// viewResult shows res as the result of r's work.
func (r record) viewResult(res idem.Result) (*resultView, error) {
	v, content := &resultView{Kept: res.Value != nil, Reference: res.Reference}, res.Value
	if r.transport() == viaHTTP {
		resp, err := idemhttp.ResponseFrom(res)
		if err == nil {
			content = resp.Body
		} else if !errors.Is(err, idem.ErrResultNotKept) {
			return nil, failure{err, exitUnreadable}
		}
		v.Status, v.Header, v.Trailer = resp.Status, resp.Header, resp.Trailer
	}
	v.setContent(content)
	return v, nil
}
