package coordstore

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/adapters"
)

// These are codes of an [Event] with no mark, about a URL that is no resource.
const (
	// ReadThenWritten says that an agent read it, and then replaced it with PUT.
	ReadThenWritten adapters.Code = "read_then_written"
	// Overwritten says that a PUT replaced a write which its agent had not read.
	Overwritten adapters.Code = "overwritten"
)

const (
	// A URL's latest writes are kept under the first digits of its key, until
	// another URL takes their place. So there are at most 4,096, and none is swept.
	writesPrefix = root + "writes/"
	slotDigits   = 3
	// WritesKept is how many writes of one URL are compared.
	WritesKept = 8
)

// PlainWrite is a PUT or a PATCH that succeeded, at a URL that is no resource.
// It holds no name and no content.
type PlainWrite struct {
	// Reader stands for a sidecar and a session, and Tag for a [policy.Tag] that
	// its read had too.
	Reader uint64 `json:"reader"`
	Tag    uint64 `json:"tag,omitempty"`
	// Replaces is set for a PUT with no condition.
	Replaces bool `json:"replaces,omitempty"`
	// Read is when its reader had last read the URL, at the latest.
	Read  time.Time `json:"read"`
	Began time.Time `json:"began"`
}

// plainWrites are the latest writes of one URL, the oldest first.
type plainWrites struct {
	Key    string       `json:"key"`
	Writes []PlainWrite `json:"writes"`
}

// CompareWrites adds writes to those of all sidecars, and counts the overwrites
// that they bring to light. Both maps are by a URL's key, which is in hex. It
// costs one read and one transaction, unless another sidecar writes meanwhile.
func (s *Store) CompareWrites(ctx context.Context, writes map[string][]PlainWrite) (map[string]int, error) {
	bySlot := map[string]string{}
	for key := range writes {
		bySlot[writesPrefix+key[:slotDigits]] = key
	}
	slots := slices.Collect(maps.Keys(bySlot))
	gets := make([]clientv3.Op, len(slots))
	for i, slot := range slots {
		gets[i] = clientv3.OpGet(slot)
	}
	for {
		reply, err := s.read(ctx, gets...)
		if err != nil {
			return nil, err
		}
		var t txn
		overwrites := map[string]int{}
		for i, slot := range slots {
			key, kv := bySlot[slot], found(reply, i)
			var known plainWrites
			if kv == nil || json.Unmarshal(kv.Value, &known) != nil || known.Key != key {
				known = plainWrites{Key: key}
			}
			overwrites[key] = known.add(writes[key])
			t.when, t.then = append(t.when, at(slot, revisionOf(kv))), append(t.then, putJSON(slot, known))
		}
		if reply, err = s.commit(ctx, t); err != nil || reply.Succeeded {
			return overwrites, err
		}
	}
}

// add returns how many more overwrites there are with the writes. Sidecars tell
// of theirs in any order, so a new one may as well be the one that was lost.
func (p *plainWrites) add(writes []PlainWrite) int {
	before := p.overwrites()
	p.Writes = append(p.Writes, writes...)
	slices.SortStableFunc(p.Writes, func(a, b PlainWrite) int { return a.Began.Compare(b.Began) })
	more := p.overwrites() - before
	p.Writes = p.Writes[max(len(p.Writes)-WritesKept, 0):]
	return max(more, 0)
}

// overwrites counts the PUTs that were the first to follow another reader's
// write, where that began after their own reader's read.
func (p *plainWrites) overwrites() (count int) {
	for i, put := range p.Writes {
		for _, earlier := range slices.Backward(p.Writes[:i]) {
			other := earlier.Reader != put.Reader || earlier.Tag != put.Tag && earlier.Tag != 0 && put.Tag != 0
			if put.Replaces && other && earlier.Began.After(put.Read) {
				count++
				break
			}
			if earlier.Replaces {
				break
			}
		}
	}
	return count
}
