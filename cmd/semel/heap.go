package main

import (
	"os"
	"runtime"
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
