package daemon_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"agentbridge/internal/config"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

// collect turns tracing on, and returns the way to the spans that have been exported.
func collect(t *testing.T) func() []*traces.Span {
	var (
		mu    sync.Mutex
		spans []*traces.Span
	)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var data traces.TracesData
		if body, _ := io.ReadAll(r.Body); proto.Unmarshal(body, &data) != nil {
			t.Errorf("not OTLP: %q", body)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, resource := range data.ResourceSpans {
			spans = append(spans, resource.ScopeSpans[0].Spans...)
		}
	}))
	t.Cleanup(collector.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	return func() []*traces.Span {
		mu.Lock()
		defer mu.Unlock()
		return spans
	}
}

// The call crosses two bridges, so each protocol has to carry the context both ways.
func TestATraceGoesThroughEveryProtocol(t *testing.T) {
	exported := collect(t)
	inner := start(t, func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
		emit(model.ToolStart{Call: model.ToolCallContext{ID: "c", Name: "look"}}, model.ToolResult{ID: "c", Output: model.JSON(`1`)},
			model.TextDelta{Text: "private words"}, model.End{Usage: []model.Usage{{Input: 3, Output: 5}}})
		return nil
	}, func(*config.Config) {})
	own := inner.url + "/agents/own"
	agents := map[string]config.Agent{
		"agui": {Target: "agui:" + own + "/agui"}, "aisdk": {Target: "aisdk:" + own + "/aisdk"}, "a2a": {Target: "a2a:" + own},
		"acp": {Target: "acp:ws" + strings.TrimPrefix(own, "http") + "/acp"},
		"mcp": {Target: "mcp:" + own + "/mcp#delegate_task", Argument: "task", Arguments: map[string]any{"agent_name": "own"}},
	}
	outer := start(t, echo, func(c *config.Config) { c.Agents = agents })
	traceOf := func(name string) string { return fmt.Sprintf("%032x", name) }
	for name := range agents {
		outer.expect(200, "private words", "POST", "/agents/"+name+"/agui", strings.ReplaceAll(message(name, "hi"), `"t"`, `"`+name+`"`),
			"Traceparent", "00-"+traceOf(name)+"-00000000000000aa-01")
	}
	outer.stop()
	inner.stop()

	for name := range agents {
		parent, all := "00000000000000aa", ""
		for _, want := range []string{"invoke_agent " + name, "invoke_agent own", "execute_tool look"} {
			found := false
			for _, span := range exported() {
				if !found && span.Name == want && hex.EncodeToString(span.TraceId) == traceOf(name) && hex.EncodeToString(span.ParentSpanId) == parent {
					found, parent, all = true, hex.EncodeToString(span.SpanId), all+span.String()
				}
			}
			if !found {
				t.Errorf("over %s there is no %q under %s", name, want, parent)
			}
		}
		if !strings.Contains(all, "gen_ai.usage.output_tokens") || strings.Contains(all, "private") {
			t.Errorf("over %s: %s", name, all)
		}
	}
}

func TestMetrics(t *testing.T) {
	s := start(t, func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		switch call.New[0].Text() {
		case "ask":
			emit(model.Asked{Ask: model.Ask{ID: "1", Kind: model.Approval}}, model.Asked{Ask: model.Ask{ID: "2", Kind: model.Approval}}, model.End{})
		case "wait":
			return echo(ctx, call, emit)
		}
		return nil
	}, func(*config.Config) {})
	s.expect(200, "RUN_ERROR", "POST", "/agents/own/agui", message("1", "cut"))
	s.expect(200, "", "POST", "/agents/own/agui", message("2", "ask"))
	_, _, stream := s.open("POST", "/agents/own/agui", strings.Replace(message("3", "wait"), `"t"`, `"u"`, 1))
	_, _ = stream.Read(make([]byte, 1))
	for _, want := range []string{
		`runs_total{agent="own",outcome="failed",protocol="agui"} 1`, `runs_total{agent="own",outcome="paused",protocol="agui"} 1`,
		`reports_total{agent="own",code="run_missing_terminal",kind="repair"} 1`, `first_event_seconds_count{agent="own"} 2`,
		`open_asks{agent="own"} 2`, "open_streams 1", "open_runs 1",
	} {
		wait.Until(t, want, func() bool {
			_, metrics := s.expect(200, "", "GET", "/metrics", "")
			return strings.Contains(metrics, "\nagentbridge_"+want+"\n")
		})
	}
}

func TestAReloadDropsNoRun(t *testing.T) {
	proceed := make(chan struct{})
	inner := start(t, func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if emit(model.TextDelta{Text: "begun "}); call.New[0].Text() == "wait" {
			<-proceed
		}
		emit(model.TextDelta{Text: "ended"}, model.End{})
		return nil
	}, func(*config.Config) {})
	// Closing this kind of agent would cut its connection.
	overACP := config.Agent{Target: "acp:ws" + strings.TrimPrefix(inner.url, "http") + "/agents/own/acp"}
	s := start(t, echo, func(c *config.Config) { c.Agents = map[string]config.Agent{"changed": overACP, "removed": overACP} })
	_, _, changed := s.open("POST", "/agents/changed/agui", message("1", "wait"))
	_, _, removed := s.open("POST", "/agents/removed/agui", message("1", "wait"))

	next := *s.daemon.Config()
	next.Agents = map[string]config.Agent{"changed": {Target: "demo:"}, "added": {Target: "dmeo:"}}
	if err := s.daemon.Reload(next); err == nil || !strings.Contains(err.Error(), `did you mean "demo"`) {
		t.Errorf("got %v", err)
	}
	s.expect(200, `"removed"`, "GET", "/admin/agents", "")
	next.Agents["added"], next.AllowOrigins, next.Retention = config.Agent{Target: "demo:"}, []config.Origin{"http://new.example"}, 1
	if err := s.daemon.Reload(next); err != nil {
		t.Fatal(err)
	}
	s.expect(200, "demo", "POST", "/agents/added/agui", message("1", "hi"), "Origin", "http://new.example")
	s.expect(404, "no agent", "POST", "/agents/removed/agui", message("2", "hi"))
	s.expect(200, "RUN_FINISHED", "POST", "/agents/own/agui", message("1", "hi"))

	close(proceed)
	for _, stream := range []io.Reader{changed, removed} {
		if reply, _ := io.ReadAll(stream); !strings.Contains(string(reply), "ended") || !strings.Contains(string(reply), "RUN_FINISHED") {
			t.Errorf("got %s", reply)
		}
	}
	s.expect(200, "demo", "POST", "/agents/changed/agui", message("2", "hi"))
	if s.stop(); !strings.Contains(s.log.String(), `"keys":["retention"]`) {
		t.Errorf("the log has %s", s.log)
	}
}
