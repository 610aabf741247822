package idemrueidis

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/idemkit/idemkit/backend/internal/redisstore"
)

const (
	slotCount     = 16384
	surveyTimeout = 3 * time.Second
	surveyEvery   = 100 * time.Millisecond
)

// cluster keeps its own table of slots, since rueidis neither tells which node serves a key
// nor lets one WAIT follow writes to several slots. Each node is asked only about itself,
// so the addresses are rueidis's, however the nodes announce themselves.
type cluster struct {
	client rueidis.Client

	mu     sync.RWMutex
	nodes  map[string]rueidis.Client
	owners [slotCount]*master

	asking     sync.Map // the addresses whose answer is outstanding
	lastSurvey atomic.Int64
}

// A master is one node's claim to its slots. Of two claims, the higher epoch is the newer.
type master struct {
	addr  string
	epoch uint64
}

var errNoOwner = errors.New("no master is known for the key's slot")

func (t *cluster) Route(_ context.Context, key string) (string, error) {
	routed := rueidis.Completed{}.SetSlot(key)
	t.mu.RLock()
	defer t.mu.RUnlock()
	if owner := t.owners[routed.Slot()]; owner != nil {
		return owner.addr, nil
	}
	return "", errNoOwner
}

func (t *cluster) Open(_ context.Context, addr string, _ bool) (redisstore.Conn, error) {
	t.mu.RLock()
	node := t.nodes[addr]
	t.mu.RUnlock()
	if node == nil {
		if node = t.listNodes()[addr]; node == nil {
			return nil, fmt.Errorf("the client does not know the node %s yet", addr)
		}
	}
	return open(node), nil
}

func (t *cluster) Reroute(key string) {
	last, now := t.lastSurvey.Load(), time.Now().UnixNano()
	if since := time.Duration(now - last); since >= 0 && since < surveyEvery || !t.lastSurvey.CompareAndSwap(last, now) {
		return
	}
	// rueidis learns of new nodes only from commands that it routes itself. A deadline on one
	// would close the connection that it shares, so this is cancelled instead.
	t.alone("", func() {
		ctx, cancel := context.WithCancel(context.Background())
		defer time.AfterFunc(surveyTimeout, cancel).Stop()
		defer cancel()
		t.client.Do(ctx, t.client.B().Exists().Key(key).Build())
	})
	for addr, node := range t.listNodes() {
		t.alone(addr, func() { _, _ = t.survey(context.Background(), addr, node) }) // the next trouble asks again
	}
}

// alone runs f in the background unless the last f for addr is still running.
func (t *cluster) alone(addr string, f func()) {
	if _, busy := t.asking.LoadOrStore(addr, nil); !busy {
		go func() {
			defer t.asking.Delete(addr)
			f()
		}()
	}
}

func (t *cluster) Primaries(ctx context.Context) ([]string, error) {
	var (
		wg       sync.WaitGroup
		mu       sync.Mutex
		masters  = map[string]bool{}
		failures []error
	)
	for addr, node := range t.listNodes() {
		wg.Go(func() {
			isMaster, err := t.survey(ctx, addr, node)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", addr, err))
			} else if isMaster {
				masters[addr] = true
			}
		})
	}
	wg.Wait()
	// A node that is silent matters only if it leaves slots without a master.
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, owner := range &t.owners {
		if len(failures) > 0 && (owner == nil || !masters[owner.addr]) {
			return nil, errors.Join(failures...)
		}
	}
	return slices.Sorted(maps.Keys(masters)), nil
}

func (t *cluster) listNodes() map[string]rueidis.Client {
	nodes := t.client.Nodes()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.nodes = nodes
	return nodes
}

// survey asks a node which slots it serves, and enters them in the table.
func (t *cluster) survey(ctx context.Context, addr string, node rueidis.Client) (isMaster bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	commands := []redisstore.Command{{Args: []string{"CLUSTER", "NODES"}}}
	c := open(node)
	err := c.Exec(ctx, commands)
	if c.Release(err != nil); err != nil {
		return false, err
	}
	if err := commands[0].Err; err != "" {
		return false, err
	}
	for line := range strings.Lines(string(commands[0].Text)) {
		// id, address, flags, master, ping sent, pong received, epoch, link, slots...
		if fields := strings.Fields(line); len(fields) >= 8 && strings.Contains(fields[2], "myself") {
			epoch, _ := strconv.ParseUint(fields[6], 10, 64)
			t.enter(&master{addr, epoch}, fields[8:])
			return strings.Contains(fields[2], "master"), nil
		}
	}
	return false, errors.New("CLUSTER NODES does not list the node itself")
}

func (t *cluster) enter(claim *master, ranges []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Slots that the node has given up keep it as their route, which redirects, until another claims them.
	former := &master{addr: claim.addr}
	for slot, owner := range &t.owners {
		if owner != nil && owner.addr == claim.addr {
			t.owners[slot] = former
		}
	}
	for _, r := range ranges {
		from, to, isRange := strings.Cut(r, "-")
		first, err := strconv.ParseUint(from, 10, 14)
		if err != nil {
			continue // a note on a slot that is migrating
		}
		last := first
		if isRange {
			last, _ = strconv.ParseUint(to, 10, 14)
		}
		for slot := first; slot <= last; slot++ {
			if owner := t.owners[slot]; owner == nil || owner.epoch <= claim.epoch {
				t.owners[slot] = claim
			}
		}
	}
}
