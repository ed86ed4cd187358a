//go:build bench

package bench

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// load is one run of wrk.
type load struct {
	connections int
	length      time.Duration
	// meanings is how many different payments are posted: 0 for GETs instead,
	// and unique for a new one each time.
	meanings int
	// padding is added to a payment's 100 bytes or so. It does not compress well.
	padding int
}

const unique = 1 << 40

// outcome is what a load measured.
type outcome struct{ requests, perSecond, medianMicros, p99Micros float64 }

const script = `
local n, padding = 0, ""
for i = 1, %[3]d do padding = padding .. string.char(math.random(97, 122)) end
if %[1]d > 0 then
  request = function()
    n = n + 1
    local body = string.format('{"order":"%[2]s-%%d","amount":1250,"currency":"eur","note":"%%s"}', n %% %[1]d, padding)
    return wrk.format("POST", "/payments", {["Content-Type"] = "application/json", Authorization = "Bearer bench"}, body)
  end
end
done = function(summary, latency)
  local e = summary.errors
  io.write(string.format("measured %%d %%d %%d %%d %%d\n", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
end
`

// run puts a load on an address, and fails the test if any request does.
func (r *rig) run(address string, l load) outcome {
	r.t.Helper()
	if l.length == 0 {
		l.length = *length
	}
	batch := "repeated"
	if l.meanings == unique {
		batch = rand.Text()
	}
	file := r.Write("load.lua", fmt.Sprintf(script, l.meanings, batch, l.padding))
	output := must(exec.Command("wrk", "-t1", fmt.Sprint("-c", l.connections), fmt.Sprint("-d", int(l.length.Seconds())),
		"--timeout", "10s", "-s", file, "http://"+address+"/payments").CombinedOutput())

	var o outcome
	var took, failures float64
	_, figures, _ := strings.Cut(string(output), "measured ")
	if _, err := fmt.Sscan(figures, &o.requests, &took, &o.medianMicros, &o.p99Micros, &failures); err != nil || failures > 0 {
		r.t.Fatalf("wrk on %s: %v\n%s", address, err, output)
	}
	o.perSecond = o.requests / took * 1e6
	return o
}
