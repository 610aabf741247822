// Package mutant lets a test build code with a safeguard taken out, to show that a check
// notices its absence.
package mutant

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// A Change replaces Code, which must stand in File once.
type Change struct{ File, Code, Replacement string }

// Overlay returns a file for the go command's -overlay flag. The changes are to different files in dir.
func Overlay(tb testing.TB, dir string, changes ...Change) string {
	tb.Helper()
	must := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
	}
	temp, replace := tb.TempDir(), map[string]string{}
	for _, c := range changes {
		original, err := filepath.Abs(filepath.Join(dir, c.File))
		must(err)
		source, err := os.ReadFile(original)
		must(err)
		if n := bytes.Count(source, []byte(c.Code)); n != 1 {
			tb.Fatalf("%s has %q %d times, want once: bring the change up to date", c.File, c.Code, n)
		}
		replace[original] = filepath.Join(temp, c.File)
		must(os.WriteFile(replace[original], bytes.Replace(source, []byte(c.Code), []byte(c.Replacement), 1), 0o600))
	}
	text, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	must(err)
	overlay := filepath.Join(temp, "overlay.json")
	must(os.WriteFile(overlay, text, 0o600))
	return overlay
}
