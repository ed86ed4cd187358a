// Package cost loads a sidecar that has the default limits with the inputs that
// take the most memory, and reads its peak resident size from /proc.
package cost

import (
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
