package selector

import "github.com/theory/jsonpath/spec"

// Paths returns where the selector finds something, each place spelled as
// [Member] and [Item] spell it, from "$".
func (s Selector) Paths(document any) []string {
	var paths []string
	for steps := range s.locate(document).Paths() {
		path := "$"
		for _, step := range steps {
			switch step := step.(type) {
			case spec.Name:
				path = Member(path, string(step))
			case spec.Index:
				path = Item(path, int(step))
			}
		}
		paths = append(paths, path)
	}
	return paths
}
