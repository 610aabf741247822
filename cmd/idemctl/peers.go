package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/idemkit/idemkit/idem"
)

// The tool knows neither the application's types nor its keys, and a resolved record cannot be
// resolved again. The records that the application wrote itself are the only evidence of
// what it can replay.

// maxPeers bounds the records that one comparison reads.
const maxPeers = 1000

// anyPeer reports whether match accepts one of the first records that filter selects.
func (t *tool) anyPeer(ctx context.Context, filter idem.Filter, keys keyring, match func(record) bool) (bool, error) {
	engine, err := t.engine(keys.options()...)
	if err != nil {
		return false, err
	}
	read := 0
	for status, err := range engine.List(ctx, filter) {
		peer, err := recordOf(status, err)
		if err != nil {
			return false, fmt.Errorf("cannot read other records to compare with, which --unchecked skips: %w", err)
		}
		if match(peer) {
			return true, nil
		}
		if read++; read == maxPeers {
			break
		}
	}
	return false, nil
}

// compareForm refuses a result whose form no other result of rec's operation has.
func (t *tool) compareForm(ctx context.Context, rec record, res idem.Result, keys keyring) error {
	ours, theirs := formOf(res), ""
	if res.State != idem.StateSuccess || ours == "" || rec.transport() != viaDo && !res.Reference {
		return nil
	}
	found, err := t.anyPeer(ctx, idem.Filter{Kind: rec.ID.Kind, Operation: rec.ID.Operation}, keys, func(peer record) bool {
		other, err := peer.Result()
		// An operation that stores references replays whole results too.
		if err != nil || other.State != idem.StateSuccess || peer.transport() != rec.transport() || other.Reference && !res.Reference || formOf(other) == "" {
			return false
		}
		theirs = formOf(other)
		return theirs == ours
	})
	if found || err != nil || theirs == "" {
		return err
	}
	return fail(exitUsage, "the result is %s, where others of this operation are %s: compare one with get --result, or add --unchecked", ours, theirs)
}

// formOf returns "" for a result that says nothing about its type.
func formOf(res idem.Result) string {
	switch {
	case res.Value == nil:
		return ""
	case res.Reference:
		return "a reference"
	case !json.Valid(res.Value):
		return "in a form other than JSON"
	}
	switch bytes.TrimSpace(res.Value)[0] {
	case 'n':
		return ""
	case '{':
		return "a JSON object"
	case '[':
		return "a JSON array"
	case '"':
		return "a JSON string"
	case 't', 'f':
		return "a JSON boolean"
	}
	return "a JSON number"
}

// proveKey refuses a sealing key unless the application has sealed a result with it.
func (t *tool) proveKey(ctx context.Context, rec record, key []byte) error {
	keyed, err := t.engine(idem.WithSealing(key))
	if err != nil {
		return err
	}
	opens := func(peer record) bool {
		if _, err := peer.Result(); err == nil { // it is not sealed
			return false
		}
		status, _ := keyed.Inspect(ctx, peer.ID) // after an error, Result fails too
		res, err := status.Result()
		return err == nil && (res.Value != nil || res.Summary != nil)
	}
	for _, filter := range []idem.Filter{{Kind: rec.ID.Kind, Operation: rec.ID.Operation}, {}} {
		if found, err := t.anyPeer(ctx, filter, nil, opens); found || err != nil {
			return err
		}
	}
	return fail(exitUsage, "no other record was found that the first sealing key opens, so the application may not have that key, "+
		"and could then answer no retry: check the key, and add --unchecked if it is right")
}
