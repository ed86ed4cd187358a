package policy

import (
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy/internal/words"
)

// Kind is what a call seems to be, where no route of the user's says how to
// treat it. A call whose route does say has none, and its [Effect] is the verdict.
type Kind string

// The kinds of call.
const (
	// KindEffect pays, sends, orders, books or publishes, or has made a thing.
	KindEffect Kind = "effect"
	// KindChange adds to something. Its reply may yet show it to be an effect.
	KindChange Kind = "change"
	// KindHandle opens something for one holder.
	KindHandle Kind = "handle"
	// KindOther is a read, a poll, an update or a command.
	KindOther Kind = "other"
	// KindOpen is not known until the reply.
	KindOpen Kind = "open"
)

// AwaitsReply reports whether a reply could still show the call to be an effect.
func (k Kind) AwaitsReply() bool { return k == KindOpen || k == KindChange }

// Lapse is what its caller must do for an equal call of its own to be a new one.
type Lapse string

// The ways in which an execution lapses. With none, it lasts its window.
const (
	// AfterWrite is any other write to the same server.
	AfterWrite Lapse = "write"
	// AfterCall is another call of the same operation.
	AfterCall Lapse = "call"
)

// Assessment is a call's kind, and the evidence for it. It holds nothing from a body.
type Assessment struct {
	Kind     Kind   `json:"kind,omitempty"`
	Evidence string `json:"evidence,omitempty"`
	Lapse    Lapse  `json:"lapse,omitempty"`
}

// FailsOpen reports whether the call is sent unguarded when it cannot be
// guarded: nobody has declared it, and it is not known to be an effect.
func (p *Plan) FailsOpen() bool {
	return p.Kind != "" && p.Kind != KindEffect && p.memory == nil && p.Access == nil && (!p.Declared || p.route.ofProfile)
}

// Assess returns what the call is, now that it has succeeded.
func (p *Plan) Assess(response *adapters.Response) Assessment {
	switch p.Kind {
	case "", KindHandle:
		return p.Assessment
	case KindOther:
		return Assessment{KindOther, p.Evidence, AfterWrite}
	}
	return p.assess(response.Result.Status, p.readReply(response.Result))
}

func (p *Plan) assess(status int, reply replyFacts) Assessment {
	switch {
	case reply.forOneHolder && !p.Call.Has(adapters.TraitMessage) && !p.namesSomeone():
		return Assessment{Kind: KindHandle, Evidence: "its reply is for one holder, and its request names nobody"}
	case p.Kind == KindEffect:
		return Assessment{KindEffect, p.Evidence, p.lapse(reply)}
	case p.Kind == KindOpen && p.postsToMember() && (status != http.StatusCreated || len(reply.made) == 0):
		return Assessment{KindOther, "it is posted to a thing that its URL names, as an update is", AfterWrite}
	case status == http.StatusCreated && !p.isAboutItsPath(reply) && !p.reading().Undoes:
		return Assessment{KindEffect, "its reply has status 201", p.lapse(reply)}
	case reply.writes == words.Effect:
		return Assessment{KindEffect, "its reply is that of an operation that pays, sends, orders, books or publishes", p.lapse(reply)}
	case len(reply.made) > 0 && !p.onlyShows(reply):
		return Assessment{KindEffect, "its reply holds a new id", p.lapse(reply)}
	case p.Kind == KindChange && p.Call.Method == methodTool:
		return Assessment{KindChange, "its name says that it changes something, and its reply shows nothing new", AfterWrite}
	default:
		return Assessment{KindOther, "neither its name nor its reply shows an effect", AfterWrite}
	}
}

// postsToMember reports whether the path ends in an id, after a collection.
func (p *Plan) postsToMember() bool {
	segments := words.Segments(p.Call.Path)
	return !p.Call.Has(adapters.TraitProcedure) && len(segments) > 1 && words.IsIdentifier(segments[len(segments)-1])
}

// isAboutItsPath reports whether a reply gives back the thing that was acted on.
func (p *Plan) isAboutItsPath(reply replyFacts) bool {
	return len(reply.subjects) == 1 && slices.Contains(resourceAt("", p.Call.Path), any(reply.subjects[0].id))
}

// onlyShows reports whether an id in the reply is likely that of something old.
// An action on a thing returns that thing, perhaps under another id than the URL's.
func (p *Plan) onlyShows(reply replyFacts) bool {
	segments := words.Segments(p.Call.Path)
	switch last := len(segments) - 1; {
	case p.Call.Has(adapters.TraitGraphQLUnread):
		return reply.writes != words.Change
	case reply.inference || p.reading().Undoes:
		return true
	default:
		return p.Kind == KindOpen && !p.Call.Has(adapters.TraitProcedure) &&
			last > 1 && words.IsIdentifier(segments[last-1]) && words.Singular(segments[last]) == segments[last]
	}
}

func (p *Plan) lapse(reply replyFacts) Lapse {
	switch {
	case p.memory != nil, p.reading().Publishes && len(reply.made) == 0:
		return AfterWrite // a memory can be deleted by a filter, which names no id
	case p.isShort():
		return AfterCall
	default:
		return ""
	}
}

// namesSomeone reports whether the request says whom or what it is for. Two
// strangers' requests that do not can be equal by chance.
func (p *Plan) namesSomeone(also ...string) bool {
	names := &p.policy.builtin.Fields
	isParty := func(word string) bool { return slices.Contains(names.Parties, words.Singular(word)) }
	if !p.Call.Has(adapters.TraitProcedure) {
		segments := words.Segments(p.Call.Path)
		for i, segment := range segments {
			// As in /users/me/messages, but not /payment/create.
			if words.IsIdentifier(segment) || i+2 < len(segments) && strings.HasSuffix(segment, "s") && isParty(segment) {
				return true
			}
		}
	}
	for name, value := range p.requestFields() {
		if value == "" || value == "true" || value == "false" {
			continue
		}
		for _, word := range slices.Backward(words.Split(name)) {
			if isParty(word) || slices.Contains(also, word) {
				return true
			}
			if !slices.Contains(names.Suffixes, words.Singular(word)) && strings.Trim(word, "0123456789") != "" {
				break
			}
		}
	}
	return false
}

// The most that a message can say and still be a word of assent.
const shortWords, shortLetters = 3, 16

// isShort reports whether the call is a message too short to identify anything.
func (p *Plan) isShort() bool {
	short := func(text string) bool {
		digits := func(word string) bool { return len(word) > 2 && strings.ContainsAny(word, "0123456789") }
		return utf8.RuneCountInString(text) <= shortLetters &&
			len(strings.Fields(text)) <= shortWords && !slices.ContainsFunc(strings.Fields(text), digits)
	}
	plain, held := p.Call.Request.Plain()
	if !held || len(plain) > maxProse {
		return false
	}
	if p.Call.Opaque {
		return strings.HasPrefix(p.Call.Format, "text/") && short(string(plain))
	}
	names, found := &p.policy.builtin.Fields, false
	for name, value := range p.requestFields() {
		parts := words.Split(name)
		prose := len(parts) > 0 && slices.Contains(names.Prose, parts[len(parts)-1])
		if prose && !short(value) || slices.ContainsFunc(parts, func(word string) bool { return slices.Contains(names.Figures, words.Singular(word)) }) {
			return false
		}
		found = found || prose && value != ""
	}
	return found
}
