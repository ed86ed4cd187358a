package envoy

import (
	"net"
	"net/url"
	"path"
	"strings"
)

// pattern is a guarded host.
type pattern struct {
	name string // * stands for any text; an IPv6 address has no brackets
	port string // "" is any
}

func patternsOf(hosts []string) []pattern {
	patterns := make([]pattern, len(hosts))
	for i, host := range hosts {
		patterns[i].name, patterns[i].port = split(strings.ToLower(host))
	}
	return patterns
}

func split(authority string) (name, port string) {
	if net.ParseIP(authority) != nil {
		return authority, ""
	}
	parsed := url.URL{Host: authority}
	return parsed.Hostname(), parsed.Port()
}

func (p pattern) matches(name, port string) bool {
	// A host has no slash, and none of the other characters that Match gives a meaning.
	matched, _ := path.Match(p.name, strings.TrimSuffix(strings.ToLower(name), "."))
	return matched && (p.port == "" || p.port == port)
}

// authorities returns the ways in which a request can spell the pattern. One
// that ends in a colon is followed by any port.
func (p pattern) authorities() []string {
	name := p.name
	if strings.Contains(name, ":") {
		name = "[" + name + "]"
	}
	// Only a plain request leaves out its port: CONNECT always has one.
	if p.port == "" || p.port == "80" {
		return []string{name, name + ":" + p.port}
	}
	return []string{name + ":" + p.port}
}
