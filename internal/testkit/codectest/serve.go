package codectest

import (
	"context"
	"iter"
	"net/http"
	"net/http/httptest"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/store"
	"agentbridge/internal/wire/nonblock"
	"agentbridge/model"
)

// Script is an agent made of one function, which sends its reply through emit.
type Script func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error

// Describe says nothing of the agent.
func (Script) Describe(context.Context) (model.Description, error) { return model.Description{}, nil }

// Run calls the function.
func (s Script) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		wanted := true
		err := s(ctx, call, func(events ...model.ChatEvent) {
			for _, event := range events {
				wanted = wanted && yield(event, nil)
			}
		})
		if err != nil && wanted {
			yield(nil, err)
		}
	}
}

// Serve runs a bridge with one codec's routes and one agent, "a" unless it has a
// name, until the test ends. It returns the address of the agent's routes.
func Serve(t testing.TB, c codec.Codec, agent bridge.Agent, configure ...func(*config.Config)) string {
	t.Helper()
	if agent.Name == "" {
		agent.Name = "a"
	}
	kept, err := store.Memory()
	if err != nil {
		t.Fatal(err)
	}
	b, err := bridge.New(bridge.Options{Store: kept, Agents: []bridge.Agent{agent}})
	if err != nil {
		t.Fatal(err)
	}
	server := &codec.Server{Bridge: b, Store: kept, Mux: http.NewServeMux(), Life: t.Context()}
	server.PushKey = func() (string, error) { return "a test's", nil }
	cfg := config.Default()
	for _, change := range configure {
		change(&cfg)
	}
	server.SetConfig(cfg)
	c.Mount(server)
	listening := httptest.NewUnstartedServer(server.Mux)
	listening.Listener, listening.Config.ConnContext = nonblock.Listen(listening.Listener), nonblock.ConnContext
	listening.Start()
	t.Cleanup(func() {
		if err := b.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
		listening.Close()
	})
	return listening.URL + "/agents/" + agent.Name
}

// Dial returns a codec's agent at an address.
func Dial(t testing.TB, c codec.Codec, address string) bridge.Agent {
	t.Helper()
	agent, err := c.Dial(codec.Target{Name: "a", Address: address, EventSize: frameLimit})
	if err != nil {
		t.Fatal(err)
	}
	return bridge.Agent{Agent: agent, Name: "a", Protocol: c.Kind}
}
