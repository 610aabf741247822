package conformance

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/idem"
)

const (
	// storeLongTTL outlasts any case. A case expects a value to be present only with this
	// ttl, and to be absent only after waiting, so a stalled machine fails nothing.
	storeLongTTL  = time.Hour
	storeShortTTL = 40 * time.Millisecond

	// storeClockSlack allows for rounding, and for drift between the store's clock and ours.
	storeClockSlack = 20 * time.Millisecond

	// storePatience bounds the wait for something that should happen at once.
	storePatience = time.Minute
)

// A storeProbe makes calls on a store and ends the case when an answer is not the expected one.
// Values are strings, in which "" stands for absent.
type storeProbe struct {
	*testing.T
	storeConfig
	store idem.Store
}

// A storeAnswer is what a write returned.
type storeAnswer struct {
	call    string
	applied bool
	current []byte
	err     error
	p       *storeProbe
}

func (p *storeProbe) put(key, value string, ttl time.Duration) storeAnswer {
	applied, current, err := p.store.PutIfAbsent(p.Context(), key, []byte(value), ttl)
	return storeAnswer{fmt.Sprintf("PutIfAbsent(%s, %s, %v)", storeQuote(key), storeQuote(value), ttl), applied, current, err, p}
}

func (p *storeProbe) swap(key, old, value string, ttl time.Duration) storeAnswer {
	applied, current, err := p.store.Swap(p.Context(), key, []byte(old), []byte(value), ttl)
	return storeAnswer{fmt.Sprintf("Swap(%s, %s, %s, %v)", storeQuote(key), storeQuote(old), storeQuote(value), ttl), applied, current, err, p}
}

func (p *storeProbe) remove(key, old string) storeAnswer {
	applied, current, err := p.store.DeleteIfEqual(p.Context(), key, []byte(old))
	return storeAnswer{fmt.Sprintf("DeleteIfEqual(%s, %s)", storeQuote(key), storeQuote(old)), applied, current, err, p}
}

func (a storeAnswer) String() string {
	return fmt.Sprintf("%s = %t, %s, %v", a.call, a.applied, storeQuoteBytes(a.current), a.err)
}

func (a storeAnswer) applies() {
	a.p.Helper()
	if a.err != nil || !a.applied {
		a.p.Fatalf("%v; want it to apply", a)
	}
}

// finds expects that the write did not apply, and that it returned current.
func (a storeAnswer) finds(current string) {
	a.p.Helper()
	if a.err != nil || a.applied || !storeHolds(a.current, current) {
		a.p.Fatalf("%v; want false, %s, <nil>", a, storeQuote(current))
	}
}

// expect reads key, which must hold want, and returns its remaining life.
func (p *storeProbe) expect(key, want string) time.Duration {
	p.Helper()
	value, life, err := p.store.Get(p.Context(), key)
	if err != nil || !storeHolds(value, want) || (want == "" && life != 0) {
		p.Fatalf("Get(%s) = %s, %v, %v; want %s", storeQuote(key), storeQuoteBytes(value), life, err, storeQuote(want))
	}
	return life
}

// outlive waits until whatever was written with ttl has expired.
func (p *storeProbe) outlive(ttl time.Duration) { p.advance(ttl + storeClockSlack) }

// together runs n calls of f, released at one moment, and ends the case if one fails.
func (p *storeProbe) together(n int, f func(ctx context.Context, i int) error) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.Context(), storePatience)
	defer cancel()
	var group errgroup.Group
	start := make(chan struct{})
	for i := range n {
		group.Go(func() error {
			<-start
			return f(ctx, i)
		})
	}
	close(start)
	if err := group.Wait(); err != nil {
		p.Fatal(err)
	}
}

func storeHolds(got []byte, want string) bool {
	return string(got) == want && (got == nil) == (want == "")
}

func storeQuote(s string) string {
	switch {
	case s == "":
		return "nil"
	case len(s) > 48:
		return fmt.Sprintf("%q...%q (%d bytes)", s[:16], s[len(s)-16:], len(s))
	}
	return fmt.Sprintf("%q", s)
}

func storeQuoteBytes(b []byte) string {
	if b != nil && len(b) == 0 {
		return "[]byte{}"
	}
	return storeQuote(string(b))
}

// storeNoise returns n bytes that do not compress, the same for each seed.
func storeNoise(seed byte, n int) string {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // never fails
	return string(b)
}

// storeScribble overwrites b, as a caller does who reuses a buffer.
func storeScribble(b []byte) { copy(b, bytes.Repeat([]byte{'#'}, len(b))) }

// storeAwait receives from c, and ends the case if what it stands for does not happen.
func storeAwait[T any](p *storeProbe, c <-chan T, what string) T {
	p.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(storePatience):
		p.Fatalf("gave up waiting for %s after %v", what, storePatience)
		panic("unreachable")
	}
}
