package mcp

import (
	"maps"
	"net/http"
	"net/url"
	"sync"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/wire"
)

// linkParameter names the link in an endpoint that Semel has handed out.
const linkParameter = "semel-link"

// links finds the open links. The zero value is ready for use.
type links struct {
	mu     sync.RWMutex
	byName map[string]*link
	// byEndpoint is by the address that a link's client sends to.
	byEndpoint map[string]*link
}

func (ls *links) add(l *link, endpoint *url.URL) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byName == nil {
		ls.byName, ls.byEndpoint = map[string]*link{}, map[string]*link{}
	}
	ls.byName[l.name], ls.byEndpoint[address(endpoint)] = l, l
}

func (ls *links) remove(l *link) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.byName, l.name)
	maps.DeleteFunc(ls.byEndpoint, func(_ string, other *link) bool { return other == l })
}

func (ls *links) named(name string) *link {
	if !isLinkName(name) {
		return nil
	}
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	return ls.byName[name]
}

func (ls *links) at(endpoint *url.URL) *link {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	if len(ls.byEndpoint) == 0 {
		return nil
	}
	return ls.byEndpoint[address(endpoint)]
}

// postedTo returns the HTTP+SSE link that a POST is meant for, or nil.
func (ls *links) postedTo(r *http.Request) *link {
	if r.URL.Scheme == schemeStdio {
		return nil
	}
	if l := ls.at(r.URL); l != nil || r.URL.RawQuery == "" {
		return l
	}
	return ls.named(r.URL.Query().Get(linkParameter))
}

// address is equal for URLs that differ only in how a client spells them.
func address(target *url.URL) string {
	call := wire.NewCall(protocol, &adapters.Request{URL: target})
	return origin(target) + call.Path + "?" + call.Query.Encode()
}

func origin(target *url.URL) string {
	return target.Scheme + "://" + wire.NewCall(protocol, &adapters.Request{URL: target}).Host
}
