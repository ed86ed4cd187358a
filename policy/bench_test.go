package policy_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/policy"
)

// orderOfSize is a JSON order of about the given size, with many short fields.
func orderOfSize(size int) string {
	var text strings.Builder
	text.WriteString(`{"customer":"cus_9s6XKzkNRiz8i3","currency":"usd","note":"Leave it with the neighbour","items":[`)
	for i := 0; text.Len() < size-110; i++ {
		fmt.Fprintf(&text, `{"sku":"SKU-%06d","name":"A thing that is for sale","quantity":%d,"price":%d.50},`, i, i%9+1, i%500)
	}
	return strings.TrimSuffix(text.String(), ",") + `],"gift":false}` + strings.Repeat(" ", max(0, size-text.Len()-14))
}

// benchmarkCall measures the way from a request's bytes to its identity.
func benchmarkCall(b *testing.B, p *policy.Policy, size int) {
	template := send("POST /orders", orderOfSize(size),
		"Authorization: Bearer sk_test_0123456789", "User-Agent: python-httpx/0.28", "Accept: */*", "Idempotency-Key: "+uuidA).request()
	b.SetBytes(int64(len(template.Body)))
	b.ReportAllocs()
	for b.Loop() {
		request := *template // with nothing parsed yet
		if _, err := p.Plan(decodeRequest(&request), policy.Caller{}).Identify(testSecret); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkFingerprint(b *testing.B) {
	for _, kibibytes := range []int{1, 64, 1024, 8192} {
		b.Run(fmt.Sprintf("%dKiB", kibibytes), func(b *testing.B) { benchmarkCall(b, loadPolicy(b, ""), kibibytes<<10) })
	}
}

func BenchmarkFingerprintWithRules(b *testing.B) {
	p := loadPolicy(b, oneRoute(`ignore: $.body.note, fields: {$.body.items: {set: true}, "$.body.items[*].sku": {fold: lower}}`))
	for _, kibibytes := range []int{1, 64, 1024, 8192} {
		b.Run(fmt.Sprintf("%dKiB", kibibytes), func(b *testing.B) { benchmarkCall(b, p, kibibytes<<10) })
	}
}

func BenchmarkPlanOfARead(b *testing.B) {
	p, call := loadPolicy(b, refunds), decodeRequest(send("GET /orders/7", ``).request())
	b.ReportAllocs()
	for b.Loop() {
		p.Plan(call, policy.Caller{})
	}
}

// BenchmarkStandardUnmarshal is a yardstick for the machine: it only parses the
// same 1 KiB, with encoding/json.
func BenchmarkStandardUnmarshal(b *testing.B) {
	text := []byte(orderOfSize(1 << 10))
	for b.Loop() {
		var value any
		if err := json.Unmarshal(text, &value); err != nil {
			b.Fatal(err)
		}
	}
}
