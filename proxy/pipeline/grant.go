package pipeline

import (
	"bytes"
	"crypto/sha256"
	"io"
	"net/http"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy"
)

const (
	tokensKept = 4096
	// maxGrantReply is far above what a reply with three tokens takes.
	maxGrantReply = 64 << 10
)

// grants remembers which grant each token that this sidecar saw issued came
// from, so that a call is still itself under a renewed one. It holds no token.
type grants struct {
	byToken *lru.Cache[[sha256.Size]byte, string]
}

func newGrants() grants {
	cache, _ := lru.New[[sha256.Size]byte, string](tokensKept) // fails only for a size below one
	return grants{cache}
}

func (g grants) of(token string) string {
	if token == "" {
		return ""
	}
	grant, _ := g.byToken.Get(sha256.Sum256([]byte(token)))
	return grant
}

// localise tells a plan what only this sidecar knows.
func (p *Pipeline) localise(plan *policy.Plan) {
	plan.Local = p.config.Local
	plan.Local.Grant = p.grants.of(plan.Bearer())
}

// noteGrant reads the reply to a request for a token, before its caller can use one.
func (p *Pipeline) noteGrant(x *exchange, response *http.Response) {
	if response.StatusCode != http.StatusOK {
		return
	}
	head, _ := io.ReadAll(io.LimitReader(response.Body, maxGrantReply)) // the relay meets the error again
	response.Body = readCloser{io.MultiReader(bytes.NewReader(head), response.Body), response.Body}
	plain, err := adapters.Decompress(response.Header, head, maxGrantReply)
	if err != nil {
		return
	}
	p.localise(x.plan)
	grant, tokens := x.plan.Granted(p.store.FingerprintKey(), plain, p.grants.of(x.plan.RefreshToken()))
	for _, token := range tokens {
		p.grants.byToken.Add(sha256.Sum256([]byte(token)), grant)
	}
}
