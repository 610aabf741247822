package batch

import (
	"context"
	"time"
)

// An Op is a method of a store.
type Op uint8

// The methods of a store.
const (
	Get Op = iota
	PutIfAbsent
	Swap
	DeleteIfEqual
)

// A Request holds the arguments of a store's method.
type Request struct {
	Op         Op
	Key        string
	Old, Value []byte
	TTL        time.Duration
}

// A Reply holds the results of a store's method.
type Reply struct {
	Applied bool
	Current []byte // goes to the caller, so it must not point into the call's Old or Value
	Life    time.Duration
	Err     error
}

// A Call is one request on its way through a [Flush]. Old and Value are copies.
type Call struct {
	Request
	Reply
	Deadline time.Time // the caller's, or zero

	buf   []byte
	cost  int
	done  chan bool // gets false if the caller is roused, and true when the reply is ready
	alone [1]*Call

	// Guarded by Batcher.mu.
	ctx      context.Context // nil once the caller has left
	next     *Call
	worker   *worker
	answered bool
	asleep   bool // the caller watches done alone
}

const (
	callOverhead = 512
	maxKeptBuf   = 32 << 10
)

func (r *Request) size() int { return callOverhead + len(r.Key) + len(r.Old) + len(r.Value) }

func (c *Call) fill(ctx context.Context, req Request, cost int) {
	old, all := len(req.Old), len(req.Old)+len(req.Value)
	if cap(c.buf) < all {
		c.buf = make([]byte, 0, max(all, callOverhead))
	}
	buf := append(append(c.buf, req.Old...), req.Value...)
	c.Request = req
	c.Old, c.Value = buf[:old:old], buf[old:all:all]
	c.Deadline, _ = ctx.Deadline()
	c.ctx, c.cost = ctx, cost
}

func (c *Call) reset() {
	if cap(c.buf) > maxKeptBuf {
		c.buf = nil
	}
	*c = Call{buf: c.buf, done: c.done}
}
