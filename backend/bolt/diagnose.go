package idembolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/idemkit/idemkit/idem"
)

// Diagnose implements [idem.Diagnoser]. It checks that commits are synced, who can read the
// file, every record against its checksum and its index entries, and how full the store is.
func (s *Store) Diagnose(ctx context.Context) []idem.Finding {
	findings := []idem.Finding{s.checkDurability()}
	if runtime.GOOS != "windows" { // where the mode says nothing about other users
		findings = append(findings, s.checkPermissions())
	}

	records, size, err := s.verify(ctx)
	integrity := idem.Finding{Check: "integrity", Severity: idem.SeverityError}
	switch {
	case err == nil:
		integrity.Severity, integrity.Detail = idem.SeverityOK, fmt.Sprintf("every record is intact; %d are live", records)
		return append(findings, integrity, s.checkCapacity(size))
	case errors.Is(err, errDamaged):
		integrity.Remedy = "check the disk, then restore the file or move it aside; retries of the keys that are lost will run again"
	case ctx.Err() != nil:
		integrity.Severity, integrity.Remedy = idem.SeverityWarning, "allow more time: the check reads the whole file"
	default:
		integrity.Remedy = "open the store again"
	}
	integrity.Detail = s.wrap(err).Error()
	return append(findings, integrity)
}

func (s *Store) checkDurability() idem.Finding {
	f := idem.Finding{Check: "durability", Severity: idem.SeverityOK, Detail: "every commit is synced"}
	if option := unsafeOption(s.db); option != "" {
		f.Severity, f.Detail, f.Remedy = idem.SeverityWarning, option+" is set, so a power cut would lose records", "turn "+option+" off"
	}
	return f
}

func (s *Store) checkPermissions() idem.Finding {
	f := idem.Finding{Check: "permissions", Severity: idem.SeverityOK}
	info, err := os.Stat(s.path)
	if err != nil {
		f.Severity, f.Detail, f.Remedy = idem.SeverityError, err.Error(), "put the file back at its path, or a restart will begin with an empty store"
		return f
	}
	mode := info.Mode().Perm()
	f.Detail = fmt.Sprintf("the file has mode %04o", mode)
	if mode&0o007 != 0 {
		f.Severity, f.Remedy = idem.SeverityWarning, "it holds callers' results, so keep other users out with chmod 600"
	}
	return f
}

func (s *Store) checkCapacity(size int64) idem.Finding {
	f := idem.Finding{Check: "capacity", Severity: idem.SeverityOK, Detail: fmt.Sprintf("live records take %d of %d bytes", size, s.maxBytes)}
	switch {
	case size > s.maxBytes/10*9:
		f.Severity, f.Remedy = idem.SeverityWarning, "raise WithMaxBytes or shorten the retention: a full store refuses new keys"
	case s.db.MaxSize > 0 && int64(s.db.MaxSize)/2 < s.maxBytes:
		f.Detail += fmt.Sprintf(", but the database has a MaxSize of %d, at which running work could not finish", s.db.MaxSize)
		f.Severity, f.Remedy = idem.SeverityWarning, "set WithMaxBytes to less than half of MaxSize"
	}
	return f
}

// verify reads every record, and returns the number and size of the live ones.
func (s *Store) verify(ctx context.Context) (records int, size int64, err error) {
	for sc := new(scan); !sc.done && err == nil; {
		err = s.step(ctx, sc, func(t *tables, r *record) error {
			digest := digestOf(r.key)
			if !bytes.Equal(t.keys.Get(digest), keyEntry(digest, r.id)) || !bytes.Equal(t.expiry().Get(r.expiryKey()), digest) {
				return fmt.Errorf("%w: record %x is missing from an index", errDamaged, r.id)
			}
			if t.live(r) {
				records, size = records+1, size+r.size()
			}
			return nil
		})
	}
	return records, size, err
}
