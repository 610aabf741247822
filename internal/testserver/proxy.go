package testserver

import (
	"bytes"
	"net"
	"sync"
	"testing"
	"time"
)

// A Proxy forwards loopback TCP connections to one server, and breaks them on demand.
// Its methods may be called from any goroutine.
type Proxy struct {
	Addr string

	mu       sync.Mutex
	links    map[*link]bool
	delay    time.Duration
	dropping bool
	refusing bool
	trigger  []byte
	lost     int
}

// A link is one client's connection. Its flags are guarded by Proxy.mu.
type link struct {
	client, server net.Conn
	doom           []byte // the trigger that it has met, until a reply comes
	silent         bool
}

func (l *link) close() {
	l.client.Close()
	l.server.Close()
}

// StartProxy starts a proxy in front of target.
func StartProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	listener, err := net.Listen("tcp", loopback(0))
	if err != nil {
		tb.Fatal(err)
	}
	p := &Proxy{Addr: listener.Addr().String(), links: map[*link]bool{}}
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() { p.serve(client, target) })
		}
	})
	tb.Cleanup(func() {
		listener.Close()
		p.Refuse(true)
		wg.Wait()
	})
	return p
}

// Cut closes every open connection.
func (p *Proxy) Cut() { p.each((*link).close) }

// Silence makes every open connection swallow its traffic for good, as a firewall that
// has forgotten it does. New connections work.
func (p *Proxy) Silence() { p.each(func(l *link) { l.silent = true }) }

// Refuse cuts every connection and closes new ones at once, while it is on.
func (p *Proxy) Refuse(on bool) {
	p.locked(func() { p.refusing = on })
	if on {
		p.Cut()
	}
}

// DelayReplies holds back each piece of the server's output for d.
func (p *Proxy) DelayReplies(d time.Duration) { p.locked(func() { p.delay = d }) }

// DropReplies lets requests through and discards the answers, while it is on. A connection that
// has lost one stays silent, since TCP never resumes after a gap.
func (p *Proxy) DropReplies(on bool) { p.locked(func() { p.dropping = on }) }

// LoseReplyTo delivers the next request that contains text, and cuts its connection in
// place of the answer. If that connection ends before it is answered, the next request takes its turn.
func (p *Proxy) LoseReplyTo(text string) { p.locked(func() { p.trigger = []byte(text) }) }

// Lost returns how many replies [Proxy.LoseReplyTo] has cost.
func (p *Proxy) Lost() (n int) {
	p.locked(func() { n = p.lost })
	return n
}

func (p *Proxy) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *Proxy) each(f func(*link)) {
	p.locked(func() {
		for l := range p.links {
			f(l)
		}
	})
}

func (p *Proxy) serve(client net.Conn, target string) {
	server, err := net.Dial("tcp", target)
	if err != nil {
		client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.locked(func() {
		if p.links[l] = true; p.refusing {
			l.close()
		}
	})
	var wg sync.WaitGroup
	wg.Go(func() { p.pump(l, client, server, p.request) })
	p.pump(l, server, client, p.reply)
	wg.Wait()
	p.locked(func() {
		if delete(p.links, l); l.doom != nil {
			p.trigger = l.doom
		}
	})
}

// pump copies one direction. Inspect runs under p.mu; it returns how long to hold data back.
func (p *Proxy) pump(l *link, from, to net.Conn, inspect func(*link, []byte) time.Duration) {
	defer l.close()
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		p.mu.Lock()
		delay := inspect(l, buf[:n])
		silent := l.silent
		p.mu.Unlock()
		if silent {
			continue
		}
		time.Sleep(delay)
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

func (p *Proxy) request(l *link, data []byte) time.Duration {
	if p.trigger != nil && !l.silent && bytes.Contains(data, p.trigger) {
		p.trigger, l.doom = nil, p.trigger
	}
	return 0
}

func (p *Proxy) reply(l *link, _ []byte) time.Duration {
	if l.doom != nil {
		l.doom = nil
		p.lost++
		l.close()
	}
	l.silent = l.silent || p.dropping
	return p.delay
}
