package main

import (
	"encoding/json"
	"fmt"

	"github.com/idemkit/idemkit/idem"
)

// A ledger plays a database.
type ledger struct {
	balances map[string]int64
	locked   map[string]bool // accounts whose next credit fails
}

// credit returns the new balance. It marks the failures that no redelivery can mend.
func (l *ledger) credit(body []byte) (int64, error) {
	var c struct {
		Account string
		Cents   int64
	}
	if err := json.Unmarshal(body, &c); err != nil {
		return 0, idem.Permanent(err)
	}
	if _, ok := l.balances[c.Account]; !ok {
		return 0, idem.Permanent(fmt.Errorf("there is no account %q", c.Account))
	}
	if l.locked[c.Account] {
		delete(l.locked, c.Account)
		return 0, fmt.Errorf("the account %q is locked for a moment", c.Account)
	}
	l.balances[c.Account] += c.Cents
	return l.balances[c.Account], nil
}
