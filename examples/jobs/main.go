// Jobs builds a slow report once. A request is answered with 202 as soon as its key is stored,
// and the client polls for the result.
//
//	go run ./examples/jobs
//
// It prints what to try. On an interrupt it finishes the running jobs before it exits.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"time"

	"github.com/idemkit/idemkit/examples/internal/serve"
	"github.com/idemkit/idemkit/idem"
	"github.com/idemkit/idemkit/idem/idemhttp"
)

func main() { serve.Main(routes, tips) }

// userID stands in for authentication. A real service takes the identity that it has verified.
func userID(r *http.Request) string { return r.Header.Get("X-User-Id") }

func routes(engine *idem.Engine) http.Handler {
	mux := http.NewServeMux()
	opts := []idemhttp.Option{
		idemhttp.WithOperation("buildReport"),
		idemhttp.WithBackground("/reports/status"),
		idemhttp.WithStatusResult(),
	}
	mux.Handle("POST /reports", idemhttp.Middleware(engine, userID, opts...)(http.HandlerFunc(startReport)))
	mux.Handle("GET /reports/status", idemhttp.StatusHandler(engine, userID, opts...))
	return mux
}

// startReport checks the request while the client is still there to be told.
func startReport(w http.ResponseWriter, r *http.Request) {
	month, err := time.Parse("2006-01", r.FormValue("month"))
	if err != nil {
		http.Error(w, "month must be written like 2026-03", http.StatusBadRequest)
		return
	}
	err = idemhttp.Go(r.Context(), func(ctx context.Context) (idemhttp.Response, error) {
		return buildReport(ctx, month) // with the job's context: the request is over by now
	})
	idemhttp.Fail(r.Context(), err) // does nothing if err is nil
}

func buildReport(ctx context.Context, month time.Time) (idemhttp.Response, error) {
	select {
	case <-time.After(5 * time.Second):
	case <-ctx.Done():
		return idemhttp.Response{}, ctx.Err() // the same request starts the job again
	}
	body, err := json.Marshal(map[string]string{"id": rand.Text(), "title": month.Format("Sales in January 2006")})
	return idemhttp.Response{Status: http.StatusCreated, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}, err
}

const tips = `
Ask for a report, which takes five seconds. Asking again starts no second job.
  curl -i $URL/reports -H 'X-User-Id: alice' -H 'Idempotency-Key: report-1' -d month=2026-03

Poll until the state is "success". The answer then has the report.
  curl -i '$URL/reports/status?key=report-1' -H 'X-User-Id: alice'
`
