package a2a

import "sync"

// maxKnownAgents bounds the hosts that are remembered, and the paths of each.
const maxKnownAgents = 256

// knownAgents remembers where messages went with no version header, since only
// that tells the same clients' later requests about a task from plain HTTP.
// Forgetting costs no more than news of a task.
type knownAgents struct {
	mu    sync.RWMutex
	bases map[string]map[string]bool // by host
}

func (k *knownAgents) add(host, base string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.bases == nil || len(k.bases) > maxKnownAgents {
		k.bases = map[string]map[string]bool{}
	}
	if k.bases[host] == nil || len(k.bases[host]) > maxKnownAgents {
		k.bases[host] = map[string]bool{}
	}
	k.bases[host][base] = true
}

func (k *knownAgents) has(host string) bool {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.bases[host] != nil
}

func (k *knownAgents) serves(host, base string) bool {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.bases[host][base]
}
