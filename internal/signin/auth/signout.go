package auth

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"agentbridge/internal/contain"
)

// checkPeriod is how often the tokens of open connections are looked at.
const checkPeriod = time.Second

// signOuts tells connections that their tokens no longer hold.
type signOuts struct {
	mu       sync.Mutex
	watchers map[*watcher]struct{}
}

type watcher struct {
	who caller
	// agent is the one that the connection is for, if it is for one.
	agent string
	then  func()
	// missed says that its token was not in the file at the last look.
	missed bool
}

func (s *signOuts) add(w *watcher) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers == nil {
		s.watchers = map[*watcher]struct{}{}
	}
	s.watchers[w] = struct{}{}
	return func() { s.remove(w) }
}

// remove reports whether w was still there.
func (s *signOuts) remove(w *watcher) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, there := s.watchers[w]
	delete(s.watchers, w)
	return there
}

func (s *signOuts) all() []*watcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.watchers))
}

func (g *Gate) watchSignOuts(life context.Context) {
	for ticks := time.Tick(checkPeriod); ; {
		select {
		case <-ticks:
			contain.Func(g.signOut)()
		case <-life.Done():
			return
		}
	}
}

func (g *Gate) signOut() {
	cfg, watchers := g.server.Config(), g.signOuts.all()
	listed := map[listedToken]bool{}
	if g.tokens != nil && len(watchers) > 0 {
		for _, token := range g.tokens.get() {
			listed[token] = true
		}
	}
	for _, w := range watchers {
		// A token must be missed twice, since a file that is being saved is empty for a moment.
		missed := w.who.listed != (listedToken{}) && !listed[w.who.listed]
		removed := missed && w.missed
		w.missed = missed
		expired := cfg.CloseOnExpiry && !w.who.expires.IsZero() && time.Now().After(w.who.expires)
		barred := w.agent != "" && !w.who.mayUse(cfg.Agents[w.agent])
		if (removed || expired || barred) && g.signOuts.remove(w) {
			g.server.Log.Info().Str("principal", w.who.principal).Msg("closed a connection whose token no longer holds")
			w.then()
		}
	}
}
