package adapters

import (
	"fmt"
	"net/url"
	"strings"
)

// EscapedPath is [url.URL.EscapedPath], but keeps the sender's escapes whatever
// else is in the path. The standard one escapes the whole path afresh if a
// character such as "|" was left bare, which turns "%2F" into a slash.
func EscapedPath(target *url.URL) string {
	if target.RawPath == "" {
		return target.EscapedPath()
	}
	var escaped strings.Builder
	for _, c := range []byte(target.RawPath) {
		if c <= ' ' || c > '~' || strings.IndexByte("\"#<>?\\^`{|}", c) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", c)
		} else {
			escaped.WriteByte(c)
		}
	}
	// A RawPath that no longer spells Path is still set aside.
	return (&url.URL{Path: target.Path, RawPath: escaped.String()}).EscapedPath()
}
