// Package testserver starts real servers for tests and benchmarks, on loopback, and stops them.
package testserver

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Program returns the path of a program that a test needs: the value of the environment
// variable env if that is set, else the first of names that is installed. Without one the
// test is skipped, or fails where CI is set, so that CI never passes by leaving things out.
func Program(tb testing.TB, env string, names ...string) string {
	tb.Helper()
	if path := os.Getenv(env); path != "" {
		names = []string{path}
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	missing := fmt.Sprintf("%s was not found: install it, and set %s to its path if need be", cmp.Or(append(names, strings.ToLower(strings.TrimPrefix(env, "IDEMKIT_")))...), env)
	if os.Getenv("CI") != "" {
		tb.Fatal(missing)
	}
	announce(missing)
	tb.Skip(missing)
	return ""
}

var announced sync.Map

// announce tells the person at the terminal, if there is one, since without -v the go
// command shows nothing of a package that passes.
func announce(missing string) {
	if _, again := announced.LoadOrStore(missing, true); again {
		return
	}
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer terminal.Close()
		fmt.Fprintf(terminal, "skip\t%s: %s\n", filepath.Base(os.Args[0]), missing)
	}
}
