package daemon

import (
	"net/http"
	"slices"

	"agentbridge/internal/codec"
)

type callerView struct {
	Principal    string `json:"principal"`
	Operator     bool   `json:"operator"`
	SignIn       bool   `json:"sign_in"`
	TokensToday  int64  `json:"tokens_today"`
	TokensPerDay int    `json:"tokens_per_day,omitzero"`
}

func (d *Daemon) showCaller(r *http.Request) (any, error) {
	cfg, principal := d.Config(), codec.Principal(r.Context())
	used, err := d.Bridge.TokensToday(r.Context(), principal)
	return callerView{
		Principal: principal, Operator: d.isOperator(r), SignIn: cfg.Authenticates(),
		TokensToday: used, TokensPerDay: cfg.Limits.TokensPerPrincipalPerDay,
	}, err
}

func (d *Daemon) isOperator(r *http.Request) bool {
	principal := codec.Principal(r.Context())
	return principal != "" && slices.Contains(d.Config().Operators, principal)
}
