// Package words guesses from a name what a call does. It is the last resort,
// for calls that no route describes, and it leans one way: a read taken for a
// write would be answered from the ledger, so a name in doubt is [Unclear].
package words

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Sense is what a name reads as.
type Sense string

// The senses of a name.
const (
	Unknown Sense = ""        // it has no known word
	Read    Sense = "read"    // a read or a poll
	Fresh   Sense = "fresh"   // each caller must get an answer of its own
	Unclear Sense = "unclear" // its words disagree
	Command Sense = "command" // a switch, an edit or a command
	Write   Sense = "write"   // each call adds an effect
)

// byWeight orders the senses: a name that does two things has the heavier.
var byWeight = []Sense{Unknown, Read, Fresh, Unclear, Command, Write}

// Lists are the words of one sense.
type Lists struct {
	Verbs []string `yaml:"verbs"`
	Nouns []string `yaml:"nouns"` // may just as well name what a verb acts on
}

// Vocabulary is the known words.
type Vocabulary struct {
	Read    Lists `yaml:"read"`
	Fresh   Lists `yaml:"fresh"`
	Command Lists `yaml:"command"`
	Write   Lists `yaml:"write"`
	// A name that ends in one of Opened is Fresh if it has no verb but Openers.
	Opened       []string `yaml:"opened"`
	Openers      []string `yaml:"openers"`
	Conjunctions []string `yaml:"conjunctions"`

	index map[string]Reading
}

// Reading is a name's sense, and the word that gave it.
type Reading struct {
	Sense Sense
	Word  string
	noun  bool
}

// Validate builds the index. It must run before any other method.
func (v *Vocabulary) Validate() error {
	v.index = map[string]Reading{}
	for sense, lists := range map[Sense]Lists{Read: v.Read, Fresh: v.Fresh, Command: v.Command, Write: v.Write} {
		for i, word := range slices.Concat(lists.Verbs, lists.Nouns) {
			if _, listed := v.index[word]; listed {
				return fmt.Errorf("the word %q is listed twice", word)
			}
			v.index[word] = Reading{Sense: sense, Word: word, noun: i >= len(lists.Verbs)}
		}
	}
	return nil
}

// Name reads the name of a tool or a procedure, or a batch of them joined by +.
func (v *Vocabulary) Name(name string) Reading {
	var heaviest Reading
	for rest := Split(strings.ReplaceAll(name, "+", " and ")); len(rest) > 0; {
		end := slices.IndexFunc(rest, func(word string) bool { return slices.Contains(v.Conjunctions, word) })
		if end < 0 {
			end = len(rest)
		}
		if reading := v.clause(rest[:end]); slices.Index(byWeight, reading.Sense) > slices.Index(byWeight, heaviest.Sense) {
			heaviest = reading
		}
		rest = rest[min(end+1, len(rest)):]
	}
	return heaviest
}

// clause goes by the first verb, and without one by the nouns if they agree.
func (v *Vocabulary) clause(words []string) Reading {
	if v.opens(words) {
		return Reading{Sense: Fresh, Word: words[len(words)-1], noun: true}
	}
	var nouns Reading
	for _, word := range words {
		switch reading, known := v.index[word]; {
		case !known:
		case !reading.noun:
			return reading
		case nouns.Sense == Unknown:
			nouns = reading
		case nouns.Sense != reading.Sense && nouns.Sense != Unclear:
			nouns.Sense, nouns.Word = Unclear, nouns.Word+", "+word
		}
	}
	return nouns
}

func (v *Vocabulary) opens(words []string) bool {
	if len(words) == 0 || !slices.Contains(v.Opened, words[len(words)-1]) {
		return false
	}
	return !slices.ContainsFunc(words[:len(words)-1], func(word string) bool {
		_, known := v.index[word]
		return known && !slices.Contains(v.Openers, word)
	})
}

// Path reads a URL's path by its last segment that is not an identifier. The
// earlier ones name what that acts on, so /history/7/refund is a write.
func (v *Vocabulary) Path(path string) Reading {
	segments := strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == ':' })
	for i, segment := range slices.Backward(segments) {
		if reading := v.Name(segment); reading.Sense != Unknown {
			return reading
		}
		if strings.ContainsAny(segment, "0123456789") {
			continue
		}
		if i > 0 {
			return v.leading(segments[i-1])
		}
	}
	return Reading{}
}

// leading reads the segment before one with no known word. That is its object
// in /search/users, and perhaps an identifier in /status/nightly.
func (v *Vocabulary) leading(segment string) Reading {
	reading := v.Name(segment)
	switch {
	case !reading.noun:
		return reading
	case reading.Sense == Read:
		return Reading{Sense: Unclear, Word: reading.Word}
	default:
		return Reading{}
	}
}

// Split returns a name's words in lower case. They end at punctuation and
// where camel case begins a new one.
func Split(name string) []string {
	var words []string
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		start := 0
		for i := 1; i < len(part); i++ {
			if isUpper(part[i]) && (!isUpper(part[i-1]) || i+1 < len(part) && isLower(part[i+1])) {
				words = append(words, strings.ToLower(part[start:i]))
				start = i
			}
		}
		words = append(words, strings.ToLower(part[start:]))
	}
	return words
}

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
