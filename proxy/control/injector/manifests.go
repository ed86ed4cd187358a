package injector

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/yaml"
)

// Report says what became of one workload.
type Report struct {
	Workload string // kind and name
	Skipped  *Skip  // nil if it was injected
}

var separator = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^---[ \t]*(#.*)?\r?(\n|\z)`) })

// Rewrite injects every pod and pod template in a file of YAML or JSON
// manifests. It returns YAML, in which the documents that it did not change are
// as they were.
func (c Config) Rewrite(file []byte) ([]byte, []Report, error) {
	file, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), file)
	if err != nil {
		return nil, nil, err
	}
	r := rewriter{config: c}
	var documents [][]byte
	for _, text := range separator().Split(string(file), -1) {
		if strings.TrimSpace(text) == "" {
			continue
		}
		document, err := r.document([]byte(text))
		if err != nil {
			return nil, nil, fmt.Errorf("document %d: %w", len(documents)+1, err)
		}
		if !bytes.HasSuffix(document, []byte("\n")) {
			document = append(document, '\n')
		}
		documents = append(documents, document)
	}
	return bytes.Join(documents, []byte("---\n")), r.reports, nil
}

type rewriter struct {
	config  Config
	reports []Report
	changed bool // the current document
}

func (r *rewriter) document(text []byte) ([]byte, error) {
	// A YAML parser would stop after the first of several values, and lose the rest.
	values := json.NewDecoder(bytes.NewReader(text))
	var first, second object
	if values.Decode(&first) == nil && values.Decode(&second) == nil {
		return nil, errors.New("several JSON objects follow one another; put --- between them, or put them in a List")
	}
	if bytes.Contains(text, []byte("\n--- ")) {
		return nil, errors.New("put each --- on a line of its own")
	}
	asJSON, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return nil, err
	}
	var manifest object
	if err := decode(asJSON, &manifest); err != nil {
		return nil, errors.New("not a Kubernetes object")
	}
	r.changed = false
	if err := r.visit(manifest); err != nil || !r.changed {
		return text, err
	}
	return yaml.Marshal(manifest)
}

func (r *rewriter) visit(manifest object) error {
	kind, _ := manifest["kind"].(string)
	if items, ok := manifest["items"].([]any); ok && strings.HasSuffix(kind, "List") {
		for _, item := range items {
			if err := r.visit(at(item)); err != nil {
				return err
			}
		}
		return nil
	}
	template := templateOf(kind, manifest)
	if template == nil {
		return nil
	}
	name, _ := at(manifest, "metadata")["name"].(string)
	workload := strings.TrimSuffix(kind+"/"+name, "/")
	text, err := json.Marshal(template)
	if err != nil {
		return err
	}
	result, err := r.config.Inject(text)
	if err == nil {
		err = apply(template, result.Patch)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", workload, err)
	}
	r.changed = r.changed || len(result.Patch) > 0
	r.reports = append(r.reports, Report{Workload: workload, Skipped: result.Skipped})
	return nil
}

// templateOf goes by shape, so it also finds the template of a custom workload.
func templateOf(kind string, manifest object) object {
	if kind == "Pod" {
		return manifest
	}
	for _, template := range []object{
		at(manifest, "spec", "template"),
		at(manifest, "spec", "jobTemplate", "spec", "template"),
		at(manifest, "template"),
	} {
		if at(template, "spec")["containers"] != nil {
			return template
		}
	}
	return nil
}

// at returns the object that keys lead to, or nil.
func at(node any, keys ...string) object {
	found, _ := node.(object)
	for _, key := range keys {
		found, _ = found[key].(object)
	}
	return found
}
