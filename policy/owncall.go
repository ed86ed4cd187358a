package policy

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/semel-proxy/semel/policy/internal/decode"
	"github.com/semel-proxy/semel/policy/internal/selector"
)

// ownCall describes a call that Semel makes about an earlier one.
type ownCall struct {
	// The protocol of this call. The default is mcp if it has a name, and otherwise rest.
	Protocol string `yaml:"protocol" enum:"rest,mcp"`
	// The HTTP method. The default is GET for verify, and POST for compensate.
	Method method `yaml:"method"`
	// The MCP tool.
	Name string `yaml:"name"`
	// The scheme and host, such as https://api.example.com. The default is the earlier call's.
	Origin string `yaml:"origin"`
	// The path, in which {name} stands for one of the params. For MCP the default is the earlier call's.
	Path string `yaml:"path"`
	// Values for the path. Here, as in query, body and headers, text that starts with $. is a selector.
	Params decode.Pairs[string, any] `yaml:"params"`
	// The query's parameters. A list repeats one.
	Query decode.Pairs[string, any] `yaml:"query"`
	// The JSON body, the form if Content-Type says so, or the tool's arguments.
	Body any `yaml:"body"`
	// Each header is text, {env: NAME} or {file: PATH}. The last two may have a prefix, such as "Bearer ".
	Headers decode.Pairs[string, any] `yaml:"headers"`

	origin    *url.URL
	selectors map[string]selector.Selector // by how they were written
	secrets   map[string]Secret            // by header
}

// Secret says where a header's value is kept. Either Env or File is set.
type Secret struct {
	Env, File string
	prefix    string
}

// compile checks the call, whose selectors may look into the given roots.
func (c *ownCall) compile(source decode.Source, defaultMethod method, roots ...string) error {
	if c.Protocol == "" && c.Name != "" {
		c.Protocol = protocolMCP
	}
	c.Protocol = cmp.Or(c.Protocol, protocolREST)
	if err := cmp.Or(c.checkProtocol(source), c.checkOrigin(source), c.checkPath(source), c.checkHeaders()); err != nil {
		return err
	}
	if c.Protocol == protocolREST {
		c.Method = cmp.Or(c.Method, defaultMethod)
	}

	c.selectors = map[string]selector.Selector{}
	templates := slices.Concat(c.Params, c.Query, c.Headers, decode.Pairs[string, any]{{Value: c.Body, At: source.At("body")}})
	for _, template := range templates {
		if _, err := expand(template.Value, func(text string) (_ any, err error) {
			c.selectors[text], err = parseSelector(text, roots...)
			return nil, err
		}); err != nil {
			return template.At.Errorf("%v; to mean that text itself, double its $", err)
		}
	}
	return nil
}

func (c *ownCall) checkProtocol(source decode.Source) error {
	switch mcp := c.Protocol == protocolMCP; {
	case mcp && c.Name == "":
		return source.Errorf("protocol", "protocol: mcp needs the tool's name")
	case mcp && c.Method != "" && c.Method != methodTool:
		return source.Errorf("method", "an MCP tool takes no method")
	case !mcp && c.Name != "":
		return source.Errorf("name", "name is for an MCP tool; a REST call has a method and a path")
	case !mcp && c.Path == "":
		return source.Errorf("path", "give the path of a REST call, or the name of an MCP tool")
	case !mcp && c.Method != "" && !slices.Contains(httpMethods, string(c.Method)):
		return source.Errorf("method", "method: %q is not an HTTP method", c.Method)
	}
	return nil
}

func (c *ownCall) checkOrigin(source decode.Source) error {
	if c.Origin == "" {
		return nil
	}
	parsed, err := url.Parse(strings.TrimSuffix(c.Origin, "/"))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" ||
		*parsed != (url.URL{Scheme: parsed.Scheme, Host: parsed.Host}) {
		return source.Errorf("origin", "origin must be a scheme and a host alone, such as https://api.example.com")
	}
	c.origin = parsed
	return nil
}

