package faults

import (
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/idemkit/idemkit/e2e/faults/app"
	"github.com/idemkit/idemkit/internal/mutant"
	"github.com/idemkit/idemkit/internal/testserver"
)

// buildServer returns the path of the server's program, built with changes to package idem.
func buildServer(t *testing.T, changes ...mutant.Change) string {
	t.Helper()
	overlay, program := mutant.Overlay(t, filepath.Join("..", "..", "idem"), changes...), filepath.Join(t.TempDir(), "server")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-overlay", overlay, "-o", program, "./server").CombinedOutput(); err != nil {
		t.Fatalf("building the server: %v\n%s", err, out)
	}
	return program
}

type server struct {
	*testserver.Process
	t          *testing.T
	name, addr string
	frozen     sync.Mutex
}

func (r *run) startServers() {
	for i := range 4 {
		config := r.config
		config.Name, config.Listen = fmt.Sprint("server", i), fmt.Sprint("127.0.0.1:", testserver.Port(r.t))
		arg, err := json.Marshal(config)
		r.must(err)
		process := testserver.StartProcess(r.t, filepath.Join(config.Ledger, config.Name+".log"), r.program, string(arg))
		r.servers = append(r.servers, &server{Process: process, t: r.t, name: config.Name, addr: config.Listen})
	}
	for _, s := range r.servers {
		s.await()
	}
}

// await waits until s listens.
func (s *server) await() {
	testserver.Await(s.t, s.name+" to listen", func() error {
		if !s.Running() {
			s.t.Fatalf("%s exited:\n%s", s.name, s.lastWords())
		}
		conn, err := net.Dial("tcp", s.addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func (s *server) lastWords() string {
	log := s.Log()
	return log[max(0, len(log)-4000):]
}

// replaceServers has every server finish its work and its pending writes, and starts new ones.
// Whatever those answer can only have come from the store.
func (r *run) replaceServers() {
	r.http.CloseIdleConnections()
	for _, s := range r.servers {
		s.await()
		r.must(syscall.Kill(s.PID(), syscall.SIGTERM))
	}
	for _, s := range r.servers {
		testserver.Await(r.t, s.name+" to stop", func() error { return unless(!s.Running(), "it runs") })
		if !strings.HasSuffix(s.lastWords(), app.Drained+"\n") {
			r.t.Errorf("%s did not store all its outcomes:\n%s", s.name, s.lastWords())
		}
		s.Restart()
	}
	for _, s := range r.servers {
		s.await()
	}
}
