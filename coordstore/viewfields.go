package coordstore

import (
	"encoding/json"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/semel-proxy/semel/coordstore/internal/index"
)

// What a [View] keeps of a key. None of it comes from a body, but for the names
// that a route's selectors pick: a task, a session or a document.
const (
	stateField index.Field = index.Key + 1 + iota // a status or a mark
	codeField
	agentField
	taskField
	sessionField
	operationField
	routeField
	hostField
	protocolField
	upstreamKeyField
	resourceField
	documentField

	// A search does not look at the rest.
	fingerprintField // its start
	observedField
	ownerField    // of a running call
	deadlineField // likewise
)

// heldState is the state of a [Similar] that is held.
const heldState = "held"

type fieldValues = [index.Width]string

func flagOf(set bool) string {
	if set {
		return "true"
	}
	return ""
}

func digestRecord(kv *mvccpb.KeyValue) (*index.Entry, error) {
	r, err := decodeRecord(kv)
	if err != nil {
		return nil, err
	}
	entry := &index.Entry{At: r.CreatedAt.UnixMicro(), Count: 1, Values: fieldValues{
		stateField: string(r.Status), agentField: r.Agent, taskField: r.Task, sessionField: r.Session,
		operationField: r.Operation, routeField: r.Route, hostField: r.Host, protocolField: r.Protocol,
		upstreamKeyField: r.Key, fingerprintField: SimilarID(r.Fingerprint), observedField: flagOf(r.Observed),
	}}
	if r.Status == Running {
		entry.Values[ownerField], entry.Values[deadlineField] = r.Owner, r.Deadline.UTC().Format(time.RFC3339)
	}
	return entry, nil
}

func (s *Store) digestEvent(kv *mvccpb.KeyValue) (*index.Entry, error) {
	e, err := s.openEvent(kv)
	if err != nil || e.Mark == "" && e.Code != LeakStopped {
		return nil, err
	}
	return &index.Entry{At: e.At.UnixMicro(), Count: e.Count, Values: fieldValues{
		stateField: string(e.Mark), codeField: string(e.Code), agentField: e.Agent, taskField: e.Task, sessionField: e.Session,
		operationField: e.Operation, routeField: e.Route, protocolField: e.Protocol,
		resourceField: e.Conflict.Resource, documentField: e.Conflict.ID, observedField: flagOf(e.Observed),
	}}, nil
}

// isStray reports whether an event's row concerns no call.
func isStray(row index.Row) bool { return strings.HasPrefix(row.Get(index.Key), noCall+"/") }

func digestTask(kv *mvccpb.KeyValue) (*index.Entry, error) {
	t, err := decodeTask(kv)
	return &index.Entry{At: t.CreatedAt.UnixMicro(), Count: 1, Values: fieldValues{stateField: string(t.Status), taskField: t.ID}}, err
}

func (s *Store) digestSimilar(kv *mvccpb.KeyValue) (*index.Entry, error) {
	v, err := s.openSimilar(kv)
	entry := &index.Entry{At: v.At.UnixMicro(), Count: 1, Values: fieldValues{
		agentField: v.Agent, taskField: v.Task, operationField: v.Operation, routeField: v.Route,
	}}
	if v.Held() {
		entry.Values[stateField] = heldState
	}
	return entry, err
}

func (s *Store) digestVersion(kv *mvccpb.KeyValue) (*index.Entry, error) {
	v, err := s.openVersion(kv)
	return &index.Entry{At: v.Last.At.UnixMicro(), Count: 1, Values: fieldValues{
		resourceField: v.Resource, documentField: v.ID, hostField: v.Host, agentField: v.Last.Agent,
	}}, err
}

func digestEntry(kv *mvccpb.KeyValue) (*index.Entry, error) {
	e, err := decodeEntry(kv)
	if err != nil {
		return nil, err
	}
	return &index.Entry{At: e.At.UnixMicro(), Count: 1, Values: fieldValues{sessionField: e.Session, agentField: e.Agent, documentField: e.Record}}, nil
}

func digestVisit(kv *mvccpb.KeyValue) (*index.Entry, error) {
	var v visit
	err := json.Unmarshal(kv.Value, &v)
	return &index.Entry{At: v.At.UnixMicro(), Values: fieldValues{sessionField: v.Session, agentField: v.Agent}}, err
}
