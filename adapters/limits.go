package adapters

import (
	"errors"

	"github.com/semel-proxy/semel/adapters/budget"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

const (
	// Copies is how many copies of a message are made at once as it is taken apart,
	// sealed or answered.
	Copies = 3
	// Slight is the size up to which those, and a tree, are not worth counting.
	Slight = 16 << 10
)

// Limits bound what an adapter reads into memory, of a request or a reply.
type Limits struct {
	Parse int64 // bytes, before and after decompression
	Depth int   // levels of nesting
	// Lease counts the memory of a live call. It is nil for any other.
	Lease *budget.Lease
}

// Working returns the memory that it takes to judge, store and deliver a reply,
// besides its text.
func Working(text []byte) int64 {
	if len(text) <= Slight {
		return 0
	}
	return (Copies+1)*int64(len(text)) + min(jsondoc.Weigh(text), jsondoc.MaxTree(len(text)))
}

// OutOfMemory returns the refusal for an error of [budget.Lease.Take].
func OutOfMemory(cause error) *Refusal {
	if errors.Is(cause, budget.ErrTooLarge) {
		return Refuse(TooLarge, "The call was not sent: reading its body would take more memory than one call may have. Send less in one call.")
	}
	return Refuse(StoreUnavailable, "The call was not sent, because Semel has no memory to spare for it now. It is safe to try again shortly.")
}
