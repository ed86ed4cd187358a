package coordstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// A document's keys end in its policy.Location key.
const (
	versionsPrefix = root + "versions/" // its Version, sealed
	holdsPrefix    = root + "holds/"    // the hold, while a write is under way or may yet land
	queuesPrefix   = root + "queues/"   // + "/" + token: a ticket for each write that waits
)

// Version says who last wrote a resource's document.
type Version struct {
	Resource string `json:"resource"`
	ID       string `json:"id"`
	Host     string `json:"host,omitempty"`
	// Writes counts those that were sent and did not fail. Merges are among them.
	Writes int64  `json:"writes"`
	Merges int64  `json:"merges"`
	Last   Writer `json:"last_write,omitzero"`

	// Revision is the version itself: the ModRevision of the document's key.
	Revision int64 `json:"version,omitempty"`
	// Held says that a write is under way, or may yet land. Only listings set it.
	Held bool `json:"held,omitempty"`
}

// Writer is one write of a document.
type Writer struct {
	Call    string    `json:"call,omitempty"`
	Agent   string    `json:"agent_id"`
	Session string    `json:"session,omitempty"`
	At      time.Time `json:"at"`
}

// Conflict is the part of an [Event] that tells of a stale write.
type Conflict struct {
	Resource string `json:"resource"`
	ID       string `json:"id"`
	// Changed are the JSONPaths that differed from the writer's base, joined by ", ".
	Changed string `json:"changed,omitempty"`
	// OvertakenBy is the last write since that base. It is zero if there was no
	// base, or if the change did not come through Semel.
	OvertakenBy Writer `json:"overtaken_by,omitzero"`
}

// Glance is what the store knew of a document when a reader read it.
type Glance struct {
	// Version is 0 if the document had none.
	Version int64
	// Held says that a write was under way, or could still land.
	Held bool
	// Unsettled says that a write by that reader could still land, and that this
	// process was not waiting for its reply.
	Unsettled bool
}

// Glance looks a reader's document up.
func (s *Store) Glance(ctx context.Context, reader Reader) (Glance, error) {
	reply, err := s.read(ctx, clientv3.OpGet(versionsPrefix+reader.Key, clientv3.WithKeysOnly()), clientv3.OpGet(holdsPrefix+reader.Key))
	if err != nil {
		return Glance{}, err
	}
	glance := Glance{Version: revisionOf(found(reply, 0))}
	h, err := decodeHold(found(reply, 1))
	if glance.Held = !h.over(time.Now()); glance.Held && h.Agent == reader.Agent && h.Session == reader.Session {
		own := s.ownership.living()
		glance.Unsettled = own == nil || own.name != h.Owner
	}
	return glance, err
}

// Versions lists the documents that were written within the retention, the
// latest first.
func (s *Store) Versions(ctx context.Context) ([]Version, error) {
	held := map[string]bool{}
	err := s.scanHolds(ctx, func(key string, h *hold) error {
		held[key] = !h.over(time.Now())
		return nil
	})
	versions := []Version{}
	err = errors.Join(err, s.scanVersions(ctx, func(key string, version Version) error {
		version.Held = held[key]
		versions = append(versions, version)
		return nil
	}))
	slices.SortFunc(versions, func(a, b Version) int { return b.Last.At.Compare(a.Last.At) })
	return versions, err
}

// Conflicts lists the events of stale writes, merged or refused, the latest first.
func (s *Store) Conflicts(ctx context.Context) ([]Event, error) {
	events, err := s.Events(ctx, "")
	events = slices.DeleteFunc(events, func(event Event) bool { return event.Conflict.Resource == "" })
	slices.Reverse(events)
	return events, err
}

// ObserveWrite counts a write that was sent unchecked. The version that it
// replaced goes to tell, on another goroutine.
func (s *Store) ObserveWrite(key string, by Writer, named Version, tell func(Version)) {
	s.later("an observed write", func() error {
		reply, err := s.read(s.life, clientv3.OpGet(versionsPrefix+key))
		if err != nil {
			return err
		}
		prior, err := s.openVersion(found(reply, 0))
		if err != nil {
			return err
		}
		tell(prior)
		_, err = s.commit(s.life, txn{then: []clientv3.Op{s.putVersion(key, named.after(prior, by))}})
		return err
	})
}

// after returns the version that follows prior.
func (v Version) after(prior Version, by Writer) Version {
	v.Writes, v.Merges, v.Last = prior.Writes+1, prior.Merges, by
	return v
}

func (s *Store) putVersion(key string, version Version) clientv3.Op {
	return clientv3.OpPut(versionsPrefix+key, s.vault.seal(versionsPrefix+key, mustJSON(version)))
}

// openVersion returns the zero version for an absent key.
func (s *Store) openVersion(kv *mvccpb.KeyValue) (version Version, err error) {
	if kv == nil {
		return version, nil
	}
	parts, err := s.vault.open(string(kv.Key), kv.Value, 1)
	if err != nil {
		return version, err
	}
	if err := json.Unmarshal(parts[0], &version); err != nil {
		return version, fmt.Errorf("reading %s: %w", kv.Key, err)
	}
	version.Revision = kv.ModRevision
	return version, nil
}

func (s *Store) scanVersions(ctx context.Context, visit func(key string, version Version) error) error {
	return s.scan(ctx, versionsPrefix, clientv3.GetPrefixRangeEnd(versionsPrefix), func(kv *mvccpb.KeyValue) (bool, error) {
		version, err := s.openVersion(kv)
		if err != nil {
			return false, err
		}
		return true, visit(string(kv.Key[len(versionsPrefix):]), version)
	})
}

// sweepVersions forgets the documents that have been idle for the retention,
// and ends the holds of the dead. Writes are checked against content, so a
// version that starts again harms no reader.
func (s *Store) sweepVersions(ctx context.Context, now time.Time, retention time.Duration) error {
	var deletes []clientv3.Op
	deleteAt := func(key string, revision int64) {
		deletes = append(deletes, clientv3.OpTxn([]clientv3.Cmp{at(key, revision)}, []clientv3.Op{clientv3.OpDelete(key)}, nil))
	}
	err := s.scanHolds(ctx, func(key string, h *hold) error {
		if h.over(now) {
			deleteAt(holdsPrefix+key, h.revision)
			return nil
		}
		_, err := s.mourn(ctx, key, h)
		return err
	})
	err = errors.Join(err, s.scanVersions(ctx, func(key string, version Version) error {
		if now.Sub(version.Last.At) > retention {
			deleteAt(versionsPrefix+key, version.Revision)
		}
		return nil
	}))
	for batch := range slices.Chunk(deletes, maxOps/2) {
		if _, failure := s.commit(ctx, txn{then: batch}); failure != nil {
			return errors.Join(err, failure)
		}
	}
	return err
}
