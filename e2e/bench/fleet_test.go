//go:build bench

package bench

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

var fleet = flag.Int("sidecars", 200, "how many sidecars the fleet grows to")

// work is what etcd's members have been asked to do, by their own count.
type work struct{ messages, proposals, watchers float64 }

func workOf(cluster *harness.Cluster) (w work) {
	for _, member := range cluster.Members {
		s := server{admin: member.Admin}
		w.messages += s.metric("grpc_server_msg_received_total", "")
		w.proposals = max(w.proposals, s.metric("etcd_server_proposals_committed_total", ""))
		w.watchers += s.metric("etcd_debugging_mvcc_watcher_total", "")
	}
	return w
}

// TestFleet makes the same calls through ever more sidecars, one call at a time
// so that none shares a request to etcd with another.
func TestFleet(t *testing.T) {
	const calls, rest = 2000, time.Minute
	r := newRig(t)
	cluster := r.Cluster("http")
	r.Setenv("SEMEL_ETCD", "http://"+strings.Join(cluster.Addresses(), ",http://"))
	order := 0
	pay := func(sidecar server) {
		order++
		if mark := sidecar.post(fmt.Sprintf(`{"order":%d}`, order)); mark != "executed" {
			t.Fatalf("a new call was %q", mark)
		}
	}

	fmt.Printf("\n%9s | %-28s | %s\n", "", "for each call", "for each idle sidecar, a minute")
	fmt.Printf("%9s | %8s %9s %9s | %8s %9s %8s\n", "sidecars", "messages", "proposals", "median µs", "messages", "proposals", "watches")
	var sidecars []server
	for _, size := range []int{*fleet / 100, *fleet / 10, *fleet} {
		for len(sidecars) < size {
			sidecars = append(sidecars, r.sidecar())
			pay(sidecars[len(sidecars)-1]) // which takes its lease
		}
		before := workOf(cluster)
		time.Sleep(rest)
		rested, began := workOf(cluster), time.Now()
		var delays []float64
		for i := range calls {
			start := time.Now()
			pay(sidecars[i%size])
			delays = append(delays, micros(time.Since(start)))
		}
		after, idleShare := workOf(cluster), float64(time.Since(began))/float64(rest)
		idle := work{rested.messages - before.messages, rested.proposals - before.proposals, rested.watchers}
		fmt.Printf("%9d | %8.2f %9.2f %9.0f | %8.1f %9.2f %8.1f\n", size,
			(after.messages-rested.messages-idleShare*idle.messages)/calls, (after.proposals-rested.proposals-idleShare*idle.proposals)/calls,
			median(delays), idle.messages/float64(size), idle.proposals/float64(size), idle.watchers/float64(size))
	}
}

// TestWaiters holds one call at the upstream while its duplicates gather.
func TestWaiters(t *testing.T) {
	const waiters = 1000
	r := newRig(t)
	store, release := r.store(), make(chan struct{})
	slow := r.Upstream(func(http.ResponseWriter, *http.Request) { <-release })
	r.upstream = slow.Host
	sidecar := r.sidecar()
	watches := func() float64 { return store.metric("etcd_debugging_mvcc_watcher_total", "") }
	sidecar.waitReady(t)
	time.Sleep(time.Second)
	before := watches()

	var all sync.WaitGroup
	var replayed atomic.Int64
	for range 1 + waiters {
		all.Go(func() {
			if sidecar.post(`{"order":1}`) == "replayed" {
				replayed.Add(1)
			}
		})
	}
	harness.Eventually(t, "the callers", func() bool { return sidecar.metric("process_open_fds", "") > waiters })
	time.Sleep(3 * time.Second)
	during, began := watches(), time.Now()
	close(release)
	all.Wait()
	slow.WantCount(1)
	fmt.Printf("\n%d waiters on one call: %.0f watch; all answered %d ms after the upstream's reply\n",
		replayed.Load(), during-before, time.Since(began).Milliseconds())
}

// post makes one payment, and returns its mark.
func (s server) post(body string) string {
	response := must(pooled.Post("http://"+s.address+"/payments", "application/json", strings.NewReader(body)))
	defer response.Body.Close()
	must(io.Copy(io.Discard, response.Body))
	return response.Header.Get("Semel-Outcome")
}

var pooled = &http.Client{Transport: &http.Transport{}}
