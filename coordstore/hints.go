package coordstore

import "sync"

// hintsKept is how many fingerprints a process is sure to remember.
const hintsKept = 4096

// hints remembers which execution a fingerprint had last. A hint only chooses
// what to read first, so a wrong or missing one costs a round trip and no more.
type hints struct {
	mu            sync.Mutex
	recent, older map[string]string
}

func (h *hints) get(fingerprint string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if id, ok := h.recent[fingerprint]; ok {
		return id
	}
	return h.older[fingerprint]
}

func (h *hints) set(fingerprint, id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.recent == nil || len(h.recent) >= hintsKept {
		h.older, h.recent = h.recent, map[string]string{}
	}
	h.recent[fingerprint] = id
}
