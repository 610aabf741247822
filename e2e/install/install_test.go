// Package install_test gets the SDK as a user would: as a version of a module, with no replace
// directive, from a directory outside the checkout.
package install_test

import (
	"bytes"
	"debug/buildinfo"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const sdk = "github.com/idemkit/idemkit"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns what a command prints on its standard output. env is added to the environment.
func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	// Under a git hook, GIT_DIR and its kin would point every command at the checkout.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") }), env...)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s%s", name, strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, data, 0o644))
}

func fileURL(path string) string { return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/") }

// snapshot copies the files that git tracks, as they are in the working tree.
func snapshot(t *testing.T) (dir string) {
	dir = t.TempDir()
	for name := range strings.SplitSeq(strings.TrimSuffix(run(t, "../..", nil, "git", "ls-files", "-z"), "\x00"), "\x00") {
		if data, err := os.ReadFile(filepath.Join("../..", name)); !errors.Is(err, fs.ErrNotExist) {
			check(t, err)
			write(t, filepath.Join(dir, name), data)
		}
	}
	return dir
}

// fromGit tags source as version, and returns the environment in which go clones it from there.
func fromGit(t *testing.T, source, version, dependencies string) (env []string) {
	env = []string{
		"GOPROXY=" + dependencies, "GONOPROXY=" + sdk,
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url." + fileURL(source) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + sdk,
	}
	run(t, source, env, "git", "init")
	run(t, source, env, "git", "add", "--force", ".")
	run(t, source, env, "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Snapshot")
	run(t, source, env, "git", "tag", version)
	return env
}

// fromZip packs source as version, and returns the environment in which go finds that zip.
func fromZip(t *testing.T, source, version, dependencies string) (env []string) {
	var archive bytes.Buffer
	check(t, zip.CreateFromDir(&archive, module.Version{Path: sdk, Version: version}, source))
	goMod, err := os.ReadFile(filepath.Join(source, "go.mod"))
	check(t, err)
	proxy := t.TempDir()
	for name, data := range map[string][]byte{
		"list":            []byte(version + "\n"),
		version + ".info": []byte(`{"Version":"` + version + `"}`),
		version + ".mod":  goMod,
		version + ".zip":  archive.Bytes(),
	} {
		write(t, filepath.Join(proxy, sdk, "@v", name), data)
	}
	return []string{"GOPROXY=" + fileURL(proxy) + "," + dependencies, "GONOPROXY=none"}
}

// linked returns the versions of the modules in a binary, by path.
func linked(t *testing.T, binary string) map[string]string {
	info, err := buildinfo.ReadFile(binary)
	check(t, err)
	versions := map[string]string{}
	for _, m := range append(info.Deps, &info.Main) {
		versions[m.Path] = m.Version
	}
	return versions
}

func TestAUserCanInstallTheSDK(t *testing.T) {
	source := snapshot(t)

	// The user's module cache serves the dependencies, read-only, as a proxy. The made-up
	// versions go into a cache of the test's own.
	run(t, source, []string{"GOWORK=off"}, "go", "mod", "download")
	downloads := filepath.Join(run(t, source, nil, "go", "env", "GOMODCACHE"), "cache", "download")
	cache := t.TempDir()

	for _, way := range []struct {
		name, version string
		publish       func(t *testing.T, source, version, dependencies string) []string
	}{
		{"from a module zip", "v0.0.1-zip", fromZip},
		{"from git", "v0.0.1-git", fromGit},
	} {
		t.Run(way.name, func(t *testing.T) {
			dir := t.TempDir()
			env := append(way.publish(t, source, way.version, fileURL(downloads)),
				"GOMODCACHE="+cache, "GOFLAGS=-modcacherw -buildvcs=false", "GOSUMDB=off", "GOWORK=off", "GOBIN="+dir)

			check(t, os.CopyFS(dir, os.DirFS("testdata/shop")))
			run(t, dir, env, "go", "mod", "init", "shop")
			run(t, dir, env, "go", "get", sdk+"/idem/idemhttp@"+way.version) // the module's path alone would leave go.sum short
			run(t, dir, env, "go", "install", ".")
			want := "201 order 1, replayed: \"\"\n201 order 1, replayed: \"true\""
			if diff := cmp.Diff(want, run(t, dir, nil, filepath.Join(dir, "shop"))); diff != "" {
				t.Errorf("the program's output (-want +got):\n%s", diff)
			}

			// No Redis client, framework, pgx or OpenTelemetry: only what fingerprints need.
			modules := linked(t, filepath.Join(dir, "shop"))
			for path := range modules {
				if !slices.Contains([]string{"shop", sdk, "github.com/go-json-experiment/json", "github.com/klauspost/compress"}, path) {
					t.Errorf("a program with only idem, idemhttp and memory links %s", path)
				}
			}

			run(t, dir, env, "go", "install", sdk+"/cmd/idemctl@"+way.version)
			idemctl := filepath.Join(dir, "idemctl")
			if out := run(t, dir, nil, idemctl, "--help"); !strings.Contains(out, "resolve") {
				t.Errorf("idemctl's help is %q", out)
			}
			if program, tool := modules[sdk], linked(t, idemctl)[sdk]; program != way.version || tool != way.version {
				t.Errorf("the program has %s and idemctl %s, want %s", program, tool, way.version)
			}

			if left, _ := filepath.Glob(filepath.Join(downloads, sdk, "@v", way.version+"*")); left != nil {
				t.Errorf("the user's module cache now has %v", left)
			}
		})
	}
}
