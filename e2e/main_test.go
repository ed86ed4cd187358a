// Package e2e tests the built binary from outside, with real etcd, and counts
// effects at the upstream.
package e2e

import (
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
