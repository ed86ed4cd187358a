package demo

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
)

const reviewPolicy = `
resources:
  - name: conversation
    match: {host: 127.0.0.1, path: "/conversations/{id}"}
    on_conflict: merge
`

const writtenSummary = "wants a refund"

func review() story {
	return story{
		name:  "review",
		title: "No update is lost",
		tell:  tellReview,
		roles: map[string]func(*agent) error{
			"summariser": func(a *agent) error { return rewrite(a, "summary", func(r *row) { r.Summary = writtenSummary }) },
			"reviewer":   func(a *agent) error { return rewrite(a, "review", func(r *row) { r.Reviewed = true }) },
		},
	}
}

func tellReview(s *stage) error {
	s.say("One agent reads a conversation's row, and asks a model for a summary. Meanwhile another")
	s.say("marks the row reviewed. Then the first writes the whole row back. The API has no versions.")
	policy := filepath.Join(s.dir, "review.yaml")
	if err := os.WriteFile(policy, []byte(reviewPolicy), 0o600); err != nil {
		return err
	}

	bare, err := overlap(s, false, nil)
	if err != nil {
		return err
	}
	s.say("without Semel: the API has the summary %q, and reviewed is %t", bare.Summary, bare.Reviewed)

	guarded, err := overlap(s, true, []string{"--policy", policy})
	if err != nil {
		return err
	}
	s.say("with Semel:    the API has the summary %q, and reviewed is %t", guarded.Summary, guarded.Reviewed)
	if guarded != (row{Summary: writtenSummary, Reviewed: true}) {
		return errors.New("an update was lost")
	}
	return nil
}

func overlap(s *stage, guarded bool, flags []string) (row, error) {
	api := &rowAPI{summarising: make(chan struct{}), written: make(chan struct{})}
	routes := http.NewServeMux()
	routes.HandleFunc("/conversations/7", api.serveRow)
	// The model is as slow as the story needs, however fast the machine is.
	routes.HandleFunc("GET /model/summary", func(_ http.ResponseWriter, r *http.Request) {
		api.asked.Do(func() { close(api.summarising) })
		await(r, api.written)
	})
	routes.HandleFunc("GET /model/review", func(_ http.ResponseWriter, r *http.Request) { await(r, api.summarising) })
	url, err := s.serve(routes)
	if err != nil {
		return row{}, err
	}
	_, err = s.play(guarded, part{role: "summariser", args: []string{url}, flags: flags}, part{role: "reviewer", args: []string{url}, flags: flags})
	api.mu.Lock()
	defer api.mu.Unlock()
	return api.row, err
}

func await(r *http.Request, event <-chan struct{}) {
	select {
	case <-event:
	case <-r.Context().Done():
	}
}

type row struct {
	Summary  string `json:"summary"`
	Reviewed bool   `json:"reviewed"`
}

// rowAPI has one row, and the last write wins.
type rowAPI struct {
	summarising, written chan struct{}
	asked, wrote         sync.Once

	mu  sync.Mutex
	row row
}

func (api *rowAPI) serveRow(w http.ResponseWriter, r *http.Request) {
	api.mu.Lock()
	defer api.mu.Unlock()
	if r.Method == http.MethodPut {
		if err := json.NewDecoder(r.Body).Decode(&api.row); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		api.wrote.Do(func() { close(api.written) })
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(api.row) // its agent will say if it fails
}

// rewrite takes the API's URL. It reads the row, thinks, and writes it all back.
func rewrite(a *agent, thought string, change func(*row)) error {
	ask := func(method, path, body string) (string, error) {
		status, reply, err := a.call(a.ctx, method, a.args[0]+path, body)
		if err == nil && status != http.StatusOK {
			err = fmt.Errorf("%s %s got status %d: %s", method, path, status, reply)
		}
		return reply, err
	}
	var held row
	reply, err := ask(http.MethodGet, "/conversations/7", "")
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(reply), &held); err != nil {
		return err
	}
	if _, err := ask(http.MethodGet, "/model/"+thought, ""); err != nil {
		return err
	}
	change(&held)
	body, _ := json.Marshal(held) // a row always marshals
	_, err = ask(http.MethodPut, "/conversations/7", string(body))
	return err
}
