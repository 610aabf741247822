package fingerprint

import (
	"strings"
	"testing"
)

const order = `{"customer_id":"cus_9f8e7d6c5b4a","currency":"EUR","amount":12900,"items":[{"sku":"A-1001","quantity":2},{"sku":"B-2002","quantity":1}],"note":"Leave it at the front desk","express":false}`

func orders(size int) Request {
	return asJSON(`{"orders":[` + strings.Repeat(order+",", size/len(order)-1) + order + `]}`)
}

func BenchmarkMeaning(b *testing.B) {
	for _, bb := range []struct {
		name string
		r    Request
	}{
		{"empty", asQuery("")},
		{"query", asQuery("expand=customer&dry_run=false")},
		{"json/190B", asJSON(order)},
		{"json/16KiB", orders(16 << 10)},
		{"json/1MiB", orders(1 << 20)},
		{"json/string/1MiB", asJSON(`{"file":"` + strings.Repeat("QUJD", 1<<18) + `"}`)},
		{"json/depth/1000", asJSON(nested(1000, `{"b":0,"a":`, "1", "}"))},
		{"json/depth/10000", asJSON(nested(10000, `{"b":0,"a":`, "1", "}"))},
		{"json/members/1000", asJSON("{" + strings.Join(numbered(1000, `"member_%d":1`), ",") + "}")},
		{"json/members/50000", asJSON("{" + strings.Join(numbered(50000, `"member_%d":1`), ",") + "}")},
		{"form", asForm("customer=cus_9f8e7d6c5b4a&currency=EUR&amount=12900&note=Leave+it+at+the+desk")},
		{"multipart/1MiB", asUpload(part(`name="f"; filename="f"`, strings.Repeat("x", 1<<20)))},
		{"multipart/parts/500", asUpload(numbered(500, part(`name="f%d"`, "1"))...)},
		{"multipart/parts/5000", asUpload(numbered(5000, part(`name="f%d"`, "1"))...)},
	} {
		b.Run(bb.name, func(b *testing.B) { benchmark(b, Meaning, bb.r) })
	}
}

func BenchmarkRaw(b *testing.B) {
	b.Run("190B", func(b *testing.B) { benchmark(b, Raw, asJSON(order)) })
	b.Run("1MiB", func(b *testing.B) { benchmark(b, Raw, orders(1<<20)) })
}

func benchmark(b *testing.B, sum func(*Request) [32]byte, r Request) {
	b.ReportAllocs()
	b.SetBytes(int64(len(r.Body)))
	for b.Loop() {
		sum(&r)
	}
}
