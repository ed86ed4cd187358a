package coordstore

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestOnlyTransactionsThatCannotAffectEachOtherTravelTogether(t *testing.T) {
	gone, leave := context.WithCancel(t.Context())
	leave()
	var queue []*passenger
	for _, f := range []footprint{
		{reads: []string{"owner", "a"}, writes: []string{"a"}},
		{reads: []string{"owner"}, writes: []string{"b"}},
		{reads: []string{"a"}, writes: []string{"c"}},
		{writes: []string{"b"}},
		{writes: []string{"owner"}},
		{writes: []string{"d"}, bytes: maxBatchBytes},
		{writes: []string{"e"}, bytes: 1},
	} {
		queue = append(queue, &passenger{ctx: t.Context(), footprint: f})
	}
	queue = append(queue, &passenger{ctx: gone, footprint: footprint{writes: []string{"f"}}})

	names := func(passengers []*passenger) (keys string) {
		for _, p := range passengers {
			keys += p.writes[0] + " "
		}
		return keys
	}
	batch, alone, staying := board(queue)
	if got := names(batch) + "| " + names(alone) + "| " + names(staying); got != "a b d | c b owner | e f " {
		t.Errorf("got %q", got)
	}
	if batch, _, _ = board(staying); names(batch) != "e " {
		t.Errorf("the next batch is %q", names(batch))
	}
}

func TestBatchedComparesLoseNoUpdate(t *testing.T) {
	t.Parallel()
	p := join(t, startEtcd(t, 0))
	const counters, writers, each = 8, 48, 5
	var all sync.WaitGroup
	for i := range writers {
		all.Go(func() {
			key := fmt.Sprint("/counter/", i%counters)
			for done := 0; done < each; {
				kv := found(must(p.read(t.Context(), clientv3.OpGet(key))), 0)
				n, _ := strconv.Atoi(string(kv.GetValue()))
				put := clientv3.OpPut(key, strconv.Itoa(n+1))
				if must(p.commit(t.Context(), txn{when: []clientv3.Cmp{at(key, kv.GetModRevision())}, then: []clientv3.Op{put}})).Succeeded {
					done++
				}
			}
		})
	}
	// One that etcd rejects must not take its fellow travellers down.
	for range 20 {
		twice := []clientv3.Op{clientv3.OpPut("/twice", ""), clientv3.OpPut("/twice", "")}
		if _, err := p.commit(t.Context(), txn{then: twice}); !rejected(err) {
			t.Errorf("got %v", err)
		}
	}
	all.Wait()
	totals := p.dump(t, "/counter/")
	for i := range counters {
		if got := totals[fmt.Sprint("/counter/", i)]; got != strconv.Itoa(writers*each/counters) {
			t.Errorf("counter %d is %s", i, got)
		}
	}
}

func TestBatchedReadsDoNotGoThroughRaft(t *testing.T) {
	t.Parallel()
	endpoint := startEtcd(t, 0)
	p := join(t, endpoint)
	for i := range 4 {
		p.run(t, intentFor(fmt.Sprint(i)), fmt.Sprint(i))
	}
	before := must(p.client.Status(t.Context(), endpoint)).RaftIndex
	var all sync.WaitGroup
	for i := range 200 {
		all.Go(func() {
			if got := must(p.Claim(t.Context(), intentFor(fmt.Sprint(i%4)))).Response.Result.Text; got != fmt.Sprint(i%4) {
				t.Errorf("call %d was given %q", i%4, got)
			}
		})
	}
	all.Wait()
	if after := must(p.client.Status(t.Context(), endpoint)).RaftIndex; after != before {
		t.Errorf("replays made %d Raft entries", after-before)
	}
}
