package coordstore

import (
	"errors"
	"fmt"

	"github.com/semel-proxy/semel/adapters"
)

// This file records what no caller waits for.

// Observe records what would have become of a call that has been sent
// unguarded. The verdict goes to tell, on another goroutine. Calls are written
// in the order that they were seen, and dropped if the store cannot keep up.
func (s *Store) Observe(intent *Intent, settlement Settlement, tell func(Verdict)) {
	s.later("an observed call", func() error {
		observed := *intent
		observed.Record.Observed, observed.AttachKey = true, false
		if observed.Admit != nil && !observed.Admit(s.life, &observed) {
			return nil
		}
		verdict, err := s.claimNow(s.life, &claim{Intent: &observed, waitedOut: true})
		if err != nil {
			return err
		}
		if verdict.Action == Execute {
			verdict.Attempt.settle(settlement)
		}
		tell(verdict)
		return nil
	})
}

// Advance records news of the execution that a handle finds, if there is one.
// Its caller may never ask again, so it is tried until the store has it.
func (s *Store) Advance(handle string, news Settlement) {
	key := handle + string(news.Outcome)
	if news.Outcome == adapters.Pending {
		return
	}
	if _, known := s.background.news.LoadOrStore(key, nil); known {
		return
	}
	s.background.start(func() {
		defer s.background.news.Delete(key)
		if err := s.persist(func() error { return s.advance(handle, news) }); err != nil && !errors.Is(err, ErrNotFound) {
			s.log.Warn("news of a call was not recorded", "error", err)
		}
	})
}

func (s *Store) advance(handle string, news Settlement) error {
	unsettled := s.background.settling.Load() > 0
	leads, err := s.follow(s.life, []string{handle})
	switch {
	case err == nil && leads[0].id == "" && unsettled:
		return fmt.Errorf("%w: the call may be among those still to be settled", ErrUnavailable)
	case err != nil || leads[0].id == "":
		return err
	}
	record, err := s.record(s.life, leads[0].id)
	if err == nil {
		_, err = s.update(s.life, record, s.settling(record.ID, news, func(r Record) (Record, error) { return advance(r, news) }))
	}
	return err
}

func (s *Store) later(what string, job func() error) {
	queued := s.background.enqueue(func() {
		if err := job(); err != nil && !errors.Is(err, ErrNotFound) {
			s.log.Warn(what+" was not recorded", "error", err)
		}
	})
	if !queued {
		s.log.Warn(what+" was not recorded", "error", "too many are waiting for the store")
	}
}

// MarkUndelivered records that a result did not reach its caller after all, so
// that a retry gets it.
func (s *Store) MarkUndelivered(id string) error {
	record, err := s.record(s.life, id)
	if err == nil {
		_, err = s.update(s.life, record, change{next: markDelivery(false)})
	}
	return err
}
