package versions

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/coordstore"
	"github.com/semel-proxy/semel/policy"
)

// glancePatience bounds the look-up of a version. No read waits for it.
const glancePatience = time.Second

// Read is a caller's read of a document, from before it is sent.
type Read struct {
	visit
	began  time.Time
	before *coordstore.Base // the reader's base at that time
	glance func() coordstore.Glance
}

// Read begins a read, and returns nil if the call names no document. The table
// of bases is kept within memory bytes.
func (g *Guard) Read(plan *policy.Plan, memory int64) *Read {
	v, err := g.visit(plan, memory)
	if err != nil {
		return nil
	}
	reader := v.reader // the base must not keep the whole call alive
	glance := sync.OnceValue(func() coordstore.Glance {
		ctx, cancel := context.WithTimeout(context.Background(), glancePatience)
		defer cancel()
		seen, _ := g.store.Glance(ctx, reader) // reads flow while the store is away
		return seen
	})
	go glance()
	return &Read{visit: v, began: time.Now(), before: g.bases.Get(reader), glance: glance}
}

// Saw takes the answer as the reader's base. Call it before the reply ends, or
// the reader's write could come first.
func (r *Read) Saw(answer *adapters.Answer) {
	reading := r.plan.Access.Reading()
	if document, ok := reading.Document(answer); ok {
		r.remember(policy.Base{Document: document}, reading)
	} else if answer.Outcome == adapters.Succeeded || answer.Outcome == adapters.Pending {
		r.Lost() // it has a part, more than can be kept, or a task to fetch it from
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
	base := &coordstore.Base{Base: given, Reading: reading, At: r.began, Glance: r.glance, ID: id, Read: id}
	r.update(func(latest *coordstore.Base) *coordstore.Base {
		if latest != nil && latest.Write != "" && (r.before == nil || r.before.ID != latest.ID) {
			return lowered(base, policy.Doubtful) // the reader's own write ended during the read
		}
		return base
	})
}
