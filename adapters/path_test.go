package adapters_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/adapters"
)

func TestEscapesSurviveAnyBareCharacter(t *testing.T) {
	for c := byte('!'); c != 0; c++ {
		if c == '%' || c == '?' || c == 0x7f {
			continue // no request's path holds these
		}
		bare := string([]byte{c})
		target, err := url.ParseRequestURI("/a%2Fb%3b/c" + bare)
		if err != nil {
			t.Fatal(err)
		}
		rest, kept := strings.CutPrefix(adapters.EscapedPath(target), "/a%2Fb%3b/c")
		if !kept || rest != bare && rest != fmt.Sprintf("%%%02X", c) {
			t.Errorf("with %q: got %q", bare, adapters.EscapedPath(target))
		}
	}
}

func TestAPathThatWasChangedIsEscapedAfresh(t *testing.T) {
	if got := adapters.EscapedPath(&url.URL{Path: "/new path", RawPath: "/a%2Fb|c"}); got != "/new%20path" {
		t.Errorf("got %q", got)
	}
}
