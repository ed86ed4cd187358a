package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy/internal/memory"
)

// idsPerLookup is how many records one lookup asks for, where it can ask for many.
const idsPerLookup = 500

// MemoryCall is a call to a memory host that keeps to one session, as far as
// its request shows. The records that it names must still be shown to be that
// session's, and its reply must be screened.
type MemoryCall struct {
	// Session is the caller's, and Target the one whose records are meant.
	Session, Target string
	// Edit fills the session in and narrows the filter.
	Edit adapters.Edit

	// Records are the IDs that the request names, which are unique within Store.
	Store   string
	Records []string
	// Empties says that it deletes all of Target's records in Store.
	Writes, Creates, Deletes, Empties bool

	plan    *Plan
	caller  memory.Caller
	stamps  bool           // it puts Target on the records that it names, and so would take them over
	spelled map[string]any // each ID as the request or the reply has it
}

// MemoryRecord is a record that a reply holds. Owner is empty if it names none.
type MemoryRecord struct {
	Store, ID, Owner string
	// Stray says that it stood where the policy knows of no records, so its ID may be anything's.
	Stray bool
}

func (m *MemoryCall) storeOf(namespace string) string {
	container, _ := m.plan.memory.bound.params[m.plan.memory.host.Container].(string)
	call, patterns := m.plan.Call, m.plan.memory.host.Host
	host := call.Host
	if to := (destination{dialled: destinationOf(call).dialled}); !to.isAmong(patterns) {
		host = virtualHost(call)
	}
	return strings.TrimSuffix(homeOf(patterns, host, call.Request.URL.Scheme)+"/"+memory.RecordID(container)+namespace, "/")
}

func (m *MemoryCall) mayRead(owner string) bool {
	return owner == m.Session || slices.Contains(m.caller.Global, owner)
}

// Permits returns the refusal for naming a record with that owner, or nil.
func (m *MemoryCall) Permits(id, owner string) error {
	global := slices.Contains(m.caller.Global, owner)
	switch {
	case owner == m.Target, !m.Writes && m.mayRead(owner), global && m.caller.Curator && !m.stamps:
		return nil
	case global && !m.caller.Curator:
		return memory.ReadOnly()
	default:
		return memory.Mismatch(m.Session, fmt.Sprintf("names the record %q, which is not its own", id))
	}
}

// VouchesForRecords reports whether the call is safe whoever owns the records
// that it names: they lie in its namespace, or its reply will show their owners.
func (m *MemoryCall) VouchesForRecords() bool {
	rule := &m.plan.memory.route.rule
	return rule.Namespace != nil || !m.Writes && rule.ChecksOwners() && len(rule.References) == 0
}

// CanReserve reports whether a free ID stays free while the index reserves it.
// It does not where the service gives IDs out.
func (m *MemoryCall) CanReserve() bool { return m.Creates || !m.plan.memory.host.assignsIDs() }

// CanLookUp reports whether the service can be asked who owns a record.
func (m *MemoryCall) CanLookUp() bool { return m.plan.memory.route.Lookup != nil }

// Lookups returns the reads that find the owners of records, and their protocol.
func (m *MemoryCall) Lookups(ids []string, read SecretReader) (protocol string, drafts []adapters.Draft, err error) {
	lookup, sent := m.plan.memory.route.Lookup, m.plan.Call.Request
	size := idsPerLookup
	if lookup.takes("$.id") {
		size = 1
	}
	for batch := range slices.Chunk(ids, size) {
		spelled := make([]any, len(batch))
		for i, id := range batch {
			spelled[i] = m.spelled[id]
		}
		view := map[string]any{inPath: m.plan.memory.bound.params, "id": spelled[0], "ids": spelled, "session": m.Target}
		params := &Parameters{URL: sent.URL.String(), Host: sent.Host, Values: map[string]json.RawMessage{}}
		for text, s := range lookup.selectors {
			if value, found := s.Value(view); found {
				params.Values[text], _ = jsondoc.Marshal(value) // a value always marshals
			}
		}
		draft, err := m.plan.readBeside(&lookup.ownCall, params, read)
		if err != nil {
			return "", nil, err
		}
		drafts = append(drafts, draft)
	}
	return lookup.Protocol, drafts, nil
}

// Found returns the records in the result of a lookup.
func (m *MemoryCall) Found(lookup *adapters.Call, result adapters.Result) ([]MemoryRecord, error) {
	if result.Status == http.StatusNotFound {
		return nil, nil
	}
	route, _ := m.plan.memory.host.find(lookup)
	if route == nil || !route.rule.ChecksOwners() {
		return nil, errors.New("no route describes the reply to the lookup")
	}
	if !result.OK {
		return nil, fmt.Errorf("the lookup failed with status %d", result.Status)
	}
	screening, _, err := screen(&route.rule, result, memory.Reader{Allowed: func(string) bool { return true }}, false)
	found := m.located(slices.Concat(screening.Kept, screening.Removed))
	return slices.DeleteFunc(found, func(record MemoryRecord) bool { return record.Stray }), err
}

func (m *MemoryCall) located(records []memory.Record) []MemoryRecord {
	located := make([]MemoryRecord, len(records))
	for i, record := range records {
		located[i] = MemoryRecord{Store: m.Store, ID: record.ID, Owner: record.Owner, Stray: record.Stray}
		if m.spelled[record.ID] == nil && record.Owner == "" {
			m.spelled[record.ID] = record.Spelled // it may be looked up
		}
		if record.Namespace != "" {
			located[i].Store = m.storeOf(record.Namespace)
		}
	}
	return located
}

// MemoryID returns a record's ID as the index spells it.
func MemoryID(id string) string { return memory.RecordID(id) }
