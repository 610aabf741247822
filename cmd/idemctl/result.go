package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

// A transport is what will replay a record, and so decides the form of its result.
type transport int

const (
	viaOther transport = iota
	viaDo
	viaHTTP
)

func (r record) transport() transport {
	// In a kind such as "tx.http", the first part is the guard that wrote the record.
	guard, _, _ := strings.Cut(string(r.ID.Kind), ".")
	switch kind, scheme := idem.Kind(guard), r.Fingerprint.Scheme; {
	case kind == idem.KindHTTP, r.ID.Kind == idem.KindToken && scheme >= 16 && scheme <= 31:
		return viaHTTP
	case kind == idem.KindDo, kind == idem.KindTx, kind == idem.KindToken && scheme <= 31:
		return viaDo
	}
	return viaOther
}

// maxResult is the engine's default limit.
const maxResult = 1 << 20

// prepareResult returns what to store for rec, and the keys to seal it with.
func (t *tool) prepareResult(ctx context.Context, rec record, state idem.State) (idem.Result, keyring, error) {
	res, err := t.buildResult(rec.transport(), state)
	if err != nil {
		return res, nil, failure{err, exitUsage}
	}
	if res.Value == nil { // sealing nothing would only lock out an application that lacks the key
		return res, nil, nil
	}
	keys, err := t.sealingKeys()
	switch {
	case err != nil:
		return res, nil, err
	case keys == nil && !t.unsealed:
		return res, nil, fail(exitUsage, "the result would be stored unencrypted: if the application does not seal its results, add --unsealed; "+
			"if it does, give its keys in $%s or with --sealing-keys", keysVariable)
	case t.unsealed && t.keysFile != "":
		return res, nil, fail(exitUsage, "give --unsealed or --sealing-keys, but not both")
	}
	if !t.unchecked {
		err = t.compareForm(ctx, rec, res, keys)
	}
	if t.unsealed {
		return res, nil, err
	}
	if err == nil && !t.unchecked {
		err = t.proveKey(ctx, rec, keys[0])
	}
	return res, keys, err
}

func (t *tool) buildResult(via transport, state idem.State) (idem.Result, error) {
	res := idem.Result{State: state}
	content, err := t.readResult()
	response := t.given["status"] || t.headers != nil
	switch {
	case err != nil:
		return res, err
	case state == idem.StateRetryable && (content != nil || response || t.reference != ""):
		return res, errors.New("work that is safe to run has no result")
	case t.reference != "" && (content != nil || state != idem.StateSuccess):
		return res, errors.New("--reference stands in for --result, and only with --as done")
	case via != viaHTTP && response:
		return res, errors.New("this key is not an HTTP request's, so it has no --status or --header")
	case via == viaHTTP && t.raw:
		return res, errors.New("this key is an HTTP request's: give --status, --header and the body, without --raw")
	case via == viaHTTP && (content != nil || response || state == idem.StateFinal):
		res, err = t.buildResponse(state, content)
	case content == nil, t.raw, via == viaDo && state == idem.StateFinal:
		res.Value = content
	case via == viaOther:
		return res, errors.New("only the application knows the form of a result for this kind of key: add --raw to store yours as it is")
	default:
		if res.Value, err = content, checkJSON(content); err != nil {
			err = fmt.Errorf("%w; for an application with its own codec, add --raw", err)
		}
	}
	if t.reference != "" {
		res.Value, res.Reference = []byte(t.reference), true
	}
	return res, err
}

// readResult returns nil only if no result was given.
func (t *tool) readResult() (content []byte, err error) {
	switch {
	case t.given["result"] && t.resultFile != "":
		return nil, errors.New("give --result or --result-file, but not both")
	case t.given["result"]:
		return []byte(t.result), nil
	case t.resultFile == "-":
		content, err = readAtMost(t.stdin, maxResult)
	case t.resultFile != "":
		content, err = readFile(t.resultFile, maxResult)
	}
	if err != nil {
		return nil, fmt.Errorf("--result-file: %w", err)
	}
	return content, nil
}

func checkJSON(content []byte) error {
	if !utf8.Valid(content) {
		return errors.New("the result is not JSON: it is not UTF-8")
	}
	if err := json.Unmarshal(content, new(json.RawMessage)); err != nil {
		return fmt.Errorf("the result is not JSON: %w", err)
	}
	return nil
}

// headerLine is a field line of RFC 9110.
var headerLine = regexp.MustCompile("^([-!#$%&'*+.^_`|~0-9A-Za-z]+):([^\\x00-\\x08\\x0a-\\x1f\\x7f]*)$")

func (t *tool) buildResponse(state idem.State, body []byte) (idem.Result, error) {
	switch bodiless := []int{http.StatusNoContent, http.StatusResetContent, http.StatusNotModified}; {
	case state == idem.StateSuccess && (t.status < 200 || t.status > 399):
		return idem.Result{}, errors.New("the response of an HTTP request that is done needs a --status from 200 to 399")
	case state == idem.StateFinal && (t.status < 400 || t.status > 599):
		return idem.Result{}, errors.New("an HTTP request that failed needs a --status from 400 to 599")
	case len(body) > 0 && slices.Contains(bodiless, t.status):
		return idem.Result{}, fmt.Errorf("a response with the status %d has no body", t.status)
	}
	header := http.Header{}
	for i, line := range t.headers {
		parts := headerLine.FindStringSubmatch(line)
		if parts == nil {
			return idem.Result{}, fmt.Errorf("--header number %d is not of the form 'Name: value', without control characters", i+1)
		}
		header.Add(parts[1], strings.Trim(parts[2], " \t"))
	}
	if header["Content-Type"] == nil && json.Valid(body) { // it would be detected as plain text
		header.Set("Content-Type", "application/json")
	}
	media, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	if (media == "application/json" || strings.HasSuffix(media, "+json")) && len(body) > 0 && header["Content-Encoding"] == nil {
		if err := checkJSON(body); err != nil {
			return idem.Result{}, err
		}
	}
	res, err := idemhttp.Response{Status: t.status, Header: header, Body: body}.Result()
	stored, readErr := idemhttp.ResponseFrom(res)
	if err := cmp.Or(err, readErr); err != nil {
		return res, err
	}
	for name := range header {
		if stored.Header[name] == nil || t.reference != "" && name != "Location" {
			return res, fmt.Errorf("the header %s would not be replayed: leave it out", name)
		}
	}
	return res, nil
}
