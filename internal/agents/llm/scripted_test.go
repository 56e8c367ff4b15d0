package llm_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"

	"agentbridge"
	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A dialect has replies in one provider's published format, one event to a line.
type dialect struct {
	kind, path, variable string
	// calls thinks "Hm.", and calls weather for Oslo and for Rome. answer says "Cold.", for 7 and 3 tokens.
	calls, answer string
	// ending is the word in answer for a whole reply, and short has those for others.
	ending string
	short  map[model.ErrorKind]string
	// failure is an error that says "busy".
	failure string
	// back is what the request after calls must hold.
	back []string
}

var dialects = []dialect{{
	kind: "openai", path: "/chat/completions", variable: "OPENAI_API_KEY",
	calls: `{"choices":[{"index":0,"delta":{"role":"assistant","reasoning_content":"Hm."}}]}
{"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"a","type":"function","function":{"name":"weather","arguments":"{\"city\":"}},{"index":1,"id":"b","type":"function","function":{"name":"weather","arguments":"{\"city\":\"Rome\"}"}}]}}]}
{"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"\"Oslo\"}"}}]},"finish_reason":"tool_calls"}]}`,
	answer: `{"choices":[{"index":0,"delta":{"content":"Cold."}}]}
{"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}
{"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":3,"total_tokens":10}}`,
	ending: `"stop"`, short: map[model.ErrorKind]string{model.Truncated: `"length"`, model.Refused: `"content_filter"`},
	failure: `{"error":{"message":"busy","type":"server_error"}}`,
	back:    []string{`"reasoning_content":"Hm."`, `"tool_call_id":"b"`, `data:image/png;base64,cGl4`},
}, {
	kind: "openai-responses", path: "/responses", variable: "OPENAI_API_KEY",
	calls: `{"type":"response.reasoning_summary_text.delta","item_id":"rs_1","delta":"Hm."}
{"type":"response.output_item.done","item":{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"Hm."}],"encrypted_content":"c2ln"}}
{"type":"response.output_item.done","item":{"type":"function_call","call_id":"a","name":"weather","arguments":"{\"city\":\"Oslo\"}"}}
{"type":"response.output_item.done","item":{"type":"function_call","call_id":"b","name":"weather","arguments":"{\"city\":\"Rome\"}"}}
{"type":"response.completed","response":{"status":"completed"}}`,
	answer: `{"type":"response.output_text.delta","item_id":"msg_1","delta":"Cold."}
{"type":"response.completed","response":{"usage":{"input_tokens":7,"output_tokens":3,"total_tokens":10}}}`,
	ending: `completed","response":{`, short: map[model.ErrorKind]string{
		model.Truncated: `incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"},`,
		model.Refused:   `incomplete","response":{"incomplete_details":{"reason":"content_filter"},`,
	},
	failure: `{"type":"error","code":"server_error","message":"busy"}`,
	back:    []string{`"encrypted_content":"c2ln"`, `"function_call_output"`, `data:image/png;base64,cGl4`},
}, {
	kind: "anthropic", path: "/v1/messages", variable: "ANTHROPIC_API_KEY",
	calls: `{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}
{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Hm."}}
{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"c2ln"}}
{"type":"content_block_stop","index":0}
{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"weather","input":{}}}
{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"city\":\"Oslo\"}"}}
{"type":"content_block_stop","index":1}
{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"b","name":"weather","input":{}}}
{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{\"city\":\"Rome\"}"}}
{"type":"content_block_stop","index":2}
{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":9}}
{"type":"message_stop"}`,
	answer: `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Cold."}}
{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":7,"output_tokens":3}}
{"type":"message_stop"}`,
	ending: "end_turn", short: map[model.ErrorKind]string{model.Truncated: "max_tokens", model.Refused: "refusal"},
	failure: `{"type":"error","error":{"type":"overloaded_error","message":"busy"}}`,
	back:    []string{`"signature":"c2ln"`, `"thinking":"Hm."`, `"tool_use_id":"b"`, `"data":"cGl4"`},
}, {
	kind: "gemini", path: "/v1/models/m:streamGenerateContent", variable: "GEMINI_API_KEY",
	calls: `{"candidates":[{"content":{"role":"model","parts":[{"text":"Hm.","thought":true}]}}]}
{"candidates":[{"content":{"role":"model","parts":[{"functionCall":{"name":"weather","args":{"city":"Oslo"}},"thoughtSignature":"c2ln"},{"functionCall":{"name":"weather","args":{"city":"Rome"}}}]},"finishReason":"STOP"}]}`,
	answer: `{"candidates":[{"content":{"role":"model","parts":[{"text":"Cold."}]}}]}
{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":7,"candidatesTokenCount":3,"totalTokenCount":10}}`,
	ending: "STOP", short: map[model.ErrorKind]string{model.Truncated: "MAX_TOKENS", model.Refused: "SAFETY", model.BadReply: "MALFORMED_FUNCTION_CALL"},
	failure: `{"error":{"code":503,"message":"busy","status":"UNAVAILABLE"}}`,
	back:    []string{`"thoughtSignature":"c2ln"`, `"functionResponse"`, `"data":"cGl4"`},
}, {
	kind: "ollama", path: "/api/chat", variable: "OLLAMA_API_KEY",
	calls: `{"message":{"role":"assistant","content":"","thinking":"Hm."},"done":false}
{"message":{"role":"assistant","content":"","tool_calls":[{"function":{"name":"weather","arguments":{"city":"Oslo"}}},{"function":{"name":"weather","arguments":{"city":"Rome"}}}]},"done":true,"done_reason":"stop"}`,
	answer: `{"message":{"role":"assistant","content":"Cold."},"done":false}
{"message":{"role":"assistant","content":""},"done":true,"done_reason":"stop","prompt_eval_count":7,"eval_count":3}`,
	ending: `"stop"`, short: map[model.ErrorKind]string{model.Truncated: `"length"`},
	failure: `{"error":"busy"}`,
	back:    []string{`"thinking":"Hm."`, `"tool_name":"weather"`, `"images":["cGl4"]`},
}}

