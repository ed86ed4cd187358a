package cost

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const (
	mebibyte = 1 << 20
	// chartLimit is what charts/semel gives a sidecar, in MiB.
	chartLimit = 512
)

// flood is a sidecar, and an upstream that holds each call until every other has
// either arrived too or been answered.
type flood struct {
	t       *testing.T
	sidecar *harness.Sidecar
	url     string
	others  int
	store   *harness.Store
	// held, if set, runs while the upstream holds the calls.
	held func()

	gate                      atomic.Pointer[harness.Gate]
	arrived, damaged, stalled atomic.Int64
}

// load is the calls of a flood, which differ only in their queries.
type load struct {
	path    string
	body    []byte
	headers []string
	http2   bool   // over TLS
	reply   []byte // or a small one
	// replyHeaders are written as the others are. The default is JSON of a known length.
	replyHeaders []string
}

func newFlood(t *testing.T, policy string, l load) *flood {
	site, f := harness.New(t), &flood{t: t}
	want := crc32.ChecksumIEEE(l.body)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") == "tools/list" || r.ContentLength < int64(len(l.body)) && r.ContentLength >= 0 {
			http.NotFound(w, r) // Semel's own question about the tools
			return
		}
		// A tool call that is executed gains a key.
		if keyed := l.path == "/mcp" && r.ContentLength > int64(len(l.body)); checksum(r.Body) != want && !keyed {
			f.damaged.Add(1)
		}
		f.arrived.Add(1)
		f.gate.Load().Wait()
		l.answer(w)
	})
	if l.http2 {
		f.url = site.TLSUpstream(handler).URL
	} else {
		server := httptest.NewServer(handler) // the harness's would keep every body
		t.Cleanup(server.Close)
		f.url = server.URL
	}
	site.Policy(policy)
	f.store = site.Store()
	f.sidecar = site.Sidecar()
	return f
}

func (l load) answer(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	if l.replyHeaders == nil {
		w.Header().Set("Content-Length", strconv.Itoa(len(l.answered())))
	}
	setHeaders(w.Header(), l.replyHeaders)
	_, _ = w.Write(l.answered())
}

func (l load) answered() []byte {
	if l.reply == nil {
		return []byte(`{"jsonrpc":"2.0","id":1,"result":{"content":[]}}`)
	}
	return l.reply
}

func setHeaders(header http.Header, lines []string) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		header.Set(name, value)
	}
}

func checksum(body io.Reader) uint32 {
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, body); err != nil {
		return 0
	}
	return sum.Sum32()
}

// send makes calls at once, each with a query of its own out of so many, and
// counts how they were answered.
func (f *flood) send(l load, calls, distinct int) map[string]int {
	var mu sync.Mutex
	var group sync.WaitGroup
	var over atomic.Int64
	answers, before := map[string]int{}, f.arrived.Load()
	f.stalled.Store(0)
	f.gate.Store(harness.NewGate(f.t))
	for i := range calls {
		group.Go(func() {
			answer := f.call(l, i%distinct)
			over.Add(1)
			mu.Lock()
			defer mu.Unlock()
			answers[answer]++
		})
	}
	harness.Eventually(f.t, "every call to arrive or be answered", func() bool { return f.arrived.Load()-before+over.Load()+f.stalled.Load() >= int64(calls) })
	if f.held != nil {
		f.held()
	}
	f.gate.Load().Open()
	group.Wait()

	peak := f.peak()
	f.t.Logf("%d calls: %v; %d MiB at the peak", calls, answers, peak)
	if peak > chartLimit {
		f.t.Errorf("the sidecar took %d MiB, and the chart allows %d", peak, chartLimit)
	}
	if sent := int(f.arrived.Load() - before); sent != answers["executed"]+answers["passed"] || f.damaged.Load() > 0 {
		f.t.Errorf("%d calls reached the upstream, %d of them changed", sent, f.damaged.Load())
	}
	return answers
}

// another makes one more call, which is like none before it.
func (f *flood) another(l load) string {
	f.others--
	return f.call(l, f.others)
}

// call says in a word how a call was answered.
func (f *flood) call(l load, n int) string {
	request, _ := http.NewRequestWithContext(f.t.Context(), http.MethodPost, fmt.Sprintf("%s%s?n=%d", f.url, l.path, n), bytes.NewReader(l.body))
	request.GetBody = nil
	request.Header.Set("Content-Type", "application/json")
	setHeaders(request.Header, l.headers)
	response, err := f.sidecar.Client().Do(request)
	if err != nil {
		return "broken"
	}
	defer response.Body.Close()
	mark := response.Header.Get("Semel-Outcome")
	if mark == "refused" {
		return mark
	}
	if mark == "replayed" { // the sidecar holds it for as long as it is not read
		f.stalled.Add(1)
		f.gate.Load().Wait()
	}
	// An MCP result gains marks, and so does an envelope, so only their sizes can be compared.
	sum := crc32.NewIEEE()
	size, err := io.Copy(sum, response.Body)
	if marked := (l.path == "/mcp" || l.path == "/envelope") && size > int64(len(l.answered())); err != nil || !marked && sum.Sum32() != crc32.ChecksumIEEE(l.answered()) {
		return "damaged"
	}
	if mark == "" {
		return "passed"
	}
	return mark
}

// peak returns the sidecar's largest resident size so far, in MiB.
func (f *flood) peak() int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", f.sidecar.PID()))
	found := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if found == nil {
		f.t.Fatal("the sidecar has ended")
	}
	kib, _ := strconv.Atoi(string(found[1]))
	return kib >> 10
}

// filled returns a format with its %s filled to a size with copies of an item.
func filled(format, item string, size int) []byte {
	return fmt.Appendf(nil, format, strings.TrimSuffix(strings.Repeat(item, size/len(item)), ","))
}

func gzipped(text []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(text)
	_ = writer.Close()
	return packed.Bytes()
}
