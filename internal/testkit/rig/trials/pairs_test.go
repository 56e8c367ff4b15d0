//go:build linux

package trials

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"agentbridge"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/testkit/rig"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

var kinds = []string{"agui", "aisdk", "a2a", "acp", "mcp"}

const token = " a token"

// startSource serves an agent that sends as many tokens as the message says.
func startSource(b *testing.B) (url string) {
	return publish(b, func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		n, err := strconv.Atoi(call.New[len(call.New)-1].Text())
		for range n {
			emit(model.TextDelta{Text: token})
		}
		emit(model.End{})
		return err
	})
}

// publish serves an agent in every protocol.
func publish(t testing.TB, agent codectest.Script) (url string) {
	handler := must(agentbridge.New(agentbridge.Options{Agents: map[string]model.Agent{"a": agent}}))
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		_ = handler.Shutdown(t.Context())
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL + "/agents/a"
}

// settingsFor is how to call the agent of a bridge at url in one protocol.
func settingsFor(kind, url string) config.Agent {
	switch kind {
	case "a2a":
		return config.Agent{Target: "a2a:" + url}
	case "acp":
		return config.Agent{Target: "acp:ws" + strings.TrimPrefix(url, "http") + "/acp"}
	case "mcp":
		return config.Agent{Target: "mcp:" + url + "/mcp#delegate_task", Argument: "task", Arguments: config.Schema{"agent_name": "a"}}
	default:
		return config.Agent{Target: kind + ":" + url + "/" + kind}
	}
}

func configFor(kind, url string) string {
	s := settingsFor(kind, url)
	return fmt.Sprintf("agents: {a: {target: %q, argument: %q, arguments: %s}}\n", s.Target, s.Argument, jsonx.Marshal(s.Arguments))
}

// connect returns the way to send a message in one protocol, and have the text of the reply.
func connect(t testing.TB, kind, url string) func(thread string, parts ...model.Part) string {
	cfg := config.Default()
	cfg.Agents = map[string]config.Agent{"a": settingsFor(kind, url)}
	agent := must(daemon.Dial(cfg, agentbridge.Codecs(), zerolog.Nop(), "a"))
	if closer, ok := agent.Agent.(io.Closer); ok {
		t.Cleanup(func() { _ = closer.Close() })
	}
	return func(thread string, parts ...model.Part) string {
		message := []model.Message{{ID: rand.Text(), Role: model.User, Parts: parts}}
		var log []model.ChatEvent
		normalizer := model.NewNormalizer(func(event model.ChatEvent) { log = append(log, event) }, nil)
		normalizer.Push(model.RunStart{})
		for event, err := range agent.Run(t.Context(), model.Call{
			Request: model.Request{ThreadID: thread, RunID: rand.Text()}, New: message, History: func() ([]model.Message, error) { return message, nil },
		}) {
			normalizer.Push(must(event, err))
		}
		reply := model.Transcript(log)
		if len(reply) != 1 {
			t.Fatalf("the reply is %.300s", codectest.Show(log))
		}
		return reply[0].Text()
	}
}

// newClient returns the way to have a reply of n tokens from [startSource], and to check it.
func newClient(b *testing.B, kind, url string) func(thread string, n int) {
	send := connect(b, kind, url)
	return func(thread string, n int) {
		if reply := send(thread, model.Text{Text: strconv.Itoa(n)}); reply != strings.Repeat(token, n) {
			b.Fatalf("the reply is %.300s", reply)
		}
	}
}

// cost returns the microseconds of CPU that f takes of a process, each of n times.
func cost(cpu func() time.Duration, n int, f func()) float64 {
	before := cpu()
	for range n {
		f()
	}
	return float64(cpu()-before) / 1e3 / float64(n)
}

// perEvent reports the cost of an event in a run of 2,000, and how much dearer it is in one of 20,000.
func perEvent(b *testing.B, cpu func() time.Duration, run func(thread string, n int)) {
	run(rand.Text(), 2000)
	usual, long := cost(cpu, 20, func() { run(rand.Text(), 2000) })/2000, cost(cpu, 2, func() { run(rand.Text(), 20000) })/20000
	report(b, map[string]float64{"µs/event": usual, "growth": long / usual})
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// report takes the place of the time, which for these benchmarks is mostly that of other processes.
func report(b *testing.B, figures map[string]float64) {
	for unit, figure := range figures {
		b.ReportMetric(figure, unit)
	}
	b.ReportMetric(0, "ns/op")
}

func BenchmarkPairs(b *testing.B) {
	source := startSource(b)
	for _, client := range kinds {
		for _, agent := range kinds {
			b.Run(fmt.Sprint(client, "-to-", agent), func(b *testing.B) {
				d := rig.Start(b, configFor(agent, source))
				perEvent(b, d.CPU, newClient(b, client, d.URL+"/agents/a"))
			})
		}
	}
	b.Run("aisdk-to-acp-stdio", func(b *testing.B) {
		d := rig.Start(b, fmt.Sprintf("agents: {a: 'acp:%s stdio --as acp --store memory --agent a=agui:%s/agui'}", rig.Binary(), source))
		perEvent(b, d.CPU, newClient(b, "aisdk", d.URL+"/agents/a"))
	})
	for _, kind := range kinds[2:] {
		b.Run(kind+"-sdk-alone", func(b *testing.B) {
			url, process := startRelay(b, kind, source)
			perEvent(b, func() time.Duration { return rig.CPU(b, process) }, newClient(b, kind, url))
		})
	}
}
