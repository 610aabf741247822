package idemrueidis

import (
	"context"
	"sync"

	"github.com/redis/rueidis"

	"github.com/idemkit/idemkit/backend/internal/redisstore"
)

// single reaches one primary, directly or through Sentinel.
type single struct{ client rueidis.Client }

const primary = "primary"

func (single) Route(context.Context, string) (string, error) { return primary, nil }

func (single) Reroute(string) {}

func (single) Punctual() bool { return true }

func (t single) FailsOver() bool { return t.client.Mode() == rueidis.ClientModeSentinel }

func (single) Nodes(context.Context) ([]string, error) { return []string{primary}, nil }

func (t single) Open(_ context.Context, addr string, pinned bool) (redisstore.Conn, error) {
	if addr != primary {
		return nil, redisstore.ErrNotCluster
	}
	return open(t.client, pinned), nil
}

// A conn borrows from the pool for blocking commands: one connection if it is pinned, else
// one for each pipeline. There a timeout or a WAIT does no harm to the client's other users,
// and ConnLifetime does not renew the connection halfway. No command is marked as read-only,
// so rueidis neither retries it nor has reason to send it to a replica.
type conn struct {
	client  rueidis.CoreClient
	release func() // nil unless pinned
	cmds    []rueidis.Completed
}

var conns = sync.Pool{New: func() any { return new(conn) }}

func open(client rueidis.Client, pinned bool) *conn {
	c := conns.Get().(*conn)
	if c.client = client; pinned {
		c.client, c.release = client.Dedicate()
	}
	return c
}

func (c *conn) Release(stale bool) {
	switch {
	case c.release == nil:
	case stale:
		go c.client.Close() // it lingers on a silent server
	default:
		c.release()
	}
	*c = conn{cmds: c.cmds}
	conns.Put(c)
}

func (c *conn) Exec(ctx context.Context, commands []redisstore.Command) error {
	for i := range commands {
		c.cmds = append(c.cmds, c.client.B().Arbitrary(commands[i].Args...).Blocking())
	}
	for i, answer := range c.client.DoMulti(ctx, c.cmds...) {
		if err := answer.NonRedisError(); err != nil {
			c.cmds = nil // rueidis may still be sending them
			return err
		}
		message, _ := answer.ToMessage()
		commands[i].Result = convert(&message)
	}
	clear(c.cmds)
	c.cmds = c.cmds[:0]
	return nil
}

func convert(m *rueidis.RedisMessage) (r redisstore.Result) {
	switch {
	case m.IsNil():
	case m.IsInt64():
		r.Int, _ = m.ToInt64()
	case m.IsArray():
		items, _ := m.ToArray()
		r.Items = make([]redisstore.Result, len(items))
		for i := range items {
			r.Items[i] = convert(&items[i])
		}
	default:
		var err error
		if r.Text, err = m.AsBytes(); err != nil {
			r.Err = redisstore.ServerError(err.Error())
		} else if r.Text == nil {
			r.Text = []byte{}
		}
	}
	return r
}
