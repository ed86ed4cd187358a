package mcp

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"

	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/internal/sse"
)

const (
	methodCall       = "tools/call"
	methodList       = "tools/list"
	methodInitialize = "initialize"
	methodCancelled  = "notifications/cancelled"

	headerSession     = "Mcp-Session-Id"
	headerRevision    = "Mcp-Protocol-Version"
	headerMethod      = "Mcp-Method"
	headerName        = "Mcp-Name"
	headerParamPrefix = "Mcp-Param-"
	headerLastEvent   = "Last-Event-Id"

	metaRevision     = "io.modelcontextprotocol/protocolVersion"
	metaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	metaRelatedTask  = "io.modelcontextprotocol/related-task"
	metaOutcome      = "dev.semel/outcome"
	metaCall         = "dev.semel/call"
	metaCode         = "dev.semel/code"
	metaKey          = "dev.semel/idempotency-key"

	jsonType = "application/json"

	// maxMessage bounds a message that must be held to be carried at all.
	maxMessage = 64 << 20
)

// revision is a protocol version. Being dates, revisions compare as text.
type revision string

// The revisions, by what each brought.
const (
	withAudio     revision = "2025-03-26"
	withStructure revision = "2025-06-18"
	withTasks     revision = "2025-11-25"
	stateless     revision = "2026-07-28"
)

// revisionOf returns the revision that a request speaks.
func revisionOf(header http.Header, params json.RawMessage) revision {
	if named := header.Get(headerRevision); named != "" {
		return revision(named)
	}
	return cmp.Or(revision(jsonrpc.GetString(params, "_meta", metaRevision)), withAudio)
}

// labelled reports whether a request has a header that only MCP uses.
func labelled(header http.Header) bool {
	return len(header[headerSession])+len(header[headerRevision])+len(header[headerMethod]) > 0
}

// acceptsStream reports whether a request asks for an event stream.
func acceptsStream(header http.Header) bool { return accepts(header, sse.MediaType) }

// acceptsBoth reports whether a request leaves the choice between JSON and a
// stream to the server, as every Streamable HTTP client must.
func acceptsBoth(header http.Header) bool { return acceptsStream(header) && accepts(header, jsonType) }

func accepts(header http.Header, mediaType string) bool {
	return slices.ContainsFunc(header["Accept"], func(offer string) bool {
		return strings.Contains(strings.ToLower(offer), mediaType)
	})
}

// signed reports whether a request's credentials are good for it alone, so that
// no other request can be made in its name.
func signed(header http.Header) bool { return adapters.Signed(header, nil) || len(header["Dpop"]) > 0 }

// identifies reports whether a header may say who is calling.
func identifies(name string) bool {
	name = strings.ToLower(name)
	if strings.HasPrefix(name, "mcp-") || strings.Contains(name, "idempotency") {
		return false
	}
	return slices.ContainsFunc([]string{"auth", "cookie", "key", "token", "secret", "tenant"}, func(word string) bool {
		return strings.Contains(name, word)
	})
}

// credentialsOf returns a digest of the headers that say who is calling.
func credentialsOf(header http.Header) string {
	var lines []string
	for name, values := range header {
		if identifies(name) {
			lines = append(lines, name+":"+strings.Join(values, ","))
		}
	}
	slices.Sort(lines)
	return digest([]byte(strings.Join(lines, "\n")))
}

// peer names one client's view of one server: its session, or where there is
// none, its credentials.
type peer struct{ server, client string }

func peerOf(target *url.URL, header http.Header) peer {
	client := header.Get(headerSession)
	if client == "" {
		client = credentialsOf(header)
	}
	return peer{server: target.String(), client: client}
}

func digest(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// ownPrefix begins each name that Semel makes up: a request's id, a link, a task.
const ownPrefix = "semel-"

func ownName() string { return ownPrefix + rand.Text() }

func ownID() jsonrpc.ID { return jsonrpc.ID(jsonrpc.Marshal(ownName())) }
