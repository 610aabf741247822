package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idemkit/idemkit/idem"
)

// A verdict is an answer to resolve's --as.
type verdict struct {
	state       idem.State
	consequence string
}

var verdicts = map[string]verdict{
	"done":        {idem.StateSuccess, "Retries will be told that the work is done."},
	"failed":      {idem.StateFinal, "Retries will be told that the work failed for good."},
	"safe-to-run": {idem.StateRetryable, "The next retry will run the work: be sure that this attempt is dead and had no effect."},
}

const leastRetention = 24 * time.Hour

func (t *tool) resolve(ctx context.Context) error {
	verdict, ok := verdicts[t.verdict]
	switch {
	case !ok:
		return fail(exitUsage, "say how the work ended: --as done, --as failed or --as safe-to-run")
	case t.yes && t.revision == "":
		return fail(exitUsage, "--yes does not say which attempt you looked into: give --revision, which get and list show")
	case t.given["retention"] && t.retention < time.Millisecond:
		return fail(exitUsage, "--retention must be 1ms or more")
	}
	rec, err := t.target(ctx)
	switch {
	case err != nil:
		return err
	case rec.damage != nil:
		return failure{rec.damage, exitUnreadable}
	case rec.State != idem.StateUnknown:
		return fail(exitSettled, "only an unknown outcome can be resolved, and this key's state is %v", rec.State)
	}
	res, keys, err := t.prepareResult(ctx, rec, verdict.state)
	if err != nil {
		return err
	}
	// The application's retention is not stored, but the hold is a multiple of it by default.
	retention := cmp.Or(t.retention, max(rec.LifeLeft, leastRetention))
	engine, err := t.engine(append(keys.options(), idem.WithRetention(retention))...)
	if err != nil {
		return err
	}
	if t.revision == "" {
		shown := rec.view().text()
		if verdict.state != idem.StateRetryable {
			proposed, err := rec.viewResult(res)
			if err != nil {
				return err
			}
			shown += "\nTo be stored:\n" + proposed.text()
		}
		if err := t.confirm(shown, verdict.consequence+"\nResolve it as "+t.verdict+"?", "--revision "+rec.Revision); err != nil {
			return err
		}
	}
	if err := engine.Resolve(ctx, rec.Status, res); err != nil {
		return changeError(err)
	}
	return t.print(changeView{StoreKey: rec.StoreKey, State: res.State.String(), LifeLeft: retention.Milliseconds(), Sealed: keys != nil})
}

func (t *tool) delete(ctx context.Context) error {
	rec, err := t.target(ctx)
	if err != nil {
		return err
	}
	if !t.yes {
		if err := t.confirm(rec.view().text(), "Without its record the key is new, and a retry will run the work again.\nDelete it?", "--yes"); err != nil {
			return err
		}
	}
	engine, err := t.engine()
	if err != nil {
		return err
	}
	if err := engine.Delete(ctx, rec.Status); err != nil {
		return changeError(err)
	}
	return t.print(changeView{StoreKey: rec.StoreKey, State: idem.StateNone.String()})
}

// target returns the record to change, unless it is in use or not the one that the operator saw.
func (t *tool) target(ctx context.Context) (record, error) {
	engine, err := t.connect(ctx)
	if err != nil {
		return record{}, err
	}
	switch rec, err := t.inspect(ctx, engine); {
	case err != nil:
		return rec, err
	case rec.State == idem.StateProcessing:
		return rec, fail(exitRunning, "attempt %d holds a lease with %s left: wait until it ends or lapses", rec.Attempt, timeLeft(rec.LeaseLeft.Milliseconds()))
	case t.revision != "" && !strings.EqualFold(t.revision, rec.Revision):
		return rec, changeError(idem.ErrChanged)
	default:
		return rec, nil
	}
}

func changeError(err error) error {
	switch {
	case errors.Is(err, idem.ErrChanged):
		return fmt.Errorf("%w, so nothing was done: look at it again with get", err)
	case errors.Is(err, idem.ErrStoreUnavailable):
		return fmt.Errorf("%w\nThe change may have been made or not: look with get", err)
	}
	return failure{err, exitUsage}
}

// confirm shows a record and asks a person. Instead is the flag that does without one.
func (t *tool) confirm(shown, question, instead string) error {
	fmt.Fprint(t.stderr, shown, "\n")
	if t.terminal {
		fmt.Fprint(t.stderr, question, " [y/N] ")
		answer, err := bufio.NewReader(t.stdin).ReadString('\n')
		if err == nil && slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
			return nil
		} else if err == nil {
			return fail(exitUnconfirmed, "nothing was changed")
		}
		fmt.Fprintln(t.stderr)
	}
	return fail(exitUnconfirmed, "nothing was changed, as there is no terminal to ask on: to go ahead, add %s", instead)
}

// A changeView is what a change has left under a key.
type changeView struct {
	StoreKey string `json:"store_key"`
	State    string `json:"state"`
	LifeLeft int64  `json:"life_left_ms"`
	Sealed   bool   `json:"sealed"`
}

func (v changeView) text() string {
	if v.LifeLeft == 0 {
		return printable(v.StoreKey) + " is deleted\n"
	}
	text := fmt.Sprintf("%s is now %s, and is kept for %s", printable(v.StoreKey), v.State, timeLeft(v.LifeLeft))
	if v.Sealed {
		text += " with its result sealed"
	}
	return text + "\n"
}
