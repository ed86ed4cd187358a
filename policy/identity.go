package policy

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// Identity is what the ledger knows a call by. Each value is an HMAC in hex.
// They are stored, so a given call and policy must give the same ones for ever.
type Identity struct {
	// Fingerprint is equal for calls that are duplicates of each other.
	Fingerprint string
	// Literal is what the fingerprint would be if the upstream's defaults were
	// not known, where that is another. A sidecar that could not learn them, or
	// learnt others, finds the call by it.
	Literal string
	// Aliases are further fingerprints that the call is found by: under the grant
	// that its token came from, and apart from its agent.
	Aliases []string
	// Claimed is the fingerprint under whom the call's token says that it stands
	// for. Nobody has checked that, so it must never earn a caller a result.
	Claimed string
	// Content tells apart calls with one fingerprint, where the effect is
	// exclusive or the caller's key is trusted. Elsewhere it is "".
	Content string
	// Account stands for the credentials or the principal, and never for a
	// share group. It says whose keys the upstream compares a key with.
	Account string
	// Place says where the call's host is, if that depends on who asks.
	Place string
	// Connection stands for the protocol's own session, if the call has one.
	Connection string
	// Undoes are the handles of the execution that this call would make up for.
	Undoes []string
	// Releases are those of executions that it only seems to undo.
	Releases []string
}

// Identify returns the call's identity. The error is an [*adapters.Refusal].
func (p *Plan) Identify(secret []byte) (Identity, error) {
	account := p.account(p.route.Principal)
	basis, content, err := p.basis(account)
	if err != nil {
		return Identity{}, err
	}
	identity := p.identity(secret, account, basis)
	if content != nil {
		identity.Content = sign(secret, "content", content)
	} else if literal := p.literal(secret, account); literal != identity.Fingerprint {
		identity.Literal = literal
	}
	return identity, nil
}

// literal returns [Identity.Literal], or "" if there are no defaults to leave out.
func (p *Plan) literal(secret []byte, account map[string]any) string {
	if len(p.Call.Defaults) == 0 {
		return ""
	}
	plan, call := *p, *p.Call
	plan.Call, call.Defaults = &call, nil
	basis, _, _ := plan.basis(account) // it did not fail with them
	return sign(secret, "fingerprint", basis)
}

// IdentifyBy is [Plan.Identify] with a jsondoc value in place of the call's
// content. The scope, the operation, a repeat token and a key that the
// application chose still count.
func (p *Plan) IdentifyBy(secret []byte, content any) (Identity, error) {
	account := p.account(p.route.Principal)
	basis := p.withMarks(map[string]any{"scope": p.scope(account), "operation": p.Operation, "given": content})
	p.addSecrets(basis)
	return p.identity(secret, account, basis), nil
}

func (p *Plan) identity(secret []byte, account, basis map[string]any) Identity {
	identity := Identity{
		Fingerprint: sign(secret, "fingerprint", basis),
		Account:     sign(secret, "account", account),
		Undoes:      p.undoes(secret),
		Releases:    p.releases(secret),
	}
	if place := p.boundPlace(); place != "" {
		identity.Place = sign(secret, "place", place)[:shortDigest]
	}
	if connection := p.Call.Connection(); connection != "" {
		identity.Connection = sign(secret, "connection", connection)[:shortDigest]
	}
	p.addAliases(&identity, secret, basis)
	return identity
}

// shortDigest is enough to tell apart the few values that one fingerprint meets.
const shortDigest = 16

func (p *Plan) addAliases(identity *Identity, secret []byte, basis map[string]any) {
	scope, _ := basis["scope"].(map[string]any)
	under := func(other map[string]any) string {
		alias := maps.Clone(basis)
		alias["scope"] = other
		return sign(secret, "fingerprint", alias)
	}
	if granted := withBearer(scope, "grant", p.Local.Grant); granted != nil {
		identity.Aliases = append(identity.Aliases, under(granted))
	}
	if p.Effect != Inflight {
		if claimed := withBearer(scope, "claim", p.claim()); claimed != nil {
			identity.Claimed = under(claimed)
		}
	} else if p.Kind != "" && (p.Call.Method == http.MethodPost || p.Call.Method == methodTool) {
		// It answers no other agent, but the user is shown that both were sent.
		anyone := maps.Clone(scope)
		delete(anyone, "agent")
		identity.Aliases = append(identity.Aliases, under(anyone))
	}
}

// basis returns the documents behind [Identity.Fingerprint] and [Identity.Content].
func (p *Plan) basis(account map[string]any) (basis, content map[string]any, err error) {
	if cause := p.Call.Malformed; cause != nil {
		return nil, nil, p.unreadable("it could not be decoded: " + cause.Error())
	}
	view := p.reworded(p.normalView())
	if len(p.route.SameBy) == 0 {
		// The whole content says what the operation is. Leaving its name out keeps
		// fingerprints as they are when a route is added or renamed.
		basis = p.wholeContent(view)
	} else {
		values, err := p.sameBy(view)
		if err != nil {
			return nil, nil, err
		}
		basis = map[string]any{"operation": p.Operation, "same_by": values}
	}

	switch {
	case p.Effect == Exclusive:
		content = p.withMarks(p.wholeContent(view))
		content["scope"] = account
		return basis, content, nil
	case p.TrustsKey:
		key := bareKey(p.CallerKey())
		if key == "" {
			return nil, nil, p.lacksKey()
		}
		content, basis = basis, p.withMarks(map[string]any{"operation": p.Operation})
		basis["key"] = key
		p.addSecrets(basis)
	case len(p.route.SameBy) > 0:
		p.addSecrets(p.withMarks(basis))
	default:
		p.withMarks(basis)
	}
	basis["scope"] = p.scope(account)
	return basis, content, nil
}

// withMarks adds what a caller sends to say that this call is a new one.
func (p *Plan) withMarks(basis map[string]any) map[string]any {
	putText(basis, "repeat", strings.Join(p.Call.Request.Header["Semel-Repeat"], ", "))
	putText(basis, "key", p.chosen(p.CallerKey()))
	return basis
}

func (p *Plan) addSecrets(basis map[string]any) {
	if p.route.Share != "" || !p.route.Principal.IsZero() && p.account(p.route.Principal)["principal"] != nil {
		return
	}
	if secrets := p.secretsIn(p.normalView()); len(secrets) > 0 {
		basis["secrets"] = secrets
	}
}

// maxPooledBuffer keeps one large call from holding its memory for good.
const maxPooledBuffer = 64 * kibibyte

// signingKit is an HMAC that is already keyed, and room for what it hashes.
type signingKit struct {
	secret, text []byte
	mac          hash.Hash
}

var signingKits = sync.Pool{New: func() any { return new(signingKit) }}

// sign returns the HMAC of a jsondoc value. The purpose keeps the hashes of one
// value for different uses apart, and carries the version of the format.
func sign(secret []byte, purpose string, value any) string {
	kit := signingKits.Get().(*signingKit)
	if kit.mac == nil || !hmac.Equal(kit.secret, secret) {
		kit.secret, kit.mac = slices.Clone(secret), hmac.New(sha256.New, secret)
	}
	kit.text = append(append(kit.text[:0], "semel/1/"...), purpose...)
	kit.text = jsondoc.AppendCanonical(append(kit.text, 0), value)
	kit.mac.Reset()
	kit.mac.Write(kit.text)
	digest := hex.EncodeToString(kit.mac.Sum(kit.text[:0]))
	if cap(kit.text) <= maxPooledBuffer {
		signingKits.Put(kit)
	}
	return digest
}
