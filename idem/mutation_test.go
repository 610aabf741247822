package idem_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// TestThePropertyTestNoticesAMissingSafeguard compiles the engine with one safeguard taken
// out, through an overlay, and expects the property test to fail.
func TestThePropertyTestNoticesAMissingSafeguard(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles the package several times")
	}
	for name, m := range map[string]struct{ file, code, replacement string }{
		"owner check":      {"claim.go", "case found.owner == c.owner:", "case found.owner == c.owner || c.running:"},
		"self-recognition": {"claim.go", "case found.owner == c.owner:", "case false:"},
		"withdrawal":       {"claim.go", "c.engine.backlog.add(c, c.prior)", ""},
		"fingerprint":      {"machine.go", "case seen.rec.fingerprint != c.fingerprint:", "case false:"},
	} {
		t.Run(name, func(t *testing.T) {
			r := &rig{T: t}
			original, err := filepath.Abs(m.file)
			r.check(err)
			source, err := os.ReadFile(original)
			r.check(err)
			equal(t, bytes.Count(source, []byte(m.code)), 1)

			mutant, overlay := filepath.Join(t.TempDir(), m.file), filepath.Join(t.TempDir(), "overlay.json")
			r.check(os.WriteFile(mutant, bytes.Replace(source, []byte(m.code), []byte(m.replacement), 1), 0o600))
			config, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutant}})
			r.check(err)
			r.check(os.WriteFile(overlay, config, 0o600))

			out, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", "TestThePromisesHold", ".").CombinedOutput()
			if !bytes.Contains(out, []byte("promise violated")) {
				t.Errorf("the property test saw no violation:\n%s", out)
			}
		})
	}
}
