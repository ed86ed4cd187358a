package rest

import (
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/semel-proxy/semel/adapters"
)

// maxGraphQLTokens bounds the parser's recursion.
const maxGraphQLTokens = 50_000

// recogniseGraphQL names a GraphQL request, or a batch of them, after its
// first mutation, or marks it as a query if it has none.
func recogniseGraphQL(call *adapters.Call) {
	requests, batched := call.Body.([]any)
	if !batched {
		requests = []any{call.Body}
	}
	if mediaType, _ := adapters.MediaType(call.Request.Header); mediaType == "application/graphql" {
		text, _ := call.Request.Plain()
		requests = []any{map[string]any{"query": string(text)}}
	}

	var chosen *operation
	for _, request := range requests {
		found := operationOf(request)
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
func operationOf(request any) *operation {
	members, _ := request.(map[string]any)
	wanted, _ := members["operationName"].(string)
	text, _ := members["query"].(string)
	if text == "" {
		// A persisted operation shows only its name.
		extensions, _ := members["extensions"].(map[string]any)
		if wanted == "" || extensions["persistedQuery"] == nil {
			return nil
		}
		return &operation{name: wanted}
	}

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
