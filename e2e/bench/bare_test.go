//go:build bench

package bench

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

var bareValue = strings.Repeat("x", 600)

// guardBarely does the least that guarding a call can take: a transaction that
// compares and puts on either side of the send.
func guardBarely(ctx context.Context, client *clientv3.Client, send func()) {
	key, revision := "/bare/"+rand.Text(), int64(0)
	put := func() {
		unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", revision)
		revision = must(client.Txn(ctx).If(unchanged).Then(clientv3.OpPut(key, bareValue)).Commit()).Header.Revision
	}
	put()
	send()
	put()
}

// bare measures those transactions alone, with no HTTP on either side.
func bare(t *testing.T, client *clientv3.Client, callers int) outcome {
	var mu sync.Mutex
	var delays []float64
	var all sync.WaitGroup
	start := time.Now()
	for range callers {
		all.Go(func() {
			for time.Since(start) < *length {
				began := time.Now()
				guardBarely(t.Context(), client, func() {})
				mu.Lock()
				delays = append(delays, micros(time.Since(began)))
				mu.Unlock()
			}
		})
	}
	all.Wait()
	return outcome{perSecond: float64(len(delays)) / time.Since(start).Seconds(), medianMicros: median(delays)}
}

// bareProxy puts them around the standard library's proxy. It shows how much of
// a guarded call's cost comes from being a proxy at all.
func (r *rig) bareProxy(client *clientv3.Client) *httptest.Server {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.upstream})
	proxy.Transport, proxy.BufferPool = &http.Transport{MaxIdleConnsPerHost: 256}, &buffers{}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		guardBarely(r.t.Context(), client, func() { proxy.ServeHTTP(w, request) })
	}))
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 32<<10)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put(&buffer) }
