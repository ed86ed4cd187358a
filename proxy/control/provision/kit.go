// Package provision brings the policy and the store's credentials to injected
// sidecars, in whatever namespace they run, and keeps them current.
//
// A sidecar's [Client] shows a service account token that is bound to its pod,
// is made out to Semel, and is mounted in no other container. The [Server] has
// the Kubernetes API vouch for the token and the pod, and answers with a [Kit].
// It holds the sidecar's next request until the kit changes.
package provision

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// Path is where a [Server] is served.
const Path = "/v1/kit"

// Kit is all that a sidecar needs to join a fleet. It must never be logged.
type Kit struct {
	Policy []byte `json:"policy"`
	Secret []byte `json:"secret"`
	Roots  []byte `json:"roots,omitempty"` // PEM: authorities of private upstreams
	Etcd   Etcd   `json:"etcd"`
}

// Etcd says how to reach the store. CA, Cert and Key are PEM.
type Etcd struct {
	Endpoints []string `json:"endpoints"`
	CA        []byte   `json:"ca,omitempty"`
	Cert      []byte   `json:"cert,omitempty"`
	Key       []byte   `json:"key,omitempty"`
	User      string   `json:"user,omitempty"`
	Password  []byte   `json:"password,omitempty"`
}

// encode returns the kit as it is sent, and an entity tag on which replicas agree.
func (k Kit) encode() (body []byte, tag string) {
	body, _ = json.Marshal(k) // bytes and strings always encode
	return body, fmt.Sprintf(`"%.16x"`, sha256.Sum256(body))
}
