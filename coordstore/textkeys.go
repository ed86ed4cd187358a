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

// The keys of free text. Their values are sealed.
const (
	textsPrefix   = root + "texts/"   // + bucket + "/" + fingerprint: a filedText
	similarPrefix = root + "similar/" // + fingerprint: a Similar

	// observedMark goes before the bucket or fingerprint of an observed call.
	observedMark = "observed-"
)

// filedText is the text of a call that set out to execute. Whether it still
// counts is for the call's record to say, so a failure, a release or an undo
// needs no write here.
type filedText struct {
	Fingerprint string    `json:"fingerprint"`
	Observed    bool      `json:"observed,omitempty"`
	Text        string    `json:"text"`
	Templated   bool      `json:"templated,omitempty"`
	At          time.Time `json:"at"`
	// Until is the earliest that the call's window can end.
	Until time.Time `json:"until"`

	revision int64
	score    float64
}

// unclaimed reports whether the text's call may be between filing and claiming,
// given its fingerprint's latest execution.
func (f *filedText) unclaimed(latest *Record, now time.Time) bool {
	return (latest == nil || latest.Revision < f.revision) && now.Before(f.At.Add(claimGrace))
}

func marked(call *Record, name string) string {
	if call.Observed {
		return observedMark + name
	}
	return name
}

func similarKey(call *Record) string { return similarPrefix + marked(call, call.Fingerprint) }

func (w Wording) bucketKey() string { return textsPrefix + marked(w.Call, w.Text.Bucket) + "/" }

func (w Wording) textKey() string { return w.bucketKey() + w.Call.Fingerprint }

func (t *textSearch) putText() clientv3.Op {
	now := time.Now().UTC()
	text := filedText{
		Fingerprint: t.Call.Fingerprint, Observed: t.Call.Observed, Text: t.Text.Value, Templated: t.Text.Templated,
		At: now, Until: now.Add(max(t.Call.Window, claimGrace)),
	}
	return clientv3.OpPut(t.textKey(), t.store.vault.seal(t.textKey(), mustJSON(text)))
}

func (s *Store) openText(kv *mvccpb.KeyValue) (*filedText, error) {
	text := &filedText{revision: kv.ModRevision}
	return text, s.openSealedJSON(kv, text)
}

func (s *Store) openSealedJSON(kv *mvccpb.KeyValue, into any) error {
	parts, err := s.vault.open(string(kv.Key), kv.Value, 1)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(parts[0], into); err != nil {
		return fmt.Errorf("reading %s: %w", kv.Key, err)
	}
	return nil
}

func fingerprintsOf(texts []*filedText) []string {
	fingerprints := make([]string, len(texts))
	for i, text := range texts {
		fingerprints[i] = text.Fingerprint
	}
	return fingerprints
}

// executions returns the latest execution of each fingerprint, or nil.
func (s *Store) executions(ctx context.Context, observed bool, fingerprints []string) ([]*Record, error) {
	gets := make([]clientv3.Op, len(fingerprints))
	for i, fingerprint := range fingerprints {
		gets[i] = clientv3.OpGet(latestKey(&Record{Fingerprint: fingerprint, Observed: observed}))
	}
	reply, err := s.read(ctx, gets...)
	if err != nil {
		return nil, err
	}
	records := make([]*Record, len(fingerprints))
	for i := range fingerprints {
		if latest := found(reply, i); latest != nil {
			if records[i], err = s.record(ctx, string(latest.Value)); err != nil && !errors.Is(err, ErrNotFound) {
				return nil, err
			}
		}
	}
	return records, nil
}

// sweepTexts deletes the texts and verdicts whose executions answer no more.
func (s *Store) sweepTexts(ctx context.Context, now time.Time) error {
	return errors.Join(
		s.sweepSealed(ctx, textsPrefix, now, func(kv *mvccpb.KeyValue) (Record, error) {
			text, err := s.openText(kv)
			return Record{Fingerprint: text.Fingerprint, Observed: text.Observed, ExpiresAt: text.Until}, err
		}),
		s.sweepSealed(ctx, similarPrefix, now, func(kv *mvccpb.KeyValue) (Record, error) {
			verdict, err := s.openSimilar(kv)
			return Record{Fingerprint: verdict.EarlierFingerprint, Observed: verdict.Observed, ExpiresAt: verdict.Until}, err
		}),
	)
}

// sweepSealed learns from about which fingerprint a value hangs on, and the
// time before which there is no need to look at its execution.
func (s *Store) sweepSealed(ctx context.Context, prefix string, now time.Time, about func(*mvccpb.KeyValue) (Record, error)) error {
	var deletes []clientv3.Op
	err := s.scan(ctx, prefix, clientv3.GetPrefixRangeEnd(prefix), func(kv *mvccpb.KeyValue) (bool, error) {
		call, err := about(kv)
		if err != nil || now.Before(call.ExpiresAt) {
			return true, err
		}
		latest, err := s.executions(ctx, call.Observed, []string{call.Fingerprint})
		if err == nil && (latest[0] == nil || !latest[0].answers(&Record{CreatedAt: now})) {
			key := string(kv.Key)
			deletes = append(deletes, clientv3.OpTxn([]clientv3.Cmp{at(key, kv.ModRevision)}, []clientv3.Op{clientv3.OpDelete(key)}, nil))
		}
		return true, err
	})
	for batch := range slices.Chunk(deletes, maxOps/2) {
		if _, err := s.commit(ctx, txn{then: batch}); err != nil {
			return err
		}
	}
	return err
}
