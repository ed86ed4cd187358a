//go:build sdk

package servers_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestStripesPythonSDK(t *testing.T) {
	t.Parallel()
	for call, want := range map[string]int{
		`Refund.create(charge="ch_1")`:                                    1,
		`Refund.create(charge="ch_1", idempotency_key=str(uuid.uuid4()))`: 10,
		`PaymentIntent.create(amount=2000, currency="usd")`:               10,
	} {
		site := harness.New(t)
		api := site.Upstream(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"id":"o_%d","client_secret":"s_%[1]d"}`, harness.Number(r))
		})
		site.Policy(fmt.Sprintf("profiles: [{use: stripe, host: %q}]", api.Host))
		// The seed fixes the SDK's keys, of which about one pair in 800 looks like an application's.
		script := fmt.Sprintf("import os, random, stripe, uuid\nos.urandom = random.Random(1).randbytes\n"+
			"stripe.api_key, stripe.api_base, stripe.enable_telemetry = 'sk_test_1', %q, False\nfor _ in range(10): stripe.%s", api.URL, call)
		if output := site.Semel("run", "--", "python", "-c", script); output.Code != 0 || api.Count() != want {
			t.Errorf("%s: %d were sent, want %d: %+v", call, api.Count(), want, output)
		}
	}
}
