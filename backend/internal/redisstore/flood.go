package redisstore

import "github.com/idemkit/idemkit/backend/internal/batch"

// When a topic is consumed again from its start, or clients resend all that they had, every
// claim finds its key taken. In such a flood a batch reads its keys with one MGET, which costs
// the server about a third less than a SET for each. A read never grants a claim: a key that
// turns out to be free is claimed in a second round trip, and ends the flood.
//
// The batch's first claim is sent as usual. A replica would refuse it, but answer the MGET.

// floodFrom is how many claims in a row must have found their keys taken. It is high enough
// that traffic with one new key in fifty seldom pays for the second round trip.
const floodFrom = 256

func (l *lane) flooded() bool { return l.repeats.Load() >= floodFrom && l.oneSlot.Load() }

// countRepeats takes note of a settled batch.
func (l *lane) countRepeats(calls []*batch.Call, troubled bool) {
	var repeats int64
	for _, c := range calls {
		switch {
		case c.Op != batch.PutIfAbsent:
		case c.Current == nil || troubled:
			l.repeats.Store(0)
			return
		default:
			repeats++
		}
	}
	l.repeats.Add(repeats)
}

// addRead adds the command for x.reads, if there are any, and returns its place.
func (x *exchange) addRead() int {
	place, first := len(x.commands), len(x.args)
	if len(x.reads) > 0 {
		x.add(sender{}, Texts, "MGET")
		for _, c := range x.reads {
			x.args = append(x.args, c.Key)
		}
		x.commands[place].Args = x.args[first:]
	}
	return place
}

// decodeRead answers the claims whose keys hold another's value, and sends the rest as usual.
// The other commands must have been decoded.
func (x *exchange) decodeRead(place int) {
	if len(x.reads) == 0 {
		return
	}
	values := x.commands[place].Items
	x.troubled = x.troubled || len(values) != len(x.reads)
	for i, c := range x.reads {
		if x.troubled || len(values[i].Text) == 0 || vouchesFor(c, values[i].Text) {
			x.next = append(x.next, x.lane.firstStep(c))
		} else {
			c.Current = values[i].Text
		}
	}
}
