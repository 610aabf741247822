package redisstore

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"
	"unsafe"

	"github.com/idemkit/idemkit/backend/internal/batch"
	"github.com/idemkit/idemkit/idem"
)

// An exchange turns one batch into commands, and their results into replies. Nearly always
// that takes one pipeline. What a plain command cannot settle goes to a script in a second,
// and what a script that the server has forgotten cannot, to its source in a third.
type exchange struct {
	lane   *lane
	asking bool

	todo, next []step
	commands   []Command
	senders    []sender // for each command
	args       []string // backs the commands' arguments
	members    []*batch.Call
	reads      []*batch.Call // the claims that expect to find their keys taken
	troubled   bool          // whether the server has refused a command

	written []*batch.Call // those whose reply holds only once the replicas have it
	stale   bool          // whether the connection should be given up

	lives [2]life
}

// A way is how a call is sent. Each is the fallback of the one before.
type way uint8

const (
	plainCommand way = iota
	scriptByHash
	scriptBySource
)

type step struct {
	call *batch.Call
	way  way
}

// A sender says whose command this is: no one's, or the calls that share it.
type sender struct {
	calls []*batch.Call
	way   way
}

type life struct {
	ttl  time.Duration
	text string
}

func (x *exchange) begin(l *lane, calls []*batch.Call, asking bool) {
	x.lane, x.asking, x.stale, x.troubled = l, asking, false, false
	flooded, probed := l.flooded(), false
	for _, c := range calls {
		if c.Op == batch.PutIfAbsent && probed {
			x.reads = append(x.reads, c)
			continue
		}
		probed = probed || flooded && c.Op == batch.PutIfAbsent
		x.todo = append(x.todo, l.firstStep(c))
	}
}

func (l *lane) firstStep(c *batch.Call) step {
	if l.lacks[c.Op].Load() {
		return step{c, scriptByHash}
	}
	return step{c, plainCommand}
}

func (x *exchange) end() {
	x.resetPipeline()
	x.lane, x.todo, x.next, x.written = nil, emptied(x.todo), emptied(x.next), emptied(x.written)
	exchanges.Put(x)
}

func (x *exchange) resetPipeline() {
	x.commands, x.senders, x.args, x.members = emptied(x.commands), emptied(x.senders), emptied(x.args), emptied(x.members)
	x.reads = emptied(x.reads)
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// run settles every call. If it is given a closing command, it ends each pipeline with that,
// or only the first if once is set. It returns the last result, and whether that is of the
// last pipeline and so follows every write.
func (x *exchange) run(ctx context.Context, conn Conn, closing Command, once bool) (_ Result, last bool, _ error) {
	for len(x.todo) > 0 {
		x.encode()
		read := x.addRead()
		if last = closing.Args != nil; last {
			x.add(sender{}, closing.Shape, closing.Args...)
		}
		if err := conn.Exec(ctx, x.commands); err != nil {
			return Result{}, false, err
		}
		for i, from := range x.senders {
			if from.calls != nil {
				x.decode(from, &x.commands[i].Result)
			}
		}
		x.decodeRead(read)
		if last {
			closing.Result = x.commands[len(x.commands)-1].Result
		}
		if once {
			closing.Args = nil
		}
		x.resetPipeline()
		x.todo, x.next = x.next, emptied(x.todo)
	}
	return closing.Result, last, nil
}

// sharedReads bounds the keys of one read script, which holds all their values at once. Writes
// are bounded by the bytes of their batch.
const sharedReads = 32

// encode builds the commands for x.todo. The calls of a batch are concurrent, so any order will do.
func (x *exchange) encode() {
	share := x.lane.oneSlot.Load()
	for i, s := range x.todo {
		c := s.call
		if c == nil {
			continue
		}
		first := len(x.members)
		x.members = append(x.members, c)
		from := sender{x.members[first:], s.way}
		switch {
		case s.way != plainCommand:
			// Starting a script costs the server more than the work in it.
			for j := i + 1; share && j < len(x.todo) && (c.Op != batch.Get || len(x.members)-first < sharedReads); j++ {
				if other := &x.todo[j]; other.call != nil && other.way == s.way && mode(other.call) == mode(c) {
					x.members, other.call = append(x.members, other.call), nil
				}
			}
			x.addScript(sender{x.members[first:], s.way})
		case c.Op == batch.PutIfAbsent:
			x.add(from, Text, "SET", c.Key, view(c.Value), "NX", "GET", "PX", x.millis(c))
		case c.Op == batch.Swap:
			x.add(from, Text, "SET", c.Key, view(c.Value), "IFEQ", view(c.Old), "GET", "PX", x.millis(c))
		case x.lane.valkey.Load():
			x.add(from, List, "DELIFEQ", c.Key, view(c.Old))
		default:
			x.add(from, List, "DELEX", c.Key, "IFEQ", view(c.Old))
		}
	}
}

func mode(c *batch.Call) string {
	switch {
	case c.Op == batch.Get:
		return modeRead
	case c.Op == batch.PutIfAbsent:
		return modePut
	case len(c.Value) <= idem.SmallValue:
		return modeSmall
	}
	return modeSwap
}

func (x *exchange) add(from sender, shape Shape, args ...string) {
	if x.asking && from.calls != nil {
		x.add(sender{}, Text, "ASKING")
	}
	first := len(x.args)
	x.args = append(x.args, args...)
	x.commands = append(x.commands, Command{Args: x.args[first:], Shape: shape})
	x.senders = append(x.senders, from)
}

func (x *exchange) addScript(from sender) {
	s := writeScript
	if mode(from.calls[0]) == modeRead {
		s = readScript
	}
	name, body := "EVALSHA", s.sha
	if from.way == scriptBySource {
		name, body = "EVAL", s.source
	}
	x.add(from, List, name, body, strconv.Itoa(len(from.calls)))
	first := len(x.args) - 3
	for _, c := range from.calls {
		x.args = append(x.args, c.Key)
	}
	if s == writeScript {
		x.args = append(x.args, mode(from.calls[0]))
		for _, c := range from.calls {
			x.args = append(x.args, view(c.Old), view(c.Value), x.millis(c))
		}
	}
	x.commands[len(x.commands)-1].Args = x.args[first:]
}

// view spares a copy of bytes that the batcher keeps unchanged for as long as a client may use them.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// millis spells c's ttl. Claims tend to share one and completions another, so both are kept.
func (x *exchange) millis(c *batch.Call) string {
	kept := &x.lives[c.Op%2]
	if kept.text == "" || kept.ttl != c.TTL {
		*kept = life{c.TTL, strconv.FormatInt(c.TTL.Milliseconds(), 10)}
	}
	return kept.text
}

func (x *exchange) decode(from sender, r *Result) {
	c := from.calls[0]
	switch {
	case r.Err != "":
		x.refused(from, r.Err)
	case from.way == plainCommand:
		x.decodePlain(c, r)
	case len(r.Items) != len(from.calls):
		x.refused(from, ServerError(fmt.Sprintf("a script gave %d answers for %d keys", len(r.Items), len(from.calls))))
	default:
		for i, c := range from.calls {
			x.decodeScripted(c, &r.Items[i])
		}
	}
}

// remaining converts a PTTL, which is negative if someone has removed the key's expiry.
func remaining(pttl int64) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	if pttl < 0 {
		return century
	}
	return time.Duration(max(pttl, 1)) * time.Millisecond
}

