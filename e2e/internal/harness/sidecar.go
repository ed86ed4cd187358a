package harness

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Sidecar is a "semel proxy" process. Its requests may be made from any
// goroutine: they report failure in the [Reply].
type Sidecar struct {
	*Process
	// URL and Admin are where it listens, as in "http://127.0.0.1:4000". CA is
	// the file of its authority.
	URL, Admin, CA string

	flags  []string
	client *http.Client
}

// Sidecar starts a sidecar with further flags, and waits until it listens.
func (s *Site) Sidecar(flags ...string) *Sidecar {
	s.t.Helper()
	sidecar := &Sidecar{flags: flags}
	sidecar.start(s)
	return sidecar
}

// Restart kills the sidecar if it runs, and starts it again on new ports.
func (c *Sidecar) Restart() {
	c.site.t.Helper()
	c.Kill()
	c.start(c.site)
}

func (c *Sidecar) start(site *Site) {
	t := site.t
	t.Helper()
	c.Process = site.Start(append([]string{"proxy", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--log-format", "json"}, c.flags...)...)
	var ready struct{ Listen, Admin, CA string }
	c.Logged("sidecar is ready", &ready)
	c.URL, c.Admin, c.CA = "http://"+ready.Listen, "http://"+ready.Admin, ready.CA

	roots := x509.NewCertPool()
	authority, err := os.ReadFile(c.CA)
	check(t, err)
	roots.AppendCertsFromPEM(authority)
	transport := &http.Transport{
		Proxy: func(r *http.Request) (*url.URL, error) {
			if r.URL.Host == ready.Listen || r.URL.Host == ready.Admin {
				return nil, nil
			}
			return &url.URL{Scheme: "http", Host: ready.Listen}, nil
		},
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
	}
	t.Cleanup(transport.CloseIdleConnections)
	c.client = &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Client returns a client that has the sidecar as its proxy, for loopback too,
// and trusts only its authority. It goes straight to the sidecar's own URL. It
// neither follows redirects nor decompresses.
func (c *Sidecar) Client() *http.Client { return c.client }

// Get sends a GET. Each header is written as "Name: value".
func (c *Sidecar) Get(target string, headers ...string) Reply {
	return c.Do(http.MethodGet, target, "", headers...)
}

// Post sends a POST, as [Sidecar.Do] does.
func (c *Sidecar) Post(target, body string, headers ...string) Reply {
	return c.Do(http.MethodPost, target, body, headers...)
}

// Do sends a request. A body is labelled as JSON unless a header says otherwise.
func (c *Sidecar) Do(method, target, body string, headers ...string) Reply {
	return c.DoContext(c.site.t.Context(), method, target, body, headers...)
}

// DoContext is [Sidecar.Do] for a caller that hangs up when ctx ends.
func (c *Sidecar) DoContext(ctx context.Context, method, target, body string, headers ...string) Reply {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	if err != nil {
		return Reply{Err: err}
	}
	request.GetBody = nil // or net/http might send it twice
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Add(name, strings.TrimSpace(value))
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	if body != "" && request.Header["Content-Type"] == nil {
		request.Header.Set("Content-Type", "application/json")
	}
	return c.Send(request)
}

// Send sends any request and reads its whole reply.
func (c *Sidecar) Send(request *http.Request) Reply {
	response, err := c.client.Do(request)
	if err != nil {
		return Reply{Err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return Reply{Status: response.StatusCode, Header: response.Header, Trailer: response.Trailer, Body: string(body), Err: err}
}

// Go posts in the background.
func (c *Sidecar) Go(target, body string, headers ...string) <-chan Reply {
	reply := make(chan Reply, 1)
	go func() { reply <- c.Post(target, body, headers...) }()
	return reply
}

// Metric returns the sum of a metric's series that have all the labels, each
// written as in `outcome="replayed"` or without the quotes. A call is counted
// just after its reply has left, so wait for a figure with [Eventually].
func (c *Sidecar) Metric(name string, labels ...string) (sum float64) {
	c.site.t.Helper()
	reply := c.Get(c.Admin + "/metrics")
	check(c.site.t, reply.Err)
	for line := range strings.Lines(reply.Body) {
		cut := strings.LastIndexByte(line, ' ')
		parts := strings.FieldsFunc(strings.ReplaceAll(line[:max(cut, 0)], `"`, ""), func(r rune) bool { return strings.ContainsRune("{,}", r) })
		lacks := func(label string) bool { return !slices.Contains(parts, strings.ReplaceAll(label, `"`, "")) }
		if len(parts) > 0 && parts[0] == name && !slices.ContainsFunc(labels, lacks) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64)
			check(c.site.t, err)
			sum += value
		}
	}
	return sum
}

// Reply is what a caller got.
type Reply struct {
	Status          int
	Header, Trailer http.Header
	Body            string
	Err             error
}

// Outcome returns the reply's mark, or "" if the call was not guarded.
func (r Reply) Outcome() string { return r.Header.Get("Semel-Outcome") }

// Call returns the ID of the record that the reply is about.
func (r Reply) Call() string { return r.Header.Get("Semel-Call") }

// Code returns a refusal's code.
func (r Reply) Code() string {
	var problem struct{ Code string }
	_ = json.Unmarshal([]byte(r.Body), &problem) // anything else has no code
	return problem.Code
}

// Want fails the test unless the reply is whole and has the status and the mark.
// For a refusal, give its code as the mark.
func (r Reply) Want(t testing.TB, status int, mark string) Reply {
	t.Helper()
	got := r.Outcome()
	if got == "refused" && mark != got {
		got = r.Code()
	}
	if r.Err != nil || r.Status != status || got != mark {
		t.Fatalf("got %d %q, error %v, body %.500q; want %d %q", r.Status, got, r.Err, r.Body, status, mark)
	}
	return r
}
