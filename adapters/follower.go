package adapters

import (
	"context"
	"net/http"
)

// Follower is a [Codec] whose stored responses may describe work that had not
// finished, to a caller that asked to wait until it has.
type Follower interface {
	// Follow is [Codec.Replay] for a duplicate. Until ctx ends, it may first
	// ask the upstream how the work stands.
	Follow(ctx context.Context, ask Asker, caller *Caller, response Response, delivery Delivery) bool
}

// Asker sends a held request that has no effect.
type Asker func(context.Context, *Request) (*http.Response, error)
