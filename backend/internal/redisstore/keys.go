package redisstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
)

var escapeGlob = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Keys implements [idem.Lister] with SCAN on every primary. A key whose slot moves to
// another node during the listing may be missed.
func (s *Store) Keys(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		primaries, err := promptly(ctx, s.transport.Primaries)
		for more := true; more && err == nil && len(primaries) > 0; primaries = primaries[1:] {
			more, err = s.scan(ctx, primaries[0], escapeGlob.Replace(prefix)+"*", yield)
		}
		if err != nil {
			yield("", fmt.Errorf("redis: listing keys: %w", err))
		}
	}
}

func (s *Store) scan(ctx context.Context, addr, pattern string, yield func(string, error) bool) (more bool, _ error) {
	var runID string
	for cursor, first := "0", true; first || cursor != "0"; first = false {
		answers, err := s.ask(ctx, addr, list("SCAN", cursor, "MATCH", pattern, "COUNT", "1000"), text("INFO"))
		if err != nil {
			return false, fmt.Errorf("%s: %w", addr, err)
		}
		page, server := answers[0].Result, info(answers[1].Text)
		if first {
			runID = server.get("run_id")
		}
		switch {
		case page.Err != "":
			return false, fmt.Errorf("%s: %w", addr, page.Err)
		case len(page.Items) != 2:
			return false, fmt.Errorf("%s: the answer to SCAN is malformed", addr)
		case server.get("run_id") != runID || server.get("role") == "slave":
			// A cursor means nothing to another process, which would skip keys without a word.
			return false, errors.New("the primary changed meanwhile: list again")
		}
		for _, key := range page.Items[1].Items {
			if !yield(string(key.Text), nil) {
				return false, nil
			}
		}
		cursor = string(page.Items[0].Text)
	}
	return true, nil
}
