package a2a

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/model"
)

const (
	hooksPerTask = 8
	pushTime     = 10 * time.Second
	pushAttempts = 3
	// pausedLook is how often a waiting task is looked at, for a run that no A2A request here began.
	pausedLook = 15 * time.Second
	// hookLife is how long the configs of a task that is over can still be read.
	hookLife = time.Minute
)

var errNoPush = &fault{codeNoPush, http.StatusOK, "push notifications are off; the bridge's push_hosts setting allows them"}

// pushes sends a task to its webhooks whenever it stops. The configs hold
// credentials, so they live in memory only.
type pushes struct {
	server *codec.Server
	// client follows no redirect, which could lead to a host that is not allowed. The SDK's sender would.
	client *http.Client

	mu      sync.Mutex
	watches map[string]*watch // by task id
}

type watch struct {
	hooks []*hook
	wake  chan struct{}
}

type hook struct {
	*a2a.PushConfig
	legacy bool
	told   string // the last run that it has heard of; only the watcher uses it
}

func newPushes(server *codec.Server) *pushes {
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &pushes{server: server, client: &http.Client{Timeout: pushTime, CheckRedirect: stay}, watches: map[string]*watch{}}
}

func (p *pushes) check(config *a2a.PushConfig) error {
	allowed := p.server.Config().PushHosts
	if len(allowed) == 0 {
		return errNoPush
	}
	u, err := url.Parse(config.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return model.Errorf(model.Invalid, "the url of a push notification config must start with http:// or https://")
	}
	if !slices.ContainsFunc(allowed, func(host string) bool {
		return strings.EqualFold(host, u.Host) || strings.EqualFold(host, u.Hostname())
	}) {
		return model.Errorf(model.Invalid, "the url of a push notification config names %q, which is not in the bridge's push_hosts", u.Host)
	}
	return nil
}

// add completes a checked config, and puts it in the place of any with its id.
func (p *pushes) add(key bridge.ThreadKey, taskID string, config *a2a.PushConfig, legacy bool) error {
	// An id that follows from the address lets a retried request add nothing.
	config.TaskID, config.ID = a2a.TaskID(taskID), cmp.Or(config.ID, fmt.Sprintf("%016x", checksum(0, []byte(config.URL))))
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.watches[taskID]
	if w == nil {
		if limit := p.server.Config().Limits.Runs; len(p.watches) >= limit {
			return model.Errorf(model.Overloaded, "the bridge is at its limit of %d tasks with push notifications", limit)
		}
		w = &watch{wake: make(chan struct{}, 1)}
		p.watches[taskID] = w
		go p.watch(key, taskID, w)
	}
	hooks := append(without(w.hooks, config.ID), &hook{PushConfig: config, legacy: legacy})
	if len(hooks) > hooksPerTask {
		return model.Errorf(model.Invalid, "a task may have at most %d push notification configs", hooksPerTask)
	}
	w.hooks = hooks
	return nil
}

func without(hooks []*hook, id string) []*hook {
	return slices.DeleteFunc(slices.Clone(hooks), func(h *hook) bool { return h.ID == id })
}

func (p *pushes) remove(taskID, id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.watches[taskID]; w != nil {
		w.hooks = without(w.hooks, id)
	}
}

func (p *pushes) hooks(taskID string) []*hook {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.watches[taskID]; w != nil {
		return w.hooks
	}
	return nil
}

// wake says that a task may have a new run.
func (p *pushes) wake(taskID string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.watches[taskID]; w != nil {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

func (p *pushes) watch(key bridge.ThreadKey, taskID string, w *watch) {
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.watches, taskID)
	}()
	ctx := p.server.Life
	for ctx.Err() == nil {
		run, err := p.server.Bridge.Turn(ctx, key.Principal, key.Agent, taskID)
		switch {
		case err != nil && model.AsError(err, model.Internal).Kind == model.NotFound:
			return
		case err != nil: // the store may recover
		case run.Status == bridge.Queued || run.Status == bridge.Running:
			if awaitEnd(ctx, run) == nil {
				continue
			}
		default:
			p.notify(ctx, key.Agent, run)
			if isOver(run) && time.Since(run.Updated) > hookLife {
				return
			}
		}
		select {
		case <-w.wake:
		case <-time.After(pausedLook):
		case <-ctx.Done():
		}
	}
}

// notify sends a task that has stopped to the hooks that have not heard of this run.
func (p *pushes) notify(ctx context.Context, agent string, run *bridge.Run) {
	var sending sync.WaitGroup
	defer sending.Wait()
	for _, h := range p.hooks(run.TurnID) {
		if h.told == run.ID {
			continue
		}
		h.told = run.ID
		sending.Go(func() {
			task := taskOf(run, p.server.Config().Agents[agent], nil, ignore)
			err := p.post(ctx, h, task)
			for attempt := 1; err != nil && attempt < pushAttempts && sleep(ctx, time.Duration(attempt)*time.Second); attempt++ {
				err = p.post(ctx, h, task)
			}
			if err != nil && ctx.Err() == nil {
				p.server.Log.Warn().Str("task", run.TurnID).Str("detail", codec.Unreached(err).Detail).Msg("a push notification was not delivered")
			}
		})
	}
}

func (p *pushes) post(ctx context.Context, h *hook, task *a2a.Task) error {
	var payload any = a2a.StreamResponse{Event: task}
	if h.legacy {
		payload = legacyEvent(task)
	}
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if h.Token != "" { // the SDKs disagree on the name
		req.Header.Set("A2A-Notification-Token", h.Token)
		req.Header.Set("X-A2A-Notification-Token", h.Token)
	}
	if h.Auth != nil && h.Auth.Credentials != "" {
		req.Header.Set("Authorization", h.Auth.Scheme+" "+h.Auth.Credentials)
	}
	resp, err := p.client.Do(req)
	if err != nil {
		return err
	}
	if _ = resp.Body.Close(); resp.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered HTTP %d", resp.StatusCode)
	}
	return nil
}

// sleep reports whether the whole time has passed.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
