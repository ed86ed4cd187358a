package policy

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy/internal/words"
)

// This file finds the undoing that nobody declared. The original and the undo
// each name targets, and they are linked if they name the same one.

func (p *Plan) isDelete() bool {
	return p.Call.Protocol == protocolREST && p.Call.Method == http.MethodDelete
}

func (p *Plan) mayUndo() bool {
	return p.isDelete() || (p.Call.Method == http.MethodPost || p.Call.Method == methodTool) && p.reading().Undoes
}

// created returns the targets that a response says its call made.
func (p *Plan) created(response *adapters.Response) (targets []any) {
	isPost := p.Call.Protocol == protocolREST && p.Call.Method == http.MethodPost
	mayBeEffect := p.Kind == KindEffect || p.Kind.AwaitsReply()
	if !isPost && !mayBeEffect {
		return nil
	}
	reply := p.readReply(response.Result)
	if isPost {
		targets = p.locations(response)
		for _, subject := range reply.subjects {
			targets = append(targets, p.member(subject.id))
		}
	}
	if !mayBeEffect || p.assess(response.Result.Status, reply).Kind != KindEffect {
		return targets
	}
	for _, made := range reply.made {
		targets = append(targets, p.idTargets(made, "", made.noun, p.reading().Object)...)
	}
	// Nobody deletes a collection to take back one of its members.
	if last := p.Call.Path[strings.LastIndexByte(p.Call.Path, '/')+1:]; isPost &&
		(len(reply.made) == 0 || words.Singular(last) == last || slices.ContainsFunc(words.Segments(p.Call.Path), words.IsIdentifier)) {
		targets = append(targets, p.ownURL())
	}
	// What the request named is deleted by that name.
	body, _ := p.Call.Body.(map[string]any)
	metadata, _ := body["metadata"].(map[string]any)
	for _, name := range []any{body["name"], metadata["name"]} {
		if name, _ := name.(string); name != "" && isPost {
			targets = append(targets, urlTarget(p.member(name), ""))
		}
	}
	return targets
}

// member names the resource with an id in the collection that is posted to.
func (p *Plan) member(id string) []any {
	return resourceAt(p.Call.Host, strings.TrimSuffix(p.Call.Path, "/")+"/"+url.PathEscape(id))
}

// locations returns the resource in a Location header, if the call made it. A
// payment may as well send its caller back to the cart.
func (p *Plan) locations(response *adapters.Response) []any {
	if response.Reply == nil || response.Reply.Header.Get("Location") == "" {
		return nil
	}
	location, err := p.Call.Request.URL.Parse(response.Reply.Header.Get("Location"))
	if err != nil {
		return nil
	}
	path := strings.TrimSuffix(adapters.EscapedPath(location), "/")
	last := path[strings.LastIndexByte(path, '/')+1:]
	isNew := response.Result.Status == http.StatusCreated || strings.HasPrefix(path, p.Call.Path) || words.IsIdentifier(last) && !p.holds(thing{id: last})
	if !isNew || strings.HasPrefix(p.Call.Path, path+"/") {
		return nil
	}
	// Behind a gateway the upstream's name for itself is not its callers'.
	host := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(location.Host), ":443"), ":80")
	return []any{resourceAt(p.Call.Host, path), resourceAt(host, path)}
}

// releases returns the handles of the effects that this call seems to take back.
func (p *Plan) releases(secret []byte) []string {
	if !p.mayUndo() {
		return nil
	}
	var targets []any
	if p.isDelete() {
		targets = append(targets, p.ownURL())
	}
	for _, named := range append(p.undoneInPath(), p.undoneInFields()...) {
		targets = append(targets, p.idTargets(named, named.noun)...)
	}
	return distinct(p.appendHandles(nil, secret, undeclared, callSelector{}, p.hereOrAnywhere(targets)))
}

// undoneInPath returns what is deleted, or stands beside a bare verb. What
// comes earlier only holds it: DELETE /orders/7/items/3 leaves the order.
func (p *Plan) undoneInPath() []thing {
	segments := words.Segments(p.Call.Path)
	rest := slices.DeleteFunc(slices.Clone(segments), func(segment string) bool {
		reading := p.policy.builtin.Words.Name(segment)
		return reading.Undoes && reading.Object == ""
	})
	if len(rest) == 0 || len(rest) == len(segments) && !p.isDelete() || p.Call.Has(adapters.TraitProcedure) {
		return nil
	}
	var named thing
	if named.id, _ = url.PathUnescape(strings.TrimSuffix(rest[len(rest)-1], ".json")); len(rest) > 1 {
		named.noun = p.policy.builtin.Words.Path("/" + rest[len(rest)-2]).Object
	}
	return []thing{named}
}

// undoneInFields returns the ids of what the verb acts on. Others only say
// where that is: remove_coupon with an order's id leaves the order.
func (p *Plan) undoneInFields() []thing {
	reading := p.reading()
	var named, others []thing
	for name, value := range p.requestFields() {
		switch noun, isID := p.policy.builtin.Fields.idOf(name, true); {
		case !isID || value == "":
		case noun == "" || noun == reading.Object || reading.Object == "":
			named = append(named, thing{cmp.Or(noun, reading.Object), value})
		default:
			others = append(others, thing{noun, value})
		}
		if len(named)+len(others) > 2*maxThings {
			break
		}
	}
	if len(named) == 0 && len(others) == 1 && !p.isDelete() && reading.Word != "remove" && reading.Word != "delete" {
		return others // cancel_flight, by its booking's id
	}
	return named
}

// idTargets names a thing by its id, and if that is a small number by a noun
// too, since payment 1 is not comment 1.
func (p *Plan) idTargets(t thing, nouns ...string) (targets []any) {
	if t.distinctive() {
		nouns = []string{""}
	}
	for _, noun := range distinct(nouns) {
		targets = append(targets, map[string]any{"host": p.Call.Host, "noun": noun, "id": t.id})
	}
	return targets
}

func (p *Plan) ownURL() any {
	query, _ := p.splitQuery(p.Call.Query.Encode())
	return urlTarget(resourceAt(p.Call.Host, p.Call.Path), query)
}

func urlTarget(resource []any, query string) any {
	return map[string]any{"url": resource, "query": query}
}

// resourceAt names a resource however its path was escaped.
func resourceAt(host, path string) []any {
	segments := []any{host}
	for segment := range strings.SplitSeq(strings.Trim(path, "/"), "/") {
		if plain, err := url.PathUnescape(segment); err == nil {
			segment = plain
		}
		segments = append(segments, segment)
	}
	return segments
}
