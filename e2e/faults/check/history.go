package check

import (
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/idemkit/idemkit/e2e/faults/ledger"
)

// A call is one call of the store. Without a return, it may take effect at any later time, or never.
type call struct {
	*ledger.Event
	ret *ledger.Event
}

// acknowledged reports whether c is a write that the store vouched for. Finding its own value
// counts: the write was delivered twice.
func (c *call) acknowledged() bool {
	return c.Value != 0 && c.ret != nil && (c.ret.Applied || c.ret.Current == c.Value)
}

func (c *call) ends() time.Duration {
	if c.ret == nil {
		return never
	}
	return c.ret.At
}

// A step is an operation on the model of one key, whose state is the hash of its value.
type step struct {
	verb       verb
	old, value uint64
}

type verb int

const (
	see       verb = iota // the key holds value
	swap                  // it holds old, and then value
	maybeSwap             // a delivery that nobody heard back from: it may swap, if the key holds old
	flush
	impossible
)

var register = (&porcupine.NondeterministicModel{
	Init: func() []any { return []any{uint64(0)} },
	Step: func(state, input, _ any) []any {
		held, s := state.(uint64), input.(step)
		switch {
		case s.verb == maybeSwap && held == s.old:
			return []any{held, s.value}
		case s.verb == maybeSwap, s.verb == see && held == s.value:
			return []any{held}
		case s.verb == swap && held == s.old, s.verb == flush:
			return []any{s.value}
		}
		return nil
	},
}).ToModel()

func (k *key) checkHistory() {
	linearizable := func(excused func(*call) bool) bool {
		return porcupine.CheckOperationsTimeout(register, k.history(excused), time.Minute) == porcupine.Ok
	}
	switch {
	case len(k.calls) == 0, linearizable(func(*call) bool { return false }):
	case linearizable(k.excusedByFailover):
		k.Excused++
	default:
		k.violate(Linearizable, "no order of the calls explains their results")
	}
}

// history translates the key's calls. It leaves out what the excused ones saw.
func (k *key) history(excused func(*call) bool) []porcupine.Operation {
	var ops []porcupine.Operation
	add := func(s step, from, to time.Duration) {
		ops = append(ops, porcupine.Operation{Input: s, Call: int64(from), Return: int64(to)})
	}
	seen := map[uint64]bool{}
	for _, c := range k.calls {
		if seen[c.Old] = true; c.ret != nil {
			seen[c.ret.Current] = true
		}
	}
	for _, c := range k.calls {
		switch {
		case c.acknowledged():
			add(step{swap, c.Old, c.Value}, c.At, c.ends())
		case c.ret == nil:
		case c.Value != 0 && c.ret.Current == c.Old: // refused, though nothing was in its way
			add(step{verb: impossible}, c.At, c.ends())
		case !excused(c):
			add(step{verb: see, value: c.ret.Current}, c.At, c.ends())
		}

		// Values are unique, so a write that nobody saw explains nothing, and would only slow the search.
		if c.Value == 0 || !seen[c.Value] {
			continue
		}
		// A write that was refused may have been sent twice, and overwritten in between.
		if !c.acknowledged() {
			add(step{maybeSwap, c.Old, c.Value}, c.At, c.ends())
		}
		// Only a flush brings an old state back, and so lets both deliveries of a write apply.
		if slices.ContainsFunc(k.flushes, func(f *ledger.Event) bool { return c.At <= f.At && f.Since <= c.ends() }) {
			add(step{maybeSwap, c.Old, c.Value}, c.At, c.ends())
		}
	}
	for _, f := range k.flushes {
		if f.At >= k.calls[0].At {
			add(step{verb: flush}, f.Since, f.At)
		}
	}
	return ops
}

// excusedByFailover reports whether what read saw is one of the two things that a replicated
// store may show outside any order. An acknowledged write is never excused, nor is the loss of one.
func (k *key) excusedByFailover(read *call) bool {
	i := slices.IndexFunc(k.calls, func(w *call) bool { return w.Value == read.ret.Current && w.At <= read.ends() })
	return slices.ContainsFunc(k.failovers, func(f *ledger.Event) bool {
		switch {
		case read.At > f.At:
			return false
		case read.ends() >= f.Woke:
			// Until the old primary learns that it is deposed, it answers from what it has.
			return read.ret.Current == 0 || i >= 0
		default:
			// A write can be seen on the primary, and be lost with it, before it is acknowledged.
			return read.ret.Current != 0 && i >= 0 && (!k.calls[i].acknowledged() || k.calls[i].ends() >= f.Since)
		}
	})
}
