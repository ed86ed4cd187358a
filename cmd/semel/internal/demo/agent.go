package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// AgentCommand is the argument, followed by a role and its own arguments, on
// which this binary must call [Act].
const AgentCommand = "demo-agent"

// agentLife ends an agent that would otherwise retry for ever.
const agentLife = time.Minute

// agent is an ordinary HTTP client in a process of its own.
type agent struct {
	ctx    context.Context
	args   []string
	out    io.Writer
	client *http.Client
}

// Act is the whole life of an agent's process.
func Act(ctx context.Context, out io.Writer, role string, args []string) error {
	ctx, cancel := context.WithTimeout(ctx, agentLife)
	defer cancel()
	// Like curl and Python, and unlike Go's default, it uses its proxy for loopback too.
	transport := &http.Transport{}
	if setting := os.Getenv("http_proxy"); setting != "" {
		transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(setting) }
	}
	for _, each := range stories() {
		if act := each.roles[role]; act != nil {
			return act(&agent{ctx: ctx, args: args, out: out, client: &http.Client{Transport: transport}})
		}
	}
	return fmt.Errorf("no story has the role %q", role)
}

// call sends JSON, and returns the reply's status and body.
func (a *agent) call(ctx context.Context, method, target, body string) (int, string, error) {
	request, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := a.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return response.StatusCode, string(reply), err
}
