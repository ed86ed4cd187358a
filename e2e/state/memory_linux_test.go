package state_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
)

// wide returns a document of about that size, half of which is one name.
func wide(size, value int) string {
	var text strings.Builder
	text.WriteString(`{"` + strings.Repeat("x", size/2) + `":{"m":0`)
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, `,"%d":{"v":%d}`, i, value)
	}
	return text.String() + "}}"
}

func TestStaleWritesToLargeDocumentsStayWithinTheLimits(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	const limit = (256 + 64 + 64) << 10 // KiB: limits.memory, limits.bases, and the process itself
	site := newSite(t, "")
	sidecar := site.Sidecar()
	before, after := wide(size, 1), wide(size, 2)
	for _, documents := range []int{3, 30} {
		var writers []reader
		for range documents {
			api := newAPI(site, before)
			writers = append(writers, reader{sidecar, "", api.URL + "/merging/1"})
			writers[len(writers)-1].get().Want(t, ok, "")
			api.set(after)
		}
		var group sync.WaitGroup
		for _, writer := range writers {
			group.Go(func() {
				if reply := writer.do(http.MethodPatch, `{"title":"new"}`); reply.Outcome() != "merged" {
					t.Errorf("got %d %.300s", reply.Status, reply.Body)
				}
			})
		}
		group.Wait()
	}

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", sidecar.PID()))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var peak int
	if _, scanErr := fmt.Sscan(rest, &peak); err != nil || scanErr != nil || peak > limit {
		t.Errorf("the sidecar took %d KiB (%v, %v)", peak, err, scanErr)
	}
	t.Logf("peak: %d MiB", peak>>10)
}
