// Package coordstore is all that sidecars agree on, kept in etcd.
//
// Its centre is the ledger, which has one [Record] for each execution of a
// guarded call. A sidecar asks with [Store.Claim] before it sends anything, and
// "is this a duplicate?" is the failure of one insert:
//
//	verdict, err := store.Claim(ctx, intent)
//	if err == nil && verdict.Action == coordstore.Execute {
//		answer := send(call)
//		<-verdict.Attempt.Settle(settlement(answer))
//	}
//
// Whoever is given an [Attempt] must settle it, sent or not. Every transition
// is a pure function of the record, committed on the ModRevision that it was
// read at; if that compare fails, the record is read and decided on again.
// Nothing cached ever authorises a send or a replay.
//
// A Store is safe for concurrent use. Records that it returns are shared, and
// must not be changed.
package coordstore

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Errors that callers tell apart.
var (
	// ErrWrongSecret is returned by every method if the store was first used
	// with another secret.
	ErrWrongSecret = errors.New("the secret differs from the one that this store was made with")
	// ErrNewerFormat means that a later release wrote what was read.
	ErrNewerFormat = errors.New("the store was written by a newer release of Semel")
	// ErrUnavailable wraps every failure to get an answer from etcd.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrReplaced means that etcd no longer holds the ledger that this process has
	// used. It comes wrapped in ErrUnavailable.
	ErrReplaced = errors.New("the store has lost its data since this process began to use it; " +
		"put the data back, or restart this process to go on with an empty ledger")
	// ErrTooLarge means that etcd takes no transaction of that size. It comes wrapped
	// in ErrUnavailable.
	ErrTooLarge = errors.New("the record is larger than the ledger takes")
	// ErrNotFound means that nothing has the given ID.
	ErrNotFound = errors.New("not found")
)

const (
	// patience bounds each step that a caller waits for, so that it can be
	// refused within five seconds.
	patience = 4500 * time.Millisecond
	// farewell bounds the writes that Close makes.
	farewell = 2 * time.Second
)

// Store is one process's handle on the shared state.
type Store struct {
	client *clientv3.Client
	log    *slog.Logger
	vault  *vault

	// life ends at Close, and with it all work that outlives a caller.
	life context.Context
	end  context.CancelFunc

	checked    atomic.Pointer[meta] // of the store, once its secret and format are known to match
	unanswered atomic.Int64         // claims that may or may not have been committed
	reading    batcher
	writing    batcher
	hints      hints
	ownership  ownership
	vigils     vigils
	journal    journal
	background background
}

// Open returns a store on the client, which stays its caller's to close. If
// etcd does not answer now, the secret is checked before the first use instead.
func Open(ctx context.Context, client *clientv3.Client, secret []byte, log *slog.Logger) (*Store, error) {
	vault, err := newVault(secret)
	if err != nil {
		return nil, err
	}
	s := &Store{client: client, log: log, vault: vault, ownership: newOwnership()}
	s.life, s.end = context.WithCancel(context.WithoutCancel(ctx))

	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	if err := s.check(ctx); errors.Is(err, ErrUnavailable) {
		log.Warn("the store does not answer; guarded calls need it", "error", err)
	} else if err != nil {
		s.end()
		return nil, err
	}
	return s, nil
}

// FingerprintKey returns the key that fingerprints in this store are made with.
func (s *Store) FingerprintKey() []byte { return s.vault.fingerprintKey }

// Ping reports whether the store can be read now.
func (s *Store) Ping(ctx context.Context) error { return s.recheck(ctx) }

// Flush waits until every settle and note so far is committed.
func (s *Store) Flush(ctx context.Context) error {
	if err := s.background.wait(ctx); err != nil {
		return fmt.Errorf("some outcomes are not yet in the ledger: %w", err)
	}
	return s.writeJournal(ctx)
}

// Close gives up this process's claims. Any that are not settled become unknown.
func (s *Store) Close() error {
	ctx, cancel := context.WithTimeout(s.life, farewell)
	defer cancel()
	err := s.Flush(ctx)
	s.end()
	s.resign()
	return err
}

// meta is what a store says about itself.
type meta struct {
	Format      int    `json:"format"`
	SecretCheck []byte `json:"secret_check"`
	// ID tells a store from one made in its place. The first release wrote none.
	ID string `json:"id,omitempty"`
}

// check makes sure, once, that this process may use the store. The first
// process ever to do so sets the secret.
func (s *Store) check(ctx context.Context) error {
	if s.checked.Load() != nil {
		return nil
	}
	get := []clientv3.Op{clientv3.OpGet(metaKey)}
	reply, err := s.repeat(ctx, txn{then: get})
	if err == nil && found(reply, 0) == nil {
		put := putJSON(metaKey, meta{Format: format, SecretCheck: s.vault.secretCheck, ID: rand.Text()})
		reply, err = s.repeat(ctx, txn{when: []clientv3.Cmp{at(metaKey, 0)}, then: append([]clientv3.Op{put}, get...), otherwise: get})
	}
	if err != nil {
		return err
	}

	var stored meta
	if err := json.Unmarshal(found(reply, len(reply.Responses)-1).Value, &stored); err != nil {
		return fmt.Errorf("reading %s: %w", metaKey, err)
	}
	if stored.Format > format {
		return ErrNewerFormat
	}
	if !hmac.Equal(stored.SecretCheck, s.vault.secretCheck) {
		return ErrWrongSecret
	}
	s.checked.CompareAndSwap(nil, &stored)
	return nil
}

// recheck makes sure that the store is still the one that was checked. An empty
// one in its place would let every duplicate through.
func (s *Store) recheck(ctx context.Context) error {
	reply, err := s.read(ctx, clientv3.OpGet(metaKey))
	if err != nil {
		return err
	}
	var stored meta
	if kv := found(reply, 0); kv == nil || json.Unmarshal(kv.Value, &stored) != nil || stored.ID != s.checked.Load().ID {
		return fmt.Errorf("%w: %w", ErrUnavailable, ErrReplaced)
	}
	return nil
}

// Lasting reports whether a failure of the store will last until someone mends it.
func Lasting(err error) bool {
	return errors.Is(err, ErrWrongSecret) || errors.Is(err, ErrNewerFormat) || rejected(err)
}
