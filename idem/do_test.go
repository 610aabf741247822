package idem_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/backend/memory"
	"github.com/idemkit/idemkit/idem"
)

// twice calls Do with work that returns value, checks the first answer, and returns the replay.
func twice[T any](r *rig, value T, opts ...idem.Option) (T, error) {
	r.Helper()
	p, runs := r.process(), 0
	req := idem.Request{Operation: "o", Key: fmt.Sprint(r.runs.Add(1))}
	work := func(context.Context) (T, error) { runs++; return value, nil }
	first, err := idem.Do(r.Context(), p.Engine, req, work, opts...)
	r.check(err)
	equal(r, fmt.Sprint(first), fmt.Sprint(value))
	again, err := idem.Do(r.Context(), p.Engine, req, work, opts...)
	equal(r, runs, 1)
	return again, err
}

func replayed[T any](r *rig, value T, opts ...idem.Option) T {
	r.Helper()
	again, err := twice(r, value, opts...)
	r.check(err)
	return again
}

func notKept[T any](r *rig, value T, opts ...idem.Option) {
	r.Helper()
	_, err := twice(r, value, opts...)
	wantError(r, err, idem.ErrResultNotKept)
	equal(r, idem.DispositionOf(err), idem.Ack)
}

type money struct{ cents int }

type explosive struct{}

func (explosive) MarshalJSON() ([]byte, error) { panic("boom") }

func TestAResultThatCannotBeKeptStillSpendsTheKey(t *testing.T) {
	simulate(t, func(r *rig) {
		notKept(r, make(chan int))
		r.wantLog("WARN", "result_not_kept")
		notKept(r, math.NaN())
		notKept(r, explosive{})
		notKept(r, money{100})
		notKept(r, "caf\xe9")
		notKept(r, map[string]any{"total": money{100}})
		notKept(r, []struct{ Total *money }{{&money{100}}})
		notKept(r, struct{ Err error }{errWork})
		notKept(r, strings.Repeat("x", 1<<20))
		notKept(r, "four", idem.WithMaxResult(5))
		notKept(r, "secret", idem.WithoutResult())
	})
}

func TestResultsAreReplayedExactly(t *testing.T) {
	type receipt struct {
		*sync.Mutex
		ID    int64
		At    time.Time
		Tags  []string
		Next  *receipt
		Cache money `json:"-"`
	}
	simulate(t, func(r *rig) {
		want := receipt{ID: math.MaxInt64, At: time.Now().UTC(), Next: &receipt{Tags: []string{}}}
		equal(r, fmt.Sprint(replayed(r, want).ID, replayed(r, want).At, *replayed(r, want).Next), fmt.Sprint(want.ID, want.At, *want.Next))
		equal(r, replayed(r, struct{}{}), struct{}{})
		equal(r, replayed[*receipt](r, nil) == nil, true)
		equal(r, replayed(r, noise(5000)), noise(5000))
		equal(r, replayed(r, strings.Repeat("x", 1<<20-2)), strings.Repeat("x", 1<<20-2))
		equal(r, replayed(r, map[string]any{"n": 1.5}), map[string]any{"n": 1.5})
		equal(r, replayed(r, map[string]any{"id": int64(1<<53 + 1)}), map[string]any{"id": json.Number("9007199254740993")})
	})
}

func TestLargeResultsAreCompressed(t *testing.T) {
	simulate(t, func(r *rig) {
		text := strings.Repeat("a line of an invoice, ", 1000)
		r.process().do(returns(text, nil))
		equal(r, len(r.raw()) < len(text)/10, true)
		r.want(r.process(idem.WithMaxResult(10)).retry(), text, nil)
	})
}

type gobCodec struct{}

func (gobCodec) Marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	err := gob.NewEncoder(&b).Encode(v)
	return b.Bytes(), err
}

func (gobCodec) Unmarshal(data []byte, v any) error {
	return gob.NewDecoder(bytes.NewReader(data)).Decode(v)
}

func TestACodecReplacesJSON(t *testing.T) {
	simulate(t, func(r *rig) {
		equal(r, replayed(r, math.Inf(1), idem.WithCodec(gobCodec{})), math.Inf(1))
	})
}

func TestAResultOfAnotherTypeIsNotRunAgain(t *testing.T) {
	simulate(t, func(r *rig) {
		p := r.process()
		p.do(returns("first", nil))
		_, err := idem.Do(r.Context(), p.Engine, order, func(context.Context) (int, error) { return 1, nil })
		wantError(r, err, idem.ErrResultNotKept)
	})
}

