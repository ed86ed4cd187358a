package state_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const (
	thinking = 200 * time.Millisecond
	deadline = 2 * time.Second
)

// BenchmarkBesideAMutex has each agent add to its own field of one document, over
// and over. A round, from the read to the write's reply, is completed if it meets
// the deadline. Only the wait for the mutex is cut short at the deadline, since a
// holder that gave up would waste its turn, and so flatter Semel.
func BenchmarkBesideAMutex(b *testing.B) {
	site := newSite(b, "")
	etcd, sidecars := connect(b, site.Store()), fleet(site)

	b.Run("mutex", func(b *testing.B) {
		mutexes := mutexesOf(b, etcd)
		measure(b, site, []*http.Client{direct(b)}, func(a agent, write func()) {
			// It asks for the mutex only while there is time left to use it.
			ctx, cancel := context.WithTimeout(b.Context(), deadline-thinking-50*time.Millisecond)
			defer cancel()
			if mutexes[a.number].Lock(ctx) == nil {
				write()
			}
			if err := mutexes[a.number].Unlock(b.Context()); err != nil && ctx.Err() == nil {
				b.Error(err)
			}
		})
	})
	b.Run("semel", func(b *testing.B) {
		measure(b, site, sidecars, func(_ agent, write func()) { write() })
	})
}

func mutexesOf(b *testing.B, etcd *clientv3.Client) (mutexes []*concurrency.Mutex) {
	for range agents {
		session, err := concurrency.NewSession(etcd)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = session.Close() })
		mutexes = append(mutexes, concurrency.NewMutex(session, "/document"))
	}
	return mutexes
}

func measure(b *testing.B, site *harness.Site, clients []*http.Client, round func(a agent, write func())) {
	length := time.Duration(size(5, 30)) * time.Second
	var completed, timeouts atomic.Int64
	for b.Loop() {
		api, end := newAPI(site, `{}`), time.Now().Add(length)
		var accepted atomic.Int64
		crowd(clients, api.URL+"/merging/1", func(a agent) {
			for began := time.Now(); began.Before(end); began = time.Now() {
				written := false
				round(a, func() {
					reply := a.increment(fmt.Sprint("field", a.number), thinking)
					if written = reply.Status == ok; !written {
						b.Errorf("%+v", reply)
					}
					accepted.Add(1)
				})
				if written && time.Since(began) <= deadline {
					completed.Add(1)
				} else {
					timeouts.Add(1)
				}
			}
		})
		total := 0
		for _, count := range decode[map[string]int](api.document()) {
			total += count
		}
		if total != int(accepted.Load()) {
			b.Errorf("%d writes left a total of %d", accepted.Load(), total)
		}
	}
	b.ReportMetric(float64(completed.Load())/float64(b.N), "completed/op")
	b.ReportMetric(float64(timeouts.Load())/float64(b.N), "timeouts/op")
}
