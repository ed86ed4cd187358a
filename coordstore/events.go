package coordstore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/adapters"
)

const (
	// journalDelay is how long events gather before they are written.
	journalDelay = 200 * time.Millisecond
	maxGathered  = 4096
	// maxOps is how many operations etcd takes in one transaction by default.
	maxOps = 128
)

// Event is a call that was answered without an execution of its own: a replay
// or a refusal; or one that executed only after a merge.
// Equal events close in time are stored as one.
type Event struct {
	// Call is the record that answered, if one did.
	Call      string        `json:"call,omitempty"`
	Mark      adapters.Mark `json:"outcome"`
	Code      adapters.Code `json:"code,omitempty"`
	Detail    string        `json:"detail,omitempty"`
	Why       string        `json:"why,omitempty"` // as in its [Decision]
	Agent     string        `json:"agent_id"`
	Task      string        `json:"global_task_id,omitempty"`
	Session   string        `json:"session,omitempty"`
	Operation string        `json:"operation"`
	Protocol  string        `json:"protocol"`
	Route     string        `json:"route,omitempty"`
	// Observed says that this would have happened, but the call was sent.
	Observed bool `json:"observed,omitempty"`
	// Conflict is set for a stale write of a resource, refused or merged.
	Conflict Conflict `json:"conflict,omitzero"`

	At    time.Time `json:"at"`
	Count int       `json:"count"`
}

// journal gathers events, so that a replay costs its caller no write.
type journal struct {
	mu       sync.Mutex
	gathered map[Event]*Event // by the event less its time and count
	writing  sync.Mutex
}

// Note stores an event soon. Events are evidence and decide nothing, so they
// are dropped if the store cannot take them.
func (s *Store) Note(event Event) {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	if earlier := s.journal.gathered[event]; earlier != nil {
		earlier.Count++
		return
	}
	if len(s.journal.gathered) >= maxGathered {
		return
	}
	if s.journal.gathered == nil {
		s.journal.gathered = map[Event]*Event{}
		time.AfterFunc(journalDelay, func() {
			if err := s.writeJournal(s.life); err != nil {
				s.log.Debug("replays and refusals were not recorded", "error", err)
			}
		})
	}
	first := event
	first.At, first.Count = time.Now().UTC(), 1
	s.journal.gathered[event] = &first
}

func (s *Store) writeJournal(ctx context.Context) error {
	s.journal.writing.Lock()
	defer s.journal.writing.Unlock()
	s.journal.mu.Lock()
	gathered := s.journal.gathered
	s.journal.gathered = nil
	s.journal.mu.Unlock()

	var puts []clientv3.Op
	for _, event := range gathered {
		key := eventsPrefix + cmp.Or(event.Call, noCall) + "/" + newID()
		puts = append(puts, clientv3.OpPut(key, s.vault.seal(key, mustJSON(event))))
	}
	for batch := range slices.Chunk(puts, maxOps) {
		if _, err := s.commit(ctx, txn{then: batch}); err != nil {
			return err
		}
	}
	return nil
}

// Events returns the replays and refusals that a call gave, oldest first. With
// no ID it returns those of all calls, and those that concerned no call.
func (s *Store) Events(ctx context.Context, id string) ([]Event, error) {
	prefix := eventsPrefix
	if id != "" {
		prefix += id + "/"
	}
	events := []Event{}
	err := s.scan(ctx, prefix, clientv3.GetPrefixRangeEnd(prefix), func(kv *mvccpb.KeyValue) (bool, error) {
		event, err := s.openEvent(kv)
		events = append(events, event)
		return true, err
	})
	slices.SortStableFunc(events, func(a, b Event) int { return a.At.Compare(b.At) })
	return events, err
}

func (s *Store) openEvent(kv *mvccpb.KeyValue) (event Event, err error) {
	parts, err := s.vault.open(string(kv.Key), kv.Value, 1)
	if err != nil {
		return event, err
	}
	if err := json.Unmarshal(parts[0], &event); err != nil {
		return event, fmt.Errorf("reading %s: %w", kv.Key, err)
	}
	return event, nil
}
