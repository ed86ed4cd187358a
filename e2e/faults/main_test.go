//go:build faults && linux

// Package faults tests the built binary while things go wrong around it. Every
// fault comes from outside: a signal, a TCP proxy in front of etcd, or the
// upstream. Effects are counted at the upstream.
package faults

import (
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
