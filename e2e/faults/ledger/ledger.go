// Package ledger records what the processes of a fault run do, outside the SDK and its store.
package ledger

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Now reads the monotonic clock that all processes of a machine share.
func Now() time.Duration {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts); err != nil {
		panic(err)
	}
	return time.Duration(ts.Nano())
}

// A Writer appends the events of one process to a file of its own. It is safe for concurrent use.
type Writer struct {
	file *os.File
}

// Create starts a new file in dir.
func Create(dir string) (*Writer, error) {
	file, err := os.CreateTemp(dir, "*.jsonl")
	return &Writer{file}, err
}

// Add stamps e and hands it to the kernel, where it outlives a SIGKILL. It panics if it cannot,
// since a run with a gap in its ledger proves nothing.
func (w *Writer) Add(e Event) {
	e.At = Now()
	line, err := json.Marshal(e)
	if err == nil {
		_, err = w.file.Write(append(line, '\n'))
	}
	if err != nil {
		panic(err)
	}
}

// Close closes the file.
func (w *Writer) Close() error { return w.file.Close() }

// Read returns the events of all files in dir, in order of time. It leaves out a last line that
// a SIGKILL has torn: its process never went on to do what the line announced.
func Read(dir string) ([]*Event, error) {
	names, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	if err != nil {
		return nil, err
	}
	var events []*Event
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
			e := new(Event)
			if err := json.Unmarshal(line, e); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			events = append(events, e)
		}
	}
	slices.SortFunc(events, func(a, b *Event) int { return cmp.Compare(a.At, b.At) })
	return events, nil
}
