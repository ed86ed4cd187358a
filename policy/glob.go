package policy

import (
	"slices"
	"strings"
)

// glob is a pattern in which * stands for any text.
type glob string

func (g glob) matches(text string) bool {
	head, rest, wild := strings.Cut(string(g), "*")
	text, ok := strings.CutPrefix(text, head)
	if !ok || !wild {
		return ok && text == ""
	}
	for {
		part, after, more := strings.Cut(rest, "*")
		if !more {
			return strings.HasSuffix(text, part)
		}
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
		rest = after
	}
}

func anyGlob(globs []glob, text string) bool {
	return slices.ContainsFunc(globs, func(g glob) bool { return g.matches(text) })
}

// nameSet is a list of globs, arranged to be asked about every header of every
// call. Its names are in lower case.
type nameSet struct {
	exact    map[string]bool
	prefixes []string
	suffixes []string
	others   []glob
}

func newNameSet(globs []glob) nameSet {
	set := nameSet{exact: map[string]bool{}}
	for _, g := range globs {
		switch before, after, wild := strings.Cut(string(g), "*"); {
		case !wild:
			set.exact[before] = true
		case after == "":
			set.prefixes = append(set.prefixes, before)
		case before == "" && !strings.Contains(after, "*"):
			set.suffixes = append(set.suffixes, after)
		default:
			set.others = append(set.others, g)
		}
	}
	return set
}

func (s *nameSet) has(name string) bool {
	return s.exact[name] ||
		slices.ContainsFunc(s.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) ||
		slices.ContainsFunc(s.suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) ||
		anyGlob(s.others, name)
}
