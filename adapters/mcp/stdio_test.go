package mcp

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
)

// passThrough stands in for a pipeline that guards nothing.
func passThrough(transport http.RoundTripper) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		response, err := transport.RoundTrip(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		body, _ := io.ReadAll(response.Body)
		adapters.NewCaller(w).Send(&adapters.Reply{Status: response.StatusCode, Header: response.Header, Body: body})
	}
}

// converse runs a client's input past a server that answers each line as told.
func converse(t *testing.T, a *Adapter, input io.Reader, serve func(line string) string) (received []string, output, noise string) {
	t.Helper()
	serverIn, toServer := io.Pipe()
	fromServer, serverOut := io.Pipe()
	go func() {
		defer serverOut.Close()
		for lines := bufio.NewScanner(serverIn); lines.Scan(); {
			received = append(received, lines.Text())
			_, _ = io.WriteString(serverOut, serve(lines.Text()))
		}
	}()
	var toClient, stderr bytes.Buffer
	pipes := Stdio{Server: "s", FromClient: input, ToClient: &toClient, FromServer: fromServer, ToServer: toServer, Noise: &stderr}
	if err := a.ServeStdio(t.Context(), a.WrapHandler(passThrough(a.WrapTransport(nil))), pipes); err != nil {
		t.Error(err)
	}
	return received, toClient.String(), stderr.String()
}

func echo(line string) string {
	message, err := jsonrpc.Parse([]byte(line))
	if err != nil || !message.IsRequest() {
		return ""
	}
	return string(jsonrpc.Message{ID: message.ID, Result: []byte(`{"protocolVersion":"2025-06-18"}`)}.Encode()) + "\n"
}

func TestStdioKeepsOrderBothWays(t *testing.T) {
	var lines []string
	var want strings.Builder
	serve := func(line string) string { return echo(line) + `{"jsonrpc":"2.0","method":"after"}` + "\n" }
	for i := range 50 {
		lines = append(lines, fmt.Sprintf(`{"jsonrpc": "2.0", "id": %d, "method": "ping"}`, i), fmt.Sprintf(`not JSON %d`, i))
		want.WriteString(serve(lines[2*i]) + serve(""))
	}
	received, output, _ := converse(t, New(), strings.NewReader("\ufeff"+strings.Join(lines, "\r\n\r\n")), serve)
	if !slices.Equal(received, lines) || output != want.String() {
		t.Errorf("the server got %q, and the client\n%s", received, output)
	}
}

func TestStdioKeepsNoiseFromTheClient(t *testing.T) {
	const chatter = "Listening...\n{\"level\":\"info\"}\n[]\n"
	request := rpc("ping", "{}")
	_, output, noise := converse(t, New(), strings.NewReader(request), func(line string) string { return chatter + echo(line) })
	if output != echo(request) || noise != chatter {
		t.Errorf("the client got %q, and stderr %q", output, noise)
	}
}

func TestARequestThatOutlivesItsServerGetsAnError(t *testing.T) {
	_, output, _ := converse(t, New(), strings.NewReader(rpc("ping", "{}")), func(string) string { return "" })
	if message, err := jsonrpc.Parse([]byte(output)); err != nil || message.Error == nil || !message.Answers("1") {
		t.Errorf("the client got %q", output)
	}
}

func TestComposeJoinsTheClientsStdioSession(t *testing.T) {
	a := New()
	input, client := io.Pipe()
	go func() {
		defer client.Close()
		_, _ = io.WriteString(client, rpc(methodInitialize, `{"protocolVersion":"2025-11-25"}`)+"\n")
		draft := adapters.Draft{URL: &url.URL{Scheme: schemeStdio, Host: "s", Path: "/"}, Name: "undo", Limits: testLimits}
		if answer, err := compose(t.Context(), a, a.WrapTransport(nil), draft); err != nil || answer.Outcome != adapters.Succeeded {
			t.Errorf("got %+v, %v", answer, err)
		}
	}()
	received, output, _ := converse(t, a, input, echo)
	if strings.Count(output, "\n") != 1 || strings.Count(fmt.Sprint(received), methodInitialize) != 1 {
		t.Errorf("the server got %q, and the client %s", received, output)
	}
}

// compose makes a call of Semel's own, and reads its reply.
func compose(ctx context.Context, a *Adapter, transport http.RoundTripper, draft adapters.Draft) (*adapters.Answer, error) {
	call, done, err := a.Compose(ctx, transport, draft)
	if err != nil {
		return nil, err
	}
	defer done()
	request := call.Request
	response, err := transport.RoundTrip(withBody(ctx, &http.Request{Method: request.Method, URL: request.URL, Header: request.Header}, request.Body))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return call.Codec.Read(response, adapters.NewCaller(nil))
}

func FuzzStdio(f *testing.F) {
	f.Add(rpc(methodCall, `{"name":"pay"}`)+"\n["+rpc(methodCall, `{}`)+`,7]`+"\n"+`{"jsonrpc":"2.0","method":"notifications/cancelled"}`, "hello\n")
	f.Fuzz(func(t *testing.T, input, chatter string) {
		if len(input) > bufio.MaxScanTokenSize/2 {
			return
		}
		_, output, _ := converse(t, New(), strings.NewReader(input), func(line string) string { return chatter + "\n" + echo(line) })
		for line := range bytes.Lines([]byte(output)) {
			if _, err := jsonrpc.Parse(line); err != nil && !isBatch(line) {
				t.Errorf("the client got %q", line)
			}
		}
	})
}
