package conformance

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	storeRivals = 16
	storeRounds = 12
)

var storeContentionCases = []storeCase{
	{
		name: "AtomicPut",
		rule: "of simultaneous PutIfAbsent calls exactly one applies, and the others return its value",
		run: func(p *storeProbe) {
			for round := range storeRounds {
				key := fmt.Sprint("k", round)
				p.race(key, func(value string) storeAnswer { return p.put(key, value, storeLongTTL) })
			}
		},
	},
	{
		name: "AtomicPutOverExpired",
		rule: "of simultaneous PutIfAbsent calls on an expired key exactly one applies, and the others return its value",
		run: func(p *storeProbe) {
			for round := range storeRounds {
				p.put(fmt.Sprint("k", round), "expired", time.Millisecond).applies()
			}
			p.outlive(time.Millisecond)
			for round := range storeRounds {
				key := fmt.Sprint("k", round)
				p.race(key, func(value string) storeAnswer { return p.put(key, value, storeLongTTL) })
			}
		},
	},
	{
		name: "AtomicSwap",
		rule: "of simultaneous Swap calls from one value exactly one applies, and the others return its value",
		run: func(p *storeProbe) {
			for round := range storeRounds {
				key := fmt.Sprint("k", round)
				p.put(key, "old", storeLongTTL).applies()
				p.race(key, func(value string) storeAnswer { return p.swap(key, "old", value, storeLongTTL) })
			}
		},
	},
	{
		name: "AtomicDelete",
		rule: "of simultaneous DeleteIfEqual and Swap calls from one value exactly one applies",
		run: func(p *storeProbe) {
			for round := range storeRounds {
				key := fmt.Sprint("k", round)
				p.put(key, "old", storeLongTTL).applies()
				values, answers := make([]string, storeRivals), make([]storeAnswer, storeRivals)
				p.together(storeRivals, func(_ context.Context, i int) error {
					if (i+round)%4 == 0 {
						values[i] = fmt.Sprint("rival ", i)
						answers[i] = p.swap(key, "old", values[i], storeLongTTL)
					} else {
						answers[i] = p.remove(key, "old")
					}
					return nil
				})
				p.expectOneWinner(key, values, answers)
			}
		},
	},
	{
		name: "AtomicGet",
		rule: "Get returns a value and its life from one instant, and never a value older than an acknowledged write",
		run: func(p *storeProbe) {
			// Version n lives for n hours, so each value names the life that goes with it.
			const versions, readers = 40, 3
			p.put("k", "1", time.Hour).applies()
			var acknowledged atomic.Int64
			write := func(ctx context.Context) error {
				for n := int64(2); n <= versions; n++ {
					applied, current, err := p.store.Swap(ctx, "k", fmt.Append(nil, n-1), fmt.Append(nil, n), time.Duration(n)*time.Hour)
					if !applied || err != nil {
						return fmt.Errorf("the only writer's Swap to version %d = %v", n, storeAnswer{"Swap", applied, current, err, p})
					}
					acknowledged.Store(n)
				}
				return nil
			}
			var done atomic.Bool
			p.together(1+readers, func(ctx context.Context, i int) error {
				if i == 0 {
					defer done.Store(true)
					return write(ctx)
				}
				// Bounded, so that readers cannot starve the writer for long.
				for reads := 0; !done.Load() && reads < 50*versions; reads++ {
					least := max(acknowledged.Load(), 1)
					value, life, err := p.store.Get(ctx, "k")
					if err != nil {
						return fmt.Errorf("a Get failed: %w", err)
					}
					n, _ := strconv.ParseInt(string(value), 10, 64)
					if n < least {
						return fmt.Errorf("a Get returned %s after version %d was acknowledged", storeQuoteBytes(value), least)
					}
					if life.Round(time.Hour) != time.Duration(n)*time.Hour {
						return fmt.Errorf("a Get returned a value written for %d hours with a life of %v", n, life)
					}
				}
				return nil
			})
		},
	},
	{
		name: "IndependentKeys",
		rule: "simultaneous calls on different keys each get their own answer, and no live value is dropped",
		run: func(p *storeProbe) {
			const callers, each = 32, 8
			name := func(i, j int) string { return fmt.Sprintf("k%d.%d", i, j) }
			p.together(callers, func(_ context.Context, i int) error {
				for j := range each {
					key := name(i, j)
					if a := p.put(key, "first "+key, storeLongTTL); !a.applied || a.err != nil {
						return fmt.Errorf("%v; want it to apply", a)
					}
					if a := p.swap(key, "first "+key, "second "+key, storeLongTTL); !a.applied || a.err != nil {
						return fmt.Errorf("%v; want it to apply", a)
					}
				}
				return nil
			})
			p.together(callers, func(_ context.Context, i int) error {
				for j := range each {
					key := name(i, j)
					if a := p.put(key, "third", storeLongTTL); a.applied || a.err != nil || string(a.current) != "second "+key {
						return fmt.Errorf("%v; want it to find %q", a, "second "+key)
					}
				}
				return nil
			})
		},
	},
}

// race has rivals write different values to key at once.
func (p *storeProbe) race(key string, write func(value string) storeAnswer) {
	p.Helper()
	values, answers := make([]string, storeRivals), make([]storeAnswer, storeRivals)
	p.together(storeRivals, func(_ context.Context, i int) error {
		values[i] = fmt.Sprint("rival ", i)
		answers[i] = write(values[i])
		return nil
	})
	p.expectOneWinner(key, values, answers)
}

// expectOneWinner checks the answers of rivals, each of whom would have left key holding its value.
func (p *storeProbe) expectOneWinner(key string, values []string, answers []storeAnswer) {
	p.Helper()
	winner := -1
	for i, answer := range answers {
		if !answer.applied {
			continue
		}
		if winner >= 0 {
			p.Fatalf("two rivals won: %v and %v", answers[winner], answer)
		}
		winner = i
	}
	if winner < 0 {
		p.Fatalf("no rival won; the first got %v", answers[0])
	}
	answers[winner].applies()
	for i, answer := range answers {
		if i != winner {
			answer.finds(values[winner])
		}
	}
	p.expect(key, values[winner])
}
