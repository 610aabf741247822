package idembolt_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"
)

const victimEnv = "IDEMKIT_BOLT_VICTIM"

func claimOf(key string) string  { return "claim of " + key }
func resultOf(key string) string { return strings.Repeat("result of "+key, 5) }

// writeUntilKilled claims and completes keys, and prints each write once it is acknowledged.
func writeUntilKilled(t *testing.T, path string) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // the parent is gone
	}()
	store, ctx := open(t, path), t.Context()
	var group errgroup.Group
	for range 32 {
		group.Go(func() error {
			for {
				key := randomKey()
				if applied, _, err := store.PutIfAbsent(ctx, key, []byte(claimOf(key)), time.Hour); !applied {
					return fmt.Errorf("claim: %w", err)
				}
				fmt.Println("claimed", key)
				if applied, _, err := store.Swap(ctx, key, []byte(claimOf(key)), []byte(resultOf(key)), time.Hour); !applied {
					return fmt.Errorf("completion: %w", err)
				}
				fmt.Println("completed", key)
				// Work for the sweep, so that it is interrupted too.
				if _, _, err := store.PutIfAbsent(ctx, randomKey(), []byte("brief"), time.Millisecond); err != nil {
					return err
				}
			}
		})
	}
	must(t, group.Wait())
}

// killAfter starts a writer, kills it soon after the given number of acknowledgements, and
// returns for each key that it claimed whether it completed it.
func killAfter(t *testing.T, path string, acknowledgements int, delay time.Duration) map[string]bool {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), victimEnv+"="+path)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	_, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())

	completed, seen := make(map[string]bool), 0
	var other []string
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		switch verb, key, _ := strings.Cut(lines.Text(), " "); verb {
		case "claimed", "completed":
			completed[key] = verb == "completed"
			if seen++; seen == acknowledgements {
				time.Sleep(delay)
				must(t, cmd.Process.Kill())
			}
		default:
			other = append(other, lines.Text())
		}
	}
	if err := cmd.Wait(); seen < acknowledgements || len(other) > 0 || stderr.Len() > 0 {
		t.Fatalf("the writer ended by itself after %d writes: %v\n%s\n%s", seen, err, strings.Join(other, "\n"), &stderr)
	}
	return completed
}

func TestKilledUnderLoadKeepsEveryAcknowledgedRecord(t *testing.T) {
	if path := os.Getenv(victimEnv); path != "" {
		writeUntilKilled(t, path)
		return
	}
	const kills = 50
	path, random := tempPath(t), rand.New(rand.NewPCG(1, 2))
	var rounds []map[string]bool
	for kill := 1; kill <= kills; kill++ {
		rounds = append(rounds, killAfter(t, path, 1+random.IntN(300), time.Duration(random.IntN(2000))*time.Microsecond))
		store := open(t, path)
		toCheck := rounds[kill-1:]
		if kill == kills {
			toCheck = rounds
		}
		for _, round := range toCheck {
			for key, completed := range round {
				value, _, err := store.Get(t.Context(), key)
				if string(value) != resultOf(key) && (completed || string(value) != claimOf(key)) {
					t.Fatalf("after kill %d, %s (completed: %t) holds %q, %v", kill, key, completed, value, err)
				}
			}
		}
		if found := problems(t, store); len(found) > 0 {
			t.Fatalf("after kill %d, Diagnose finds %v", kill, found)
		}
		must(t, store.Close())
	}
	must(t, openDB(t, path, nil).View(func(tx *bbolt.Tx) error {
		for err := range tx.Check() {
			t.Error(err)
		}
		return nil
	}))
}
