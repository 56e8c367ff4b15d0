package isolate

import (
	"cmp"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"agentbridge/internal/codec"
	"agentbridge/internal/contain"
	"agentbridge/model"
)

const (
	usualMost             = 32
	usualMostPerPrincipal = 8
)

// A pool has a bounded number of members. Each stops its own process when that is idle,
// and the pool stops one sooner if its place is needed.
type pool struct {
	target codec.Target
	dial   func(codec.Target) (model.Agent, error)

	mu      sync.Mutex
	members map[owner]*member
	leaving map[owner]*member // evicted, and perhaps not yet gone
	closed  bool
}

// A member is the agent of one owner.
type member struct {
	model.Agent
	owner
	// ready is closed once those whose place it has taken are gone, and gone once it is itself.
	ready, gone chan struct{}

	// These are guarded by pool.mu.
	users int
	used  time.Time
}

// A worker may have work between calls.
type worker interface{ InUse() bool }

func (m *member) isIdle() bool {
	w, works := m.Agent.(worker)
	return m.users == 0 && (!works || !w.InUse())
}

// acquire returns an owner's member. Unless it fails, release must follow.
func (p *pool) acquire(o owner) (*member, error) {
	m, err := p.admit(o)
	if err != nil {
		return nil, err
	}
	<-m.ready
	if folder := string(o.fill(p.target).Settings.Cwd); folder != "" {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			p.release(m)
			return nil, refusal(model.Unreachable, "cannot make its working folder: %v", err)
		}
	}
	return m, nil
}

func (p *pool) release(m *member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.users--
	m.used = time.Now()
}

func (p *pool) admit(o owner) (*member, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, refusal(model.Interrupted, "the bridge is stopping")
	}
	if m := p.members[o]; m != nil {
		m.users++
		return m, nil
	}
	replaced, err := p.findRoom(o.principal)
	if err != nil {
		return nil, err
	}
	agent, err := p.dial(o.fill(p.target))
	if err != nil {
		return nil, refusal(model.Unreachable, "%v", err)
	}
	m := &member{Agent: agent, owner: o, ready: make(chan struct{}), gone: make(chan struct{}), users: 1}
	p.members[o] = m
	if replaced != nil {
		p.evict(replaced)
	}
	previous := p.leaving[o]
	contain.Go(func() { m.await(replaced, previous) })
	return m, nil
}

// await keeps the number of processes within the bound, and two of one owner from sharing a folder.
func (m *member) await(earlier ...*member) {
	for _, other := range earlier {
		if other != nil {
			<-other.gone
		}
	}
	close(m.ready)
}

// findRoom returns the member that must leave for a new one of this principal, if any must.
func (p *pool) findRoom(principal string) (leaves *member, err error) {
	var (
		own                 int
		oldest, oldestOfOwn *member
	)
	for _, m := range p.members {
		if m.principal == principal {
			own++
		}
		if !m.isIdle() {
			continue
		}
		if oldest == nil || m.used.Before(oldest.used) {
			oldest = m
		}
		if m.principal == principal && (oldestOfOwn == nil || m.used.Before(oldestOfOwn.used)) {
			oldestOfOwn = m
		}
	}
	most, mostOwn := cmp.Or(p.target.Settings.MaxProcesses, usualMost), cmp.Or(p.target.Settings.MaxProcessesPerPrincipal, usualMostPerPrincipal)
	atOwnLimit := principal != "" && own >= mostOwn
	switch {
	case atOwnLimit && oldestOfOwn == nil:
		return nil, refusal(model.RateLimited, "all %d of your processes are at work or wait for your answer (max_processes_per_principal); answer or stop one", mostOwn)
	case atOwnLimit:
		leaves = oldestOfOwn
	case len(p.members) >= most && oldest == nil:
		return nil, refusal(model.Overloaded, "all %d of its processes are at work or wait for an answer (max_processes)", most)
	case len(p.members) >= most:
		leaves = oldest
	}
	return leaves, nil
}

func (p *pool) evict(m *member) {
	delete(p.members, m.owner)
	p.leaving[m.owner] = m
	contain.Go(func() {
		<-m.ready
		if closer, ok := m.Agent.(io.Closer); ok {
			if err := contain.Call(closer.Close); err != nil {
				p.target.Log.Warn().Msg(err.Error())
			}
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.leaving[m.owner] == m {
			delete(p.leaving, m.owner)
		}
		close(m.gone)
	})
}

// dismiss stops an owner's member, if it is idle.
func (p *pool) dismiss(o owner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m := p.members[o]; m != nil && m.isIdle() {
		p.evict(m)
	}
}

// nearest returns o if it has a member, or else the principal's owner that was used last, or else one for no thread.
func (p *pool) nearest(o owner) (found owner, exists bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	best := p.members[o]
	if best != nil {
		return o, true
	}
	for _, m := range p.members {
		if m.principal == o.principal && (best == nil || m.used.After(best.used)) {
			best = m
		}
	}
	if best == nil {
		return owner{principal: o.principal}, false
	}
	return best.owner, true
}

// Close returns when all processes are gone.
func (p *pool) Close() error {
	p.mu.Lock()
	p.closed = true
	for _, m := range p.members {
		p.evict(m)
	}
	leaving := slices.Collect(maps.Values(p.leaving))
	p.mu.Unlock()
	for _, m := range leaving {
		<-m.gone
	}
	return nil
}

func refusal(kind model.ErrorKind, format string, args ...any) error {
	err := model.Errorf(kind, format, args...)
	err.Phase, err.RetryAfter = model.PhaseAdmit, "5"
	return err
}
