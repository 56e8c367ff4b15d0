package auth

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/google/uuid"
)

// claims are those of an access token, with the habits of the common issuers.
type claims struct {
	jwt.Claims
	ClientID string `json:"client_id"`
	// Issuers write scopes under either name, as one string or as a list. Audience reads both forms.
	Scope        jwt.Audience `json:"scope"`
	Scp          jwt.Audience `json:"scp"`
	Confirmation any          `json:"cnf"`
	// Roles are Entra's, and Permissions Auth0's.
	Roles       names `json:"roles"`
	Permissions names `json:"permissions"`
	// TokenUse is Cognito's: access or id.
	TokenUse any `json:"token_use"`
}

// names are empty if the claim has another shape, as it may at other issuers.
type names []string

func (n *names) UnmarshalJSON(data []byte) error {
	var list jwt.Audience
	if json.Unmarshal(data, &list) == nil {
		*n = names(list)
	}
	return nil
}

func (c claims) scopes() []string {
	return strings.Fields(strings.Join(slices.Concat(c.Scope, c.Scp), " "))
}

var entraV2 = regexp.MustCompile(`^https?://[^/]+/([^/]+)/v2\.0/?$`)

// isFrom also takes Entra's v1 tokens, which are signed with the same keys and name the tenant in another way.
func (c claims) isFrom(issuer string) bool {
	tenant := entraV2.FindStringSubmatch(issuer)
	return c.Issuer == issuer || tenant != nil && c.Issuer == "https://sts.windows.net/"+tenant[1]+"/"
}

// audiences returns whom the token is for.
func (c claims) audiences() []string {
	if len(c.Audience) == 0 && c.TokenUse == "access" { // Cognito names only the app's client
		return []string{c.ClientID}
	}
	all := slices.Clone(c.Audience)
	for _, audience := range c.Audience { // Entra writes an app as api://ID in a v1 token, and as ID in a v2
		if id := strings.TrimPrefix(audience, "api://"); uuid.Validate(id) == nil {
			all = append(all, id, "api://"+id)
		}
	}
	return all
}
