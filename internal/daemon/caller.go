package daemon

import (
	"cmp"
	"net/http"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/model"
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
	return d.Config().IsOperator(codec.Principal(r.Context()))
}

// subject returns whose data a request is about: the caller's, unless an operator names another principal.
func (d *Daemon) subject(r *http.Request) (string, error) {
	caller, named := codec.Principal(r.Context()), r.URL.Query().Get("principal")
	if named != "" && named != caller && !d.isOperator(r) {
		return "", model.Errorf(model.Forbidden, "only an operator may name another principal")
	}
	return cmp.Or(named, caller), nil
}

// operate does something to a thread of the request's subject.
func (d *Daemon) operate(r *http.Request, do func(bridge.ThreadKey) error) (err error) {
	key := codec.Key(r, r.PathValue("thread"))
	if key.Principal, err = d.subject(r); err != nil {
		return err
	}
	return do(key)
}

func (d *Daemon) stopThread(r *http.Request) (any, error) {
	return nil, d.operate(r, func(key bridge.ThreadKey) error { return d.Bridge.Stop(r.Context(), key) })
}

func (d *Daemon) deleteThread(r *http.Request) (any, error) {
	return nil, d.operate(r, func(key bridge.ThreadKey) error { return d.Bridge.Delete(r.Context(), key) })
}
