package demo

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const tripPolicy = `
routes:
  - name: book
    match: {host: 127.0.0.1, method: POST, path: "/{kind}/bookings"}
    compensate:
      path: "/{kind}/bookings/{id}/cancel"
      params: {kind: $.path.kind, id: $.result.id}
`

var itinerary = []string{"flight", "hotel", "car"}

func trip() story {
	return story{
		name:  "trip",
		title: "A failed task is compensated",
		tell:  tellTrip,
		roles: map[string]func(*agent) error{"traveller": bookTrip},
	}
}

func tellTrip(s *stage) error {
	s.say("An agent books a flight, a hotel and a car. There is no car, so it gives up and exits.")
	policy := filepath.Join(s.dir, "trip.yaml")
	if err := os.WriteFile(policy, []byte(tripPolicy), 0o600); err != nil {
		return err
	}

	standing, _, err := travel(s, false, nil)
	if err != nil {
		return err
	}
	s.say("without Semel: the API counted %d bookings left standing: %s", len(standing), strings.Join(standing, ", "))

	standing, cancelled, err := travel(s, true, []string{"--policy", policy, "--task", "trip", "--abort-on-failure"})
	if err != nil {
		return err
	}
	s.say("with Semel:    the API counted %d bookings left standing, after cancelling: %s", len(standing), strings.Join(cancelled, ", then "))
	if len(standing) > 0 || !slices.Equal(cancelled, []string{"hotel", "flight"}) {
		return errors.New("the hotel and then the flight should each have been cancelled once")
	}
	return nil
}

func travel(s *stage, guarded bool, flags []string) (standing, cancelled []string, err error) {
	api := &travelAPI{}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /{kind}/bookings", api.book)
	routes.HandleFunc("POST /{kind}/bookings/{id}/cancel", api.cancel)
	url, err := s.serve(routes)
	if err != nil {
		return nil, nil, err
	}
	_, err = s.play(guarded, part{role: "traveller", args: []string{url}, flags: flags})
	if _, failed := errors.AsType[*exec.ExitError](err); !failed {
		return nil, nil, errors.Join(errors.New("the agent should have failed"), err)
	}
	api.mu.Lock()
	defer api.mu.Unlock()
	if len(api.booked) != 2 {
		return nil, nil, fmt.Errorf("the agent made %d bookings: %w", len(api.booked), err)
	}
	standing = slices.DeleteFunc(api.booked, func(kind string) bool { return slices.Contains(api.cancelled, kind) })
	return standing, api.cancelled, nil
}

// travelAPI has flights and hotels, but no cars.
type travelAPI struct {
	mu                sync.Mutex
	booked, cancelled []string
}

func (api *travelAPI) book(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	kind := r.PathValue("kind")
	if kind == "car" {
		http.Error(w, "sold out", http.StatusConflict)
		return
	}
	api.mu.Lock()
	defer api.mu.Unlock()
	api.booked = append(api.booked, kind)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, `{"id":%d}`, len(api.booked))
}

func (api *travelAPI) cancel(w http.ResponseWriter, r *http.Request) {
	api.mu.Lock()
	defer api.mu.Unlock()
	kind := r.PathValue("kind")
	if fmt.Sprint(slices.Index(api.booked, kind)+1) != r.PathValue("id") {
		http.NotFound(w, r)
		return
	}
	api.cancelled = append(api.cancelled, kind)
}

// bookTrip takes the API's URL. It knows nothing of cancelling.
func bookTrip(a *agent) error {
	for _, kind := range itinerary {
		status, reply, err := a.call(a.ctx, http.MethodPost, a.args[0]+"/"+kind+"/bookings", `{"city":"Lisbon"}`)
		if err != nil {
			return err
		}
		if status != http.StatusCreated {
			return fmt.Errorf("no %s: %s", kind, reply)
		}
	}
	return nil
}
