package upstream

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/semel-proxy/semel/adapters"
)

const (
	maxRetries = 4
	minBackoff = 50 * time.Millisecond
	// maxBackoff also caps what an upstream asks for with Retry-After.
	maxBackoff = 5 * time.Second
	// briefly is how long a call that could not be sent is tried for.
	briefly = 300 * time.Millisecond
)

// Rules are what a policy adds to a send. The zero value adds nothing.
type Rules struct {
	// Judge gives the last word on a reply's outcome.
	Judge func(*adapters.Answer) adapters.Outcome
	// KeyHonoured reports whether the upstream would recognise the call if it
	// were sent again now.
	KeyHonoured func() bool
	// InDoubt says that an earlier send may have had its effect.
	InDoubt bool
	// OnlyReads says that the call has no effect, so a GET may share a connection.
	OnlyReads bool
}

// Sent is how a send ended. It must be closed once its answer is delivered.
type Sent struct {
	Outcome adapters.Outcome
	// Answer is nil if there was no whole reply, and Err then says why.
	Answer *adapters.Answer
	Err    error

	bodies []io.Closer
}

// Close frees the connections that replies came on.
func (s *Sent) Close() {
	for _, body := range s.bodies {
		_ = body.Close() // it was only read
	}
}

// Send sends a call and reads its reply, until ctx ends. It sends again only
// what provably never left, or what the upstream would recognise by its key.
// Parts of the reply that are not final may reach the caller meanwhile.
func Send(ctx context.Context, transport http.RoundTripper, call *adapters.Call, caller *adapters.Caller, rules Rules) *Sent {
	s := &sending{transport: transport, call: call, caller: caller, rules: rules, began: time.Now()}
	if s.Outcome = adapters.Failed; rules.InDoubt {
		s.Outcome = adapters.Unknown
	}
	client := retryablehttp.Client{
		HTTPClient:   &http.Client{Transport: s},
		RetryMax:     maxRetries,
		RetryWaitMin: minBackoff,
		RetryWaitMax: maxBackoff,
		CheckRetry:   s.again,
		Backoff:      backoff,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
	if !rules.OnlyReads {
		ctx = guarded(ctx)
	}
	request, err := newRequest(Narrow(ctx), call.Request)
	if err == nil {
		_, err = client.Do(request) //nolint:bodyclose // Sent holds the real bodies
	}
	if s.Answer == nil && s.Err == nil {
		s.Err = err
	}
	return &s.Sent
}

func newRequest(ctx context.Context, held *adapters.Request) (*retryablehttp.Request, error) {
	target := *held.URL
	target.User = nil // http.Client would make a header of it
	request := &retryablehttp.Request{Request: (&http.Request{
		Method: held.Method, URL: &target, Host: held.Host, Header: outboundHeader(held.Header), ProtoMajor: 1,
	}).WithContext(ctx)}
	if held.HTTP2 {
		request.ProtoMajor = 2
	}
	_, size := held.Open()
	if size == 0 {
		return request, nil
	}
	err := request.SetBody(retryablehttp.ReaderFunc(func() (io.Reader, error) {
		body, _ := held.Open()
		return body, nil
	}))
	request.ContentLength, request.GetBody = size, nil
	if len(held.Trailer) > 0 {
		request.ContentLength, request.Trailer = -1, held.Trailer
	}
	return request, err
}

// sending is the state of one Send. It stands in as the retrying client's
// transport, because whether to try again depends on the whole reply, and the
// client would follow redirects and discard bodies.
type sending struct {
	Sent
	transport http.RoundTripper
	call      *adapters.Call
	caller    *adapters.Caller
	rules     Rules
	began     time.Time
	last      try
}

// try is how one trip to the upstream ended.
type try struct {
	outcome adapters.Outcome
	answer  *adapters.Answer
	err     error
	status  int
}

func (t try) unsent() bool { return t.outcome == adapters.Failed && t.answer == nil }

// RoundTrip makes one try, and returns only what the backoff needs of it.
func (s *sending) RoundTrip(request *http.Request) (*http.Response, error) {
	if s.Outcome == adapters.Unknown && !s.keyHonoured() {
		s.last = try{outcome: adapters.Failed, err: errors.New("the upstream no longer honours the call's key")}
		return nil, s.last.err
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		outcome := adapters.Unknown
		if errors.Is(err, adapters.ErrUnsent) {
			outcome = adapters.Failed
		}
		s.note(try{outcome: outcome, err: err})
		return nil, err
	}

	s.bodies = append(s.bodies, response.Body)
	dropHopByHop(response.Header)
	retryAfter := http.Header{"Retry-After": response.Header["Retry-After"]}
	s.note(s.read(response))
	return &http.Response{StatusCode: response.StatusCode, Header: retryAfter, Body: http.NoBody}, nil
}

func (s *sending) read(response *http.Response) try {
	answer, err := s.call.Codec.Read(response, s.caller)
	if err != nil {
		return try{outcome: adapters.Unknown, err: err, status: response.StatusCode}
	}
	if s.rules.Judge != nil {
		answer.Outcome = s.rules.Judge(answer)
	}
	answer.Result.OK = answer.Outcome == adapters.Succeeded
	return try{outcome: answer.Outcome, answer: answer, status: response.StatusCode}
}

// note takes a try into account. Once there is doubt, a refusal does not lift
// it, and is not shown to a caller who would take it for "nothing happened".
func (s *sending) note(t try) {
	s.last = t
	if s.Outcome != adapters.Unknown || t.outcome != adapters.Failed {
		s.Outcome, s.Answer, s.Err = t.outcome, t.answer, t.err
	} else if s.Answer == nil && s.Err == nil {
		s.Err = errors.New("the upstream refused the resend")
	}
}

func (s *sending) again(ctx context.Context, _ *http.Response, err error) (bool, error) {
	switch {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case s.caller.Started() && !s.caller.Preliminary:
		return false, nil
	case s.Outcome == adapters.Unknown:
		busy := s.last.status == http.StatusConflict || s.last.status == http.StatusTooManyRequests ||
			s.last.status == http.StatusServiceUnavailable
		return s.keyHonoured() && (s.last.outcome == adapters.Unknown || s.last.unsent() || busy), nil
	case s.last.unsent() && time.Since(s.began) < briefly:
		return retryablehttp.DefaultRetryPolicy(ctx, nil, err) // not for a bad certificate
	default:
		return false, nil
	}
}

func (s *sending) keyHonoured() bool { return s.rules.KeyHonoured != nil && s.rules.KeyHonoured() }

func backoff(least, most time.Duration, retry int, response *http.Response) time.Duration {
	if response != nil {
		least *= 4 // an upstream that answered needs time; a connection only needs another try
	}
	delay := min(retryablehttp.DefaultBackoff(least, most, retry, response), most)
	return delay + rand.N(delay/4+1)
}
