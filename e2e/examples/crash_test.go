package examples_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/idemkit/idemkit/internal/testserver"
)

func idemctl(t *testing.T, store string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "idemctl"), append(args, "--store", store)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("idemctl %q: %v\n%s%s", args, err, out, &stderr)
	}
	return out
}

func TestAKilledOrderIsHeldUntilAnOperatorResolvesIt(t *testing.T) {
	t.Parallel()
	redis := func(t *testing.T) string { return "redis://" + testserver.StartRedis(t, testserver.Debian).Addr }
	bolt := func(t *testing.T) string { return "bolt:" + filepath.Join(t.TempDir(), "keys.db") }
	postgres := func(t *testing.T) string { return testserver.StartPostgres(t).Database(t) }
	safeToRun := []string{"--as", "safe-to-run"}
	done := []string{"--as", "done", "--unsealed", "--status", "201", "--header", "Content-Type: application/json", "--result", `{"id":"FOUND"}`}

	for name, tc := range map[string]struct {
		store      func(*testing.T) string
		resolution []string
		text       string // in the retry's answer
		orders     int    // that the retry creates
	}{
		"as safe to run on Redis":      {redis, safeToRun, `"productId":"slow"`, 1},
		"as safe to run on bolt":       {bolt, safeToRun, `"productId":"slow"`, 1},
		"as safe to run on PostgreSQL": {postgres, safeToRun, `"productId":"slow"`, 1},
		"as done on Redis":             {redis, done, `{"id":"FOUND"}`, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := tc.store(t)
			shop := start(t, "orders", "-store", store, "-lease", "3s")
			if other := shop.order("untouched", "book"); other.Status != 201 {
				t.Fatalf("an ordinary order got %+v", other)
			}
			running := startSlowOrder(t, shop, "killed")
			shop.Kill()
			if lost := <-running; lost.Status != 0 {
				t.Fatalf("the killed request got %+v", lost)
			}

			shop = start(t, "orders", "-store", store, "-lease", "3s")
			testserver.Await(t, "the lease to lapse", func() error {
				retry := shop.order("killed", "slow")
				if retry.is(409, "outcome_unknown") {
					return nil
				} else if !retry.is(409, "in_progress") {
					t.Fatalf("a retry got %+v", retry)
				}
				return fmt.Errorf("a retry got %+v", retry)
			})
			wantOrders(t, 0, shop)
			shop.Kill() // bolt's file is open to one process at a time

			var held struct {
				StoreKey             string `json:"store_key"`
				Scope, Key, Revision string
			}
			list := idemctl(t, store, "list", "--state", "unknown", "--json")
			if err := json.Unmarshal(list, &held); err != nil || held.Scope != "alice" || held.Key != "killed" {
				t.Fatalf("want the one killed key, got %s (%v)", list, err)
			}
			idemctl(t, store, append([]string{"resolve", held.StoreKey, "--revision", held.Revision}, tc.resolution...)...)

			shop = start(t, "orders", "-store", store)
			retry, again := shop.order("killed", "slow"), shop.order("killed", "slow")
			if !retry.is(201, tc.text) || retry.Replayed != (tc.orders == 0) || again != retry.replay() {
				t.Errorf("want 201 with %s and its replay, got %+v and %+v", tc.text, retry, again)
			}
			wantOrders(t, tc.orders, shop)
		})
	}
}
