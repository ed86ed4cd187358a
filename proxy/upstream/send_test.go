package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/rest"
)

// hangUp and cutShort stand for statuses in a script.
const hangUp, cutShort = -1, -2

// scripted answers each request to /pay with the next step of its script.
type scripted struct {
	*httptest.Server
	mu   sync.Mutex
	seen []string
}

func serveScript(t *testing.T, script ...int) *scripted {
	s := &scripted{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/pay" {
			return
		}
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		step := script[min(len(s.seen), len(script)-1)]
		s.seen = append(s.seen, fmt.Sprintf("%s %s %d %s", r.Method, r.Header.Get("Idempotency-Key"), r.ContentLength, body))
		s.mu.Unlock()
		w.Header().Set("Location", "/pay")
		w.Header().Set("Retry-After", "0")
		switch step {
		case cutShort:
			w.Header().Set("Content-Length", "9")
			_, _ = io.WriteString(w, "half")
		case hangUp:
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(step)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *scripted) requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen
}

func requestTo(method, target, body string) *adapters.Request {
	parsed, _ := url.Parse(target)
	return &adapters.Request{
		Method: method, URL: parsed, Header: http.Header{"Idempotency-Key": {"k"}}, Body: []byte(body),
		Limits: adapters.Limits{Parse: 1 << 10, Depth: 8},
	}
}

func send(t *testing.T, transport http.RoundTripper, request *adapters.Request, rules Rules) *Sent {
	sent := Send(t.Context(), transport, rest.New().Decode(request), adapters.NewCaller(nil), rules)
	sent.Close()
	return sent
}

func TestADroppedReusedConnectionIsNotAResend(t *testing.T) {
	for _, c := range [][2]string{{"POST", "{}"}, {"POST", ""}, {"DELETE", ""}, {"GET", ""}} {
		server, transport := serveScript(t, hangUp, 200), NewTransport(Options{})
		send(t, transport, requestTo("POST", server.URL+"/warm", "{}"), Rules{})
		sent := send(t, transport, requestTo(c[0], server.URL+"/pay", c[1]), Rules{})
		want := fmt.Sprintf("[%s k %d %s]", c[0], len(c[1]), c[1])
		if got := fmt.Sprint(server.requests()); got != want || sent.Outcome != adapters.Unknown {
			t.Errorf("%v: %s, and the upstream saw %s", c, sent.Outcome, got)
		}
	}
}

func TestARelayedWriteIsNotResentEither(t *testing.T) {
	for _, body := range []string{"", "{}"} {
		server, transport := serveScript(t, hangUp, 200), NewTransport(Options{})
		relay := func(path, body string) error {
			return Relay(transport, httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil), requestTo("POST", server.URL+path, body), nil)
		}
		if err := relay("/warm", "{}"); err != nil {
			t.Fatal(err)
		}
		if err := relay("/pay", body); err == nil || errors.Is(err, adapters.ErrUnsent) || len(server.requests()) != 1 {
			t.Errorf("body %q: error %v, and the upstream saw %q", body, err, server.requests())
		}
	}
}

func TestOnlyAnHonouredKeyPermitsAResend(t *testing.T) {
	for _, c := range []struct {
		script []int
		keyed  bool
		sends  int
		want   adapters.Outcome
		status int // of the answer that the caller is given
	}{
		{[]int{500, 200}, false, 1, adapters.Unknown, 500},
		{[]int{429, 200}, false, 1, adapters.Failed, 429},
		{[]int{307, 200}, false, 1, adapters.Failed, 307},
		{[]int{303, 200}, false, 1, adapters.Succeeded, 303},
		{[]int{cutShort, 200}, false, 1, adapters.Unknown, 0},
		{[]int{429, 200}, true, 1, adapters.Failed, 429},
		{[]int{hangUp, 200}, true, 2, adapters.Succeeded, 200},
		{[]int{cutShort, 429, 201}, true, 3, adapters.Succeeded, 201},
		{[]int{500, 401, 200}, true, 2, adapters.Unknown, 500},
		{[]int{hangUp, 503}, true, 1 + maxRetries, adapters.Unknown, 0},
	} {
		server := serveScript(t, c.script...)
		sent := send(t, NewTransport(Options{}), requestTo("POST", server.URL+"/pay", "{}"), Rules{KeyHonoured: func() bool { return c.keyed }})
		status := 0
		if sent.Answer != nil {
			status = sent.Answer.Result.Status
		}
		if strings.Join(server.requests(), "") != strings.Repeat("POST k 2 {}", c.sends) || sent.Outcome != c.want || status != c.status {
			t.Errorf("%+v: %s with status %d, and the upstream saw %q", c, sent.Outcome, status, server.requests())
		}
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestWhatNeverLeftIsRetried(t *testing.T) {
	server, transport := serveScript(t, 200), NewTransport(Options{})
	refused := false
	sent := send(t, transportFunc(func(r *http.Request) (*http.Response, error) {
		if !refused {
			refused = true
			return nil, adapters.ErrUnsent
		}
		return transport.RoundTrip(r)
	}), requestTo("POST", server.URL+"/pay", "{}"), Rules{})
	if sent.Outcome != adapters.Succeeded || len(server.requests()) != 1 {
		t.Errorf("%s, and the upstream saw %q", sent.Outcome, server.requests())
	}
}

func TestNoConnectionProvesThatNothingWasSent(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = silence
	untrusted.StartTLS()
	defer untrusted.Close()
	for _, target := range []string{untrusted.URL, "http://127.0.0.1:1"} {
		sent := send(t, NewTransport(Options{}), requestTo("POST", target+"/?token=hunter2", "{}"), Rules{})
		if sent.Outcome != adapters.Failed || !errors.Is(sent.Err, adapters.ErrUnsent) || strings.Contains(sent.Err.Error(), "hunter2") {
			t.Errorf("%s: %s, %v", target, sent.Outcome, sent.Err)
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	call := rest.New().Decode(requestTo("POST", untrusted.URL, "{}"))
	if sent := Send(ctx, NewTransport(Options{}), call, adapters.NewCaller(nil), Rules{InDoubt: true, KeyHonoured: func() bool { return true }}); sent.Outcome != adapters.Unknown {
		t.Errorf("an unsent resend made the call %s", sent.Outcome)
	}
}
