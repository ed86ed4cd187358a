// Package nameserver is a DNS server for the network namespaces of tests.
package nameserver

import (
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// Serve answers queries until conn is closed. A name for which lookup returns
// nothing does not exist.
func Serve(conn net.PacketConn, lookup func(name string) []netip.Addr) {
	for {
		packet := make([]byte, 1500)
		n, client, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:n]) != nil || len(query.Questions) != 1 {
			continue
		}
		go func() {
			reply := answer(query, lookup(strings.TrimSuffix(query.Questions[0].Name.String(), ".")))
			if packet, err := reply.Pack(); err == nil {
				_, _ = conn.WriteTo(packet, client) // the client asks again
			}
		}()
	}
}

func answer(query dnsmessage.Message, addresses []netip.Addr) dnsmessage.Message {
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RecursionAvailable: true},
		Questions: query.Questions,
	}
	if len(addresses) == 0 {
		reply.RCode = dnsmessage.RCodeNameError
	}
	question := query.Questions[0]
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
	for _, address := range addresses {
		switch {
		case address.Is4() && question.Type == dnsmessage.TypeA:
			reply.Answers = append(reply.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: address.As4()}})
		case address.Is6() && question.Type == dnsmessage.TypeAAAA:
			reply.Answers = append(reply.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: address.As16()}})
		}
	}
	return reply
}