func TestPayloadsCountByValue(t *testing.T) {
	type transfer struct{ Amount big.Int }
	simulate(t, func(r *rig) {
		p := r.process()
		for i, tc := range []struct {
			first, second any
			want          error
		}{
			{"abc", []byte("abc"), nil},
			{json.RawMessage(`{}`), []byte(`{}`), nil},
			{map[string]int{"a": 1, "b": 2}, map[string]int{"b": 2, "a": 1}, nil},
			{transfer{*big.NewInt(1)}, &transfer{*big.NewInt(1)}, nil},
			{transfer{*big.NewInt(1)}, transfer{*big.NewInt(2)}, idem.ErrKeyReused},
			{"\xff", "\xfe", idem.ErrKeyReused},
			{1, "1", idem.ErrKeyReused},
		} {
			req := idem.Request{Operation: "o", Key: fmt.Sprint(i), Payload: tc.first}
			r.want(p.call(req, returns("", nil)), "", nil)
			req.Payload = tc.second
			r.want(p.call(req, returns("second", nil)), "", tc.want)
		}
		for _, payload := range []any{money{1}, func() {}, []any{money{1}}, map[string]big.Int{"a": *big.NewInt(1)}, map[string]int{"\xff": 1}, struct{ ID string }{"\xfe"}} {
			got := p.call(idem.Request{Operation: "o", Key: "k", Payload: payload}, returns("ran", nil))
			equal(r, []any{got.value, idem.DispositionOf(got.err)}, []any{"", idem.DeadLetter})
		}
	})
}

func TestAReferenceIsStoredInPlaceOfTheResult(t *testing.T) {
	simulate(t, func(r *rig) {
		var loadErr error
		reference := idem.WithReference(
			func(string) string { return "id-7" },
			func(_ context.Context, id string) (string, error) { return "loaded " + id, loadErr },
		)
		p := r.process()
		r.want(p.do(returns("card number", nil), reference), "card number", nil)
		equal(r, bytes.Contains(r.raw(), []byte("card number")), false)
		r.want(p.retry(reference), "loaded id-7", nil)
		loadErr = errNetwork
		wantError(r, p.retry(reference).err, errNetwork)
		r.want(p.retry(), "", idem.ErrResultNotKept)
		r.wantRuns(1)
	})
}

func TestTheProgramsOwnMistakesSpendNeitherKeyNorMessage(t *testing.T) {
	engine, err := idem.New(memory.New())
	if err != nil {
		t.Fatal(err)
	}
	work := func(ctx context.Context) (int, error) {
		attempt, _ := idem.AttemptFrom(ctx)
		return attempt.Number, nil
	}
	for _, c := range []struct {
		operation string
		work      func(context.Context) (int, error)
		want      string
	}{
		{"o", nil, "work is nil"},
		{"", work, "Operation has 0 bytes"},
		{strings.Repeat("o", 129), work, "Operation has 129 bytes"},
	} {
		req := idem.Request{Operation: c.operation, Key: "k"}
		_, doErr := idem.Do(t.Context(), engine, req, c.work)
		for _, err := range []error{doErr, idem.Start(t.Context(), engine, req, c.work)} {
			wantText(t, err, c.want)
			equal(t, idem.DispositionOf(err), idem.Redeliver)
		}
	}
	attempt, err := idem.Do(t.Context(), engine, idem.Request{Operation: "o", Key: "k"}, work)
	if attempt != 1 || err != nil {
		t.Errorf("the next call ran as attempt %d, with %v; want the first", attempt, err)
	}
}

func TestAContextThatOutlivesItsWorkKeepsItsOwnAttempt(t *testing.T) {
	engine, err := idem.New(memory.New())
	if err != nil {
		t.Fatal(err)
	}
	var kept []context.Context
	var want []idem.Attempt
	for i := range 30 { // three attempts for each key
		req := idem.Request{Operation: "o", Key: fmt.Sprint(i / 3)}
		_, _ = idem.Do(t.Context(), engine, req, func(ctx context.Context) (int, error) {
			attempt, _ := idem.AttemptFrom(ctx)
			equal(t, attempt.Number, i%3+1)
			kept, want = append(kept, ctx), append(want, attempt)
			return 0, errWork
		})
	}
	equal(t, len(kept), 30)
	for i, ctx := range kept {
		attempt, _ := idem.AttemptFrom(ctx)
		equal(t, attempt, want[i])
		if err := idem.Irreversible(ctx); !errors.Is(err, idem.ErrNoAttempt) {
			t.Errorf("Irreversible after the work: %v; want ErrNoAttempt", err)
		}
	}
}

func TestEachOutcomeHasItsDisposition(t *testing.T) {
	for want, errs := range map[idem.Disposition][]error{
		idem.Ack:        {nil, idem.ErrResultNotKept},
		idem.Redeliver:  {errWork, idem.ErrInProgress, idem.ErrStoreUnavailable, idem.ErrBusy, idem.ErrClosed, context.Canceled},
		idem.DeadLetter: {idem.Permanent(errWork), idem.Unknown(errWork), idem.ErrOutcomeUnknown, idem.ErrKeyReused, idem.ErrKeyMissing, idem.ErrKeyInvalid},
	} {
		for _, err := range errs {
			if err != nil {
				err = fmt.Errorf("wrapped: %w", err)
			}
			if got := idem.DispositionOf(err); got != want {
				t.Errorf("DispositionOf(%v) = %v, want %v", err, got, want)
			}
		}
	}
}
