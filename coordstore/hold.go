package coordstore

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/adapters"
)

// hold keeps all other writes away from a document. It is on no lease, because
// it must outlast its owner: a dead process's write can still land.
type hold struct {
	Format int    `json:"format"`
	Token  string `json:"token"`
	// Agent and Session are the reader whose write it is.
	Agent   string `json:"agent_id"`
	Session string `json:"session,omitempty"`
	// Owner is the process that is writing. It is empty once the send is over.
	Owner string `json:"owner,omitempty"`
	// Over is when the send was over, or will be at the latest.
	Over      time.Time     `json:"over"`
	SettlesIn time.Duration `json:"settles_in_ns"`

	revision int64
}

// end is when the write can no longer land, by any process's clock.
func (h *hold) end() time.Time { return h.Over.Add(h.SettlesIn + min(h.SettlesIn/10, maxSkew)) }

func (h *hold) over(now time.Time) bool { return h == nil || !now.Before(h.end()) }

// settling returns the hold of a send that is over, and whose outcome is unknown.
func (h hold) settling(now time.Time) hold {
	if h.Owner = ""; now.Before(h.Over) {
		h.Over = now
	}
	return h
}

// decodeHold returns nil for an absent key.
func decodeHold(kv *mvccpb.KeyValue) (*hold, error) {
	if kv == nil {
		return nil, nil
	}
	h := &hold{revision: kv.ModRevision}
	if err := json.Unmarshal(kv.Value, h); err != nil {
		return nil, fmt.Errorf("reading %s: %w", kv.Key, err)
	}
	if h.Format > format {
		return nil, ErrNewerFormat
	}
	return h, nil
}

func (s *Store) scanHolds(ctx context.Context, visit func(key string, h *hold) error) error {
	return s.scan(ctx, holdsPrefix, clientv3.GetPrefixRangeEnd(holdsPrefix), func(kv *mvccpb.KeyValue) (bool, error) {
		h, err := decodeHold(kv)
		if err != nil {
			return false, err
		}
		return true, visit(string(kv.Key[len(holdsPrefix):]), h)
	})
}

// mourn starts a hold's settling time if its owner's lease has ended, and
// reports whether it did.
func (s *Store) mourn(ctx context.Context, key string, h *hold) (bool, error) {
	if h.Owner == "" {
		return false, nil
	}
	if reply, err := s.read(ctx, clientv3.OpGet(ownersPrefix+h.Owner)); err != nil || found(reply, 0) != nil {
		return false, err
	}
	_, err := s.commit(ctx, txn{
		when: []clientv3.Cmp{at(holdsPrefix+key, h.revision)},
		then: []clientv3.Op{putJSON(holdsPrefix+key, h.settling(time.Now()))},
	})
	return true, err
}

// Turn is one write's exclusive right to a document. It must be ended.
type Turn struct {
	// Prior is the version that the write was admitted on.
	Prior Version

	store *Store
	want  *Want
	hold  hold
	by    Writer
}

// Deadline is when all that is done in the turn must be over.
func (t *Turn) Deadline() time.Time { return t.hold.Over }

// End gives the turn up, trying for as long as the store is open. The channel is
// closed once that is committed. Any outcome but a failure makes a new version,
// and one that is not final keeps the document held while it settles.
func (t *Turn) End(outcome adapters.Outcome, merged bool) <-chan struct{} {
	s, key := t.store, holdsPrefix+t.want.Key
	end := txn{when: []clientv3.Cmp{at(key, t.hold.revision)}, then: []clientv3.Op{clientv3.OpDelete(key)}}
	if outcome != adapters.Succeeded && outcome != adapters.Failed {
		end.then[0] = putJSON(key, t.hold.settling(time.Now()))
	}
	if outcome != adapters.Failed {
		t.by.At = time.Now().UTC()
		next := t.want.Document.after(t.Prior, t.by)
		if merged {
			next.Merges++
		}
		end.then = append(end.then, s.putVersion(t.want.Key, next))
	}

	done := make(chan struct{})
	s.background.start(func() {
		defer close(done)
		// If the compare fails, the owner was given up for dead, and the hold ends by itself.
		err := s.persist(func() error {
			_, err := s.commit(s.life, end)
			return err
		})
		if err != nil {
			s.log.Error("a document could not be released", "call", t.by.Call, "error", err)
		}
	})
	return done
}
