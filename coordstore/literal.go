package coordstore

import clientv3 "go.etcd.io/etcd/client/v3"

// A fingerprint can rest on what a sidecar has learnt from an upstream, and two
// sidecars may not have learnt the same. So such a call also takes its literal
// fingerprint, in the same transaction, and calls that are spelled alike always
// meet.

// asLiteral returns the record as a sidecar that had learnt nothing would make it.
func (r Record) asLiteral() *Record {
	r.Fingerprint, r.Literal = r.Literal, ""
	return &r
}

// claimLiteral adds the record's literal fingerprint to its claim, on condition
// that nothing seen of that one has changed. With no sighting it does nothing.
func (t *txn) claimLiteral(record *Record, seen *sighting) {
	if seen == nil {
		return
	}
	key := latestKey(record.asLiteral())
	t.when, t.then = append(t.when, at(key, seen.latest)), append(t.then, clientv3.OpPut(key, record.ID))
	if seen.prior != nil {
		t.when = append(t.when, at(callsPrefix+seen.prior.ID, seen.prior.Revision))
	}
}