// A script is a provider that gives its replies in order. "429" stands for a rate limit.
type script struct {
	target   string
	mu       sync.Mutex
	replies  []string
	requests []string
}

func (d dialect) serve(t *testing.T, replies ...string) *script {
	s := &script{replies: replies}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.requests = append(s.requests, fmt.Sprint(r.Header, string(body))); r.URL.Path != d.path || len(s.requests) > len(s.replies) {
			t.Errorf("request %d, to %s, was not expected", len(s.requests), r.URL.Path)
			http.NotFound(w, r)
			return
		}
		reply := s.replies[len(s.requests)-1]
		if reply == "429" {
			w.Header().Set("Retry-After", "0")
			http.Error(w, d.failure, http.StatusTooManyRequests)
			return
		}
		d.reply(w, reply)
	}))
	t.Cleanup(server.Close)
	s.target = d.kind + ":" + server.URL + "#m"
	return s
}

// reply streams events, one to a line. A reply that begins with a status is an HTTP error with the rest as its body.
func (d dialect) reply(w http.ResponseWriter, reply string) {
	first, rest, _ := strings.Cut(reply, " ")
	if status, err := strconv.Atoi(first); err == nil {
		http.Error(w, rest, status)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for line := range strings.SplitSeq(reply, "\n") {
		if name := jsonx.Parse([]byte(line)).String("type"); name != "" {
			_, _ = fmt.Fprintf(w, "event: %s\n", name)
		}
		if d.kind != "ollama" {
			line = "data: " + line + "\n"
		}
		_, _ = fmt.Fprintln(w, line)
	}
}

func (s *script) expect(t *testing.T, n int, wanted ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if n >= len(s.requests) {
		t.Fatalf("there were only %d requests", len(s.requests))
	}
	for _, want := range wanted {
		if !strings.Contains(s.requests[n], want) {
			t.Errorf("request %d lacks %s:\n%s", n, want, s.requests[n])
		}
	}
}

// calling is a reply of Chat Completions with a call for each pair of name and input.
func calling(pairs ...string) (reply string) {
	for i := 0; i < len(pairs); i += 2 {
		reply += fmt.Sprintf(`{"choices":[{"delta":{"tool_calls":[{"index":%d,"id":"c%[1]d","function":{"name":%q,"arguments":%q}}]}}]}`+"\n", i, pairs[i], pairs[i+1])
	}
	return reply + `{"choices":[{"delta":{},"finish_reason":"tool_calls"}]}`
}

type agents = map[string]config.Agent

// start keeps threads in data, or in memory if that is empty.
func start(t *testing.T, data string, configured agents, own map[string]model.Agent, log io.Writer) (d *daemon.Daemon, stop func()) {
	t.Helper()
	cfg := config.Default()
	if cfg.Agents, cfg.Data, cfg.Logins = configured, config.Path(data), config.Path(t.TempDir()); data == "" {
		cfg.Store = config.InMemory
	}
	d, err := daemon.New(cfg, agentbridge.Codecs(), zerolog.New(log).Level(zerolog.WarnLevel), own)
	if err != nil {
		t.Fatal(err)
	}
	stop = sync.OnceFunc(func() { _ = d.Shutdown(t.Context()) })
	t.Cleanup(stop)
	return d, stop
}

func saying(text string, more ...model.Part) bridge.Request {
	return bridge.Request{Messages: []model.Message{{Role: model.User, Parts: append([]model.Part{model.Text{Text: text}}, more...)}}}
}

// send runs a request of the agent a, by default in the thread t, and returns the run's events.
func send(t *testing.T, d *daemon.Daemon, req bridge.Request) (events []model.ChatEvent, end model.End) {
	t.Helper()
	req.Agent, req.ThreadID = "a", cmp.Or(req.ThreadID, "t")
	run, err := d.Bridge.Start(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	_, from := run.Log()
	for event := range run.Events(t.Context(), from) {
		events = append(events, event)
	}
	return events, events[len(events)-1].(model.End)
}

func all[E model.ChatEvent](events []model.ChatEvent) (found []E) {
	for _, event := range events {
		if e, ok := event.(E); ok {
			found = append(found, e)
		}
	}
	return found
}

func textOf(events []model.ChatEvent) (text string) {
	for _, delta := range all[model.TextDelta](events) {
		text += delta.Text
	}
	return text
}
