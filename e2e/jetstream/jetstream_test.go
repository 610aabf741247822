// Package jetstream_test runs consumers against a real broker that delivers every message more
// than once.
package jetstream_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	idemredis "github.com/idemkit/idemkit/backend/redis"
	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/internal/testserver"
)

const messages = 1000

// A message's number decides why the broker delivers it again.
const (
	ackLost   = iota // the work is done, and the broker is not told
	outlasts         // the work runs until the broker's next delivery has met it
	failsOnce        // the first attempt reports an error
	causes
)

// A tally is what became of one message.
type tally struct {
	applied, redelivered, replayed, failed, overlapped atomic.Int32
	met                                                chan struct{} // closed at the first overlap
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func startBroker(t *testing.T) (url string) {
	broker := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
	}))(t)
	broker.Start()
	t.Cleanup(func() { broker.Shutdown(); broker.WaitForShutdown() })
	if !broker.ReadyForConnections(time.Minute) {
		t.Fatal("the broker did not start")
	}
	return broker.ClientURL()
}

func connect(t *testing.T, url string) jetstream.JetStream {
	conn := must(nats.Connect(url, nats.Timeout(time.Minute)))(t)
	t.Cleanup(conn.Close)
	return must(jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute)))(t)
}

func handle(t *testing.T, engine *idem.Engine, msg jetstream.Msg, tallies []tally) error {
	meta, metaErr := msg.Metadata()
	n, err := strconv.Atoi(string(msg.Data()))
	if err := errors.Join(metaErr, err); err != nil {
		return err
	}
	tally, ran := &tallies[n], false
	if meta.NumDelivered > 1 {
		tally.redelivered.Add(1)
	}

	request := idem.Request{Operation: "credit", Key: msg.Headers().Get(jetstream.MsgIDHeader), Payload: msg.Data()}
	result, err := idem.Do(t.Context(), engine, request, func(ctx context.Context) (int, error) {
		ran = true
		switch {
		case n%causes == failsOnce && tally.failed.CompareAndSwap(0, 1):
			return 0, errors.New("the database is busy")
		case n%causes == outlasts:
			select {
			case <-tally.met:
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
		tally.applied.Add(1)
		return n, nil
	})

	switch idem.DispositionOf(err) {
	case idem.Ack:
		if result != n || tally.applied.Load() == 0 {
			return fmt.Errorf("message %d is acknowledged with the result %d after %d effects", n, result, tally.applied.Load())
		}
		if !ran {
			tally.replayed.Add(1)
		} else if n%causes == ackLost {
			return nil
		}
		return msg.Ack()
	case idem.Redeliver:
		if errors.Is(err, idem.ErrInProgress) && tally.overlapped.Add(1) == 1 {
			close(tally.met)
		}
		return msg.NakWithDelay(100 * time.Millisecond)
	default:
		return fmt.Errorf("message %d is dead-lettered: %w", n, err)
	}
}

// startWorker consumes as a process of its own would: it shares only the broker and Redis.
func startWorker(t *testing.T, brokerURL, redisAddr string, tallies []tally) {
	client := redis.NewClient(&redis.Options{Addr: redisAddr})
	t.Cleanup(func() { client.Close() })
	engine := must(idem.New(must(idemredis.New(t.Context(), client))(t)))(t)
	consumer := must(connect(t, brokerURL).Consumer(t.Context(), "credits", "ledger"))(t)

	var handlers sync.WaitGroup
	consuming := must(consumer.Consume(func(msg jetstream.Msg) {
		handlers.Go(func() {
			if err := handle(t, engine, msg, tallies); err != nil {
				t.Error(err)
			}
		})
	}, jetstream.PullMaxMessages(20)))(t)
	t.Cleanup(func() {
		closed := consuming.Closed()
		consuming.Drain()
		<-closed
		handlers.Wait()
		if err := engine.Close(); err != nil {
			t.Error(err)
		}
	})
}

func TestEachMessageIsAppliedOnceUnderRedelivery(t *testing.T) {
	store, url := testserver.StartRedis(t, testserver.Debian), startBroker(t)
	js := connect(t, url)
	stream := must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "credits", Storage: jetstream.MemoryStorage}))(t)
	consumer := must(stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "ledger", AckWait: time.Second}))(t)
	tallies := make([]tally, messages)
	for n := range tallies {
		tallies[n].met = make(chan struct{})
		must(js.Publish(t.Context(), "credits", []byte(strconv.Itoa(n)), jetstream.WithMsgID(fmt.Sprint("credit-", n))))(t)
	}

	// The subtest's end stops the workers, so that the tallies are final after it.
	t.Run("consume", func(t *testing.T) {
		for range 3 {
			startWorker(t, url, store.Addr, tallies)
		}
		testserver.Await(t, "every message's acknowledgement", func() error {
			if done := must(consumer.Info(t.Context()))(t).AckFloor.Stream; done != messages {
				return fmt.Errorf("the first %d have one", done)
			}
			return nil
		})
	})

	var redelivered, overlapped, replayed int32
	for n := range tallies {
		m := &tallies[n]
		proof := [causes]int32{ackLost: m.replayed.Load(), outlasts: m.overlapped.Load(), failsOnce: m.failed.Load()}
		if m.applied.Load() != 1 || m.redelivered.Load() == 0 || proof[n%causes] == 0 {
			t.Fatalf("message %d: applied %d times, redelivered %d times; replays, overlaps and failures: %v",
				n, m.applied.Load(), m.redelivered.Load(), proof)
		}
		redelivered, overlapped, replayed = redelivered+m.redelivered.Load(), overlapped+proof[outlasts], replayed+proof[ackLost]
	}
	t.Logf("%d redeliveries, %d deliveries met running work, %d were replays", redelivered, overlapped, replayed)
}
