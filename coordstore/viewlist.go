package coordstore

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/coordstore/internal/index"
	"github.com/semel-proxy/semel/policy"
)

const (
	// A search of bodies reads them from etcd, so one page of it stops after so
	// many calls or so long.
	maxOpened  = 5000
	maxOpening = 2 * time.Second
	// openedAtOnce keeps a reply small even if every body is as large as can be.
	openedAtOnce = 16
)

// Calls lists records, with their results' ok and status alone.
func (v *View) Calls(ctx context.Context, f Filter) (Page[*Record], error) {
	find := v.find
	if f.Contains != "" {
		find = v.findByBody
	}
	places, err := find(ctx, v.calls, f)
	return readPage(ctx, v.store, callsPrefix, places, err, decodeRecord)
}

// Events lists replays, merges, refusals and stopped leaks.
func (v *View) Events(ctx context.Context, f Filter) (Page[Event], error) {
	places, err := v.find(ctx, v.events, f)
	return readPage(ctx, v.store, eventsPrefix, places, err, v.store.openEvent)
}

// Tasks lists tasks.
func (v *View) Tasks(ctx context.Context, f Filter) (Page[Task], error) {
	places, err := v.find(ctx, v.tasks, f)
	return readPage(ctx, v.store, tasksPrefix, places, err, decodeTask)
}

// SimilarCalls lists the calls that were flagged, held or replayed for their wording.
func (v *View) SimilarCalls(ctx context.Context, f Filter) (Page[*Similar], error) {
	places, err := v.find(ctx, v.similar, f)
	return readPage(ctx, v.store, similarPrefix, places, err, v.store.openSimilar)
}

// Versions lists the documents of declared resources, by their last write.
func (v *View) Versions(ctx context.Context, f Filter) (Page[Version], error) {
	places, err := v.find(ctx, v.versions, f)
	held := map[string]bool{}
	_, err = readPage(ctx, v.store, holdsPrefix, places, err, func(kv *mvccpb.KeyValue) (*hold, error) {
		h, err := decodeHold(kv)
		held[string(kv.Key[len(holdsPrefix):])] = !h.over(time.Now())
		return h, err
	})
	return readPage(ctx, v.store, versionsPrefix, places, err, func(kv *mvccpb.KeyValue) (Version, error) {
		version, err := v.store.openVersion(kv)
		version.Held = held[string(kv.Key[len(versionsPrefix):])]
		return version, err
	})
}

func (v *View) find(ctx context.Context, m *mirror, f Filter) (page Page[index.Place], err error) {
	after, err := f.start()
	if err != nil {
		return page, err
	}
	table, err := v.await(ctx, m)
	if err != nil {
		return page, err
	}
	return pageOf(table.Newest(f.query(m == v.calls || m == v.events), after, f.limit()+1), f.limit()), nil
}

// pageOf returns the first places, with a cursor if there are more.
func pageOf(places []index.Place, limit int) Page[index.Place] {
	if len(places) <= limit {
		return Page[index.Place]{Items: places}
	}
	return Page[index.Place]{Items: places[:limit], Cursor: cursorAt(places[limit-1])}
}

// findByBody opens the requests and results of the calls that match otherwise.
func (v *View) findByBody(ctx context.Context, m *mirror, f Filter) (page Page[index.Place], err error) {
	limit, text, began := f.limit(), bytes.ToLower([]byte(f.Contains)), time.Now()
	f.Limit = maxOpened
	candidates, err := v.find(ctx, m, f)
	if err != nil {
		return page, err
	}
	opened := 0
	for batch := range slices.Chunk(candidates.Items, openedAtOnce) {
		var gets []clientv3.Op
		for _, place := range batch {
			gets = append(gets, clientv3.OpGet(requestsPrefix+place.Key), clientv3.OpGet(resultsPrefix+place.Key))
		}
		reply, err := v.store.read(ctx, gets...)
		if err != nil {
			return page, err
		}
		for i, place := range batch {
			if v.store.requestContains(found(reply, 2*i), text) || v.store.resultContains(found(reply, 2*i+1), text) {
				page.Items = append(page.Items, place)
			}
			if opened++; opened < len(candidates.Items) && (len(page.Items) == limit || time.Since(began) > maxOpening) {
				page.Cursor = cursorAt(place)
				return page, nil
			}
		}
	}
	page.Cursor = candidates.Cursor
	return page, nil
}

// requestContains reports whether a sealed request shows the lower-case text.
func (s *Store) requestContains(kv *mvccpb.KeyValue, text []byte) bool {
	if kv == nil {
		return false
	}
	parts, _ := s.vault.open(string(kv.Key), kv.Value, 1) // the call's own page reports a damaged one
	return slices.ContainsFunc(parts, func(part []byte) bool { return shows(part, text, nil) })
}

// resultContains is requestContains for a response, of which only the result is shown.
func (s *Store) resultContains(kv *mvccpb.KeyValue, text []byte) bool {
	if kv == nil {
		return false
	}
	response, _ := s.openResponse(kv) // likewise
	result := response.Result
	return slices.ContainsFunc([][]byte{result.Data, []byte(result.Text), []byte(result.Error)}, func(part []byte) bool {
		return shows(part, text, response.Echoes)
	})
}

// shows does not find what is concealed, or a search would spell a secret out.
func shows(part, text []byte, echoes []string) bool {
	return bytes.Contains(bytes.ToLower(part), text) && strings.Contains(strings.ToLower(policy.Conceal(string(part), echoes...)), string(text))
}

// readPage reads the keys that were found, unless finding them failed. It leaves
// out any that has gone since.
func readPage[T any](ctx context.Context, s *Store, prefix string, places Page[index.Place], err error, decode func(*mvccpb.KeyValue) (T, error)) (Page[T], error) {
	page := Page[T]{Items: []T{}, Cursor: places.Cursor}
	if err != nil {
		return page, err
	}
	for batch := range slices.Chunk(places.Items, maxOps) {
		gets := make([]clientv3.Op, len(batch))
		for i, place := range batch {
			gets[i] = clientv3.OpGet(prefix + place.Key)
		}
		reply, err := s.read(ctx, gets...)
		if err != nil {
			return page, err
		}
		for i := range batch {
			if kv := found(reply, i); kv != nil {
				item, err := decode(kv)
				if err != nil {
					return page, err
				}
				page.Items = append(page.Items, item)
			}
		}
	}
	return page, nil
}
