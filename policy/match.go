package policy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy/internal/decode"
)

// Protocols and methods that the policy knows by name.
const (
	protocolREST = "rest"
	protocolMCP  = "mcp"
	protocolA2A  = "a2a"
	methodTool   = "tools/call"
)

// match picks calls. Every key that is given must hold, and a list holds if
// any of its items does.
type match struct {
	decode.Source `yaml:"-"`
	// The upstream, such as api.example.com, "*.example.com" or 127.0.0.1:8080. For a stdio server, its --server name.
	Host []hostPattern `yaml:"host"`
	// The HTTP method, or the protocol's own, such as tools/call.
	Method []method `yaml:"method"`
	// The path. {name} and * stand for text within one segment, {name...} and ** for any text.
	Path []pathTemplate `yaml:"path"`
	// Plain HTTP is rest, as are JSON-RPC and GraphQL over it.
	Protocol []string `yaml:"protocol" enum:"rest,mcp,a2a,llm,grpc"`
	// The MCP tool, JSON-RPC method or first GraphQL field. * stands for any text.
	Name []glob `yaml:"name"`
}

// Validate implements [decode.Validator]. A key that is left empty would match
// every call, which is seldom what its author meant.
func (m *match) Validate() error {
	for key, items := range map[string]int{
		"host": len(m.Host), "method": len(m.Method), "path": len(m.Path), "protocol": len(m.Protocol), "name": len(m.Name),
	} {
		if m.Has(key) && items == 0 {
			return m.Errorf(key, "%s is an empty list; give it a value, or leave it out to match any", key)
		}
	}
	return nil
}

// method is an HTTP method, or has a slash as MCP's and A2A's do.
type method string

var httpMethods = []string{
	"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY",
	"COPY", "MOVE", "MKCOL", "LOCK", "UNLOCK", "PROPFIND", "PROPPATCH", "REPORT", "PURGE",
}

func (m *method) UnmarshalText(text []byte) error {
	written := strings.TrimSpace(string(text))
	switch upper := strings.ToUpper(written); {
	case slices.Contains(httpMethods, upper):
		*m = method(upper)
	case strings.Index(written, "/") > 0 && written[0] >= 'a' && !strings.ContainsAny(written, " ,"):
		*m = method(written)
	default:
		return fmt.Errorf("unknown value %q; accepted values: %s, or a protocol's own such as %s", text, strings.Join(httpMethods, ", "), methodTool)
	}
	return nil
}

// binding is what a match learned from a call's path.
type binding struct {
	template *pathTemplate
	params   map[string]any // what selectors see as $.path
}

// bind reports whether the match holds for the call.
func (m *match) bind(call *adapters.Call) (binding, bool) {
	if len(m.Protocol) > 0 && !slices.Contains(m.Protocol, call.Protocol) ||
		len(m.Method) > 0 && !slices.Contains(m.Method, method(call.Method)) && !slices.Contains(m.Method, method(call.Request.Method)) ||
		len(m.Name) > 0 && (call.Name == "" || !anyGlob(m.Name, call.Name)) {
		return binding{}, false
	}
	return m.bindURL(call)
}

// bindURL is bind for the host and the path alone.
func (m *match) bindURL(call *adapters.Call) (binding, bool) {
	if len(m.Host) > 0 && !onHost(m.Host, call) {
		return binding{}, false
	}
	if len(m.Path) == 0 {
		return binding{}, true
	}
	path := normalPath(call.Path)
	for i := range m.Path {
		if params, ok := m.Path[i].bind(path); ok {
			return binding{&m.Path[i], params}, true
		}
	}
	return binding{}, false
}

// awaitsBody reports whether the match may yet hold once the body is read.
func (m *match) awaitsBody(call *adapters.Call) bool {
	if len(m.Name) == 0 && !slices.Contains(m.Protocol, protocolMCP) && !slices.Contains(m.Protocol, protocolA2A) {
		return false
	}
	_, ok := m.bindURL(call)
	return ok
}

// mayGuard reports whether a match that holds was meant for this call. One that
// names a host or an endpoint also holds for the reads and the handshakes that
// go there, and answering those from the ledger would break their callers.
func (m *match) mayGuard(call *adapters.Call) bool {
	switch {
	case call.Request.Header.Get("Upgrade") != "" && call.Request.Method == http.MethodGet:
		return false
	case call.Has(adapters.TraitGrant):
		return false // whose request and reply are both credentials
	case isMessaging(call) && call.Malformed == nil:
		named := call.Method != call.Request.Method && slices.Contains(m.Method, method(call.Method))
		return !call.Has(adapters.TraitNotification) && (named || call.Method == methodTool || call.Has(adapters.TraitMessage))
	case call.Has(adapters.TraitGraphQLQuery):
		return len(m.Name) > 0
	}
	switch call.Request.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		return len(m.Method) > 0
	default:
		return true
	}
}

// isMessaging reports whether HTTP only carries the call, and says nothing of it.
func isMessaging(call *adapters.Call) bool {
	return call.Protocol == protocolMCP || call.Protocol == protocolA2A
}

// String gives the match in one line, as the name of a route that has none.
func (m *match) String() string {
	var methods, hosts, paths, names []string
	for _, item := range m.Method {
		methods = append(methods, string(item))
	}
	for _, item := range m.Host {
		hosts = append(hosts, item.text)
	}
	for _, item := range m.Path {
		paths = append(paths, item.text)
	}
	for _, item := range m.Name {
		names = append(names, string(item))
	}
	or := func(items []string) string { return strings.Join(items, "|") }
	return strings.Join(strings.Fields(or(m.Protocol)+" "+or(methods)+" "+or(hosts)+or(paths)+" "+or(names)), " ")
}
