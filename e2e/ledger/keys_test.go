package ledger_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestARetryKeepsTheKeyOfASendThatMayHaveRun(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy(`
routes:
  - {match: {path: /promised}, upstream_key: {ttl: 1h}, not_executed_on: [408]}
  - {match: {path: /payments}, upstream_key: {ttl: 1h}}
`)
	sidecar := site.Sidecar()
	for i, c := range []struct {
		path     string
		statuses []int
		keys     int // how many the upstream is sent
	}{
		{"/payments", []int{408}, 1},
		{"/payments", []int{409}, 1},
		{"/payments", []int{424}, 1},
		{"/payments", []int{499}, 1},
		{"/payments", []int{503}, 1},
		{"/payments", []int{408, 429, 401, 503}, 1},
		{"/payments", []int{402}, 2}, // which the upstream would repeat under its key
		{"/payments", []int{408, 402}, 2},
		{"/promised", []int{408}, 2},
	} {
		for _, ownKeys := range []bool{false, true} {
			statuses := append(c.statuses[:len(c.statuses):len(c.statuses)], http.StatusCreated)
			api := site.Upstream(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Retry-After", "0")
				w.WriteHeader(statuses[min(harness.Number(r), len(statuses))-1])
			})
			for try := 0; api.Count() < len(statuses); try++ {
				var headers []string
				if ownKeys {
					headers = []string{fmt.Sprintf("Idempotency-Key: stripe-node-retry-00000000-0000-4000-8000-%012d", try)}
				}
				sidecar.Post(api.URL+c.path, fmt.Sprintf(`{"order":%d}`, i), headers...)
			}
			keys := map[string]bool{}
			for _, request := range api.Requests() {
				keys[request.Header.Get("Idempotency-Key")] = true
			}
			if len(keys) != c.keys || keys[""] {
				t.Errorf("%s after %d, with an SDK's keys %v: the upstream got the keys %v, want %d", c.path, c.statuses, ownKeys, keys, c.keys)
			}
		}
	}
}
