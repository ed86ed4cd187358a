package memory

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// mem0 is a stand-in for Mem0's server. Like that, it checks no owner on routes
// that name a record. It also matches users by prefix, and ignores every
// tenth filter.
type mem0 struct {
	mu       sync.Mutex
	records  []*record // the newest last
	byID     map[string]*record
	searches int
	// foreignWrites counts writes whose X-Author is not the record's owner.
	foreignWrites int
}

type record struct {
	ID     string `json:"id"`
	User   string `json:"user_id,omitempty"`
	Memory string `json:"memory"`
}

func (m *mem0) add(user, text string) *record {
	added := &record{ID: fmt.Sprint("m", len(m.records)), User: user, Memory: text}
	if m.byID == nil {
		m.byID = map[string]*record{}
	}
	m.records, m.byID[added.ID] = append(m.records, added), added
	return added
}

func (m *mem0) find(user string) []record {
	m.searches++
	found := []record{}
	for _, r := range slices.Backward(m.records) {
		if m.byID[r.ID] != nil && (strings.HasPrefix(r.User, user) || m.searches%10 == 0) {
			if found = append(found, *r); len(found) == 10 {
				break
			}
		}
	}
	return found
}

func (m *mem0) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct {
		User    string `json:"user_id"`
		Text    string
		Filters record
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	user := cmp.Or(body.User, body.Filters.User, r.URL.Query().Get("user_id"))
	id, byID := strings.CutPrefix(strings.TrimSuffix(r.URL.Path, "/history"), "/memories/")

	m.mu.Lock()
	defer m.mu.Unlock()
	wrote := func(r2 *record) {
		if author := r.Header.Get("X-Author"); author != "" && author != r2.User {
			m.foreignWrites++
		}
	}
	var reply any = map[string]any{"message": "done"}
	switch named := m.byID[id]; {
	case byID && r.Method == http.MethodGet:
		reply = named
	case byID && named == nil:
		w.WriteHeader(http.StatusNotFound)
	case byID && r.Method == http.MethodPut:
		wrote(named)
		named.Memory = body.Text
	case byID:
		wrote(named)
		delete(m.byID, id)
	case r.Method == http.MethodDelete:
		for _, old := range m.records {
			if user == "" || old.User == user {
				delete(m.byID, old.ID)
			}
		}
	case r.Method == http.MethodPost && r.URL.Path == "/memories":
		added := m.add(user, body.Text)
		wrote(added)
		reply = map[string]any{"results": []record{{ID: added.ID, Memory: added.Memory}}}
	default:
		reply = map[string]any{"results": m.find(user)}
	}

	if r.Header.Get("Accept-Encoding") != "gzip" {
		answer(w, reply)
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	compressed := gzip.NewWriter(w)
	defer compressed.Close()
	_ = json.NewEncoder(compressed).Encode(reply)
}
