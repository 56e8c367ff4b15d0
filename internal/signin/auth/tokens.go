package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"agentbridge/internal/config"
)

// A tokenFile holds digests, which are all of one length and so compare in constant time.
type tokenFile []listedToken

type listedToken struct {
	principal string
	digest    [sha256.Size]byte
}

func watchTokens(path string, log zerolog.Logger) (*watched[tokenFile], error) {
	tokens, err := watch(log, func() (tokenFile, error) {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		return parseTokens(path, data)
	}, path)
	if err == nil && len(tokens.get()) == 0 {
		err = fmt.Errorf("%s has no tokens; write one PRINCIPAL TOKEN pair a line", path)
	}
	return tokens, err
}

// parseTokens never quotes a line, which may be a token.
func parseTokens(path string, data []byte) (tokens tokenFile, err error) {
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	owners := map[string]string{}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n") {
		words := strings.Fields(line)
		switch {
		case len(words) == 0 || words[0][0] == '#':
			continue
		case len(words) == 1 || len(words) > 2 && words[2] != "#":
			return nil, fmt.Errorf("%s: line %d: must be two words, PRINCIPAL TOKEN", path, i+1)
		case owners[words[1]] != "" && owners[words[1]] != words[0]:
			return nil, fmt.Errorf("%s: line %d: an earlier line gives this token to another principal", path, i+1)
		}
		owners[words[1]] = words[0]
		tokens = append(tokens, listedToken{words[0], sha256.Sum256([]byte(words[1]))})
	}
	return tokens, nil
}

// owner returns whose token this is, or nothing. It always compares them all.
func (f tokenFile) owner(token string) (principal string) {
	digest := sha256.Sum256([]byte(token))
	for _, listed := range f {
		if subtle.ConstantTimeCompare(digest[:], listed.digest[:]) == 1 {
			principal = listed.principal
		}
	}
	return principal
}

func (f tokenFile) names(principal string) bool {
	return slices.ContainsFunc(f, func(t listedToken) bool { return t.principal == principal })
}

// strangers describes the operators, and the principals of rules, as whom nobody can sign in.
// A rule that denies would otherwise fail in silence over a mistyped name.
func (f tokenFile) strangers(cfg *config.Config) (warnings []string) {
	if cfg.Issuer != "" || cfg.PrincipalHeader != "" {
		return nil
	}
	check := func(where string, principals []string) {
		for _, principal := range principals {
			if !f.names(principal) {
				warnings = append(warnings, fmt.Sprintf("%s names %+q, who has no token in %s", where, principal, cfg.TokenFile))
			}
		}
	}
	check("operators", cfg.Operators)
	for _, agent := range cfg.Agents {
		for i, rule := range agent.Policy {
			check(fmt.Sprintf("%s: policy[%d]", agent.Where, i), rule.Principals)
		}
	}
	return warnings
}
