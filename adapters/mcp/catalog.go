package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
)

const (
	listingsKept = 256
	maxPages     = 100
	listTimeout  = 5 * time.Second

	// How long a listing stands: one that names the tool, and one that failed
	// or does not.
	listingLife = 5 * time.Minute
	listAgain   = 30 * time.Second
)

// view is all that a server's list of tools may depend on.
type view struct {
	peer
	stateless bool
}

// viewOf returns the zero view, of which nothing is ever known, for a signed
// request: what Semel could not have asked for itself, it does not use.
func viewOf(target *url.URL, header http.Header, spoken revision) view {
	if signed(header) {
		return view{}
	}
	return view{peerOf(target, header), spoken >= stateless}
}

// catalog holds what servers say of their tools.
//
// Whether a client happens to list must not change what its calls mean, or its
// duplicates would be missed. So Semel lists for itself before it decides on a
// call, and a client's own listing only saves it the trouble.
type catalog struct {
	listings *lru.Cache[view, *listing]
	asking   singleflight.Group
}

// listing is not changed once it is in the catalog.
type listing struct {
	tools  map[string]*tool
	at     time.Time
	failed bool // tools is from an earlier listing, if there was one
}

func newCatalog() *catalog { return &catalog{listings: newCache[view, *listing](listingsKept)} }

func (c *catalog) tool(of view, name string) *tool {
	if known, ok := c.listings.Get(of); ok {
		return known.tools[name]
	}
	return nil
}

func (c *catalog) put(of view, tools map[string]*tool) {
	if of != (view{}) {
		c.listings.Add(of, &listing{tools: tools, at: time.Now()})
	}
}

// notice forgets a server's tools if the message says that they have changed.
func (c *catalog) notice(from peer, message *jsonrpc.Message) {
	if message.Method == "notifications/tools/list_changed" {
		c.listings.Remove(view{from, false})
		c.listings.Remove(view{from, true})
	}
}

func (c *catalog) current(of view, name string) bool {
	known, ok := c.listings.Get(of)
	switch {
	case !ok:
		return false
	case known.failed || known.tools[name] == nil:
		return time.Since(known.at) < listAgain
	default:
		// A link carries every notice of a change, and ends with its server.
		return time.Since(known.at) < listingLife || isLinkName(of.client)
	}
}

// learn lists a server's tools, unless the named one is known well enough.
func (c *catalog) learn(ctx context.Context, server *client, name string) {
	of := viewOf(server.url, server.header, server.revision)
	if of == (view{}) || c.current(of, name) {
		return
	}
	_, _, _ = c.asking.Do(fmt.Sprint(of), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), listTimeout)
		defer cancel()
		tools, err := listTools(ctx, server)
		if earlier, ok := c.listings.Get(of); ok && err != nil {
			tools = earlier.tools
		}
		c.listings.Add(of, &listing{tools: tools, at: time.Now(), failed: err != nil})
		return nil, err
	})
}

func listTools(ctx context.Context, server *client) (map[string]*tool, error) {
	tools, params := map[string]*tool{}, map[string]any{}
	for range maxPages {
		result, _, err := server.ask(ctx, methodList, params)
		if err != nil {
			return nil, err
		}
		page, cursor := parsePage(result)
		maps.Copy(tools, page)
		if cursor == "" {
			return tools, nil
		}
		params["cursor"] = cursor
	}
	return nil, fmt.Errorf("the list of tools has more than %d pages", maxPages)
}

func parsePage(result json.RawMessage) (tools map[string]*tool, cursor string) {
	page := jsonrpc.Members(result)
	entries, _ := jsonrpc.Split(page["tools"])
	tools = make(map[string]*tool, len(entries))
	for _, entry := range entries {
		members := jsonrpc.Members(entry)
		tools[jsonrpc.GetString(members["name"])] = parseTool(members)
	}
	return tools, jsonrpc.GetString(page["nextCursor"])
}
