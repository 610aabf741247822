package conformance

import (
	"errors"
	"strconv"
	"testing"

	"github.com/idemkit/idemkit/idem"
)

// Fill writes to store, in ever smaller values, until it refuses the smallest. It is an
// argument for [WithFill], and suits a store that was opened with a limit of 8 to 64 MiB.
func Fill(t *testing.T, store idem.Store) {
	t.Helper()
	const most = 128 << 20
	noise := []byte(storeNoise(20, 1<<20))
	written := 0
	for n, size := 0, len(noise); size > 0; n++ {
		_, _, err := store.PutIfAbsent(t.Context(), "~"+strconv.Itoa(n), noise[:size], storeLongTTL)
		switch {
		case errors.Is(err, idem.ErrStoreFull):
			size /= 4
		case err != nil:
			t.Fatalf("filling the store: %v; want an error that wraps idem.ErrStoreFull", err)
		case written > most:
			t.Fatalf("the store took %d MiB and refused nothing: either it evicts, or it needs a lower limit", most>>20)
		default:
			written += size
		}
	}
}

var storeFullCases = []storeCase{
	{
		name:  "FullRefusesNewKeys",
		rule:  "a full store refuses an absent key with idem.ErrStoreFull, drops nothing, and answers for a present key as usual",
		fills: true,
		run: func(p *storeProbe) {
			p.put("present", "a", storeLongTTL).applies()
			p.fill(p.T, p.store)
			if a := p.put("absent", storeNoise(21, 64), storeLongTTL); a.applied || !errors.Is(a.err, idem.ErrStoreFull) {
				p.Fatalf("%v; want idem.ErrStoreFull", a)
			}
			p.expect("absent", "")
			p.expect("present", "a")
			p.put("present", "b", storeLongTTL).finds("a")
			p.swap("present", "x", "b", storeLongTTL).finds("a")
			p.swap("absent", "x", "b", storeLongTTL).finds("")
		},
	},
	{
		name:  "FullLetsWorkFinish",
		rule:  "a full store accepts DeleteIfEqual and a Swap of up to idem.SmallValue bytes, and a larger Swap that it refuses changes nothing",
		fills: true,
		run: func(p *storeProbe) {
			keys := []string{"first", "second", "third"}
			for _, key := range keys {
				p.put(key, "a", storeLongTTL).applies()
			}
			p.fill(p.T, p.store)
			small := storeNoise(22, idem.SmallValue)
			for _, key := range keys {
				p.swap(key, "a", small, storeLongTTL).applies()
				p.expect(key, small)
			}

			large := storeNoise(23, 1<<20)
			if a := p.swap("first", small, large, storeLongTTL); errors.Is(a.err, idem.ErrStoreFull) {
				p.expect("first", small)
			} else {
				a.applies()
				p.expect("first", large)
			}
			p.remove("second", small).applies()
			p.expect("second", "")
		},
	},
}
