package coordstore

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy"
)

// Query chooses records for a listing.
type Query struct {
	// Match is asked about each record, with its result's ok and status alone.
	// Nil matches all.
	Match func(*Record) bool
	// Limit is how many of the newest matches to return. Zero means all.
	Limit int
	// Results asks for whole results, at the cost of a read for each record.
	Results bool
}

// Calls returns the records that match, newest first.
func (s *Store) Calls(ctx context.Context, query Query) ([]*Record, error) {
	// etcd reads a range in descending order only by sorting all of it, so go
	// back through spans of time that grow until enough is found.
	records := []*Record{}
	end, now := clientv3.GetPrefixRangeEnd(callsPrefix), time.Now()
	for span := time.Minute; end != callsPrefix && (query.Limit == 0 || len(records) < query.Limit); span *= 16 {
		start := callsPrefix
		if span < 365*24*time.Hour {
			start += idAt(now.Add(-span))
		}
		matches, err := s.callsBetween(ctx, start, end, query)
		if err != nil {
			return nil, err
		}
		records, end = append(records, matches...), start
	}
	if query.Limit > 0 {
		records = records[:min(len(records), query.Limit)]
	}

	for i, record := range records {
		if query.Results && record.Result != nil {
			// A record that was swept meanwhile stays as it was listed.
			if whole, err := s.Call(ctx, record.ID); err == nil {
				records[i] = whole
			}
		}
	}
	return records, nil
}

func (s *Store) callsBetween(ctx context.Context, start, end string, query Query) ([]*Record, error) {
	var matches []*Record
	err := s.scanRecords(ctx, start, end, func(record *Record) (bool, error) {
		if query.Match == nil || query.Match(record) {
			matches = append(matches, record)
		}
		if query.Limit > 0 && len(matches) > query.Limit {
			matches = matches[1:]
		}
		return true, nil
	})
	slices.Reverse(matches)
	return matches, err
}

// scanRecords visits records, oldest first. It sees a dead owner's call as unknown.
func (s *Store) scanRecords(ctx context.Context, start, end string, visit func(*Record) (bool, error)) error {
	return s.scan(ctx, start, end, func(kv *mvccpb.KeyValue) (bool, error) {
		record, err := decodeRecord(kv)
		if err != nil {
			return false, err
		}
		if record.Status == Running {
			if seen, err := s.inspect(ctx, record.ID); err == nil {
				record = seen.prior
			}
		}
		return visit(record)
	})
}

// Call returns one record with its result as anyone may see it, which is without
// its secrets, or [ErrNotFound].
func (s *Store) Call(ctx context.Context, id string) (*Record, error) {
	seen, err := s.inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	if seen.prior.Result != nil {
		seen.prior.Result = new(policy.ConcealResult(seen.response.Result, seen.response.Echoes...))
	}
	return seen.prior, nil
}

// Result returns a call's result with its secrets, which must not be shown. It is
// nil if the call has none.
func (s *Store) Result(ctx context.Context, id string) (*adapters.Result, error) {
	seen, err := s.inspect(ctx, id)
	if err != nil || seen.prior.Result == nil {
		return nil, err
	}
	return &seen.response.Result, nil
}

// AsCompensated is the word that a call's effect has been made up for by hand.
const AsCompensated Status = "compensated"

const resolvedAs = "resolved as "

// Resolution is someone's word on a call.
type Resolution struct {
	// As is [Succeeded], [Failed] or [AsCompensated].
	As Status
	// Result is what duplicates of a succeeded call are given. With none they
	// are told that it is already done.
	Result   *adapters.Result
	By, Note string
	// Handles are what an undo will find the execution by.
	Handles []string
	// Revision, if set, makes the word hold only for the record as it was then.
	Revision int64
}

// Resolve settles an unknown call, gives a resolved one its result, or marks one
// as compensated. It returns [ErrWrongStatus] for any other.
func (s *Store) Resolve(ctx context.Context, id string, resolution Resolution) (*Record, error) {
	now := time.Now().UTC()
	ruling := Ruling{Action: resolvedAs + string(resolution.As), By: resolution.By, Note: resolution.Note, At: now}
	if resolution.As == AsCompensated {
		return s.rule(ctx, id, change{next: func(r Record) (Record, error) { return compensateByHand(r, ruling) }})
	}
	settlement := Settlement{
		Outcome: adapters.Outcome(resolution.As), At: now, Reason: ruling.Action + " by " + ruling.By, Handles: resolution.Handles,
	}
	// Whatever error the upstream gave must not be replayed as the success.
	if resolution.Result != nil {
		settlement.Response = &adapters.Response{Result: *resolution.Result}
	} else if resolution.As == Succeeded {
		settlement.Response = &adapters.Response{Result: adapters.Result{OK: true}, Partial: true}
	}
	return s.rule(ctx, id, s.settling(id, settlement, func(r Record) (Record, error) {
		if slices.ContainsFunc(r.Audit, ruling.same) {
			return r, errNoChange // an earlier try was committed
		}
		if resolution.Revision != 0 && r.Revision != resolution.Revision {
			return r, ErrWrongStatus
		}
		return resolve(r, settlement, ruling)
	}))
}

// Release lets a settled call execute again. It returns [ErrWrongStatus] for a
// call that is running or unknown.
func (s *Store) Release(ctx context.Context, id, by, note string) (*Record, error) {
	ruling := Ruling{Action: "released", By: by, Note: note, At: time.Now().UTC()}
	return s.rule(ctx, id, change{next: func(r Record) (Record, error) { return release(r, ruling) }})
}

func (s *Store) rule(ctx context.Context, id string, c change) (*Record, error) {
	seen, err := s.inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.update(ctx, seen.prior, c)
}

func (r Ruling) same(other Ruling) bool {
	return r.Action == other.Action && r.By == other.By && r.At.Equal(other.At)
}
