package mcp

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/internal/sse"
	"github.com/semel-proxy/semel/adapters/internal/wire"
)

// Watch implements [adapters.Watcher]. It changes no byte of the reply, and acts
// on a message before the caller has it.
func (c *codec) Watch(response *http.Response, report func(adapters.Progress)) {
	request := c.call.Request
	wanted := c.message.Method == methodList || strings.HasPrefix(c.message.Method, "tasks/")
	see := func(text []byte) {
		if !wanted && !bytes.Contains(text, []byte("notifications")) {
			return
		}
		message, err := jsonrpc.Parse(text)
		if err != nil {
			return
		}
		c.adapter.catalog.notice(peerOf(request.URL, request.Header), message)
		c.learnFrom(message)
		if news, ok := c.taskNews(message); ok {
			report(news)
		}
	}

	switch {
	case isStream(response) && len(response.Header["Content-Encoding"]) == 0:
		response.Body = sse.Filter(response.Body, request.Limits, func(event sse.Event) []byte {
			see(event.Data)
			return event.Raw
		})
	case wanted && response.StatusCode == http.StatusOK && !isStream(response):
		see(wire.Overhear(response, request.Limits))
	}
}

// learnFrom takes a client's listing, if it is whole in one page.
func (c *codec) learnFrom(message *jsonrpc.Message) {
	if c.message.Method != methodList || !message.Answers(c.message.ID) || message.Error != nil {
		return
	}
	if tools, next := parsePage(message.Result); next == "" && jsonrpc.GetString(c.message.Params, "cursor") == "" {
		c.adapter.catalog.put(viewOf(c.call.Request.URL, c.call.Request.Header, c.revision), tools)
	}
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }
