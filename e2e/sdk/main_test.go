//go:build sdk

// Package sdk puts the built binary between unchanged Node and Python SDKs. Run
// it with .ci/suites/sdk, which installs them.
package sdk

import (
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
