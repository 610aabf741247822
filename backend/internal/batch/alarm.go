package batch

import "time"

// Waiting for the reply alone is cheaper than also watching a context, whose channel many
// callers may share. A [DeadlineOnly] caller can do so until its deadline, which few reach.
// One alarm, at the earliest deadline, rouses all who sleep, and each then watches its own.

// setAlarm reports whether c's caller may sleep. The caller holds b.mu.
func (b *Batcher) setAlarm(c *Call) bool {
	if c.Deadline.IsZero() {
		return false
	}
	switch {
	case b.timer == nil:
		b.alarm, b.timer = c.Deadline, time.AfterFunc(time.Until(c.Deadline), b.rouseAll)
	case b.alarm.IsZero() || c.Deadline.Before(b.alarm):
		b.alarm = c.Deadline
		b.timer.Reset(time.Until(c.Deadline))
	}
	c.asleep = true
	return true
}

func (b *Batcher) rouseAll() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.alarm = time.Time{}
	for c := b.head; c != nil; c = c.next {
		c.rouse()
	}
	for _, w := range b.flushing {
		for _, c := range w.calls {
			c.rouse()
		}
	}
}

// rouse has c's caller watch its context. The caller holds Batcher.mu.
func (c *Call) rouse() {
	if c.asleep {
		c.asleep = false
		c.done <- false
	}
}
