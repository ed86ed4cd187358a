package decode

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/token"
)

// This file names the faults that editors and web pages leave in a file. Most
// are valid YAML, and would give a route that silently matches nothing.

func checkEncoding(name string, source []byte) error {
	at := Position{name, 1, 1}
	for line := range bytes.Lines(source) {
		if !utf8.Valid(line) {
			return at.Errorf("this line is not UTF-8; save the file as UTF-8")
		}
		at.Line++
	}
	return nil
}

func checkPasted(scalar *token.Token, at Position) error {
	first, _ := utf8.DecodeRuneInString(scalar.Value)
	switch {
	case !isQuoted(scalar) && strings.ContainsRune("“‘„", first):
		return at.Errorf(`%s begins with a typographic quote, which YAML takes for part of the text; use " or '`, scalar.Value)
	case strings.ContainsAny(scalar.Origin, "\u200b\u2060\ufeff"):
		return at.Errorf("%+q has an invisible character; type it again", scalar.Value)
	}
	return nil
}

// likelyCause adds to a syntax error's message what the parser cannot know.
func likelyCause(source []byte, message string) string {
	if before, _, found := bytes.Cut(source, []byte("\u00a0")); found {
		return fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space", bytes.Count(before, []byte("\n"))+1)
	}
	switch {
	case strings.HasPrefix(message, "',' or "):
		return `; inside [ ] or { }, a value that has brackets or braces needs quotes, as in {path: "/orders/{id}"}`
	case strings.Contains(message, "'\t'"), strings.Contains(message, `'\t'`):
		return "; indent with spaces, not tabs"
	}
	return ""
}
