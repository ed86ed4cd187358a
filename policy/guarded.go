package policy

import (
	"net"
	"slices"
)

// Hosts returns the hosts that the policy has rules for, those of the built-in
// profiles included, for a proxy that sends only some traffic to the sidecar.
// Each is a name in lower case, in which * stands for any text, and perhaps a
// port. A host is given under all its names, and a rule that names none gives "*".
func (p *Policy) Hosts() []string {
	var hosts []string
	add := func(patterns []hostPattern) {
		for _, pattern := range patterns {
			for _, name := range append([]glob{pattern.name}, pattern.aliases...) {
				if pattern.port == "" {
					hosts = append(hosts, string(name))
				} else {
					hosts = append(hosts, net.JoinHostPort(string(name), pattern.port))
				}
			}
		}
	}
	addMatch := func(m *match) {
		if len(m.Host) == 0 {
			hosts = append(hosts, "*")
		}
		add(m.Host)
	}
	for _, r := range p.config.Routes {
		addMatch(&r.Match)
	}
	for _, r := range p.config.Resources {
		for _, rule := range slices.Concat(r.Read, r.Write) {
			addMatch(&rule.match)
		}
	}
	for _, placed := range p.profiles {
		add(placed.hosts)
	}
	for _, service := range p.config.Memory {
		add(service.Host)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
