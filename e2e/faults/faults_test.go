package faults

import (
	"flag"
	"testing"
	"time"

	"github.com/idemkit/idemkit/e2e/faults/app"
	"github.com/idemkit/idemkit/e2e/faults/check"
)

var (
	long = flag.Bool("long", false, "run at least 100,000 keys and 200 faults for each client, PostgreSQL and the double defence")
	seed = flag.Uint64("seed", 1, "the seed of the orders and of the schedule of faults")
)

// size fills in how much of everything s gets. It is one of so many runs that share the long
// run's keys and faults.
func size(s scenario, shares int, storeFaults ...fault) scenario {
	s.lease, s.slowPercent = 2*time.Second, 2
	servers, network := []fault{kill, freeze}, []fault{loseReply, dropReplies, delayReplies}
	if !*long {
		s.keys, s.duration = 600, 20*time.Second
		s.lanes = []lane{{6, servers}, {6, network}, {len(storeFaults), storeFaults}}
		return s
	}
	s.keys, s.duration, s.defaultLeaseToo = 102_000/shares, 4*time.Minute, true
	s.lanes = []lane{{96 / shares, servers}, {90 / shares, network}, {max(12, 20/shares), storeFaults}, {1, []fault{longFreeze}}}
	return s
}

func TestThePromisesHoldThroughFaults(t *testing.T) {
	program := buildServer(t)
	tests := map[string]func(*testing.T){
		"postgres": holds(size(scenario{program: program, usePostgres: true}, 1, restartPostgres, freezePostgres)),
	}
	for _, client := range []string{app.GoRedis, app.Rueidis} {
		for _, topology := range []topology{standalone, sentinel, cluster} {
			faults := []fault{restartRedis, freezeRedis}
			if topology != standalone {
				faults = append(faults, failOverByKill, failOverByFreeze)
			}
			tests[client+"-"+string(topology)] = holds(size(scenario{program: program, client: client, topology: topology}, 3, faults...))
		}
	}
	double := size(scenario{program: program, client: app.GoRedis, topology: standalone, usePostgres: true, rerun: true}, 1,
		restartRedis, freezeRedis, restartPostgres, freezePostgres, flushAll, flushAll, flushAll, flushAll)
	if *long {
		double.lanes[2].count = 32
	}
	tests["double-defence"] = holds(double)
	sideBySide(t, tests)
}

// holds returns a test that s breaks no rule.
func holds(s scenario) func(*testing.T) {
	return func(t *testing.T) {
		broken := map[check.Rule]int{}
		for _, v := range s.play(t).Violations {
			if broken[v.Rule]++; broken[v.Rule] <= 2 {
				t.Error(v)
			}
		}
		for rule, n := range broken {
			t.Errorf("%d violations of: %s", n, rule)
		}
	}
}
