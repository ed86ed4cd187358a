//go:build bench

package bench

import (
	"flag"
	"fmt"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

var (
	records = flag.Int("records", 1_000_000, "how many records the ledger grows to")
	soak    = flag.Duration("soak", 4*time.Minute, "how long the soak lasts")
)

const mebibyte = 1 << 20

// TestGrowth fills a ledger with real calls, and measures as it grows.
func TestGrowth(t *testing.T) {
	r := newRig(t)
	store := r.store("--quota", "8GiB")
	filler, sidecar := r.sidecar(), r.sidecar()
	client := must(clientv3.New(clientv3.Config{Endpoints: []string{store.address}}))
	defer client.Close()
	executed := func() float64 {
		return filler.metric("semel_calls_total", `outcome="executed"`) + sidecar.metric("semel_calls_total", `outcome="executed"`)
	}

	for _, size := range []int{*records / 100, *records / 10, *records} {
		for executed() < float64(size) {
			r.run(filler.address, load{connections: 512, meanings: unique, length: 5 * time.Second})
		}
		bytes := store.compactedSize(t) / executed()
		race(fmt.Sprintf("Median µs, one caller, %.0f records of %.0f bytes", executed(), bytes),
			contender{"bare", func() float64 { return bare(t, client, 1).medianMicros }},
			contender{"first-time", func() float64 {
				return r.guarded(sidecar, "executed", load{connections: 1, meanings: unique}).medianMicros
			}},
			contender{"replay", func() float64 { return r.guarded(sidecar, "replayed", load{connections: 1, meanings: 10}).medianMicros }},
		)
		own, _ := sidecar.peakMemory(func() { r.run(sidecar.address, load{connections: 64, meanings: unique}) })
		fmt.Printf("  RssAnon MiB: the sidecar with 64 callers %.1f, etcd %.0f\n", own, store.memory("RssAnon"))
	}
}

// TestRecordSize shows what a request's body adds to a record.
func TestRecordSize(t *testing.T) {
	fmt.Printf("\n%14s %10s\n", "request bytes", "B a record")
	for _, padding := range []int{0, 1 << 10, 10 << 10} {
		r := newRig(t)
		store := r.store()
		o := r.guarded(r.sidecar(), "executed", load{connections: 64, meanings: unique, padding: padding})
		fmt.Printf("%14d %10.0f\n", 90+padding, store.compactedSize(t)/o.requests)
	}
}

// compactedSize returns the bytes that etcd has in use once its history is gone.
func (s server) compactedSize(t *testing.T) float64 {
	client := must(clientv3.New(clientv3.Config{Endpoints: []string{s.address}}))
	defer client.Close()
	revision := must(client.Put(t.Context(), "/bare/mark", "")).Header.Revision
	must(client.Compact(t.Context(), revision, clientv3.WithCompactPhysical()))
	return float64(must(client.Status(t.Context(), s.address)).DbSizeInUse)
}

// TestSoak keeps up new calls and replays under windows so short that records
// expire many times over.
func TestSoak(t *testing.T) {
	const samples = 8
	r := newRig(t)
	store := r.store()
	r.Policy("{window: 2s, retention: 4s}")
	sidecar := r.sidecar()

	fmt.Printf("\n%8s %9s %11s %12s %10s %14s\n", "seconds", "calls", "goroutines", "sidecar MiB", "etcd keys", "etcd file MiB")
	for began, i := time.Now(), 0; i < samples; i++ {
		own, _ := sidecar.peakMemory(func() {
			r.run(sidecar.address, load{connections: 16, meanings: 100, length: *soak / samples / 3})
			r.run(sidecar.address, load{connections: 16, meanings: unique, length: *soak / samples * 2 / 3})
		})
		fmt.Printf("%8.0f %9.0f %11.0f %12.1f %10.0f %14.0f\n", time.Since(began).Seconds(), sidecar.metric("semel_calls_total", ""),
			sidecar.metric("go_goroutines", ""), own,
			store.metric("etcd_debugging_mvcc_keys_total", ""), store.metric("etcd_mvcc_db_total_size_in_bytes", "")/mebibyte)
	}
}
