package isolation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/coordstore"
	"github.com/semel-proxy/semel/policy"
)

// maxLeaksNamed bounds the events about one reply. The rest are only counted.
const maxLeaksNamed = 100

// Review screens a call's reply, which is nil if there was none, and indexes
// what the call did. The record is the call's own in the ledger, if it has one.
func (g *Guard) Review(ctx context.Context, v *Visit, outcome adapters.Outcome, response *adapters.Response, record string) (screened policy.Screened) {
	if response != nil && (outcome == adapters.Succeeded || response.Result.Error == "") {
		screened = v.call.Screen(*response)
	}
	g.NoteLeaks(v.plan, screened.Leaked)
	g.learn(ctx, screened.Kept, screened.Leaked)
	if v.call.Writes {
		g.conclude(ctx, v, outcome, record)
		g.indexCreated(ctx, v, screened.Kept, record)
	}
	return screened
}

// NoteLeaks logs and records the foreign records in a reply.
func (g *Guard) NoteLeaks(plan *policy.Plan, leaked []policy.MemoryRecord) {
	for i, record := range leaked {
		event := coordstore.Event{
			Code: coordstore.LeakStopped, Detail: "further records", Agent: plan.Agent, Task: plan.Task, Session: plan.Session,
			Operation: plan.Operation, Protocol: plan.Call.Protocol, Route: plan.Route, Observed: plan.Observe,
		}
		if i < maxLeaksNamed {
			event.Detail = fmt.Sprintf("record %q of session %q in %s", record.ID, record.Owner, record.Store)
			if record.Owner == "" {
				event.Detail = fmt.Sprintf("record %q with no owner in %s", record.ID, record.Store)
			}
			g.log.Warn("a reply held a record of another session", "session", plan.Session, "record", record.ID, "owner", record.Owner,
				"store", record.Store, "removed", !plan.Observe)
		}
		g.store.Note(event)
	}
}

// learn indexes the records whose owners the service has named.
func (g *Guard) learn(ctx context.Context, lists ...[]policy.MemoryRecord) {
	owners := map[coordstore.MemoryRef]string{}
	var refs []coordstore.MemoryRef
	for _, records := range lists {
		for _, record := range records {
			ref := coordstore.MemoryRef{Record: record.ID, Store: record.Store}
			if record.ID != "" && record.Owner != "" && owners[ref] == "" && !g.indexed.has(record) {
				owners[ref], refs = record.Owner, append(refs, ref)
			}
		}
	}
	if refs == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	err := g.store.UpdateMemory(ctx, refs, func(ref coordstore.MemoryRef, current *coordstore.MemoryEntry) (*coordstore.MemoryEntry, error) {
		// A reply may be older than an entry, so it overrules only one that lapsed.
		if current != nil && (current.ReservedUntil.IsZero() || time.Now().Before(current.ReservedUntil)) {
			return current, nil
		}
		return &coordstore.MemoryEntry{Session: owners[ref], At: time.Now().UTC()}, nil
	})
	if err != nil {
		g.log.Debug("records in a reply were not indexed", "error", err)
		return
	}
	for ref, owner := range owners {
		g.indexed.add(policy.MemoryRecord{Store: ref.Store, ID: ref.Record, Owner: owner})
	}
}

// conclude brings the entries of the records that a write named up to date.
// After an unknown outcome its reservations stand until they lapse.
func (g *Guard) conclude(ctx context.Context, v *Visit, outcome adapters.Outcome, record string) {
	done := outcome == adapters.Succeeded
	if !done && outcome != adapters.Failed {
		return
	}
	refs, err := v.refs(), error(nil)
	if done && v.call.Empties {
		refs, err = g.emptied(ctx, v)
	}
	writers := map[string]bool{}
	g.report(cmp.Or(err, g.store.UpdateMemory(ctx, refs, func(_ coordstore.MemoryRef, current *coordstore.MemoryEntry) (*coordstore.MemoryEntry, error) {
		switch {
		case done && v.call.Creates:
			return v.entry(record), nil
		case current == nil:
			return nil, nil
		case done && v.call.Deletes && v.call.Permits("", current.Session) == nil:
			writers[current.Call] = true
			return nil, nil
		case current.ReservedUntil.Equal(v.until):
			return nil, nil
		default:
			return current, nil
		}
	})))
	g.release(ctx, v, writers)
}

func (v *Visit) entry(record string) *coordstore.MemoryEntry {
	return &coordstore.MemoryEntry{Session: v.call.Target, Agent: v.plan.Agent, Call: record, At: time.Now().UTC()}
}

// emptied returns the records that a delete of a whole session has removed.
func (g *Guard) emptied(ctx context.Context, v *Visit) (refs []coordstore.MemoryRef, err error) {
	entries, err := g.store.SessionEntries(ctx, v.call.Target)
	for _, entry := range entries {
		if entry.Store == v.call.Store && entry.ReservedUntil.IsZero() {
			refs = append(refs, entry.MemoryRef)
		}
	}
	return refs, err
}

// release lets the calls that wrote deleted records execute again, so that add,
// delete, add leaves the memory there.
func (g *Guard) release(ctx context.Context, v *Visit, writers map[string]bool) {
	delete(writers, "")
	for id := range writers {
		_, err := g.store.Release(ctx, id, v.plan.Agent, "a record that it wrote was deleted")
		if !errors.Is(err, coordstore.ErrNotFound) && !errors.Is(err, coordstore.ErrWrongStatus) {
			g.report(err)
		}
	}
}

// indexCreated indexes the records to which the service has given ids.
func (g *Guard) indexCreated(ctx context.Context, v *Visit, records []policy.MemoryRecord, call string) {
	var refs []coordstore.MemoryRef
	seen := map[string]bool{"": true}
	for _, record := range records {
		if !seen[record.ID] && (record.Owner == "" || record.Owner == v.call.Target) {
			seen[record.ID], refs = true, append(refs, coordstore.MemoryRef{Record: record.ID, Store: record.Store})
		}
	}
	g.report(g.store.UpdateMemory(ctx, refs, func(_ coordstore.MemoryRef, current *coordstore.MemoryEntry) (*coordstore.MemoryEntry, error) {
		if current != nil && current.Session != v.call.Target {
			return current, nil
		}
		return v.entry(call), nil
	}))
}

func (g *Guard) report(err error) {
	if err != nil {
		g.log.Warn("a write to memory is missing from the session index, until a reply names its records", "error", err)
	}
}
