package a2a

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/contain"
	"agentbridge/model"
)

const (
	pushTime     = 10 * time.Second
	pushAttempts = 3
	// claimTime covers all attempts. If the process dies meanwhile, another sends the task after it.
	claimTime = 45 * time.Second
	// sweepEvery is how often the store is asked for what is due, and sweepSize for how much.
	sweepEvery = 2 * time.Second
	sweepSize  = 256
)

// follow sends a task as soon as its run ends. The sweep would too, but later.
func (p *pushes) follow(key bridge.ThreadKey, taskID string) {
	if len(p.server.Config().PushHosts) == 0 {
		return
	}
	contain.Go(func() {
		ctx := p.server.Life
		if hooks, _ := p.hooks(ctx, key, taskID); len(hooks) == 0 {
			return
		}
		if run, err := p.server.Bridge.Turn(ctx, key.Principal, key.Agent, taskID); err == nil && awaitEnd(ctx, run) == nil {
			p.notify(ctx, key, taskID)
		}
	})
}

// sweep finds the tasks that stopped with nobody following: after a restart, or in a
// run that another protocol began.
func (p *pushes) sweep(ctx context.Context) {
	for sleep(ctx, sweepEvery) {
		if len(p.server.Config().PushHosts) == 0 {
			continue
		}
		due, _ := p.server.Store.DueWebhooks(ctx, time.Now(), sweepSize) // the store may recover
		for _, hook := range due {
			contain.Go(func() { p.notify(ctx, bridge.ThreadKey(hook.Key), hook.Turn) })
		}
	}
}

// notify sends a task that has stopped to the webhooks that have not heard of it. What
// it cannot do stays due.
func (p *pushes) notify(ctx context.Context, key bridge.ThreadKey, taskID string) {
	if _, busy := p.busy.LoadOrStore(taskID, true); busy {
		return
	}
	defer p.busy.Delete(taskID)
	// The webhooks are read first, so that a change after it leaves them due.
	hooks, _ := p.hooks(ctx, key, taskID)
	run, err := p.server.Bridge.Turn(ctx, key.Principal, key.Agent, taskID)
	gone := err != nil && model.AsError(err, model.Internal).Kind == model.NotFound
	if err != nil && !gone {
		return
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	for _, hook := range hooks {
		sending.Go(contain.Func(func() {
			push, err := p.open(hook)
			if err != nil {
				// The claim keeps this replica from saying so on every sweep.
				p.server.Log.Warn().Str("task", taskID).Str("detail", err.Error()).Msg("a push notification was not sent")
				_ = p.server.Store.ClaimWebhook(ctx, hook, time.Now(), time.Now().Add(claimTime))
				return
			}
			if p.server.Store.ClaimWebhook(ctx, hook, time.Now(), time.Now().Add(claimTime)) != nil {
				return
			}
			if news := newsOf(run); news != "" && news != hook.Told && p.send(ctx, push, key.Agent, run) {
				hook.Told = news
			}
			if ctx.Err() == nil {
				_ = p.server.Store.SettleWebhook(ctx, hook, gone || isOver(run)) // otherwise the claim lapses
			}
		}))
	}
}

// newsOf names the way in which a task has stopped. It is empty if it has not.
func newsOf(run *bridge.Run) string {
	if run == nil || run.Status == bridge.Queued || run.Status == bridge.Running {
		return ""
	}
	return fmt.Sprintf("%s %x", run.Status, checksum(0, []byte(run.ID)))
}

// send reports whether it has made all the attempts that it should.
func (p *pushes) send(ctx context.Context, push sealedPush, agent string, run *bridge.Run) bool {
	task := taskOf(run, p.server.Config().Agents[agent], nil, ignore)
	err := p.check(push.Config) // its host may have left push_hosts
	if err == nil {
		err = p.post(ctx, push, task)
		for attempt := 1; err != nil && attempt < pushAttempts && sleep(ctx, time.Duration(attempt)*time.Second); attempt++ {
			err = p.post(ctx, push, task)
		}
	}
	if err != nil && ctx.Err() == nil {
		p.server.Log.Warn().Str("task", run.TurnID).Str("detail", codec.Unreached(err).Detail).Msg("a push notification was not delivered")
	}
	return ctx.Err() == nil
}

func (p *pushes) post(ctx context.Context, push sealedPush, task *a2a.Task) error {
	h := push.Config
	var payload any = a2a.StreamResponse{Event: task}
	if push.Legacy {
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
