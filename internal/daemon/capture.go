package daemon

import (
	"context"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"agentbridge/bridge"
	"agentbridge/internal/agents/demo"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/connect/child"
	"agentbridge/internal/wire/capture"
	"agentbridge/model"
)

type reply = iter.Seq2[model.ChatEvent, error]

// capture makes the recorder the bridge's witness. Of an agent with no wire to tap, it records the events.
func (d *Daemon) capture(hooks *bridge.Hooks) {
	d.recorder = capture.New(func(name string) capture.Secrets { return secrets(d.Config(), name) })
	hooks.Witness = d.recorder
	around := hooks.Call
	hooks.Call = func(ctx context.Context, agent bridge.Agent, call model.Call, run func(context.Context) reply) reply {
		if agent.Protocol == "" || agent.Protocol == demo.Codec.Kind {
			run = tapEvents(run)
		}
		if around == nil {
			return run(ctx)
		}
		return around(ctx, agent, call, run)
	}
}

func tapEvents(run func(context.Context) reply) func(context.Context) reply {
	return func(ctx context.Context) reply {
		return func(yield func(model.ChatEvent, error) bool) {
			tap := capture.From(ctx)
			for event, err := range run(ctx) {
				if tap.Event(event); !yield(event, err) {
					return
				}
			}
		}
	}
}

// secrets returns those of the config that an agent could repeat.
func secrets(cfg *config.Config, name string) capture.Secrets {
	agent := cfg.Agents[name]
	secrets := capture.Secrets{Headers: agent.ForwardHeaders}
	for _, variable := range cfg.Secrets {
		secrets.Add(os.Getenv(variable))
	}
	add := func(address string, headers, env map[string]string) {
		if u, err := url.Parse(address); err == nil {
			secrets.AddURL(u)
		}
		if command, err := child.Parse(address); err == nil { // it may begin with KEY=VALUE
			secrets.Add(slices.Collect(maps.Values(command.Env))...)
		}
		secrets.Add(slices.Collect(maps.Values(headers))...)
		secrets.Add(slices.Collect(maps.Values(env))...)
	}
	_, address, _ := strings.Cut(agent.Target, ":")
	add(address, agent.Headers, agent.Env)
	for _, server := range agent.MCPServers {
		add(string(server.URL), server.Headers, server.Env)
	}
	return secrets
}

func (d *Daemon) showRuns(r *http.Request) (any, error) {
	if _, err := d.Agent(r); err != nil {
		return nil, err
	}
	return map[string]any{"capture": d.recorder != nil, "runs": d.capturedRuns(r)}, nil
}

// A recording is one side of a run, as a file that `translate --from KIND` reads.
type recording struct {
	Kind   string `json:"kind"`
	Stream string `json:"stream"`
}

// showRecording gives the agent's reply, or the client's where translate does not read the agent's kind.
func (d *Daemon) showRecording(r *http.Request) (any, error) {
	agent, err := d.Agent(r)
	if err != nil {
		return nil, err
	}
	runs := d.capturedRuns(r)
	i := slices.IndexFunc(runs, func(run capture.Run) bool { return run.ID == r.PathValue("run") })
	if i < 0 {
		return nil, model.Errorf(model.NotFound, "no frames of the run %q are kept", r.PathValue("run"))
	}
	kind, reply := agent.Protocol, runs[i].AgentsReply
	if !slices.ContainsFunc(d.codecs, func(c codec.Codec) bool { return c.Kind == kind && c.Read != nil }) {
		kind, reply = runs[i].Client, runs[i].ClientsReply
	}
	stream, err := reply()
	if err != nil {
		return nil, model.Errorf(model.Conflict, "%v", err)
	}
	return recording{kind, stream}, nil
}

func (d *Daemon) capturedRuns(r *http.Request) []capture.Run {
	if d.recorder == nil {
		return nil
	}
	return d.recorder.Runs(codec.Key(r, r.PathValue("thread")))
}
