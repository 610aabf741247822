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

func (single) Nodes(context.Context) ([]string, error) { return []string{primary}, nil }

func (t single) Open(_ context.Context, addr string, _ bool) (redisstore.Conn, error) {
	if addr != primary {
		return nil, redisstore.ErrNotCluster
	}
	return open(t.client), nil
}

// A conn is always a dedicated connection. That goes to the primary whatever SendToReplicas
// says, is not renewed halfway by ConnLifetime, and can time out or WAIT without harm to
// the commands of the client's other users.
type conn struct {
	client  rueidis.DedicatedClient
	release func()
	cmds    []rueidis.Completed
}

var conns = sync.Pool{New: func() any { return new(conn) }}

func open(client rueidis.Client) *conn {
	c := conns.Get().(*conn)
	c.client, c.release = client.Dedicate()
	return c
}

func (c *conn) Release(stale bool) {
	if stale {
		go c.client.Close() // it lingers on a silent server
	} else {
		c.release()
	}
	*c = conn{cmds: c.cmds}
	conns.Put(c)
}

func (c *conn) Exec(ctx context.Context, commands []redisstore.Command) error {
	for i := range commands {
		c.cmds = append(c.cmds, c.client.B().Arbitrary(commands[i].Args...).Build())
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
