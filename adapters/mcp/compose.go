package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/internal/sse"
)

const (
	handshakeTimeout = 30 * time.Second
	farewellTimeout  = 5 * time.Second
)

// Compose implements [adapters.Composer]. The transport must be one that this
// adapter has wrapped.
func (a *Adapter) Compose(ctx context.Context, transport http.RoundTripper, draft adapters.Draft) (*adapters.Call, func(), error) {
	if draft.Name == "" {
		return nil, nil, errors.New("an MCP call needs the name of a tool")
	}
	server, done, err := a.connect(ctx, transport, draft)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot reach the MCP server %s: %w", draft.URL.Host, err)
	}
	a.catalog.learn(ctx, server, draft.Name)

	arguments := draft.Body
	if arguments == nil {
		arguments = map[string]any{}
	}
	header, body := server.prepare(ownID(), methodCall, map[string]any{"name": draft.Name, "arguments": arguments})
	if server.revision >= stateless {
		header.Set(headerName, headerText(draft.Name))
		a.catalog.tool(viewOf(server.url, header, server.revision), draft.Name).mirror(header, arguments)
	}
	request := &adapters.Request{Method: http.MethodPost, URL: server.url, Host: server.host, Header: header, Limits: draft.Limits}
	return a.Decode(request.WithBody(body)), done, nil
}

// connect borrows a session where there is one, and otherwise opens its own.
func (a *Adapter) connect(ctx context.Context, transport http.RoundTripper, draft adapters.Draft) (*client, func(), error) {
	server := newClient(transport, draft.URL, draft.URL.Host, draft.Header, "")
	server.header.Del(headerSession)
	server.header.Del(headerRevision)

	if like := draft.Like; like != nil && like.Request.URL.Host == draft.URL.Host {
		server.host = like.Request.Host
		if live, ok := like.Codec.(*codec); ok && adapters.EscapedPath(like.Request.URL) == adapters.EscapedPath(draft.URL) {
			server.url = like.Request.URL
			server.join(like.Request.Header.Get(headerSession), live.revision)
			return server, func() {}, nil
		}
	}
	if draft.URL.Scheme == schemeStdio {
		return server, func() {}, a.joinStdio(ctx, server)
	}

	done, streamable := server.initialize(ctx)
	if streamable == nil {
		return server, done, nil
	}
	if server.discover(ctx) {
		return server, func() {}, nil
	}
	if done, err := a.openLegacy(ctx, server); err == nil {
		return server, done, nil
	}
	return nil, nil, streamable
}

func (c *client) join(session string, spoken revision) {
	if session != "" {
		c.header.Set(headerSession, session)
	}
	c.header.Set(headerRevision, string(spoken))
	c.revision = spoken
}

// initialize opens a session, and returns the function that ends it.
func (c *client) initialize(ctx context.Context) (func(), error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	result, header, err := c.ask(ctx, methodInitialize, map[string]any{
		"protocolVersion": withTasks,
		"capabilities":    map[string]any{},
		"clientInfo":      map[string]any{"name": "semel", "version": "1"},
	})
	if err != nil {
		return nil, err
	}
	session := header.Get(headerSession)
	c.join(session, revision(jsonrpc.GetString(result, "protocolVersion")))
	end := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
		defer cancel()
		if session != "" {
			_ = c.tell(ctx, http.MethodDelete, c.header, nil) // a session that is not ended expires
		}
	}
	header, body := c.prepare("", "notifications/initialized", map[string]any{})
	if err := c.tell(ctx, http.MethodPost, header, body); err != nil {
		end()
		return nil, err
	}
	return end, nil
}

// tell sends a request whose reply says nothing.
func (c *client) tell(ctx context.Context, method string, header http.Header, body []byte) error {
	response, err := c.send(ctx, method, header, body)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// discover turns the client stateless, if the server offers that.
func (c *client) discover(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	probe := *c
	probe.revision = stateless
	result, _, err := probe.ask(ctx, "server/discover", map[string]any{})
	var offered []revision
	if err != nil || jsonrpc.Unmarshal(jsonrpc.Get(result, "supportedVersions"), &offered) != nil || !slices.Contains(offered, stateless) {
		return false
	}
	c.join("", stateless)
	return true
}

// openLegacy opens an HTTP+SSE stream, and a session on it.
func (a *Adapter) openLegacy(ctx context.Context, server *client) (func(), error) {
	opened := make(chan *link, 1)
	streamCtx, closeStream := context.WithCancel(context.WithValue(context.WithoutCancel(ctx), openedKey{}, opened))
	header := standingHeaders(server.header)
	header.Set("Accept", sse.MediaType)
	go func() {
		defer closeStream()
		if response, err := server.send(streamCtx, http.MethodGet, header, nil); err == nil {
			_, _ = io.Copy(io.Discard, response.Body) // responses are taken out before they get here
			_ = response.Body.Close()
		}
	}()

	err := errors.New("the server opened no HTTP+SSE stream")
	select {
	case link := <-opened:
		server.header.Set(headerSession, link.name)
		if _, err = server.initialize(ctx); err == nil {
			return closeStream, nil
		}
	case <-streamCtx.Done():
	case <-ctx.Done():
	case <-time.After(handshakeTimeout):
	}
	closeStream()
	return nil, err
}
