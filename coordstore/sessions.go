package coordstore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/adapters"
)

// LeakStopped is the code of an [Event] about a foreign record that was taken
// out of a reply.
const LeakStopped adapters.Code = "leak_stopped"

const (
	visitsPrefix = root + "memory/visits/" // + session + "/" + agent: a visit
	writesInfix  = "/#writes/"             // in the agent's place, + store + "/" + call: a visit that wrote
)

// visit says that an agent used a session's memory, even if only to read.
type visit struct {
	Session string    `json:"session"`
	Agent   string    `json:"agent_id"`
	At      time.Time `json:"at"`
	// Call is set for a write, which answers its duplicates until Until.
	Call   string    `json:"call,omitempty"`
	Until  time.Time `json:"until,omitzero"`
	Format int       `json:"format"`
}

// NoteVisit records soon that an agent is at work in a session.
func (s *Store) NoteVisit(session, agent string) {
	put := putJSON(visitsPrefix+keyPart(session)+"/"+keyPart(agent), visit{Session: session, Agent: agent, At: time.Now().UTC(), Format: format})
	s.later("a session's agent", func() error {
		_, err := s.commit(s.life, txn{then: []clientv3.Op{put}})
		return err
	})
}

func writesOf(session, store string) string {
	return visitsPrefix + keyPart(session) + writesInfix + keyPart(store) + "/"
}

// NoteMemoryWrite lists a call that added to a session's memory. A service that
// works in the background, or deletes by a filter, names no records, so the
// index alone cannot tell which calls a delete has undone.
func (s *Store) NoteMemoryWrite(ctx context.Context, write *MemoryEntry, window time.Duration) error {
	v := visit{Session: write.Session, Agent: write.Agent, At: write.At, Call: write.Call, Until: write.At.Add(window), Format: format}
	_, err := s.commit(ctx, txn{then: []clientv3.Op{putJSON(writesOf(write.Session, write.Store)+write.Call, v)}})
	return err
}

// TakeMemoryWrites unlists and returns those of a session's calls that may still answer.
func (s *Store) TakeMemoryWrites(ctx context.Context, session, store string) (calls []string, err error) {
	horizon := time.Now().Add(-time.Minute) // for clocks, and for a window that began at the settle
	err = s.scanVisits(ctx, writesOf(session, store), func(v visit, kv *mvccpb.KeyValue) (err error) {
		if v.Until.After(horizon) {
			calls = append(calls, v.Call)
			_, err = s.commit(ctx, txn{then: []clientv3.Op{clientv3.OpDelete(string(kv.Key))}})
		}
		return err
	})
	return calls, err
}

func (s *Store) scanVisits(ctx context.Context, prefix string, each func(visit, *mvccpb.KeyValue) error) error {
	return s.scan(ctx, prefix, clientv3.GetPrefixRangeEnd(prefix), func(kv *mvccpb.KeyValue) (bool, error) {
		var v visit
		if err := json.Unmarshal(kv.Value, &v); err != nil {
			return false, fmt.Errorf("reading %s: %w", kv.Key, err)
		}
		return true, each(v, kv)
	})
}

func (s *Store) sweepVisits(ctx context.Context, before time.Time) error {
	return s.scanVisits(ctx, visitsPrefix, func(v visit, kv *mvccpb.KeyValue) (err error) {
		if key := string(kv.Key); v.At.Before(before) && v.Until.Before(before) {
			_, err = s.commit(ctx, txn{when: []clientv3.Cmp{at(key, kv.ModRevision)}, then: []clientv3.Op{clientv3.OpDelete(key)}})
		}
		return err
	})
}

// Session is one session in sum. Its refusals and leaks, and agents that only
// read, are known for as long as the retention.
type Session struct {
	ID           string    `json:"session"`
	Agents       []string  `json:"agents"`
	RecordCount  int       `json:"record_count"`
	RefusalCount int       `json:"refusal_count"`
	LeakCount    int       `json:"leak_count"`
	LastSeen     time.Time `json:"last_seen"`
}

// SessionDetail is a session with its evidence.
type SessionDetail struct {
	Session
	Records  []*MemoryEntry `json:"records"`
	Refusals []Event        `json:"refusals"`
	Leaks    []Event        `json:"leaks_stopped"`
}

func (s *Session) saw(agent string, at time.Time) {
	if agent != "" && !slices.Contains(s.Agents, agent) {
		s.Agents = append(s.Agents, agent)
		slices.Sort(s.Agents)
	}
	if at.After(s.LastSeen) {
		s.LastSeen = at
	}
}

// Sessions returns the sessions that have used memory, the latest first. It
// reads the whole index.
func (s *Store) Sessions(ctx context.Context) ([]*Session, error) {
	details, err := s.gatherSessions(ctx, "")
	sessions := []*Session{}
	for detail := range maps.Values(details) {
		sessions = append(sessions, &detail.Session)
	}
	slices.SortFunc(sessions, func(a, b *Session) int { return cmp.Or(b.LastSeen.Compare(a.LastSeen), cmp.Compare(a.ID, b.ID)) })
	return sessions, err
}

// Session returns one session, or [ErrNotFound].
func (s *Store) Session(ctx context.Context, id string) (*SessionDetail, error) {
	details, err := s.gatherSessions(ctx, id)
	if err == nil && details[id] == nil {
		err = fmt.Errorf("session %q: %w", id, ErrNotFound)
	}
	return details[id], err
}

// gatherSessions sums up all sessions, or the one wanted, with its evidence.
func (s *Store) gatherSessions(ctx context.Context, wanted string) (map[string]*SessionDetail, error) {
	details, part := map[string]*SessionDetail{}, ""
	if wanted != "" {
		part = keyPart(wanted) + "/"
	}
	seen := func(id, agent string, at time.Time) *SessionDetail {
		if details[id] == nil {
			details[id] = &SessionDetail{Session{ID: id, Agents: []string{}}, []*MemoryEntry{}, []Event{}, []Event{}}
		}
		details[id].saw(agent, at)
		return details[id]
	}

	err := s.scanEntries(ctx, memoryBySession+part, func(entry *MemoryEntry) {
		detail := seen(entry.Session, entry.Agent, entry.At)
		if detail.RecordCount++; wanted != "" {
			detail.Records = append(detail.Records, entry)
		}
	})
	err = cmp.Or(err, s.scanVisits(ctx, visitsPrefix+part, func(v visit, _ *mvccpb.KeyValue) error {
		seen(v.Session, v.Agent, v.At)
		return nil
	}))
	if err != nil {
		return nil, err
	}

	strays, err := s.Events(ctx, noCall)
	for _, event := range strays {
		if event.Session == "" || wanted != "" && event.Session != wanted {
			continue
		}
		switch event.Code {
		case LeakStopped:
			detail := seen(event.Session, event.Agent, event.At)
			detail.LeakCount, detail.Leaks = detail.LeakCount+event.Count, append(detail.Leaks, event)
		case adapters.SessionRequired, adapters.SessionMismatch, adapters.ReadOnlyMemory, adapters.RouteDenied:
			detail := seen(event.Session, event.Agent, event.At)
			detail.RefusalCount, detail.Refusals = detail.RefusalCount+event.Count, append(detail.Refusals, event)
		}
	}
	return details, err
}
