package main

import (
	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/a2a"
	"github.com/semel-proxy/semel/adapters/grpc"
	"github.com/semel-proxy/semel/adapters/llm"
	"github.com/semel-proxy/semel/adapters/mcp"
	"github.com/semel-proxy/semel/adapters/rest"
)

// newAdapters lists the protocols in the order in which they are asked. REST
// takes any request, so it comes last.
func newAdapters() []adapters.Adapter {
	return []adapters.Adapter{
		mcp.New(),
		a2a.New(),
		llm.New(),
		grpc.New(),
		rest.New(),
	}
}
