// Package isolate gives each principal, or each thread, an agent of its own, of any kind that
// starts a process. It is no sandbox: the agent's command may be one.
package isolate

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/model"
)

var isURL = regexp.MustCompile(`^(https?|wss?)://`)

// Dial is kind.Dial for a target that may have the setting isolate.
func Dial(kind codec.Codec, target codec.Target) (model.Agent, error) {
	settings := target.Settings
	if settings.Isolate == "" {
		if mentions(settings, principalMark) || mentions(settings, threadMark) {
			target.Log.Warn().Msgf("%s: %s and %s are filled in only with the key isolate", settings.Where, principalMark, threadMark)
		}
		return kind.Dial(target)
	}
	switch mark := "{" + string(settings.Isolate) + "}"; {
	case !slices.Contains(kind.Keys, "idle_timeout"):
		return nil, fmt.Errorf("isolate: an agent of the kind %s has no process that the bridge starts", kind.Kind)
	case slices.Contains(kind.Keys, "env") && isURL.MatchString(target.Address) && !strings.Contains(target.Address, mark):
		return nil, fmt.Errorf("isolate: everyone would reach the same server; make the target a command, or put %s in its URL", mark)
	case settings.Isolate == config.ByPrincipal && mentions(settings, threadMark):
		return nil, fmt.Errorf("%s needs isolate: thread, since a principal's threads share their process", threadMark)
	}
	sample, err := kind.Dial(owner{}.fill(target))
	if err != nil {
		return nil, err
	}
	a := &agent{sample: sample, pool: &pool{target: target, dial: kind.Dial, members: map[owner]*member{}, leaving: map[owner]*member{}}}
	switch sample.(type) {
	case model.Detachable, codec.Delegator:
		return nil, errors.New("isolate cannot go with subagents; set it on those instead")
	case model.SessionAgent:
		return withSessions{a}, nil
	case model.Viewable:
		return withViews{a}, nil
	default:
		return a, nil
	}
}

type agent struct {
	*pool
	// sample has shown that the settings are good. It never starts a process.
	sample model.Agent
}

func (a *agent) ownerOf(call model.Call) owner {
	if a.target.Settings.Isolate == config.ByThread {
		return owner{call.Principal, call.ThreadID}
	}
	return owner{principal: call.Principal}
}

// with calls an owner's agent.
func with[T any](a *agent, o owner, use func(model.Agent) (T, error)) (none T, err error) {
	m, err := a.acquire(o)
	if err != nil {
		return none, err
	}
	defer a.release(m)
	return use(m.Agent)
}

// anyOf is the owner for a request of a principal that concerns no thread.
func (a *agent) anyOf(principal string) owner {
	o, _ := a.nearest(owner{principal: principal})
	return o
}

// Run keeps its place in the pool while the agent waits for an answer.
func (a *agent) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		m, err := a.acquire(a.ownerOf(call))
		if err != nil {
			yield(nil, err)
			return
		}
		defer a.release(m)
		m.Run(ctx, codec.TakeCall(&call))(yield)
	}
}

// Describe takes no place in the pool if the kind can answer without a process.
func (a *agent) Describe(ctx context.Context) (model.Description, error) {
	o, exists := a.nearest(owner{principal: codec.Principal(ctx)})
	if _, quiet := a.sample.(codec.ModelLister); quiet && !exists {
		return a.sample.Describe(ctx)
	}
	return with(a, o, func(inner model.Agent) (model.Description, error) { return inner.Describe(ctx) })
}

// Models implements [codec.ModelLister].
func (a *agent) Models(ctx context.Context) ([]string, error) {
	return with(a, a.anyOf(codec.Principal(ctx)), func(inner model.Agent) ([]string, error) {
		return codec.Models(ctx, bridge.Agent{Agent: inner})
	})
}

// Running implements [codec.Supervised].
func (a *agent) Running() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, m := range a.members {
		if supervised, ok := m.Agent.(codec.Supervised); !ok || supervised.Running() {
			return true
		}
	}
	return false
}

// Health reports only what holds for every owner, such as a program that is missing.
func (a *agent) Health() error {
	command, err := a.target.Command(a.target.Address)
	if _, supervised := a.sample.(codec.Supervised); !supervised || err != nil || isURL.MatchString(a.target.Address) {
		return nil
	}
	program := command.Args[0]
	dependsOnOwner := strings.Contains(program+command.Env["PATH"], "{") || !filepath.IsAbs(program) && filepath.Base(program) != program
	if dependsOnOwner {
		return nil
	}
	return command.Check()
}

type withViews struct{ *agent }

func (a withViews) Side(ctx context.Context, call model.SideCall) (model.JSON, error) {
	return with(a.agent, a.anyOf(codec.Principal(ctx)), func(inner model.Agent) (model.JSON, error) {
		return inner.(model.Viewable).Side(ctx, call)
	})
}

type withSessions struct{ *agent }

// Session does not start a thread's process just to look: any other of the principal's says what a new session would be.
func (a withSessions) Session(ctx context.Context, call model.Call) (model.Session, error) {
	o := a.ownerOf(call)
	if near, _ := a.nearest(o); near != o && (call.Peer == nil || call.ThreadID == "") {
		o, call.ThreadID, call.Checkpoint, call.Thread = near, "", nil, nil
	}
	return with(a.agent, o, func(inner model.Agent) (model.Session, error) { return inner.(model.SessionAgent).Session(ctx, call) })
}

// Fork leaves a thread that gets its own process with the transcript, since the session is in another.
func (a withSessions) Fork(ctx context.Context, call model.Call) (checkpoint model.JSON, err error) {
	if a.target.Settings.Isolate == config.ByThread {
		return checkpoint, nil
	}
	return with(a.agent, a.ownerOf(call), func(inner model.Agent) (model.JSON, error) { return inner.(model.SessionAgent).Fork(ctx, call) })
}

func (a withSessions) Forget(ctx context.Context, call model.Call) error {
	o := a.ownerOf(call)
	if a.target.Settings.Isolate == config.ByThread {
		defer a.dismiss(o)
	}
	if call.Checkpoint == nil && call.Replaced == nil {
		return nil
	}
	_, err := with(a.agent, o, func(inner model.Agent) (none struct{}, err error) {
		return none, inner.(model.SessionAgent).Forget(ctx, call)
	})
	return err
}

func (a withSessions) Relay(ctx context.Context, call model.Call, message model.PeerMessage) (model.JSON, error) {
	o := a.ownerOf(call)
	if call.ThreadID == "" {
		o = a.anyOf(call.Principal)
	}
	return with(a.agent, o, func(inner model.Agent) (model.JSON, error) {
		return inner.(model.SessionAgent).Relay(ctx, call, message)
	})
}
