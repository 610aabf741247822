package redisstore

import (
	"strconv"
	"strings"
)

// An info is the text of an INFO reply.
type info string

// get returns a field's value, or "" if there is none.
func (i info) get(field string) string {
	for rest, found := string(i), true; found; {
		if _, rest, found = strings.Cut(rest, "\n"); strings.HasPrefix(rest, field) && strings.HasPrefix(rest[len(field):], ":") {
			value, _, _ := strings.Cut(rest[len(field)+1:], "\n")
			return strings.TrimSuffix(value, "\r")
		}
	}
	return ""
}

func (i info) int(field string) int64 {
	n, _ := strconv.ParseInt(i.get(field), 10, 64)
	return n
}

// evicts reports whether the server says that it may drop live keys. Every record has an
// expiry, so the volatile policies drop them first.
func (i info) evicts() bool {
	policy := i.get("maxmemory_policy")
	return policy != "" && policy != "noeviction" && i.get("maxmemory") != "0"
}

// promoted reports whether the server took over as a replica. One that restarted from its
// own dump has a previous replication id too, but has received nothing from a primary.
func (i info) promoted() bool {
	return strings.Trim(i.get("master_replid2"), "0") != "" && i.get("total_net_repl_input_bytes") != "0"
}

// A census counts a primary's replicas. Each count includes the ones after it.
type census struct {
	connected int // also those that are still copying the data
	online    int // the primary streams to them
	present   int // heard from lately
	lively    int // heard from just now
}

func (i info) census() census {
	c := census{connected: int(i.int("connected_slaves"))}
	for n := range c.connected {
		line := i.get("slave" + strconv.Itoa(n))
		// A replica is listed as online while it loads its copy. With much data that takes long.
		loading := strings.Contains(line, ",offset=0,") && i.int("used_memory") > 64<<20
		if !strings.Contains(line, "state=online") || loading {
			continue
		}
		_, rest, _ := strings.Cut(line, "lag=")
		seconds, _, _ := strings.Cut(rest, ",")
		lag, _ := strconv.Atoi(seconds)
		c.online++
		if lag <= 10 { // as Redis's own min-replicas-max-lag
			c.present++
		}
		if lag <= 2 { // replicas report once a second
			c.lively++
		}
	}
	return c
}
