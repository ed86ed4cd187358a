package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/semel-proxy/semel/policy"
)

// whereabouts says where this process runs. What cannot be read is left out:
// the host's name alone tells most machines apart.
func whereabouts() policy.Local {
	host, _ := os.Hostname()
	machine, _ := os.ReadFile("/etc/machine-id")
	network, _ := os.Readlink("/proc/self/ns/net")
	namespace, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	local := policy.Local{Namespace: cmp.Or(os.Getenv("POD_NAMESPACE"), string(namespace))}
	local.Machine = strings.Join([]string{host, string(machine), network, local.Namespace}, " ")
	return local
}
