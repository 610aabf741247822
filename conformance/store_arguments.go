package conformance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

var storeArgumentCases = []storeCase{
	{
		name: "InvalidTTL",
		rule: "a ttl under a millisecond is an error, and writes nothing",
		run: func(p *storeProbe) {
			p.put("present", "a", storeLongTTL).applies()
			for _, ttl := range []time.Duration{0, -1, -time.Second, time.Millisecond - 1} {
				for _, answer := range []storeAnswer{p.put("absent", "b", ttl), p.swap("present", "a", "b", ttl)} {
					if answer.err == nil || answer.applied {
						p.Fatalf("%v; want an error", answer)
					}
				}
			}
			p.expect("absent", "")
			p.expect("present", "a")
		},
	},
	{
		name: "CallersSlices",
		rule: "a store neither changes the caller's slices nor keeps them after it returns",
		run: func(p *storeProbe) {
			// The slices have capacity to spare, which an append in the store would write to.
			const text = "first....second...."
			buf := []byte(text)
			first, second := buf[:5], buf[9:15]
			check := func(call string, applied bool, err error, want string) {
				p.Helper()
				if !applied || err != nil {
					p.Fatalf("%s = %t, %v; want it to apply", call, applied, err)
				}
				if string(buf) != text {
					p.Fatalf("%s changed the caller's buffer from %q to %q", call, text, buf)
				}
				storeScribble(buf)
				p.expect("k", want)
				copy(buf, text)
			}
			applied, _, err := p.store.PutIfAbsent(p.Context(), "k", first, storeLongTTL)
			check("PutIfAbsent", applied, err, "first")
			applied, _, err = p.store.Swap(p.Context(), "k", first, second, storeLongTTL)
			check("Swap", applied, err, "second")
			applied, _, err = p.store.DeleteIfEqual(p.Context(), "k", second)
			check("DeleteIfEqual", applied, err, "")
		},
	},
	{
		name: "ReturnedSlices",
		rule: "the slices that a store returns belong to the caller, who may keep or change them",
		run: func(p *storeProbe) {
			value := storeNoise(6, 2000)
			p.put("k", value, storeLongTTL).applies()
			readEveryWay := func(key string) [][]byte {
				got, _, err := p.store.Get(p.Context(), key)
				if err != nil {
					p.Fatalf("Get: %v", err)
				}
				return [][]byte{got, p.put(key, "x", storeLongTTL).current, p.swap(key, "x", "y", storeLongTTL).current, p.remove(key, "x").current}
			}

			kept := readEveryWay("k")
			for _, b := range readEveryWay("k") {
				storeScribble(b)
			}
			p.expect("k", value)

			// Enough writes and reads for a store to reuse its pages and buffers.
			old := value
			for seed := range byte(4) {
				next := storeNoise(7+seed, len(value))
				p.swap("k", old, next, storeLongTTL).applies()
				readEveryWay("k")
				old = next
			}
			for _, b := range kept {
				if string(b) != value {
					p.Fatalf("a slice returned earlier now holds %s; want %s", storeQuoteBytes(b), storeQuote(value))
				}
			}
		},
	},
	{
		name: "EndedContext",
		rule: "a call whose context has ended does nothing, and returns an error that wraps the context's",
		run: func(p *storeProbe) {
			p.put("present", "a", storeLongTTL).applies()
			cancelled, cancel := context.WithCancel(p.Context())
			cancel()
			late, cancel := context.WithDeadline(p.Context(), time.Now().Add(-time.Second))
			defer cancel()

			for _, ctx := range []context.Context{cancelled, late} {
				check := func(call string, err error) {
					p.Helper()
					if !errors.Is(err, ctx.Err()) {
						p.Errorf("%s returned the error %v; want one that wraps %q", call, err, ctx.Err())
					}
				}
				_, _, err := p.store.Get(ctx, "present")
				check("Get", err)
				_, _, err = p.store.PutIfAbsent(ctx, "absent", []byte("b"), storeLongTTL)
				check("PutIfAbsent", err)
				_, _, err = p.store.Swap(ctx, "present", []byte("a"), []byte("b"), storeLongTTL)
				check("Swap", err)
				_, _, err = p.store.DeleteIfEqual(ctx, "present", []byte("a"))
				check("DeleteIfEqual", err)
			}
			p.put("later", "a", storeLongTTL).applies() // queues behind whatever was sent after all
			p.expect("absent", "")
			p.expect("present", "a")
		},
	},
	{
		name: "AbandonedWrite",
		rule: "a write whose context ends on the way applies whole or not at all, even if the caller then reuses its buffer",
		run: func(p *storeProbe) {
			const writes = 12
			value := strings.Repeat("v", 2000)
			for i := range writes {
				ctx, cancel := context.WithCancel(p.Context())
				timer := time.AfterFunc(time.Duration(i*i)*3*time.Microsecond, cancel)
				buf := []byte(value)
				_, _, _ = p.store.PutIfAbsent(ctx, fmt.Sprint("abandoned", i), buf, storeLongTTL) // any outcome is allowed
				storeScribble(buf)
				timer.Stop()
				cancel()
			}
			for i := range writes {
				if answer := p.put(fmt.Sprint("abandoned", i), "other", storeLongTTL); !answer.applied {
					answer.finds(value)
				}
			}
		},
	},
}
