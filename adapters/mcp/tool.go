package mcp

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

const (
	maxSchemaDepth = 64
	// maxSchemaNodes bounds a schema with its references written out.
	maxSchemaNodes = 20000
)

// tool is what a listing says of one tool.
type tool struct {
	traits   []adapters.Trait
	defaults []adapters.Default
	mirrors  []mirror
	output   json.RawMessage // the output schema, or nil
}

// mirror is an argument that a stateless request repeats in a header.
type mirror struct {
	header string
	path   []string
}

func parseTool(entry map[string]json.RawMessage) *tool {
	t := new(tool)
	hints := jsonrpc.Members(entry["annotations"])
	if string(hints["readOnlyHint"]) == "true" {
		t.traits = append(t.traits, adapters.TraitReadOnly)
	}
	if string(hints["idempotentHint"]) == "true" {
		t.traits = append(t.traits, adapters.TraitIdempotent)
	}
	if string(hints["readOnlyHint"]) == "false" && string(hints["destructiveHint"]) == "false" {
		t.traits = append(t.traits, adapters.TraitAdditive)
	}
	if schema, err := jsondoc.Parse(entry["inputSchema"], maxSchemaDepth); err == nil {
		t.readProperties(schema, nil)
	}
	if jsonrpc.Members(entry["outputSchema"]) != nil {
		t.output = entry["outputSchema"]
	}
	return t
}

// readProperties takes only what holds whatever the arguments are, so it stays
// out of alternatives and conditions.
func (t *tool) readProperties(schema any, path []string) {
	object, _ := schema.(map[string]any)
	properties, _ := object["properties"].(map[string]any)
	required, _ := object["required"].([]any)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		property, _ := properties[name].(map[string]any)
		at := append(slices.Clip(path), name)
		t.readProperties(property, at)
		if header, ok := property["x-mcp-header"].(string); ok {
			t.mirrors = append(t.mirrors, mirror{headerParamPrefix + header, at})
		}
		// Inside a record that is being updated, null clears a field that
		// leaving it out would keep, whatever default its type declares.
		value, ok := property["default"]
		if ok && !slices.Contains(required, any(name)) && (value != nil || len(path) == 0) {
			t.defaults = append(t.defaults, adapters.Default{Path: at, Value: value})
		}
	}
}

// hasOutputSchema reports whether clients check the tool's structured content.
func (t *tool) hasOutputSchema() bool { return t != nil && t.output != nil }

// admits reports whether the output schema is sure to accept a value.
func (t *tool) admits(data json.RawMessage) bool {
	document, err := jsondoc.Parse(t.output, maxSchemaDepth)
	if budget := maxSchemaNodes; err != nil || !finite(document, document, &budget) {
		return false
	}
	var schema jsonschema.Schema
	var value any
	if jsondoc.Weigh(data) > jsondoc.MaxTree(len(data)) || json.Unmarshal(t.output, &schema) != nil || json.Unmarshal(data, &value) != nil {
		return false
	}
	resolved, err := schema.Resolve(nil)
	return err == nil && resolved.Validate(value) == nil
}

// finite reports whether following a schema's references comes to an end. The
// validator would follow a circle of them until the stack ran out.
func finite(node, root any, budget *int) bool {
	if *budget--; *budget < 0 {
		return false
	}
	var children []any
	switch node := node.(type) {
	case []any:
		children = node
	case map[string]any:
		children = slices.Collect(maps.Values(node))
		if reference, ok := node["$ref"].(string); ok {
			pointer, local := strings.CutPrefix(reference, "#/")
			target := lookUp(root, strings.Split(pointer, "/"))
			if !local || target == nil || strings.ContainsAny(pointer, "~%") {
				return false
			}
			children = append(children, target)
		}
		if _, rebased := node["$id"].(string); rebased && !jsondoc.Equal(node, root) || node["$dynamicRef"] != nil {
			return false
		}
	}
	return !slices.ContainsFunc(children, func(child any) bool { return !finite(child, root, budget) })
}

// lookUp returns the member at a path through nested objects, or nil.
func lookUp(value any, path []string) any {
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	return value
}