func (x *exchange) decodePlain(c *batch.Call, r *Result) {
	switch {
	case c.Op == batch.PutIfAbsent && r.Text == nil,
		c.Op == batch.Swap && r.Text != nil && bytes.Equal(r.Text, c.Old),
		c.Op == batch.DeleteIfEqual && r.Int == 1:
		c.Applied, x.written = true, append(x.written, c)
	case c.Op == batch.DeleteIfEqual, vouchesFor(c, r.Text):
		// The script says what was in the way, and touches it if the replicas must acknowledge it.
		x.next = append(x.next, step{c, scriptByHash})
	default:
		c.Current = r.Text
	}
}

// vouchesFor reports whether c's caller will rely on current, the value in c's way, being durable.
func vouchesFor(c *batch.Call, current []byte) bool {
	return current != nil && (c.Op == batch.Swap || bytes.Equal(current, c.Value))
}

func (x *exchange) decodeScripted(c *batch.Call, r *Result) {
	switch r.Int {
	case codeApplied:
		c.Applied, x.written = true, append(x.written, c)
	case codeFull:
		c.Err = idem.ErrStoreFull
	case codeForeign:
		c.Err = ServerError("WRONGTYPE the key holds something other than a string")
	default:
		if len(r.Items) == 2 {
			c.Current, c.Life = r.Items[0].Text, remaining(r.Items[1].Int)
		} else if c.Current = r.Text; vouchesFor(c, r.Text) {
			x.written = append(x.written, c)
		}
	}
}

// refused sends the calls of a refused command another way, or fails them if there is none.
func (x *exchange) refused(from sender, err ServerError) {
	x.troubled = true
	retry, way := true, from.way+1
	switch {
	case from.way == plainCommand && err.unsupported():
		x.lane.lacks[from.calls[0].Op].Store(true)
	case from.way == plainCommand && err.is("OOM", "NOREPLICAS", "MISCONF"):
		// The server refuses the command unseen, but the script can still answer for a key that exists.
	case from.way == scriptByHash && err.is("NOSCRIPT"):
	case len(from.calls) > 1 && err.is("CROSSSLOT"):
		x.lane.oneSlot.Store(false)
		way = from.way
	default:
		retry = false
		x.stale = x.stale || err.is("READONLY", "REDIRECT") // the name may lead to the new primary by now
	}
	for _, c := range from.calls {
		if retry {
			x.next = append(x.next, step{c, way})
		} else {
			c.Err = err
		}
	}
}
