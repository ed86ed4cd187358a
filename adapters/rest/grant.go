package rest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

var (
	// grantTypes are those of RFC 6749. Any other is a URI.
	grantTypes = []string{"authorization_code", "client_credentials", "password", "refresh_token"}
	// AWS gives credentials for these, and takes most of them unsigned.
	stsActions = []string{
		"AssumeRole", "AssumeRoleWithWebIdentity", "AssumeRoleWithSAML", "AssumeRoot", "GetSessionToken", "GetFederationToken",
	}
	cognitoTargets = []string{
		"GetCredentialsForIdentity", "GetOpenIdToken", "InitiateAuth", "RespondToAuthChallenge", "GetTokensFromRefreshToken",
	}
)

// isGrant reports whether a call asks for a credential, at whatever path. A
// grant_type alone is not enough, since grants are also paid.
func isGrant(call *adapters.Call) bool {
	field := func(name string) string {
		text, _ := jsondoc.Member(call.Body, name).(string)
		return cmp.Or(text, call.Query.Get(name))
	}
	service, target, _ := strings.Cut(call.Request.Header.Get("X-Amz-Target"), ".")
	grant := cmp.Or(field("grant_type"), field("grantType"))
	return slices.Contains(grantTypes, grant) || strings.HasPrefix(grant, "urn:") || strings.Contains(grant, "://") ||
		field("client_secret") != "" && (grant != "" || field("code") != "") ||
		slices.Contains(stsActions, field("Action")) ||
		strings.HasPrefix(service, "AWSCognito") && slices.Contains(cognitoTargets, target)
}
