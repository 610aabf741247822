package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemkit/idemkit/e2e/faults/ledger"
	"github.com/idemkit/idemkit/internal/testserver"
)

type topology string

const (
	standalone topology = "standalone"
	sentinel   topology = "sentinel"
	cluster    topology = "cluster"
)

// A redisGroup is a Redis of any topology. Where it is replicated, each primary has one replica.
type redisGroup struct {
	t        *testing.T
	topology topology
	nodes    []*testserver.Redis
	watch    *testserver.Sentinel
}

// The file is written before each reply. No fault here cuts the power, so it need not be synced.
var persistent = []string{"--appendonly", "yes", "--appendfsync", "no"}

// A group fails over only while the schedule wants it to, and not because the machine is busy:
// the history check must know of every failover.
const (
	jumpy  = time.Second
	steady = 20 * time.Second
)

func (r *run) startRedis() {
	g := &redisGroup{t: r.t, topology: r.topology}
	switch r.topology {
	case standalone:
		g.nodes = append(g.nodes, testserver.StartRedis(r.t, testserver.Debian, persistent...))
		r.config.Redis = []string{g.nodes[0].Addr}
	case sentinel:
		g.watch = testserver.StartSentinel(r.t, testserver.Debian, 1, persistent...)
		g.nodes, r.config.Redis, r.config.Master = g.watch.Nodes, g.watch.Addrs(), testserver.SentinelMaster
	case cluster:
		c := testserver.StartCluster(r.t, testserver.Debian, 1, persistent...)
		g.nodes, r.config.Redis = c.Nodes, c.Addrs()
	}
	g.failOverAfter(steady, nil)
	g.awaitHealth()
	r.redis, r.config.Detours = g, map[string]string{}
	var proxies []*testserver.Proxy
	for _, node := range g.nodes {
		proxy := testserver.StartProxy(r.t, node.Addr)
		proxies, r.config.Detours[node.Addr] = append(proxies, proxy), proxy.Addr
	}
	r.links = append(r.links, proxies)
}

func (g *redisGroup) failOverAfter(silence time.Duration, down *testserver.Redis) {
	switch g.topology {
	case sentinel:
		for _, s := range g.watch.Sentinels {
			s.Do("SENTINEL", "SET", testserver.SentinelMaster, "down-after-milliseconds", silence.Milliseconds())
		}
	case cluster:
		for _, node := range g.nodes {
			if node != down {
				node.Do("CONFIG", "SET", "cluster-node-timeout", 2*silence.Milliseconds())
			}
		}
	}
}

// primaries asks nothing of down, which may be frozen.
func (g *redisGroup) primaries(down *testserver.Redis) []*testserver.Redis {
	return slices.DeleteFunc(slices.Clone(g.nodes), func(n *testserver.Redis) bool { return n == down || n.Info("role") != "master" })
}

func (g *redisGroup) shards() int { return (len(g.nodes) + 1) / 2 }

// awaitPrimaries returns the primaries once each shard has one.
func (g *redisGroup) awaitPrimaries(down *testserver.Redis) (primaries []*testserver.Redis) {
	testserver.Await(g.t, "each shard to have one primary", func() error {
		if primaries = g.primaries(down); len(primaries) != g.shards() {
			time.Sleep(100 * time.Millisecond) // INFO is not free
			return fmt.Errorf("there are %d", len(primaries))
		}
		return nil
	})
	return primaries
}

func (g *redisGroup) anyPrimary(rng *rand.Rand) *testserver.Redis {
	return g.awaitPrimaries(nil)[rng.IntN(g.shards())]
}

// awaitHealth waits until the group could lose any node and keep what it has acknowledged.
func (g *redisGroup) awaitHealth() {
	g.awaitPrimaries(nil)
	for _, node := range g.nodes {
		testserver.Await(g.t, node.Addr+" to be healthy", func() error {
			info, err := node.Admin.Info(g.t.Context(), "replication", "persistence").Result()
			has := func(text string) bool { return strings.Contains(info, text) }
			if g.topology == cluster {
				info += node.Admin.ClusterInfo(g.t.Context()).Val() + node.Admin.ClusterNodes(g.t.Context()).Val()
			}
			switch {
			case err != nil:
				return err
			case !has("aof_enabled:1") || !has("aof_rewrite_in_progress:0") || !has("aof_rewrite_scheduled:0"),
				g.topology != standalone && !has("state=online") && !has("master_link_status:up"),
				g.topology == cluster && (!has("cluster_state:ok") || has(",fail") || strings.Count(info, "slave ") != g.shards()):
				return fmt.Errorf("it says:\n%s", info)
			}
			return nil
		})
	}
}

func (r *run) startPostgres() {
	// As with Redis, what the kernel has been given survives the death of a process.
	r.postgres = testserver.StartPostgres(r.t, "fsync=off")
	r.database = r.postgres.Database(r.t)
	proxy := testserver.StartProxy(r.t, r.postgres.Addr)
	r.links = append(r.links, []*testserver.Proxy{proxy})
	r.config.Postgres = strings.Replace(r.database, r.postgres.Addr, proxy.Addr, 1) + "&connect_timeout=3&pool_max_conns=4"
	if r.client != "" {
		r.config.Postgres = strings.Replace(r.config.Postgres, "conns=4", "conns=20", 1) // work holds a connection
		r.sql(func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, "CREATE TABLE effects (event text)")
			return err
		})
	}
}

func (r *run) sql(use func(context.Context, *pgx.Conn) error) {
	ctx := r.t.Context()
	conn, err := pgx.Connect(ctx, r.database)
	r.must(err)
	defer conn.Close(ctx)
	r.must(use(ctx, conn))
}

// committedEffects returns the rows that the double defence has for effects.
func (r *run) committedEffects() (effects []*ledger.Event) {
	r.sql(func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, "SELECT event FROM effects")
		var line []byte
		_, err := pgx.ForEachRow(rows, []any{&line}, func() error {
			effects = append(effects, new(ledger.Event))
			return json.Unmarshal(line, effects[len(effects)-1])
		})
		return err
	})
	return effects
}
