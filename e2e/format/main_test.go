// Package format_test holds every release to the stores that earlier ones wrote.
//
// A folder in testdata is one such store: a snapshot, its secret and its policy,
// what its listings showed, and calls with the answers that they must get. Its
// windows and retention are fifty years, so today's date plays no part.
package format_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/semel-proxy/semel/e2e/internal/harness"
	"github.com/semel-proxy/semel/e2e/internal/shop"
)

// The files of a folder.
const (
	storeFile    = "store.db.gz"
	secretFile   = "secret"
	policyFile   = "policy.yaml"
	listingsFile = "listings.jsonl"
	stepsFile    = "steps.jsonl"
)

// asShop, followed by a counter's URL, makes this binary a stdio server.
const asShop = "-as-shop"

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == asShop {
		if err := shop.New(os.Args[2]).Run(context.Background(), &mcp.StdioTransport{}); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		return
	}
	harness.Main(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
