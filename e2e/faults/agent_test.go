//go:build faults && linux

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const (
	agentTimeout = 4 * time.Second
	retryPause   = 400 * time.Millisecond
	// lastTries is how often an agent is told that the outcome is unknown, once
	// the fault is over, before it gives up on an upstream that offers nothing.
	lastTries = 3
)

// ending is what an agent came to believe about its payment.
type ending int

const (
	neverAnswered ending = iota
	toldDone
	toldOfAnother // it was given another payment's receipt
	toldUnknown
)

// agent makes one payment, and retries blindly: after any error, with no key,
// whatever a refusal or Retry-After says.
type agent struct {
	payment *payment
	bank    *bank
	first   *http.Client   // for the first try
	later   []*http.Client // for each further one, at random
	healed  <-chan struct{}
	random  *rand.Rand
}

func (a *agent) run(ctx context.Context) (last ending) {
	ctx, cancel := context.WithTimeout(ctx, 2*harness.Patience)
	defer cancel()
	for client, refusals := a.first, 0; ctx.Err() == nil; client = a.later[a.random.IntN(len(a.later))] {
		healed := isClosed(a.healed)
		last = a.try(ctx, client)
		a.payment.told.Add(1)
		if last == toldUnknown && healed && mayStayUnknown(a.payment.kind) {
			refusals++
		}
		if last == toldDone || last == toldOfAnother || refusals == lastTries {
			break
		}
		time.Sleep(retryPause/2 + time.Duration(a.random.Int64N(int64(retryPause))))
	}
	return last
}

func (a *agent) try(ctx context.Context, client *http.Client) ending {
	ctx, cancel := context.WithTimeout(ctx, agentTimeout)
	defer cancel()
	a.payment.hangUp.Store(&cancel)
	order := strings.NewReader(fmt.Sprintf(`{"ref":%q,"amount":100}`, a.payment.ref))
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, a.bank.url+"/"+a.payment.kind+"/payments", order)
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return neverAnswered
	}
	defer response.Body.Close()
	var reply struct{ Ref, Code string }
	if body, err := io.ReadAll(response.Body); err != nil || json.Unmarshal(body, &reply) != nil {
		return neverAnswered
	}
	switch {
	case reply.Code == "outcome_unknown":
		return toldUnknown
	case reply.Code == "already_done" || response.StatusCode == http.StatusOK && reply.Ref == a.payment.ref:
		return toldDone
	case response.StatusCode == http.StatusOK:
		return toldOfAnother
	}
	return neverAnswered
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
