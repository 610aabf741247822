package testserver

import (
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestRestartKeepsPortAndDirectory(t *testing.T) {
	for _, flavor := range Flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			r := StartRedis(t, flavor, "--appendonly", "yes", "--appendfsync", "always")
			r.Do("SET", "k", "v")
			pid := r.PID()
			r.Restart()
			if got := r.Do("GET", "k"); got != "v" || r.PID() == pid {
				t.Errorf("after a restart: value %q, pid %d then %d", got, pid, r.PID())
			}
		})
	}
}

func TestFailoversPromoteAReplica(t *testing.T) {
	for _, flavor := range Flavors {
		t.Run(string(flavor)+"/sentinel", func(t *testing.T) {
			t.Parallel()
			s := StartSentinel(t, flavor, 1)
			old := s.Primary()
			old.Kill()
			if got := s.Primary(old).Info("role"); got != "master" {
				t.Errorf("the new primary's role is %q", got)
			}
		})
		t.Run(string(flavor)+"/cluster", func(t *testing.T) {
			t.Parallel()
			c := StartCluster(t, flavor, 1)
			old := c.Master("k")
			old.Pause()
			c.Master("k", old).Do("SET", "k", "v")
		})
	}
}

func TestProxyLosesAReplyButDeliversTheRequest(t *testing.T) {
	r := StartRedis(t, Debian)
	p := StartProxy(t, r.Addr)
	client := redis.NewClient(&redis.Options{Addr: p.Addr, MaxRetries: -1})
	defer client.Close()
	p.LoseReplyTo("counter")
	if err := client.Incr(t.Context(), "counter").Err(); err == nil {
		t.Error("the reply arrived")
	}
	if n, err := client.Incr(t.Context(), "counter").Result(); n != 2 || err != nil || p.Lost() != 1 {
		t.Errorf("second INCR = %d, %v with %d replies lost; want 2 and 1", n, err, p.Lost())
	}
}
