package check

import (
	"slices"

	"github.com/idemkit/idemkit/e2e/faults/ledger"
)

// checkSettled checks the last answer to each of the key's bodies. One of them owns the key, and
// gets its result or is told that the outcome is unknown. The others are refused.
func (k *key) checkSettled() {
	last := map[int]*ledger.Event{}
	for _, reply := range k.replies {
		if reply.Audit || last[reply.Variant] == nil {
			last[reply.Variant] = reply
		}
	}
	var owners []*ledger.Event
	for variant, reply := range last {
		if !reply.Audit {
			k.violate(Settles, "body %d got no last answer", variant)
			return
		}
		if reply.Code != reused {
			owners = append(owners, reply)
		}
	}
	if len(owners) != 1 {
		k.violate(Settles, "%d of its %d bodies own the key", len(owners), len(last))
		return
	}

	switch reply := owners[0]; {
	case reply.Code == unknown:
		k.Unknown++
		if k.defence == Double {
			k.violate(ExactlyOnce, "the outcome stays unknown")
		} else if !k.orphaned(reply) {
			k.violate(Settles, "the outcome stays unknown, though the record's writer was not killed")
		}
	case k.rightlyNotKept(reply):
	case !slices.ContainsFunc(k.attempts, func(a *attempt) bool { return a.done() && a.end.Body == reply.Body }):
		k.violate(Settles, "the last answer is %d %s%s", reply.Status, reply.Code, reply.Body)
	}
}

// orphaned reports whether the record that reply was based on came from a process that was killed.
// Nothing else excuses an unknown outcome: a process that lives must store its outcome in the end.
func (k *key) orphaned(reply *ledger.Event) bool {
	var record uint64
	for _, c := range k.calls {
		if c.Request == reply.Request && c.ret != nil {
			record = c.ret.Current
		}
	}
	return record != 0 && slices.ContainsFunc(k.calls, func(c *call) bool { return c.Value == record && k.death(c.Event) != never })
}
