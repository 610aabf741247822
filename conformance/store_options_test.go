package conformance

import (
	"strings"
	"testing"
)

func TestBadStoreOptionsAreNamed(t *testing.T) {
	for want, opt := range map[string]StoreOption{"StoreOption is nil": nil, "WithAdvance(nil)": WithAdvance(nil), "WithFill(nil)": WithFill(nil)} {
		if _, err := newStoreConfig([]StoreOption{opt}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that names %s", err, want)
		}
	}
}
