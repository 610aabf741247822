package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/idemkit/idemkit/idem"
)

var states = []idem.State{idem.StateUnknown, idem.StateProcessing, idem.StateSuccess, idem.StateRetryable, idem.StateFinal, idem.StateIssued}

func stateNames() string {
	var names []string
	for _, state := range states {
		names = append(names, state.String())
	}
	return strings.Join(names, ", ")
}

// The widths are fixed and the key comes last, so that a row need not wait for the others.
const rowFormat = "%-16s  %-7s  %-7s  %-11s  %-16s  %s\n"

// A row is a record as list shows it.
type row struct {
	recordView
	first bool
}

func (r row) text() string {
	text := fmt.Sprintf(rowFormat, r.State, strconv.Itoa(r.Attempt), timeLeft(r.LeaseLeft), timeLeft(r.LifeLeft), r.Revision, printable(r.StoreKey))
	if r.first {
		return fmt.Sprintf(rowFormat, "STATE", "ATTEMPT", "LEASE", "LIFE", "REVISION", "STORE KEY") + text
	}
	return text
}

func (t *tool) list(ctx context.Context) error {
	filter := idem.Filter{Kind: t.id.Kind, Operation: t.id.Operation}
	for _, state := range states {
		if strings.EqualFold(t.state, state.String()) {
			filter.State = state
		}
	}
	if t.state != "" && filter.State == idem.StateNone {
		return fail(exitUsage, "--state must be one of %s", stateNames())
	}
	engine, err := t.connect(ctx)
	if err != nil {
		return err
	}
	var rows, damaged int
	for status, err := range engine.List(ctx, filter) {
		rec, err := recordOf(status, err)
		if err != nil {
			return fmt.Errorf("the list is incomplete: %w", err)
		}
		if err := t.print(row{rec.view(), rows == 0}); err != nil {
			return err
		}
		if rows++; rec.damage != nil {
			damaged++
		}
	}
	if damaged > 0 {
		return fail(exitUnreadable, "%d of the records cannot be read; get says why", damaged)
	}
	if rows == 0 && !t.json {
		t.note(fmt.Sprintf("no record matches under the prefix %q", t.prefix))
	}
	return nil
}
