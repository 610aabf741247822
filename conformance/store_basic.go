package conformance

import (
	"fmt"
	"strings"

	"github.com/idemkit/idemkit/idem"
)

var storeBasicCases = []storeCase{
	{
		name: "AbsentKey",
		rule: "for an absent key Get returns nil, 0, nil, and Swap and DeleteIfEqual change nothing and return nil",
		run: func(p *storeProbe) {
			p.expect("k", "")
			p.swap("k", "a", "b", storeLongTTL).finds("")
			p.remove("k", "a").finds("")
			p.expect("k", "")
		},
	},
	{
		name: "PutIfAbsent",
		rule: "PutIfAbsent stores under an absent key, and otherwise changes nothing and returns the value that is there",
		run: func(p *storeProbe) {
			p.put("k", "a", storeLongTTL).applies()
			p.expect("k", "a")
			p.put("k", "b", storeLongTTL).finds("a")
			p.expect("k", "a")
		},
	},
	{
		name: "Swap",
		rule: "Swap replaces the value only if it equals old, and otherwise changes nothing and returns the value that is there",
		run: func(p *storeProbe) {
			p.put("k", "a", storeLongTTL).applies()
			p.swap("k", "x", "b", storeLongTTL).finds("a")
			p.expect("k", "a")
			p.swap("k", "a", "b", storeLongTTL).applies()
			p.swap("k", "a", "c", storeLongTTL).finds("b")
			p.expect("k", "b")
		},
	},
	{
		name: "DeleteIfEqual",
		rule: "DeleteIfEqual removes the key only if it holds old, and otherwise changes nothing and returns the value that is there",
		run: func(p *storeProbe) {
			p.put("k", "a", storeLongTTL).applies()
			p.remove("k", "x").finds("a")
			p.expect("k", "a")
			p.remove("k", "a").applies()
			p.expect("k", "")
			p.put("k", "b", storeLongTTL).applies()
			p.remove("k", "a").finds("b")
		},
	},
	{
		name: "ExactComparison",
		rule: "old is compared with the whole value, byte for byte",
		run: func(p *storeProbe) {
			long := storeNoise(1, 2*idem.SmallValue)
			for i, pair := range [][2]string{
				{"abc", "ab"}, {"ab", "abc"}, {"abc", "ABC"}, {"a", "a "}, {"a", "a\x00"}, {"a\x00b", "a\x00c"},
				{"1", "1.0"}, {"\xff", "\xfe"}, {long + "a", long + "b"},
			} {
				key, value, near := fmt.Sprint("k", i), pair[0], pair[1]
				p.put(key, value, storeLongTTL).applies()
				p.swap(key, near, "new", storeLongTTL).finds(value)
				p.remove(key, near).finds(value)
			}
		},
	},
	{
		name: "BinaryValues",
		rule: "values are any bytes",
		run: func(p *storeProbe) {
			for i, value := range []string{"\x00", "0", "1", "OK", "nil", "false", "\r\n$-1\r\n", `'"\x00%s`, storeNoise(2, 4096)} {
				p.roundTrip(fmt.Sprint("k", i), value, value+"\x00")
			}
		},
	},
	{
		name: "LargeValues",
		rule: "a value can hold a result of 1 MiB and the record around it",
		run: func(p *storeProbe) {
			const size = 1<<20 + idem.SmallValue
			p.roundTrip("k", storeNoise(3, size), storeNoise(4, size))
		},
	},
	{
		name: "ExactKeys",
		rule: "keys are any printable ASCII, compared exactly",
		run: func(p *storeProbe) {
			keys := []string{
				"k", "K", "k ", " k", " ", "k*", "k?", "k%", "k_", "kk", "k%6b", `k\`, "k'", `k"`, "k/", "k/../k", ".", "..",
				"{k}", "{k}a", "{}", "k:k", "k::k", "1", "01", storePrintable(),
			}
			p.keepsApart(keys)
		},
	},
	{
		name: "LongKeys",
		rule: "keys may be idem.MaxStoreKey bytes long, and every byte counts",
		run: func(p *storeProbe) {
			// Noise, since a store may fit a repetitive key into its index by compressing it.
			stem := []byte(storeNoise(5, idem.MaxStoreKey-1))
			for i, b := range stem {
				stem[i] = ' ' + b%95
			}
			p.keepsApart([]string{string(stem) + "a", string(stem) + "b", "a" + string(stem), string(stem)})
			p.roundTrip(string(stem)+"c", "a", "b")
		},
	},
}

// roundTrip passes two values through every argument and result.
func (p *storeProbe) roundTrip(key, first, second string) {
	p.Helper()
	p.put(key, first, storeLongTTL).applies()
	p.expect(key, first)
	p.put(key, "other", storeLongTTL).finds(first)
	p.swap(key, first, second, storeLongTTL).applies()
	p.swap(key, "stale", "other", storeLongTTL).finds(second)
	p.remove(key, "stale").finds(second)
	p.remove(key, second).applies()
}

func (p *storeProbe) keepsApart(keys []string) {
	p.Helper()
	for i, key := range keys {
		p.put(key, fmt.Sprint("value ", i), storeLongTTL).applies()
	}
	for i, key := range keys {
		p.expect(key, fmt.Sprint("value ", i))
	}
}

func storePrintable() string {
	var all strings.Builder
	for c := byte(' '); c <= '~'; c++ {
		all.WriteByte(c)
	}
	return all.String()
}
