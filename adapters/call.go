package adapters

import (
	"net/url"
	"slices"
)

// Call is what a request means, apart from how it was spelled. It is not
// changed once decoded: [Codec.Edit] makes a copy.
type Call struct {
	Protocol string
	Request  *Request
	Codec    Codec

	// Host, Path and Query say where the call goes, less whatever only ties it
	// to one connection. Host is in lower case and has no default port. Path
	// is as [EscapedPath] gives it.
	Host  string
	Path  string
	Query url.Values

	// Method is the protocol's own method, such as "tools/call". For plain
	// HTTP it is the HTTP method.
	Method string
	// Name is the tool or procedure that is called, if the call has one.
	Name   string
	Traits []Trait

	// Body is what selectors see as $.body, as a jsondoc value. If Opaque, the
	// body did not parse, and the request's bytes are the content instead.
	Body   any
	Opaque bool
	// Format tells apart equal bodies that an upstream may read differently,
	// such as a form and a JSON object of strings.
	Format string
	// Defaults are what the upstream says it assumes for members that Body
	// leaves out. A member that spells one out is not content.
	Defaults []Default
	// Extra is content that lies outside Body, as a jsondoc value.
	Extra any
	// Nonce is the sender's own identifier for this message, in protocols
	// where equal messages with different identifiers are different.
	Nonce string

	// Baggage is W3C baggage that came inside the message.
	Baggage string
	// Malformed says why a message that is plainly this protocol's could not
	// be decoded. Such a call has no name and no body.
	Malformed error
}

// Trait is a fact about a call that the built-in defaults can refer to.
type Trait string

// The traits that adapters report.
const (
	TraitProcedure    Trait = "procedure"     // Name, not the path, says what the call does
	TraitNotification Trait = "notification"  // an MCP message that expects no answer
	TraitGraphQLQuery Trait = "graphql-query" // GraphQL with no mutation in it
	TraitReadOnly     Trait = "read-only"     // so annotated by its server
	TraitIdempotent   Trait = "idempotent"    // so annotated by its server
	TraitAdditive     Trait = "additive"      // likewise: it writes, and destroys nothing
	TraitMessage      Trait = "message"       // a message from one agent to another
	TraitOpening      Trait = "opening"       // such a message that continues nothing

	TraitMutation      Trait = "mutation"       // GraphQL with a mutation in it
	TraitGraphQLUnread Trait = "graphql-unread" // GraphQL whose operation cannot be seen
	TraitBrowser       Trait = "browser"        // made by a page in a browser
	TraitGrant         Trait = "grant"          // an exchange of one credential for another
	TraitInference     Trait = "inference"      // a prompt for a model, in any API
	TraitStateful      Trait = "stateful"       // a turn in a conversation that the server keeps
)

// Has reports whether the call has the trait.
func (c *Call) Has(trait Trait) bool { return slices.Contains(c.Traits, trait) }

// Connection names the session of its protocol that the call belongs to, in
// which a server may keep state. It is "" if there is none.
func (c *Call) Connection() string { return c.Request.Header.Get("Mcp-Session-Id") }
