package words

import (
	"slices"
	"strings"
	"unicode"
)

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

// Segments returns the parts of a path, and a custom verb after a colon as one.
// A number that begins the path or follows "api" is a version, and is left out.
func Segments(path string) []string {
	segments := strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == ':' })
	for i, segment := range segments {
		if (i == 0 || segments[i-1] == "api") && strings.Trim(segment, "0123456789.-") == "" {
			return slices.Delete(segments, i, i+1)
		}
	}
	return segments
}

// IsIdentifier reports whether a path's segment has a digit, and is not a
// version such as v1, or a word such as oauth2.
func IsIdentifier(segment string) bool {
	first := strings.IndexAny(segment, "0123456789")
	if first < 0 || first == 1 && segment[0] == 'v' && len(segment) < len("v1alpha10") {
		return false
	}
	return first < len("oauth") || first < len(segment)-1 || strings.ContainsAny(segment, "_-")
}

// Singular undoes the regular plurals. It need only give both forms of a noun
// the same result.
func Singular(word string) string {
	switch {
	case len(word) < 4 || !strings.HasSuffix(word, "s") || strings.HasSuffix(word, "ss") || strings.HasSuffix(word, "us"):
		return word
	case strings.HasSuffix(word, "ies"):
		return word[:len(word)-3] + "y"
	case strings.HasSuffix(word, "xes"), strings.HasSuffix(word, "ches"), strings.HasSuffix(word, "sses"), strings.HasSuffix(word, "tuses"):
		return word[:len(word)-2]
	default:
		return word[:len(word)-1]
	}
}
