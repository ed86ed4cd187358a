package budget

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

const mebibyte = 1 << 20

func TestLargeCallsLeaveRoomForSmallOnes(t *testing.T) {
	var all Budget
	take := func(n int64) error { return all.Lease(256*mebibyte, nil).Take(n) }
	large := 0
	for take(16*mebibyte) == nil {
		large++
	}
	small := 0
	for take(64<<10) == nil {
		small++
	}
	if large != 10 || small != 96*16 {
		t.Errorf("%d large and %d small calls were let in", large, small)
	}
}

func TestACallAloneMayPassALowLimitButNotTheCeiling(t *testing.T) {
	var all Budget
	outer := all.Lease(mebibyte, nil)
	inner := all.Lease(mebibyte, outer)
	if err := errors.Join(outer.Take(8*mebibyte), inner.Take(8*mebibyte)); err != nil {
		t.Error(err)
	}
	if other := all.Lease(mebibyte, nil); !errors.Is(other.Take(mebibyte), ErrSpent) || !errors.Is(other.Short(), ErrSpent) {
		t.Error("a second call was let in")
	}
	if err := inner.Take(leastAlone); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v, want %v", err, ErrTooLarge)
	}
}

func TestRepliesThatEachNeedMoreAllFinishWithinOneOverdraft(t *testing.T) {
	const limit, step, steps = 64 * mebibyte, 8 * mebibyte, 4
	synctest.Test(t, func(t *testing.T) {
		var all Budget
		var group sync.WaitGroup
		for i := range 100 {
			group.Go(func() {
				random, lease := rand.New(rand.NewPCG(uint64(i), 0)), all.Lease(limit, nil)
				defer lease.Release()
				for range steps {
					_ = lease.Wait(step)
					time.Sleep(time.Duration(random.IntN(1000)))
					if all.mu.Lock(); all.used > limit+step*steps {
						t.Errorf("%d MiB are held", all.used/mebibyte)
					}
					all.mu.Unlock()
				}
				lease.Trim(step)
				time.Sleep(time.Duration(random.IntN(100_000)))
			})
		}
		if group.Wait(); all.used != 0 || all.large != 0 || all.overdrawn != nil {
			t.Errorf("%d bytes are left", all.used)
		}
	})
}

func TestOnlyALargeReplyWaitsAndOnlyUntilItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all Budget
		first, second := all.Lease(mebibyte, nil), all.Lease(mebibyte, nil)
		first.Retain()
		_ = first.Wait(8 * mebibyte)
		first.Release()
		room := second.WaitUntil(time.Now().Add(time.Second))
		if room(smallReply) != nil || room(mebibyte) == nil || second.Spare(mebibyte) == nil {
			t.Error("the wrong part was given room")
		}
		time.AfterFunc(time.Second, first.Release)
		if err := second.WaitUntil(time.Now().Add(time.Minute))(mebibyte); err != nil {
			t.Error(err)
		}
	})
}

func TestReadAllCountsItsBufferAndLosesNothing(t *testing.T) {
	text := strings.Repeat("0123456789", 1000)
	for _, c := range []struct {
		length, limit, room int64
		want                error
	}{
		{10000, 10000, 10001, nil}, {-1, 10000, 10001, nil}, {-1, 9999, 1e6, ErrPastLimit}, {10000, 9999, 0, ErrPastLimit},
		{-1, 1e6, 5000, ErrSpent}, {10000, 1e6, 5000, ErrSpent},
	} {
		taken, source := int64(0), strings.NewReader(text)
		read, err := Room(func(n int64) error {
			if taken+n > c.room {
				return ErrSpent
			}
			taken += n
			return nil
		}).ReadAll(iotest.HalfReader(source), c.length, c.limit)
		if !errors.Is(err, c.want) || taken != int64(cap(read)) || string(read) != text[:len(text)-source.Len()] {
			t.Errorf("%+v: read %d bytes into %d with %d taken: %v", c, len(read), cap(read), taken, err)
		}
	}
}
