package upstream

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

var hopByHop = []string{
	"Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
	"Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// dropHopByHop removes the headers that belong to one connection.
func dropHopByHop(header http.Header) {
	for _, named := range header["Connection"] {
		for name := range strings.SplitSeq(named, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range hopByHop {
		delete(header, name)
	}
}

// dropOwn removes the headers that are addressed to Semel.
func dropOwn(header http.Header) {
	for name := range header {
		if strings.HasPrefix(name, "Semel-") {
			delete(header, name)
		}
	}
}

// outboundHeader returns the headers that go upstream with a held request.
func outboundHeader(inbound http.Header) http.Header {
	header := inbound.Clone()
	if header == nil {
		header = http.Header{}
	}
	dropHopByHop(header)
	dropOwn(header)
	delete(header, "Expect") // the body is here already
	if httpguts.HeaderValuesContainsToken(inbound["Te"], "trailers") {
		header.Set("Te", "trailers")
	}
	if _, named := header["User-Agent"]; !named {
		header.Set("User-Agent", "") // or net/http would name itself
	}
	return header
}
