package pipeline

import (
	"hash/maphash"
	"net/http"
	"sync"
	"time"

	"github.com/semel-proxy/semel/coordstore"
)

const (
	// readsKept is how many URLs are remembered before all are forgotten.
	readsKept = 1024
	// rewriteInterval is how often one URL is noted, so that unguarded traffic
	// costs the store next to nothing.
	rewriteInterval = time.Hour
)

// reads remembers the URLs that were read lately, and when each was last noted.
type reads struct {
	mu    sync.Mutex
	noted map[uint64]time.Time
}

// noteRewrite tells the journal of an unguarded PUT to a URL that was read
// before, from which `semel suggest` proposes a resource. Nothing waits for it.
func (p *Pipeline) noteRewrite(x *exchange) {
	method := x.call.Method
	if x.plan.Declared || method != http.MethodGet && method != http.MethodPut {
		return
	}
	if p.reads.rewritten(maphash.Comparable(readSeed, [2]string{x.call.Host, x.call.Path}), method == http.MethodPut, x.arrived) {
		event := x.event()
		event.Code = coordstore.ReadThenWritten
		p.store.Note(event)
	}
}

var readSeed = maphash.MakeSeed()

func (r *reads) rewritten(url uint64, put bool, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	noted, read := r.noted[url]
	switch {
	case put && read && now.Sub(noted) > rewriteInterval:
		r.noted[url] = now
		return true
	case !put && !read:
		if r.noted == nil || len(r.noted) >= readsKept {
			r.noted = map[uint64]time.Time{}
		}
		r.noted[url] = time.Time{}
	}
	return false
}
