package conformance

import (
	"fmt"
	"time"
)

var storeExpiryCases = []storeCase{
	{
		name: "Expiry",
		rule: "an expired value is absent for every method",
		run: func(p *storeProbe) {
			// A key for each method, so that none relies on another having cleaned up.
			for _, key := range []string{"get", "put", "swap", "delete"} {
				p.put(key, "a", storeShortTTL).applies()
			}
			p.put("briefest", "a", time.Millisecond).applies()
			p.put("live", "a", storeLongTTL).applies()
			p.outlive(storeShortTTL)

			p.expect("get", "")
			p.expect("briefest", "")
			p.swap("swap", "a", "b", storeLongTTL).finds("")
			p.remove("delete", "a").finds("")
			p.put("put", "b", storeLongTTL).applies()
			p.expect("put", "b")
			p.expect("live", "a")
		},
	},
	{
		name: "RemainingLife",
		rule: "Get returns the life that is left, to the millisecond",
		run: func(p *storeProbe) {
			// The odd fractions show rounding to seconds, and the year a 32-bit count of milliseconds.
			for i, ttl := range []time.Duration{time.Hour + 300*time.Millisecond, time.Hour + 800*time.Millisecond, 366 * 24 * time.Hour} {
				key, start := fmt.Sprint("k", i), time.Now()
				p.put(key, "a", ttl).applies()
				p.expectLife(key, "a", ttl, start)
			}

			const wait = 3 * storeClockSlack
			before := p.expect("k0", "a")
			p.advance(wait)
			if after := p.expect("k0", "a"); after > before-wait+storeClockSlack {
				p.Fatalf("the life went from %v to %v in %v", before, after, wait)
			}
		},
	},
	{
		name: "SwapSetsLife",
		rule: "after a Swap the value lives for the new ttl, whether that is longer or shorter",
		run: func(p *storeProbe) {
			p.put("k", "a", storeLongTTL).applies()
			start := time.Now()
			p.swap("k", "a", "b", 2*storeLongTTL).applies()
			p.expectLife("k", "b", 2*storeLongTTL, start)
			p.swap("k", "b", "c", storeShortTTL).applies()
			p.outlive(storeShortTTL)
			p.expect("k", "")
		},
	},
	{
		name: "EarlierExpiryIsVoid",
		rule: "the expiry of a value that was replaced or deleted does not remove its successor",
		run: func(p *storeProbe) {
			// The first values must still be there for the second writes: allow more time until they are.
			for ttl := 2 * storeShortTTL; ttl < storePatience; ttl *= 2 {
				swapped, deleted := fmt.Sprint("swapped", ttl.Milliseconds()), fmt.Sprint("deleted", ttl.Milliseconds())
				p.put(swapped, "a", ttl).applies()
				swap := p.swap(swapped, "a", "b", storeLongTTL)
				if !swap.applied {
					swap.finds("")
					continue
				}
				p.put(deleted, "a", ttl).applies()
				if remove := p.remove(deleted, "a"); !remove.applied {
					remove.finds("")
				}
				p.put(deleted, "b", storeLongTTL).applies()

				p.outlive(ttl)
				p.put("another", "a", storeLongTTL).applies() // some stores sweep as they write
				p.expect(swapped, "b")
				p.expect(deleted, "b")
				return
			}
			p.Fatal("no value lived until the next call")
		},
	},
	{
		name: "RefusedWriteKeepsLife",
		rule: "a read, or a write that does not apply, leaves the expiry as it was",
		run: func(p *storeProbe) {
			start := time.Now()
			p.put("k", "a", storeLongTTL).applies()
			for _, ttl := range []time.Duration{2 * storeLongTTL, storeLongTTL / 2} {
				p.put("k", "b", ttl).finds("a")
				p.expectLife("k", "a", storeLongTTL, start)
				p.swap("k", "x", "b", ttl).finds("a")
				p.expectLife("k", "a", storeLongTTL, start)
			}
			p.remove("k", "x").finds("a")
			p.expectLife("k", "a", storeLongTTL, start)
		},
	},
}

// expectLife checks the life of a value that was written with ttl some time after start.
func (p *storeProbe) expectLife(key, value string, ttl time.Duration, start time.Time) {
	p.Helper()
	life := p.expect(key, value)
	if least := ttl - time.Since(start); life < least-storeClockSlack || life > ttl+storeClockSlack {
		p.Fatalf("Get(%s) gives a life of %v; want %v to %v", storeQuote(key), life, least, ttl)
	}
}
