package main

import (
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/netip"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	idempostgres "github.com/idemkit/idemkit/backend/postgres"
	idemredis "github.com/idemkit/idemkit/backend/redis"
	idemrueidis "github.com/idemkit/idemkit/backend/rueidis"
	"github.com/idemkit/idemkit/e2e/faults/app"
	"github.com/idemkit/idemkit/idem"
)

// connect returns the engine's store, and the one for DoTx if there is to be one.
func connect(config app.Config) (store idem.Store, inner *idempostgres.Store) {
	if config.Postgres != "" {
		inner = persist(config, openPostgres)
	}
	switch config.Client {
	case app.GoRedis:
		return persist(config, openGoRedis), inner
	case app.Rueidis:
		return persist(config, openRueidis), inner
	}
	return inner, nil
}

// persist stands in for a supervisor, as a server often starts in the middle of a fault.
func persist[S any](config app.Config, open func(context.Context, app.Config) (S, error)) S {
	for {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		store, err := open(ctx, config)
		cancel()
		if err == nil {
			return store
		}
		log.Print(err)
		time.Sleep(200 * time.Millisecond)
	}
}

func openPostgres(ctx context.Context, config app.Config) (*idempostgres.Store, error) {
	pool, err := pgxpool.New(context.Background(), config.Postgres)
	if err != nil {
		return nil, err
	}
	store, err := idempostgres.New(ctx, pool)
	if err != nil {
		go pool.Close() // it waits for connections that may be silent
	}
	return store, err
}

func openGoRedis(ctx context.Context, config app.Config) (*idemredis.Store, error) {
	client := redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs: config.Redis, MasterName: config.Master,
		Dialer: func(ctx context.Context, _, addr string) (net.Conn, error) {
			return dial(ctx, new(net.Dialer), config, addr)
		},
	})
	store, err := idemredis.New(ctx, client)
	if err != nil {
		client.Close()
	}
	return store, err
}

func openRueidis(ctx context.Context, config app.Config) (*idemrueidis.Store, error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: config.Redis, Sentinel: rueidis.SentinelOption{MasterSet: config.Master},
		DialCtxFn: func(ctx context.Context, addr string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
			return dial(ctx, dialer, config, addr)
		},
	})
	if err != nil {
		return nil, err
	}
	store, err := idemrueidis.New(ctx, client)
	if err != nil {
		client.Close()
	}
	return store, err
}

// dial takes the detour here, since sentinels and cluster nodes give out real addresses.
func dial(ctx context.Context, dialer *net.Dialer, config app.Config, addr string) (net.Conn, error) {
	proxy, ok := config.Detours[addr]
	if !ok {
		return dialer.DialContext(ctx, "tcp", addr)
	}
	conn, err := dialer.DialContext(ctx, "tcp", proxy)
	if err != nil {
		return nil, err
	}
	return detour{conn.(*net.TCPConn), net.TCPAddrFromAddrPort(netip.MustParseAddrPort(addr))}, nil
}

// A detour hides its proxy, because go-redis goes by the peer's address when it drops the
// connections to an old primary.
type detour struct {
	*net.TCPConn
	peer net.Addr
}

func (d detour) RemoteAddr() net.Addr { return d.peer }
