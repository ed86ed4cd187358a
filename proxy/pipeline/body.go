package pipeline

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/budget"
)

// maxDiscarded is the longest body that is ever held, which is an MCP message.
const maxDiscarded = 64 << 20

// errIncomplete means that the caller did not send all of its request.
var errIncomplete = errors.New("the request's body broke off")

// holdBody returns the request with its body in memory. One that is past the parse
// limit, or that the lease has no room for, stays in r, to be read from its start.
func holdBody(r *http.Request, head *adapters.Request) (*adapters.Request, error) {
	request, lease := unheld(head), head.Limits.Lease
	body, err := budget.Room(lease.Take).ReadAll(r.Body, r.ContentLength, head.Limits.Parse)
	switch {
	case err == nil:
		request.State, request.Body, request.Trailer = adapters.Held, body, r.Trailer
	case errors.Is(err, budget.ErrPastLimit) || lease.Short() != nil:
		unread(r, body)
	default:
		return nil, fmt.Errorf("%w: %w", errIncomplete, err)
	}
	return request, nil
}

// unheld returns a request's head, with a body that is not to be had.
func unheld(head *adapters.Request) *adapters.Request {
	return &adapters.Request{
		Method: head.Method, URL: head.URL, Host: head.Host, Header: head.Header,
		HTTP2: head.HTTP2, Limits: head.Limits, State: adapters.Oversize,
	}
}

// unread puts the start of a body back.
func unread(r *http.Request, start []byte) {
	r.Body = readCloser{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
}

// discardBody lets a refusal reach a client that reads only once it has sent all.
// It would take a connection cut before that for a call of unknown outcome.
func discardBody(r *http.Request) {
	if r.Header.Get("Expect") == "" && r.ContentLength <= maxDiscarded {
		_, _ = io.CopyN(io.Discard, r.Body, maxDiscarded)
	}
}

type readCloser struct {
	io.Reader
	io.Closer
}

// holdAll makes sure that a guarded call's whole body is at hand, on disk if it
// is too large for memory, or refuses it.
func (x *exchange) holdAll() error {
	request, limit := x.call.Request, x.policy.Limits().Request
	size := max(x.r.ContentLength, int64(len(request.Body)))
	if request.State == adapters.Oversize && size <= limit {
		spool, err := x.spool(io.LimitReader(x.r.Body, limit+1))
		if err != nil {
			return err
		}
		request.Spool, request.Trailer, size = spool, x.r.Trailer, spool.Size
	}
	if size > limit {
		return adapters.Refuse(adapters.TooLarge,
			"The call was not sent: its body is larger than the %d bytes that a guarded call may have. Send less in one call.", limit)
	}
	return nil
}

func (x *exchange) spool(body io.Reader) (*adapters.Spool, error) {
	file, err := os.CreateTemp("", "semel-body-")
	if err != nil {
		return nil, noRoom(err)
	}
	// Where an open file can be removed, not even a crash leaves it behind.
	removed := os.Remove(file.Name()) == nil
	x.later(func() {
		if _ = file.Close(); !removed {
			_ = os.Remove(file.Name())
		}
	})

	digest := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, digest), body)
	if _, onDisk := errors.AsType[*os.PathError](err); onDisk {
		return nil, noRoom(err)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errIncomplete, err)
	}
	return &adapters.Spool{Data: file, Size: size, Digest: [sha256.Size]byte(digest.Sum(nil))}, nil
}

func noRoom(err error) error {
	return adapters.Refuse(adapters.TooLarge, "The call was not sent: its body could not be kept on disk (%v). Send less in one call.", err)
}
