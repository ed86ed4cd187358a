package policy

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"golang.org/x/net/idna"

	"github.com/semel-proxy/semel/adapters"
)

// hostPattern is a host, in which * stands for any text, and perhaps a port.
// With no port it matches all.
type hostPattern struct {
	text string
	name glob
	tail string // what follows the last *, which rules most hosts out cheaply
	port string
}

func (h *hostPattern) UnmarshalText(text []byte) error {
	written := strings.TrimSpace(string(text))
	at := addressOf(written, "")
	number, err := strconv.ParseUint(at.port, 10, 16)
	if at.port == "*" {
		at.port = ""
	}
	if at.name == "" || strings.ContainsAny(written, "/@?#, ") || at.port != "" && (err != nil || number == 0) {
		return fmt.Errorf(`%q is not a host such as api.example.com, "*.example.com" or 127.0.0.1:8080; it takes no scheme and no path`, text)
	}
	if ascii, err := idna.ToASCII(at.name); err == nil {
		at.name = ascii
	}
	*h = hostPattern{text: written, name: glob(at.name), tail: at.name[strings.LastIndexByte(at.name, '*')+1:], port: at.port}
	return nil
}

// address is a host in lower case, and its port.
type address struct{ name, port string }

func addressOf(hostport, scheme string) address {
	at := address{name: strings.Trim(hostport, "[]")}
	if strings.Contains(hostport, ":") {
		if name, port, err := net.SplitHostPort(hostport); err == nil {
			at = address{name, port}
		}
	}
	at.name = strings.TrimSuffix(strings.ToLower(at.name), ".")
	switch {
	case at.port != "":
	case scheme == "http":
		at.port = "80"
	case scheme == "https":
		at.port = "443"
	}
	return at
}

func (a address) matches(pattern hostPattern) bool {
	return strings.HasSuffix(a.name, pattern.tail) && (pattern.port == "" || pattern.port == a.port) && pattern.name.matches(a.name)
}

// destination is where a call goes, and what its Host header says if that differs.
type destination struct{ dialled, named address }

func destinationOf(call *adapters.Call) destination {
	to := destination{dialled: addressOf(call.Host, call.Request.URL.Scheme)}
	if host := virtualHost(call); host != "" {
		to.named = addressOf(host, call.Request.URL.Scheme)
	}
	return to
}

func (d *destination) isAmong(patterns []hostPattern) bool {
	for i := range patterns {
		if d.dialled.matches(patterns[i]) || d.named.name != "" && d.named.matches(patterns[i]) {
			return true
		}
	}
	return false
}

// onHost reports whether a call goes to one of the hosts, or names one in its
// Host header.
func onHost(patterns []hostPattern, call *adapters.Call) bool {
	to := destinationOf(call)
	return to.isAmong(patterns)
}

// virtualHost returns the Host header, if it is not where the call goes.
func virtualHost(call *adapters.Call) string {
	request := call.Request
	if request.Host == "" || request.Host == call.Host ||
		addressOf(request.Host, request.URL.Scheme) == addressOf(call.Host, request.URL.Scheme) {
		return ""
	}
	return strings.ToLower(request.Host)
}
