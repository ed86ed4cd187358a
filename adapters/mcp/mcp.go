// Package mcp is the adapter for the Model Context Protocol, in every revision
// from 2024-11-05 to 2026-07-28 and on all three of its transports.
//
// The pipeline knows one request answered by one response, and MCP often works
// otherwise, so the [Adapter] is also a [adapters.Wrapper]:
//
//   - A batch becomes one request for each member.
//   - On HTTP+SSE and stdio, all that a server says comes down one channel. A
//     link sorts the responses out of it, and puts the pipeline's replies back.
//   - A stream that breaks off is resumed, and read on as the same reply.
//   - The cancellation of a guarded call becomes its caller hanging up.
//
// One Adapter serves one pipeline. What it holds in memory is about live
// connections, or can be asked for again.
package mcp

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/semel-proxy/semel/adapters"
)

const protocol = "mcp"

// Adapter decodes MCP and carries its transports.
type Adapter struct {
	catalog *catalog
	rounds  rounds
	tasks   ownTasks
	flights flights
	links   links
}

var (
	_ adapters.Wrapper  = (*Adapter)(nil)
	_ adapters.Composer = (*Adapter)(nil)
	_ adapters.Watcher  = (*codec)(nil)
	_ adapters.Resender = (*codec)(nil)
)

// New returns an adapter.
func New() *Adapter {
	return &Adapter{catalog: newCatalog(), rounds: newRounds(), tasks: newOwnTasks()}
}

// Protocol implements [adapters.Adapter].
func (*Adapter) Protocol() string { return protocol }

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // fails only for a size below one
	return cache
}
