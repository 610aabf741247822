package idem

import (
	"errors"
	"log/slog"
)

// Logger returns the logger that e uses, so that a transport can log beside it.
func (e *Engine) Logger() *slog.Logger {
	if e.logger == nil {
		return slog.Default()
	}
	return e.logger
}

func keyAttrs(storeKey string, rec *record, outcome string) []slog.Attr {
	id := splitStoreKey(storeKey)
	return []slog.Attr{
		slog.String("operation", id.Operation), slog.String("key", id.Key), slog.String("store_key", storeKey),
		slog.String("state", rec.state.String()), slog.Int("attempt", rec.attempt), slog.String("outcome", outcome),
	}
}

// log never gets the work's own error, whose text may quote a body.
func (c *Claim) log(level slog.Level, msg string, rec *record, outcome string, err error) {
	logger := c.engine.Logger()
	if !logger.Enabled(c.parent, level) {
		return
	}
	attrs := keyAttrs(c.key, rec, outcome)
	if c.method != "" {
		attrs = append(attrs, slog.String("method", c.method), slog.String("path", c.path))
	}
	if err != nil {
		attrs = append(attrs, slog.String("error", err.Error()))
	}
	logger.LogAttrs(c.parent, level, "idem: "+msg, attrs...)
}

// logNow logs with the running attempt's record.
func (c *Claim) logNow(level slog.Level, msg, outcome string, err error) {
	c.mu.Lock()
	rec := record{state: StateProcessing, attempt: c.attempt}
	c.mu.Unlock()
	c.log(level, msg, &rec, outcome, err)
}

// dismiss ends a call that did not run: a replay if err is nil, and else a refusal.
func (c *Claim) dismiss(seen *sighting, err error) {
	rec, outcome := &seen.rec, "replayed"
	rec.state = seen.state()
	if r, ok := errors.AsType[*refusal](err); ok {
		outcome = r.code
	}
	switch {
	case err == nil:
		c.log(slog.LevelDebug, "result replayed", rec, outcome, nil)
	case errors.Is(err, ErrStoreUnavailable):
		c.log(slog.LevelError, "the store failed, so the work does not run", rec, outcome, err)
	case errors.Is(err, ErrOutcomeUnknown):
		c.reportUnknown(rec, "the outcome is unknown, and the key is held until it is resolved", outcome)
	case errors.Is(err, ErrKeyReused) && rec.fingerprint.Scheme != c.fingerprint.Scheme:
		c.log(slog.LevelWarn, "the key was first used with another kind of fingerprint", rec, outcome, nil)
	case errors.Is(err, ErrBusy):
		c.log(slog.LevelWarn, "no job slot is free", rec, outcome, nil)
	default:
		c.log(slog.LevelDebug, "request refused", rec, outcome, nil)
	}
	c.observe(EventEnd, rec, outcome)
	c.end()
}

// report tells how an attempt ended.
func (c *Claim) report(rec *record) {
	outcome := rec.state.String()
	switch {
	case errors.Is(c.txErr, ErrStoreUnavailable):
		outcome = "store_unavailable"
		c.log(slog.LevelWarn, "the transaction did not confirm its commit; a retry settles it", rec, outcome, c.txErr)
	case c.txErr != nil:
		outcome = StateRetryable.String()
		c.log(slog.LevelDebug, "the work made its transaction fail", rec, outcome, nil)
	case rec.state == StateUnknown:
		c.reportUnknown(rec, "the work could not tell how it ended, and the key is held", outcome)
	case rec.state == StateNone, rec.state == StateIssued:
		outcome = "released"
		fallthrough
	default:
		c.log(slog.LevelDebug, "attempt ended", rec, outcome, nil)
	}
	c.observe(EventEnd, rec, outcome)
}

func (c *Claim) reportUnknown(rec *record, msg, outcome string) {
	c.log(slog.LevelWarn, msg, rec, outcome, nil)
	if !c.doubted {
		c.doubted = true
		c.observe(EventUnknown, rec, "")
	}
}

func (c *Claim) reportLost(seen *sighting) {
	// A recovery gives way to the first owner, and an unknown ending to those who act on it.
	if !c.running || seen.rec.behalf == c.owner && !seen.rec.state.done() {
		return
	}
	c.log(slog.LevelError, "the key was taken over, so this attempt's outcome is not stored", &seen.rec, "lease_lost", seen.err)
	c.observeLost(&seen.rec)
}
