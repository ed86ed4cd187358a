package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/semel-proxy/semel/policy"
)

// heapFloor makes the collector wait as if the heap were this much larger. A
// sidecar has so little live data that it would otherwise collect dozens of
// times a second. Its pages are never touched, so they take no memory.
var heapFloor []byte

func init() {
	// etcd's server links the profiler in, which makes every allocation pay for it.
	runtime.MemProfileRate = 0
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") == "" {
		heapFloor = make([]byte, 6<<20)
	}
	runtime.KeepAlive(heapFloor)
}

// limitHeap makes the collector work harder as a sidecar nears the memory that its
// policy allows. Left alone, it lets garbage grow as large as all that is held.
func limitHeap(current *policy.Policy) {
	const least, own = 256 << 20, 64 << 20 // for calls, and for all that no limit counts
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(current.Limits().Memory, least) + current.BaseMemory() + own)
	}
}
