package coordstore

import (
	"errors"
)

// This file records what no caller waits for. It is written in the order that
// it was seen, and dropped if the store cannot keep up.

// Observe records what would have become of a call that has been sent
// unguarded. The verdict goes to tell, on another goroutine.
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
func (s *Store) Advance(handle string, news Settlement) {
	s.later("news of a call", func() error {
		ids, err := s.findHandles(s.life, []string{handle})
		if len(ids) == 0 {
			return err
		}
		id := ids[0]
		record, err := s.record(s.life, id)
		if err == nil {
			_, err = s.update(s.life, record, s.settling(id, news, func(r Record) (Record, error) { return advance(r, news) }))
		}
		return err
	})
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
