package examples_test

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/idemkit/idemkit/internal/testserver"
)

// burst sends 200 requests with one key at once, half to each process, and returns the answer of
// the one that ran.
func burst(t *testing.T, processes [2]*example, key, product string) (first answer) {
	t.Helper()
	var senders sync.WaitGroup
	answers, fire := make([]answer, 200), make(chan struct{})
	for i := range answers {
		senders.Go(func() { <-fire; answers[i] = processes[i%2].order(key, product) })
	}
	close(fire)
	senders.Wait()

	count := map[answer]int{}
	for _, a := range answers {
		if count[a]++; a.Status == 201 && !a.Replayed {
			first = a
		}
	}
	for a := range count {
		if count[first] != 1 || a != first && a != first.replay() && !a.is(409, "in_progress") {
			t.Fatalf("want one order, its replays and in_progress, got %+v", count)
		}
	}
	t.Logf("1 ran, %d were replays, %d were told to wait", count[first.replay()], len(answers)-1-count[first.replay()])
	return first
}

func TestTwoProcessesOnOneRedisCreateOneOrder(t *testing.T) {
	t.Parallel()
	for _, product := range []string{"book", "slow"} { // with the slow one, all 200 surely overlap
		t.Run(product, func(t *testing.T) {
			t.Parallel()
			store := "redis://" + testserver.StartRedis(t, testserver.Debian).Addr
			a, b := start(t, "orders", "-store", store), start(t, "orders", "-store", store)

			first := burst(t, [2]*example{a, b}, "one", product)
			for _, process := range []*example{a, b} {
				if retry := process.order("one", product); retry != first.replay() {
					t.Errorf("a later retry got %+v, want a replay of %+v", retry, first)
				}
			}
			if id := wantOrders(t, 1, a, b)[0]; !first.is(201, id) {
				t.Errorf("the order is %s, but the client got %+v", id, first)
			}
		})
	}
}

func TestAnotherKeyCreatesAnotherOrder(t *testing.T) {
	t.Parallel()
	store := "redis://" + testserver.StartRedis(t, testserver.Debian).Addr
	a, b := start(t, "orders", "-store", store), start(t, "orders", "-store", store)
	if one, two := a.order("one", "book"), b.order("two", "book"); one.Status != 201 || two.Status != 201 || one.Body == two.Body {
		t.Errorf("want two different orders, got %+v and %+v", one, two)
	}
	wantOrders(t, 2, a, b)
}

func TestAfterAFailureTheKeyRunsAgainInAnotherProcess(t *testing.T) {
	t.Parallel()
	store := "redis://" + testserver.StartRedis(t, testserver.Debian).Addr
	a, b := start(t, "orders", "-store", store), start(t, "orders", "-store", store)
	failed, second, third := a.order("one", "flaky"), b.order("one", "flaky"), a.order("one", "flaky")
	if !failed.is(503, "warehouse") || second.Status != 201 || second.Replayed || third != second.replay() {
		t.Errorf("want a failure, an order and its replay, got %+v, %+v and %+v", failed, second, third)
	}
	wantOrders(t, 1, a, b)
}

// startSlowOrder returns once the order is running. Its answer comes later.
func startSlowOrder(t *testing.T, e *example, key string) <-chan answer {
	t.Helper()
	answers := make(chan answer, 2)
	for range 2 {
		go func() { answers <- e.order(key, "slow") }()
	}
	if duplicate := <-answers; !duplicate.is(409, "in_progress") {
		t.Fatalf("the duplicate of a running order got %+v", duplicate)
	}
	return answers
}

func TestAnInterruptLetsARunningOrderFinishAndBeStored(t *testing.T) {
	t.Parallel()
	store := "bolt:" + t.TempDir() + "/keys.db"
	before := start(t, "orders", "-store", store)
	running := startSlowOrder(t, before, "one")
	process, err := os.FindProcess(before.PID())
	if err != nil {
		t.Fatal(err)
	}
	if err := process.Signal(os.Interrupt); err != nil {
		t.Skipf("this system cannot interrupt a process: %v", err)
	}
	first := <-running
	testserver.Await(t, "the process to exit", func() error {
		if before.Running() {
			return fmt.Errorf("it has printed:\n%s", before.Log())
		}
		return nil
	})

	after := start(t, "orders", "-store", store)
	if retry := after.order("one", "slow"); first.Status != 201 || retry != first.replay() {
		t.Errorf("want an order and its replay, got %+v and %+v", first, retry)
	}
	wantOrders(t, 0, after)
}
