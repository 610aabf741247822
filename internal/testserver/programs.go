// Package testserver starts real servers for tests and benchmarks, on loopback, and stops them.
package testserver

import (
	"os"
	"os/exec"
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
	stop := tb.Skipf
	if os.Getenv("CI") != "" {
		stop = tb.Fatalf
	}
	stop("a program is missing (tried %q): install it, or set %s to its path", names, env)
	return ""
}
