package versions

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/coordstore"
	"github.com/semel-proxy/semel/policy"
)

// versionPatience bounds the look-up of a version. No read waits for it.
const versionPatience = time.Second

// Read is a caller's read of a document, from before it is sent.
type Read struct {
	visit
	began   time.Time
	version chan int64
}

// Read begins a read, and returns nil if the call names no document. The table
// of bases is kept within memory bytes.
func (g *Guard) Read(ctx context.Context, plan *policy.Plan, memory int64) *Read {
	v, err := g.visit(plan, memory)
	if err != nil {
		return nil
	}
	r := &Read{visit: v, began: time.Now(), version: make(chan int64, 1)}
	go func() {
		ctx, cancel := context.WithTimeout(ctx, versionPatience)
		defer cancel()
		version, _ := g.store.VersionOf(ctx, v.at.Key) // reads flow while the store is away
		r.version <- version
	}()
	return r
}

// Saw takes the answer as the reader's base. Call it before the reply ends, or
// the reader's write could come first.
func (r *Read) Saw(answer *adapters.Answer) {
	reading := r.plan.Access.Reading()
	if document, ok := reading.Document(answer); ok {
		r.remember(policy.Base{Document: document}, reading)
	} else if answer.Outcome == adapters.Succeeded {
		r.Lost() // it has a part, or more than can be kept
	}
}

// Observe notes when a read was made whose answer is not looked at. Should the
// policy turn to enforcing, no write can start from it.
func (g *Guard) Observe(plan *policy.Plan, memory int64) {
	if v, err := g.visit(plan, memory); err == nil {
		r := Read{visit: v, began: time.Now()}
		r.remember(policy.Base{Standing: policy.Spent}, plan.Access.Reading())
	}
}

// Lost says that what the reader now has is not known.
func (r *Read) Lost() {
	r.update(func(base *coordstore.Base) *coordstore.Base { return lowered(base, policy.Spent) })
}

func (r *Read) remember(given policy.Base, reading *policy.Reading) {
	id := rand.Text()
	base := &coordstore.Base{Base: given, Reading: reading, At: r.began, ID: id, Read: id}
	select {
	case base.Version = <-r.version:
	default:
	}
	r.update(func(*coordstore.Base) *coordstore.Base { return base })
}
