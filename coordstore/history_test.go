package coordstore

import (
	"fmt"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestALargeStoreIsCompactedByItsGrowth(t *testing.T) {
	const mebibyte = 1 << 20
	var h history
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, round := range []struct {
		why          string
		minute, size int64
		want         bool
	}{
		{"nothing is known", 0, 900, true},
		{"the compaction is still under way", 1, 905, false},
		{"it has freed some pages", 2, 800, false},
		{"it has grown a little", 3, 899, false},
		{"it has grown by an eighth of its least", 4, 900, true},
		{"it is idle", 63, 900, false},
		{"it has been idle for an hour", 64, 900, true},
		{"it is small", 65, 60, true},
		{"its size cannot be read", 66, 0, true},
	} {
		var got bool
		if h, got = h.next(start.Add(time.Duration(round.minute)*time.Minute), round.size*mebibyte); got != round.want {
			t.Errorf("when %s, compacting is %v", round.why, got)
		}
	}
}

func TestBodiesAreDroppedInFewCompactions(t *testing.T) {
	t.Parallel()
	const records, droppedBefore = 3200, 1000
	p := join(t, startEtcd(t, 0))
	var puts []clientv3.Op
	for i := range records {
		id := fmt.Sprintf("%05d", i)
		if puts = append(puts, putJSON(callsPrefix+id, Record{ID: id, Status: Succeeded})); i >= droppedBefore {
			puts = append(puts, clientv3.OpPut(resultsPrefix+id, "result"))
		}
		if len(puts) > maxOps-2 || i == records-1 {
			must(p.commit(t.Context(), txn{then: puts}))
			puts = nil
		}
	}

	var left []int64
	err := p.dropBodies(t.Context(), func(*Record) bool { return true }, func() (bool, error) {
		left = append(left, must(p.client.Get(t.Context(), resultsPrefix, clientv3.WithPrefix(), clientv3.WithCountOnly())).Count)
		return len(left) == 2, nil
	})
	// A sixteenth is 200, and deletes go 64 records at a time.
	if want := "[1984 1728]"; err != nil || fmt.Sprint(left) != want {
		t.Errorf("results left at each compaction: %v, want %s; %v", left, want, err)
	}
}
