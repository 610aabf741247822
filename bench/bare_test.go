package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/redis/go-redis/v9"

	"github.com/idemkit/idemkit/idem"
)

// A bare guard shows how fast any guard on a store could be. It hashes the raw body, claims
// and completes. It has no lease, deadline or checks, and stores only the response's body.
type bare struct {
	request, record bytes.Buffer
	reader          bytes.Reader
	held            response
}

var bares = sync.Pool{New: func() any { return new(bare) }}

// serve returns the body of the first response, which work makes.
func (b *bare) serve(store idem.Store, user, key string, request []byte, work func() []byte) ([]byte, error) {
	const claimSize = sha256.Size + 12
	var claim [claimSize]byte
	*(*[sha256.Size]byte)(claim[:]) = sha256.Sum256(request)
	rand.Read(claim[sha256.Size:])
	b.record.Reset()
	b.record.Write(claim[:])
	ctx, key := context.Background(), user+":"+key

	claimed, found, err := store.PutIfAbsent(ctx, key, b.record.Bytes(), 30*time.Second)
	if claimed {
		b.record.Write(work())
		found = b.record.Bytes()
		_, _, err = store.Swap(ctx, key, found[:claimSize], found, 24*time.Hour)
	}
	if err == nil && !bytes.HasPrefix(found, claim[:sha256.Size]) {
		err = idem.ErrKeyReused
	}
	if err != nil {
		return nil, err
	}
	return found[claimSize:], nil
}

func bareHTTP(open backend) subject {
	return func(s *setup) func() caller {
		store := open(s)
		return s.viaHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			b := bares.Get().(*bare)
			defer bares.Put(b)
			b.request.Reset()
			_, _ = b.request.ReadFrom(r.Body) // it is in memory
			body, err := b.serve(store, userOf(r), r.Header.Get(keyHeader), b.request.Bytes(), func() []byte {
				b.reader.Reset(b.request.Bytes())
				r.Body, b.held = io.NopCloser(&b.reader), response{header: w.Header(), body: b.held.body[:0]}
				s.ServeHTTP(&b.held, r)
				return b.held.body
			})
			if err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
			w.Header()["Content-Type"] = jsonType
			w.WriteHeader(http.StatusCreated)
			_, _ = w.Write(body)
		}), nil)
	}
}

func bareFiber(open backend) subject {
	return func(s *setup) func() caller {
		store := open(s)
		return s.fiberApp(func(c fiber.Ctx) error {
			b := bares.Get().(*bare)
			defer bares.Put(b)
			body, err := b.serve(store, fiberUser(c), c.Get(keyHeader), c.BodyRaw(), func() []byte {
				_ = c.Next() // the answer is checked
				return c.Response().Body()
			})
			c.Response().SetStatusCode(http.StatusCreated)
			c.Response().Header.SetContentType(contentType)
			c.Response().SetBody(body)
			return err
		})
	}
}

// A pipelined store sends plain's two commands, but shares round trips in the simplest way:
// each of two goroutines yields once, empties a queue and sends one pipeline.
type pipelined struct {
	idem.Store // a bare guard needs no other method
	queue      chan *queued
}

type queued struct {
	cmd  redis.Cmder
	done chan struct{}
}

var spareQueued = sync.Pool{New: func() any { return &queued{done: make(chan struct{}, 1)} }}

func onPipelines(s *setup) idem.Store {
	client, store := s.redisClient(), pipelined{queue: make(chan *queued, s.callers)}
	must(compareAndSet.Load(s.Context(), client).Result())(s)
	s.Cleanup(func() { close(store.queue) })
	for range 2 {
		go store.flush(client)
	}
	return store
}

func (p pipelined) flush(client *redis.Client) {
	var batch []*queued
	for next := range p.queue {
		runtime.Gosched()
		pipe := client.Pipeline()
		for batch = batch[:0]; next != nil; {
			batch = append(batch, next)
			_ = pipe.Process(context.Background(), next.cmd)
			select {
			case next = <-p.queue:
			default:
				next = nil
			}
		}
		_, _ = pipe.Exec(context.Background()) // each command has its own error
		for _, q := range batch {
			q.done <- struct{}{}
		}
	}
}

func (p pipelined) send(cmd redis.Cmder) {
	q := spareQueued.Get().(*queued)
	defer spareQueued.Put(q)
	q.cmd = cmd
	p.queue <- q
	<-q.done
}

func (p pipelined) PutIfAbsent(ctx context.Context, key string, value []byte, ttl time.Duration) (applied bool, current []byte, err error) {
	cmd := redis.NewStringCmd(ctx, "set", key, value, "nx", "get", "px", ttl.Milliseconds())
	p.send(cmd)
	if current, err = cmd.Bytes(); errors.Is(err, redis.Nil) {
		return true, nil, nil
	}
	return false, current, err
}

func (p pipelined) Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (applied bool, current []byte, err error) {
	cmd := redis.NewBoolCmd(ctx, "evalsha", compareAndSet.Hash(), 1, key, old, value, ttl.Milliseconds())
	p.send(cmd)
	return cmd.Val(), nil, cmd.Err()
}
