package idemredis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/redis/go-redis/v9"

	"github.com/idemkit/idemkit/backend/internal/redisstore"
)

func newTransport(client redis.UniversalClient) (redisstore.Transport, error) {
	switch c := client.(type) {
	case *redis.Client:
		if c != nil {
			return single{punctual(c)}, nil
		}
	case *redis.ClusterClient:
		if c != nil {
			return &cluster{client: c, nodes: map[string]node{}}, nil
		}
	case nil:
	default:
		// A Ring or MultiDBClient moves keys between servers that share no data, and a
		// wrapper gives no way to keep WAIT on the connection of its write.
		return nil, fmt.Errorf("a %T cannot hold records safely: pass a *redis.Client or a *redis.ClusterClient", client)
	}
	return nil, errors.New("the client is nil")
}

// punctual returns a view of client, on the same connections, whose sockets time out with
// the context and not otherwise. The view has a copy of the options to itself.
func punctual(client *redis.Client) *redis.Client {
	view := client.WithTimeout(0)
	if options := view.Options(); options != client.Options() {
		options.ContextTimeoutEnabled = true
	}
	return view
}

// single reaches one primary, directly or through Sentinel.
type single struct{ client *redis.Client }

func (t single) Route(context.Context, string) (string, error) { return t.client.Options().Addr, nil }

func (single) Reroute(string) {}

func (t single) Punctual() bool { return t.client.Options().ContextTimeoutEnabled }

// FailsOver goes by the address that go-redis gives a client from NewFailoverClient.
func (t single) FailsOver() bool { return t.client.Options().Addr == "FailoverClient" }

func (t single) Nodes(context.Context) ([]string, error) {
	return []string{t.client.Options().Addr}, nil
}

func (t single) Open(_ context.Context, addr string, pinned bool) (redisstore.Conn, error) {
	if addr != t.client.Options().Addr {
		return nil, redisstore.ErrNotCluster
	}
	return open(t.client, pinned), nil
}

// A conn sends pipelines through a client's pool, or through one connection of it.
type conn struct {
	client *redis.Client
	pinned *redis.Conn
	owned  bool // whether client was made for this conn
	args   []any
	cmds   []redis.Cmder
	texts  []redis.StringCmd // backs most of cmds
}

var conns = sync.Pool{New: func() any { return new(conn) }}

func open(client *redis.Client, pinned bool) *conn {
	c := conns.Get().(*conn)
	if c.client = client; pinned {
		// A handshake writes to the options, and a Conn guards its client's with a lock of its
		// own. WithTimeout gives each a copy, so that two handshakes do not race.
		c.pinned = client.WithTimeout(0).Conn()
	}
	return c
}

// Release leaves a stale connection to go-redis, which drops it after a broken read or READONLY.
func (c *conn) Release(bool) {
	if c.pinned != nil {
		c.pinned.Close()
	}
	if c.owned {
		c.client.Close()
	}
	*c = conn{args: c.args, cmds: c.cmds, texts: c.texts}
	conns.Put(c)
}

// The first command of a pipeline is one of these, which keep go-redis from resending it
// unseen: a second delivery's "out of memory" would hide a first that may yet apply.
type (
	textOnce struct{ *redis.StringCmd }
	listOnce struct{ *redis.Cmd }
)

func (textOnce) NoRetry() bool { return true }
func (listOnce) NoRetry() bool { return true }

func (c *conn) Exec(ctx context.Context, commands []redisstore.Command) error {
	defer func() {
		clear(c.args)
		clear(c.cmds)
		clear(c.texts)
		c.args, c.cmds = c.args[:0], c.cmds[:0]
	}()
	c.texts = slices.Grow(c.texts[:0], len(commands))[:len(commands)]
	for i := range commands {
		command, first := &commands[i], len(c.args)
		c.args = append(c.args, name(command.Args[0]))
		for j := 1; j < len(command.Args); j++ {
			c.args = append(c.args, &command.Args[j]) // a pointer goes into an interface without a copy
		}
		args := c.args[first:len(c.args):len(c.args)]
		var cmd redis.Cmder
		switch list := command.Shape == redisstore.List; {
		case command.Shape == redisstore.Texts: // never the first
			cmd = redis.NewStringSliceCmd(ctx, args...)
		case list && i == 0:
			cmd = listOnce{redis.NewCmd(ctx, args...)}
		case list:
			cmd = redis.NewCmd(ctx, args...)
		case i == 0:
			cmd = textOnce{redis.NewStringCmd(ctx, args...)}
		default:
			c.texts[i] = *redis.NewStringCmd(ctx, args...)
			cmd = &c.texts[i]
		}
		c.cmds = append(c.cmds, cmd)
	}

	if err := c.send(ctx); err != nil {
		return err
	}
	for i, cmd := range c.cmds {
		r, err := result(cmd)
		if err != nil {
			return err
		}
		commands[i].Result = r
	}
	return nil
}

// send returns only the errors that the commands do not carry themselves.
func (c *conn) send(ctx context.Context) error {
	var via interface {
		Process(context.Context, redis.Cmder) error
		Pipeline() redis.Pipeliner
	} = c.client
	if c.pinned != nil {
		via = c.pinned
	}
	if len(c.cmds) == 1 { // a pipeline would slow a lone caller down
		c.cmds[0].SetErr(via.Process(ctx, c.cmds[0]))
		return nil
	}
	pipe := via.Pipeline()
	if err := pipe.BatchProcess(ctx, c.cmds...); err != nil {
		return err
	}
	// When a hook refuses the pipeline, its commands look as if the server had answered them.
	if _, err := pipe.Exec(ctx); err != nil && !causedBy(err, c.cmds) {
		return err
	}
	return nil
}

// name boxes the frequent command names without allocating. Hooks expect a string there.
func name(s string) any {
	switch s {
	case "SET":
		return "set"
	case "EVALSHA":
		return "evalsha"
	}
	return s
}

func causedBy(err error, cmds []redis.Cmder) bool {
	for _, cmd := range cmds {
		if own := cmd.Err(); own != nil {
			return errors.Is(err, own)
		}
	}
	return false
}

func result(cmd redis.Cmder) (redisstore.Result, error) {
	if err := cmd.Err(); err == redis.Nil { //nolint:errorlint // it is never wrapped, and this is the hot path
		return redisstore.Result{}, nil
	} else if err != nil {
		if refusal, ok := errors.AsType[redis.Error](err); ok {
			return redisstore.Result{Err: redisstore.ServerError(refusal.Error())}, nil
		}
		return redisstore.Result{}, err
	}
	if texts, ok := cmd.(*redis.StringSliceCmd); ok {
		items := make([]redisstore.Result, len(texts.Val()))
		for i, text := range texts.Val() {
			items[i].Text = unsafe.Slice(unsafe.StringData(text), len(text)) // as StringCmd.Bytes does: nothing else has them
		}
		return redisstore.Result{Items: items}, nil
	}
	if text, ok := cmd.(interface{ Bytes() ([]byte, error) }); ok {
		b, _ := text.Bytes()
		if b == nil {
			b = []byte{}
		}
		return redisstore.Result{Text: b}, nil
	}
	return convert(cmd.(interface{ Val() any }).Val()), nil
}

func convert(value any) (r redisstore.Result) {
	switch v := value.(type) {
	case string:
		r.Text = []byte(v)
	case int64:
		r.Int = v
	case []any:
		r.Items = make([]redisstore.Result, len(v))
		for i, item := range v {
			r.Items[i] = convert(item)
		}
	}
	return r
}
