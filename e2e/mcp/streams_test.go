package mcp_test

import (
	"context"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestProgressArrivesWhileTheCallRuns(t *testing.T) {
	eachDialect(t, []dialect{streamable, modern, legacy, stdio}, func(t *testing.T, d dialect, open open) {
		gate := harness.NewGate(t)
		s := open(gate.Created)
		session := s.connect(d, &mcp.ClientOptions{
			ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { gate.Open() },
		})
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		result, err := session.CallTool(ctx, &mcp.CallToolParams{
			Name: "create_payment", Arguments: arguments{"amount": 7}, Meta: mcp.Meta{"progressToken": "p"},
		})
		outcome{result, err}.want(t, "executed", `{"id":1}`)
	})
}

// choosing answers each question with what choose returns. No seat is a no.
func choosing(choose func() string) *mcp.ClientOptions {
	return &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		if seat := choose(); seat != "" {
			return &mcp.ElicitResult{Action: "accept", Content: arguments{"seat": seat}}, nil
		}
		return &mcp.ElicitResult{Action: "decline"}, nil
	}}
}

func TestOnlyTheApprovedResultOfAQuestionIsKept(t *testing.T) {
	eachDialect(t, []dialect{streamable, modern, {"sse", sessions}, stdio}, func(t *testing.T, d dialect, open open) {
		s := open(nil)
		seats := make(chan string, 3)
		seats <- ""
		seats <- "1A"
		seats <- "never asked"
		session := s.connect(d, choosing(func() string { return <-seats }))
		call(t.Context(), session, "book_seat", nil).want(t, "executed", "not booked")
		call(t.Context(), session, "book_seat", nil).want(t, "executed", "booked 1A")
		call(t.Context(), session, "book_seat", nil).want(t, "replayed", "booked 1A")
		s.effects.WantCount(1)
	})
}

func TestADuplicateBetweenRounds(t *testing.T) {
	eachDialect(t, []dialect{modern}, func(t *testing.T, d dialect, open open) {
		s := open(nil)
		asked, gate := make(chan struct{}), harness.NewGate(t)
		slow := func(seat string) <-chan outcome {
			session := s.connect(d, choosing(func() string { asked <- struct{}{}; gate.Wait(); return seat }))
			defer func() { <-asked }()
			return begin(t.Context(), session, "book_seat", nil)
		}
		same, other, declining := slow("1A"), slow("2B"), slow("")

		quick := s.connect(d, choosing(func() string { return "1A" }))
		call(t.Context(), quick, "book_seat", nil).want(t, "executed", "booked 1A")
		gate.Open()
		(<-same).want(t, "replayed", "booked 1A")
		(<-other).want(t, "already_done", "booked 1A")
		(<-declining).want(t, "already_done", "booked 1A")
		call(t.Context(), s.connect(streamable, nil), "book_seat", nil).want(t, "replayed", "booked 1A")
		s.effects.WantCount(1)
	})
}

func TestAResponseOnAResumedStreamSettlesItsCall(t *testing.T) {
	eachDialect(t, []dialect{streamable}, func(t *testing.T, d dialect, open open) {
		s := open(nil)
		call(t.Context(), s.connect(d, nil), "create_report", nil).want(t, "executed", `{"id":1}`)
		call(t.Context(), s.connect(d, nil), "create_report", nil).want(t, "replayed", `{"id":1}`)
		s.effects.WantCount(1)
		resumed := false
		for _, request := range s.server.Requests() {
			resumed = resumed || request.Header.Get("Last-Event-Id") != ""
		}
		if !resumed {
			t.Error("the stream was never resumed")
		}
	})
}

func TestClientsConnectByBaseURL(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	s := newStage(t, site, nil, nil)
	front := site.Sidecar("--upstream", s.server.URL)
	// The endpoint that this server names has the base path in it already.
	based := site.Sidecar("--upstream", s.server.URL+"/base")
	for i, transport := range []func() mcp.Transport{
		func() mcp.Transport { return &mcp.StreamableClientTransport{Endpoint: front.URL + "/mcp"} },
		func() mcp.Transport { return &mcp.SSEClientTransport{Endpoint: front.URL + "/sse"} },
		func() mcp.Transport { return &mcp.SSEClientTransport{Endpoint: based.URL + "/sse"} },
	} {
		for _, mark := range []string{"executed", "replayed"} {
			call(t.Context(), connect(t, transport(), sessions, nil), "create_payment", arguments{"amount": i}).want(t, mark, "id")
		}
	}
	s.effects.WantCount(3)
}
