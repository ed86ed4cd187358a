package policy

// The JSON Schema in docs/ is made from the config type and its comments.
//go:generate go test -run TestSchemaIsCurrent . -update-schema
