// Package ledger_test tests the places where duplicates, undoing, aborts and
// resolutions meet. It counts effects at a hotel that keeps real state.
package ledger_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// hotelPolicy declares the hotel's calls, under names that end in the suffix.
func hotelPolicy(suffix string) string {
	return strings.ReplaceAll(`
routes:
  - name: bookSUFFIX
    match: {host: 127.0.0.1, method: POST, path: /bookings}
    undone_by: {route: refundSUFFIX, when: {$.body.booking: $.result.id}}
    compensate: {path: /refunds, body: {booking: $.result.id}}
  - name: refundSUFFIX
    match: {host: 127.0.0.1, method: POST, path: /refunds}
`, "SUFFIX", suffix)
}

// fault is what goes wrong with one request.
type fault struct {
	lostRequest, lostReply bool
	slow                   *harness.Gate // holds the reply, after the effect
}

// hotel books a room as often as it is asked to, and refunds a booking as often.
// A DELETE takes a booking back only once.
type hotel struct {
	*harness.Upstream

	mu       sync.Mutex
	bookings []*booking
	faults   map[string]fault    // by "book ROOM" or "undo ROOM", for the next such request
	effects  map[string]string   // by idempotency key: the booking that it made, or "" for an undo
	wrongs   map[string][]string // by room: the effects that came twice
}

type booking struct {
	ID     string `json:"id"`
	Room   string `json:"room"`
	undone bool
}

func newHotel(site *harness.Site) *hotel {
	h := &hotel{faults: map[string]fault{}, effects: map[string]string{}, wrongs: map[string][]string{}}
	h.Upstream = site.Upstream(func(w http.ResponseWriter, r *http.Request) {
		reply := httptest.NewRecorder()
		f := h.serve(reply, r)
		if f.slow != nil {
			f.slow.Wait()
		}
		if f.lostRequest || f.lostReply {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	})
	return h
}

func (h *hotel) serve(w http.ResponseWriter, r *http.Request) fault {
	var asked struct{ Room, Booking string }
	_ = json.NewDecoder(r.Body).Decode(&asked)
	h.mu.Lock()
	defer h.mu.Unlock()

	b, action := &booking{ID: fmt.Sprintf("bk_%06d", len(h.bookings)+1), Room: asked.Room}, "book "
	if asked.Room == "" {
		id := cmp.Or(asked.Booking, strings.TrimPrefix(r.URL.Path, "/bookings/"))
		b, action = h.bookings[slices.IndexFunc(h.bookings, func(b *booking) bool { return b.ID == id })], "undo "
	}
	f, key := h.faults[action+b.Room], r.Header.Get("Idempotency-Key")
	delete(h.faults, action+b.Room)
	switch {
	case f.lostRequest:
	case asked.Room != "":
		if standing := h.standingLocked(b.Room); standing != "" {
			h.wrongs[b.Room] = append(h.wrongs[b.Room], b.ID+" was booked while "+standing+" stood")
		}
		h.bookings, h.effects[key] = append(h.bookings, b), b.ID
		w.WriteHeader(http.StatusCreated)
		_ = json.NewEncoder(w).Encode(b)
	case r.Method == http.MethodDelete && b.undone:
		w.WriteHeader(http.StatusNotFound)
	default:
		if b.undone {
			h.wrongs[b.Room] = append(h.wrongs[b.Room], b.ID+" was refunded after it had been undone")
		}
		b.undone, h.effects[key] = true, ""
		fmt.Fprint(w, `{"undone":true}`)
	}
	return f
}

func (h *hotel) next(action, room string, f fault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.faults[action+" "+room] = f
}

func (h *hotel) effectOf(key string) (made string, happened bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	made, happened = h.effects[key]
	return made, happened
}

// standing returns the id of the room's booking, or "".
func (h *hotel) standing(room string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.standingLocked(room)
}

func (h *hotel) standingLocked(room string) string {
	for _, b := range h.bookings {
		if b.Room == room && !b.undone {
			return b.ID
		}
	}
	return ""
}

func (h *hotel) wrongsOf(room string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.wrongs[room]
}

// guest is an agent that books one room, in a task of the same name.
type guest struct {
	*hotel
	room string
}

func (g guest) book(via *harness.Sidecar) harness.Reply {
	return via.Post(g.URL+"/bookings", fmt.Sprintf(`{"room":%q}`, g.room), "Semel-Task: "+g.room)
}

// refund and remove are made outside the task, as by a later run.
func (g guest) refund(via *harness.Sidecar, id string) harness.Reply {
	return via.Post(g.URL+"/refunds", fmt.Sprintf(`{"booking":%q}`, id))
}

func (g guest) remove(via *harness.Sidecar, id string) harness.Reply {
	return via.Do(http.MethodDelete, g.URL+"/bookings/"+id, "")
}

func idOf(reply harness.Reply) string {
	var b booking
	_ = json.Unmarshal([]byte(reply.Body), &b)
	return b.ID
}

func background[T any](do func() T) <-chan T {
	done := make(chan T, 1)
	go func() { done <- do() }()
	return done
}
