package coordstore

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/budget"
)

// maxSealed leaves room for the rest of a transaction in the 1.5 MiB that etcd
// takes by default.
const maxSealed = 1400 << 10

// Request is a call's request as it is stored, without credentials.
type Request struct {
	Method string      `json:"method"`
	URL    string      `json:"url"`
	Host   string      `json:"host"`
	Header http.Header `json:"headers"`
	HTTP2  bool        `json:"http2,omitempty"`
	// Size and Digest are those of the body as it was sent.
	Size   int64  `json:"size"`
	Digest []byte `json:"sha256"`
	// Exact says that Body is that body: neither left out nor redacted.
	Exact bool   `json:"exact"`
	Body  []byte `json:"-"`
}

// Restore returns the request in the form that adapters decode. A body that was
// too large to store shows as [adapters.Oversize].
func (r *Request) Restore(limits adapters.Limits) (*adapters.Request, error) {
	target, err := url.Parse(r.URL)
	if err != nil {
		return nil, fmt.Errorf("the stored request: %w", err)
	}
	request := &adapters.Request{
		Method: r.Method, URL: target, Host: r.Host, Header: r.Header, HTTP2: r.HTTP2, Limits: limits, Body: r.Body,
	}
	if r.Size > 0 && len(r.Body) == 0 {
		request.State = adapters.Oversize
	}
	return request.Clone(), nil
}

// Request returns a call's request, or nil if it is no longer kept.
func (s *Store) Request(ctx context.Context, id string) (*Request, error) {
	reply, err := s.read(ctx, clientv3.OpGet(requestsPrefix+id))
	if err != nil || found(reply, 0) == nil {
		return nil, err
	}
	parts, err := s.vault.open(requestsPrefix+id, found(reply, 0).Value, 2)
	if err != nil {
		return nil, err
	}
	request := &Request{Body: parts[1]}
	return request, json.Unmarshal(parts[0], request)
}

func (s *Store) putRequest(id string, request *Request) clientv3.Op {
	key := requestsPrefix + id
	sealed := s.vault.seal(key, mustJSON(request), request.Body)
	if len(sealed) > maxSealed {
		sealed = s.vault.seal(key, mustJSON(Request{Method: request.Method, Size: request.Size, Digest: request.Digest}), nil)
	}
	return clientv3.OpPut(key, sealed)
}

// responseHead is the first part of a sealed response. The others are the
// reply's body and the result's data and text, which as raw bytes compress well.
type responseHead struct {
	OK      bool       `json:"ok"`
	Status  int        `json:"status"`
	Error   string     `json:"error,omitempty"`
	Partial bool       `json:"partial,omitempty"`
	Reply   *replyHead `json:"reply,omitempty"`
	Echoes  []string   `json:"echoes,omitempty"`
	// DataIsBody and TextIsBody save storing the same bytes twice.
	DataIsBody bool `json:"data_is_body,omitempty"`
	TextIsBody bool `json:"text_is_body,omitempty"`
}

type replyHead struct {
	Protocol string      `json:"protocol"`
	Status   int         `json:"status"`
	Header   http.Header `json:"headers"`
	Trailer  http.Header `json:"trailers,omitempty"`
}

// putResponse stores a response, or only its status if it is past the limit.
func (s *Store) putResponse(id string, response adapters.Response, limit int64) clientv3.Op {
	key := resultsPrefix + id
	sealed := s.vault.seal(key, responseParts(response)...)
	if limit <= 0 || limit > maxSealed {
		limit = maxSealed
	}
	if int64(len(sealed)) > limit {
		bare := adapters.Result{OK: response.Result.OK, Status: response.Result.Status}
		sealed = s.vault.seal(key, responseParts(adapters.Response{Result: bare, Partial: true})...)
	}
	return clientv3.OpPut(key, sealed)
}

func responseParts(response adapters.Response) [][]byte {
	result := response.Result
	head := responseHead{OK: result.OK, Status: result.Status, Error: result.Error, Partial: response.Partial, Echoes: response.Echoes}
	var body []byte
	if reply := response.Reply; reply != nil {
		body = reply.Body
		head.Reply = &replyHead{Protocol: reply.Protocol, Status: reply.Status, Header: reply.Header, Trailer: reply.Trailer}
	}
	if head.DataIsBody = len(body) > 0 && string(result.Data) == string(body); head.DataIsBody {
		result.Data = nil
	}
	if head.TextIsBody = len(body) > 0 && result.Text == string(body); head.TextIsBody {
		result.Text = ""
	}
	return [][]byte{mustJSON(head), body, result.Data, []byte(result.Text)}
}

// makeRoom counts what a result will take once it is opened and replayed, which
// may be thousands of times what it takes sealed. It ignores any other key.
func (s *Store) makeRoom(lease *budget.Lease, kv *mvccpb.KeyValue) error {
	if lease == nil || kv == nil || !bytes.HasPrefix(kv.Key, []byte(resultsPrefix)) {
		return nil
	}
	if size := s.vault.size(string(kv.Key), kv.Value); size > adapters.Slight {
		if err := lease.Take(adapters.Copies * size); err != nil {
			return adapters.OutOfMemory(err)
		}
	}
	return nil
}

func (s *Store) openResponse(kv *mvccpb.KeyValue) (adapters.Response, error) {
	parts, err := s.vault.open(string(kv.Key), kv.Value, 4)
	if err != nil {
		return adapters.Response{}, err
	}
	var head responseHead
	if err := json.Unmarshal(parts[0], &head); err != nil {
		return adapters.Response{}, fmt.Errorf("reading %s: %w", kv.Key, err)
	}
	body, data, text := parts[1], parts[2], parts[3]
	if head.DataIsBody {
		data = body
	}
	if head.TextIsBody {
		text = body
	}

	response := adapters.Response{
		Result:  adapters.Result{OK: head.OK, Status: head.Status, Text: string(text), Error: head.Error},
		Partial: head.Partial,
		Echoes:  head.Echoes,
	}
	if len(data) > 0 {
		response.Result.Data = data
	}
	if r := head.Reply; r != nil {
		if r.Header == nil {
			r.Header = http.Header{}
		}
		response.Reply = &adapters.Reply{Protocol: r.Protocol, Status: r.Status, Header: r.Header, Body: body, Trailer: r.Trailer}
	}
	return response, nil
}
