package e2e

import (
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// noise is the same bytes each time, and does not compress.
func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func checksumOf(body io.Reader) string {
	sum := crc32.NewIEEE()
	size, err := io.Copy(sum, body)
	return fmt.Sprint(size, sum.Sum32(), err)
}

// peakMemory returns a process's largest resident size in MiB, where /proc has it.
func peakMemory(process *harness.Process) (int, bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID()))
	found := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if found == nil {
		return 0, false
	}
	kib, _ := strconv.Atoi(string(found[1]))
	return kib >> 10, true
}

func TestMemoryDoesNotGrowWithTheBody(t *testing.T) {
	t.Parallel()
	const size = 200 << 20
	site := harness.New(t)
	api := site.Upstream(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/exports/send" {
			_, _ = io.Copy(w, noise(size))
			return
		}
		fmt.Fprint(w, checksumOf(r.Body))
	})
	sidecar, want := site.Sidecar(), checksumOf(noise(size))
	idle, _ := peakMemory(sidecar.Process)

	for _, upload := range []struct {
		method, mark string
		length       int64
	}{{"POST", "executed", size}, {"POST", "replayed", -1}, {"PUT", "", size}} {
		request, _ := http.NewRequest(upload.method, api.URL+"/invoices", noise(size))
		request.ContentLength = upload.length
		if reply := sidecar.Send(request).Want(t, 200, upload.mark); reply.Body != want {
			t.Errorf("%+v arrived as %s, want %s", upload, reply.Body, want)
		}
	}
	response, err := sidecar.Client().Post(api.URL+"/exports/send", "application/json", strings.NewReader(aPayment))
	if err != nil {
		t.Fatal(err)
	}
	if got := checksumOf(response.Body); got != want {
		t.Errorf("the first caller got %s, want %s", got, want)
	}
	sidecar.Post(api.URL+"/exports/send", aPayment).Want(t, 409, "already_done")
	api.WantCount(3)

	if peak, known := peakMemory(sidecar.Process); known {
		t.Logf("%d MiB idle, %d MiB at the peak", idle, peak)
		if peak-idle > size>>20/2 {
			t.Error("memory grew with the body")
		}
	}
}

func TestABodyPastTheLimitIsRefusedUnread(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy("limits: {request: 1MiB, parse: 64KiB}")
	api, sidecar := site.Upstream(nil), site.Sidecar()

	// A declared length is refused with none of the body sent, and an undeclared
	// one without waiting for its end.
	for length, start := range map[int64]io.Reader{1 << 40: noise(0), -1: noise(1<<20 + 64<<10)} {
		rest, never := io.Pipe()
		defer never.Close()
		defer time.AfterFunc(harness.Patience, func() { never.CloseWithError(os.ErrDeadlineExceeded) }).Stop()
		request, _ := http.NewRequest(http.MethodPost, api.URL+"/invoices", io.MultiReader(start, rest))
		request.ContentLength = length
		sidecar.Send(request).Want(t, 413, "too_large")
	}
	api.WantCount(0)
	sidecar.Post(api.URL+"/uploads", strings.Repeat("a", 1<<20)).Want(t, 201, "executed")
	sidecar.Do(http.MethodPut, api.URL+"/uploads", strings.Repeat("a", 2<<20)).Want(t, 201, "")
}
