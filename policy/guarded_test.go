package policy

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestHostsAreThoseWithRules(t *testing.T) {
	hostsOf := func(text string) []string {
		p, err := Load("policy.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return p.Hosts()
	}
	builtin := hostsOf("")
	if !slices.Contains(builtin, "api.stripe.com") || slices.Contains(builtin, "*") {
		t.Fatalf("with no policy the hosts are %q", builtin)
	}
	for text, want := range map[string][]string{
		`tunnel: [bank.example]`:                                                nil,
		`profiles: [{use: stripe, host: "10.0.0.1:12111"}]`:                     {"10.0.0.1:12111"},
		`routes: [{name: a, match: {host: [API.Example., "*.air.example:*"]}}]`: {"*.air.example", "api.example"},
		`routes: [{name: a, match: {host: "[::1]:8080"}}]`:                      {"0.0.0.0:8080", "127.0.0.1:8080", "[::1]:8080", "[::]:8080", "localhost:8080"},
		`routes: [{name: a, match: {path: /orders}}]`:                           {"*"},
	} {
		var added []string
		for _, host := range hostsOf(text) {
			if !slices.Contains(builtin, host) {
				added = append(added, host)
			}
		}
		if diff := cmp.Diff(want, added); diff != "" {
			t.Errorf("%s (-want +got):\n%s", text, diff)
		}
	}
}
