package daemon

import (
	"net/http"
	"sync"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/model"
)

// A requestLimit counts the requests in progress, in all and for each principal.
type requestLimit struct {
	limits config.Limits
	// signsIn says that a request with no principal is a stranger's. Those have a pool of their own.
	signsIn bool
	mu      sync.Mutex
	all     int
	each    map[string]int
}

func limitRequests(cfg config.Config, next http.Handler) http.Handler {
	l := &requestLimit{limits: cfg.Limits, signsIn: cfg.Authenticates(), each: map[string]int{}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		principal := codec.Principal(r.Context())
		if refusal := l.admit(principal); refusal != nil {
			refusal.RetryAfter = "1"
			codec.Refuse(w, refusal)
			return
		}
		defer l.release(principal)
		next.ServeHTTP(w, r)
	})
}

func (l *requestLimit) isStranger(principal string) bool { return l.signsIn && principal == "" }

// admit counts a request, unless it is one too many.
func (l *requestLimit) admit(principal string) *model.Error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch pool := max(l.limits.Requests/100, 16); {
	case l.isStranger(principal) && l.each[principal] >= pool:
		return model.Errorf(model.Overloaded, "the bridge is at its limit of %d requests with no token", pool)
	case l.isStranger(principal):
	case l.all >= l.limits.Requests:
		return model.Errorf(model.Overloaded, "the bridge is at its limit of %d requests", l.limits.Requests)
	case principal != "" && l.each[principal] >= l.limits.RequestsPerPrincipal:
		return model.Errorf(model.RateLimited, "you are at your limit of %d requests", l.limits.RequestsPerPrincipal)
	default:
		l.all++
	}
	l.each[principal]++
	return nil
}

func (l *requestLimit) release(principal string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isStranger(principal) {
		l.all--
	}
	l.each[principal]--
	if l.each[principal] == 0 {
		delete(l.each, principal)
	}
}