// checkPath matches placeholders with params. For a tool with no body, the
// params that are left over are its arguments.
func (c *ownCall) checkPath(source decode.Source) error {
	var holes []string
	literal := placeholder().ReplaceAllStringFunc(c.Path, func(hole string) string {
		if hole[0] != '{' || strings.HasSuffix(hole, "...}") {
			return hole
		}
		holes = append(holes, strings.Trim(hole, "{}"))
		return "x"
	})
	if _, err := url.PathUnescape(literal); err != nil || c.Path != "" && c.Path[0] != '/' || strings.ContainsAny(literal, "{}?#*") {
		return source.Errorf("path", `%q is not a path such as "/bookings/{id}/cancel"; it takes no host and no query`, c.Path)
	}
	for _, hole := range holes {
		if !slices.ContainsFunc(c.Params, func(param decode.Pair[string, any]) bool { return param.Key == hole }) {
			return source.Errorf("path", "{%s} has no value; add params: {%s: SELECTOR}", hole, hole)
		}
	}
	arguments := map[string]any{}
	for _, param := range c.Params {
		switch {
		case slices.Contains(holes, param.Key):
		case c.Protocol == protocolMCP && c.Body == nil:
			arguments[param.Key] = param.Value
		default:
			return param.At.Errorf("the path has no {%s}; other values go in query or body", param.Key)
		}
	}
	if len(arguments) > 0 {
		c.Body = arguments
	}
	return nil
}

func (c *ownCall) checkHeaders() error {
	c.secrets = map[string]Secret{}
	for i, header := range c.Headers {
		if !httpguts.ValidHeaderFieldName(header.Key) {
			return header.At.Errorf("%q is not a header's name", header.Key)
		}
		c.Headers[i].Key = http.CanonicalHeaderKey(header.Key)
		if _, isText := scalarText(header.Value); isText {
			continue
		}
		secret, ok := parseSecret(header.Value)
		if !ok {
			return header.At.Errorf(`%s: expected text, {env: NAME} or {file: PATH}; the last two may have a prefix, such as {env: TOKEN, prefix: "Bearer "}`, header.Key)
		}
		c.secrets[c.Headers[i].Key] = secret
	}
	return nil
}

func parseSecret(value any) (secret Secret, ok bool) {
	members, _ := value.(map[string]any)
	fields := map[string]*string{"env": &secret.Env, "file": &secret.File, "prefix": &secret.prefix}
	for key, member := range members {
		text, isText := member.(string)
		field := fields[strings.ToLower(key)]
		if field == nil || !isText {
			return secret, false
		}
		*field = text
	}
	return secret, (secret.Env == "") != (secret.File == "")
}

func (s Secret) String() string {
	if s.Env != "" {
		return "the variable " + s.Env
	}
	return "the file " + s.File
}

// checkPlaceholders refuses a selector of a placeholder that the route's paths lack.
func (c *ownCall) checkPlaceholders(m *match, at decode.Position) error {
	for _, s := range c.selectors {
		if err := m.checkPlaceholder(at, s); err != nil {
			return err
		}
	}
	return nil
}

// String gives the call in one line, with no value in it.
func (c *ownCall) String() string {
	if c.Protocol == protocolMCP {
		return c.Name
	}
	return fmt.Sprint(c.Method, " ", c.Path)
}

// checkOwnCalls checks what a route's verify and compensate ask of the route.
func (r *route) checkOwnCalls() error {
	for key, call := range map[string]*ownCall{"verify": r.Verify.call(), "compensate": r.Compensate.call()} {
		if call == nil {
			continue
		}
		if r.Effect == None {
			return r.Errorf(key, "%s needs a record of the call, and effect: none keeps none", key)
		}
		if err := call.checkPlaceholders(&r.Match, r.At(key)); err != nil {
			return err
		}
	}
	return nil
}
