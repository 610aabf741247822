package main

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/examples/internal/exampletest"
)

var header = []string{"X-User-Id: alice", "Idempotency-Key: 1", "Content-Type: application/x-www-form-urlencoded"}

func TestAReportIsAcceptedPolledAndBuiltOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := exampletest.New(t, routes)
		poll := "GET " + s.Expect(202, "processing", "POST /reports", "month=2026-03", header...).Header().Get("Location")
		time.Sleep(4 * time.Second)
		s.Expect(202, "processing", "POST /reports", "month=2026-03", header...)
		s.Expect(200, `"state":"processing"`, poll, "", "X-User-Id: alice")

		time.Sleep(2 * time.Second)
		done := s.Expect(200, `"state":"success","attempt":1`, poll, "", "X-User-Id: alice")
		var status struct {
			Result struct{ JSON json.RawMessage }
		}
		if err := json.Unmarshal(done.Body.Bytes(), &status); err != nil {
			t.Fatal(err)
		}
		report := s.Expect(201, "Sales in March 2026", "POST /reports", "month=2026-03", header...).Body.String()
		if report != string(status.Result.JSON) {
			t.Errorf("a retry got %s, and the poll %s", report, status.Result.JSON)
		}
		s.Expect(404, "key_unknown", poll, "", "X-User-Id: bob")
	})
}

func TestABadRequestIsRefusedBeforeAJobStarts(t *testing.T) {
	exampletest.New(t, routes).Expect(400, "2026-03", "POST /reports", "month=March", header...)
}
