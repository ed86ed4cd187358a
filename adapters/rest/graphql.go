package rest

import (
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

const (
	// maxGraphQLTokens bounds the parser's recursion.
	maxGraphQLTokens = 50_000
	// weightOfToken is the memory that the parser takes for one, its stack included.
	weightOfToken = 256
)

// recogniseGraphQL names a GraphQL request, or a batch of them, after its
// first mutation, or marks it as a query if it has none.
func recogniseGraphQL(call *adapters.Call) {
	requests := batchOf(call.Body)
	if mediaType, _ := adapters.MediaType(call.Request.Header); mediaType == "application/graphql" {
		text, _ := call.Request.Plain()
		requests = batchOf(map[string]any{"query": string(text)})
	}

	var chosen *operation
	for request := range requests {
		found := operationOf(request, call.Request)
		if found == nil {
			return
		}
		if chosen == nil || chosen.query && !found.query {
			chosen = found
		}
	}
	if chosen == nil {
		return
	}
	call.Name, call.Traits = chosen.name, []adapters.Trait{adapters.TraitProcedure}
	if chosen.query {
		call.Traits = append(call.Traits, adapters.TraitGraphQLQuery)
	}
}

type operation struct {
	name  string
	query bool
}

// operationOf returns nil for anything but a GraphQL request.
func operationOf(request any, within *adapters.Request) *operation {
	wanted, _ := jsondoc.Member(request, "operationName").(string)
	text, _ := jsondoc.Member(request, "query").(string)
	if text == "" {
		// A persisted operation shows only its name.
		if wanted == "" || jsondoc.Member(jsondoc.Member(request, "extensions"), "persistedQuery") == nil {
			return nil
		}
		return &operation{name: wanted}
	}

	tree := int64(min(len(text), maxGraphQLTokens)) * weightOfToken
	if within.Room(tree) != nil {
		return nil
	}
	defer within.Limits.Lease.Give(tree)
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: text}, maxGraphQLTokens)
	if err != nil {
		return nil
	}
	definition := document.Operations.ForName(wanted)
	if definition == nil {
		return nil
	}
	found := &operation{name: definition.Name, query: definition.Operation != ast.Mutation}
	for _, selection := range definition.SelectionSet {
		if field, ok := selection.(*ast.Field); ok && field.Name != "__typename" {
			found.name = field.Name
			break
		}
	}
	return found
}
