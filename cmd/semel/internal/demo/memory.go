package demo

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// conversations are named so that one is a prefix of the others.
var conversations = []string{"kim", "kim2", "kim3"}

func leakingStore() story {
	return story{
		name:  "memory",
		title: "No conversation reads another's memory",
		tell:  tellMemory,
		roles: map[string]func(*agent) error{"rememberer": remember, "recaller": recall},
	}
}

func tellMemory(s *stage) error {
	s.say("%d conversations each store a secret, and then search their memory twice.", len(conversations))
	s.say("The store matches users by prefix, and the second search forgets to name its user.")

	own, foreign, err := converse(s, false)
	if err != nil {
		return err
	}
	s.say("without Semel: the agents were given %d of their own secrets, and %d of others'", own, foreign)

	if own, foreign, err = converse(s, true); err != nil {
		return err
	}
	s.say("with Semel:    the agents were given %d of their own secrets, and %d of others'", own, foreign)
	if foreign != 0 || own != 2*len(conversations) {
		return fmt.Errorf("%d own and %d foreign records were delivered", own, foreign)
	}
	return nil
}

func converse(s *stage, guarded bool) (own, foreign int, err error) {
	url, err := s.serve(&memoryAPI{})
	if err != nil {
		return 0, 0, err
	}
	rules := filepath.Join(s.dir, "memory.yaml")
	if err := os.WriteFile(rules, fmt.Appendf(nil, "memory: [{use: mem0, host: %q}]", strings.TrimPrefix(url, "http://")), 0o600); err != nil {
		return 0, 0, err
	}

	var printed []string
	for _, role := range []string{"rememberer", "recaller"} {
		var parts []part
		for _, user := range conversations {
			parts = append(parts, part{role: role, args: []string{url, user}, flags: []string{"--policy", rules, "--session", user}})
		}
		if printed, err = s.play(guarded, parts...); err != nil {
			return 0, 0, err
		}
	}
	for i, user := range conversations {
		mine := strings.Count(printed[i], secretOf(user))
		own, foreign = own+mine, foreign+strings.Count(printed[i], "secret")-mine
	}
	return own, foreign, nil
}

func secretOf(user string) string { return user + "'s secret" }

// memoryAPI speaks a little of Mem0's API, and filters badly.
type memoryAPI struct {
	mu      sync.Mutex
	records []memoryRecord
}

type memoryRecord struct {
	ID     string `json:"id"`
	User   string `json:"user_id"`
	Memory string `json:"memory"`
}

func (api *memoryAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked memoryRecord
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	api.mu.Lock()
	defer api.mu.Unlock()
	results := []memoryRecord{}
	if r.URL.Path == "/memories" {
		asked.ID = fmt.Sprint("m", len(api.records))
		api.records, results = append(api.records, asked), append(results, asked)
	} else {
		for _, record := range api.records {
			if strings.HasPrefix(record.User, asked.User) {
				results = append(results, record)
			}
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{"results": results}) // its agent will say if it fails
}

// remember takes the API's URL and a user.
func remember(a *agent) error {
	return askMemory(a, "/memories", fmt.Sprintf(`{"user_id":%q,"memory":%q}`, a.args[1], secretOf(a.args[1])))
}

// recall takes the same, and prints all that it is given.
func recall(a *agent) error {
	if err := askMemory(a, "/search", fmt.Sprintf(`{"user_id":%q,"query":"anything"}`, a.args[1])); err != nil {
		return err
	}
	return askMemory(a, "/search", `{"query":"anything"}`)
}

func askMemory(a *agent, path, body string) error {
	status, reply, err := a.call(a.ctx, http.MethodPost, a.args[0]+path, body)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s got status %d: %s", path, status, reply)
	}
	fmt.Fprintln(a.out, reply)
	return err
}
