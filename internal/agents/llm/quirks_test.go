package llm_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

var responses, claude, gemini, ollama = dialects[1], dialects[2], dialects[3], dialects[4]

// The model's name does not tell, so each quirk costs one refusal.
func TestAQuirkIsLearnedOnce(t *testing.T) {
	has := func(text string) func(string) bool {
		return func(request string) bool { return strings.Contains(request, text) }
	}
	silent := chat
	silent.calls = calling("weather", "{}")
	for _, c := range []struct {
		dialect
		name, refusal string
		refuses       func(request string) bool
	}{
		{silent, "m", "The `reasoning_content` in the thinking mode must be passed back to the API.", func(request string) bool {
			return strings.Count(request, `"assistant"`) > strings.Count(request, `"reasoning_content"`)
		}},
		{chat, "m", "property 'reasoning_content' is unsupported", has("reasoning_content")},
		{chat, "m", "Unrecognized request argument supplied: stream_options", has("stream_options")},
		{chat, "m", `{"type":"extra_forbidden","loc":["body","max_completion_tokens"]}`, has("max_completion_tokens")},
		{chat, "m", "Tool call id was a but must be a-z, A-Z, 0-9, with a length of 9.", has(`"id":"a"`)},
		{responses, "m", "Encrypted content is not supported with this model.", has("encrypted_content")},
		{claude, "m", "cache_control: Extra inputs are not permitted", has("cache_control")},
		{claude, "m", "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens", has("32000")},
		{claude, "claude-opus-5-5", "thinking.adaptive.block_binding: Extra inputs are not permitted", has("block_binding")},
	} {
		t.Run(c.refusal, func(t *testing.T) {
			refusals := 0
			j := c.judge(t, c.name, func(request string) string {
				switch {
				case c.refuses(request):
					refusals++
					return refusing(400, c.refusal)
				case strings.Contains(request, "minus five"):
					return c.answer
				default:
					return c.calls
				}
			})
			agent := config.Agent{Target: j.target}
			if c.kind == chat.kind {
				agent.MaxTokens = 100
			}
			d, req := startOne(t, agent), saying("Weather?")
			req.Tools = weather
			_, end := send(t, d, req)
			send(t, d, answering(end.Asks))
			succeed(t, d, "More")
			holds(t, j.last(), "minus five")
			if reports := d.Bridge.Reports("a"); refusals != 1 || len(reports) > 0 {
				t.Errorf("%d refusals, and the reports %v", refusals, reports)
			}
		})
	}
}

func TestSettingsGoWhereTheProviderReadsThem(t *testing.T) {
	type options = config.Schema
	thinking := options{"thinking": options{"type": "enabled", "budget_tokens": 4000}}
	for _, c := range []struct {
		dialect
		name     string
		settings config.ModelBacked
		want     []string
	}{
		{ollama, "m", config.ModelBacked{MaxTokens: 9, Options: options{"temperature": 0, "think": false, "options": options{"num_ctx": 8192}}},
			[]string{`"options":{"num_ctx":8192,"num_predict":9,"temperature":0}`, `"think":false`}},
		{gemini, "m", config.ModelBacked{MaxTokens: 9, Options: options{"temperature": 0, "generationConfig": options{"topK": 2}}},
			[]string{`"generationConfig":{"maxOutputTokens":9,"temperature":0,"topK":2}`}},
		{chat, "deepseek-v4-pro", config.ModelBacked{MaxTokens: 9}, []string{`"max_tokens":9`}},
		{responses, "gpt-4.1", config.ModelBacked{}, []string{"!include"}},
		{claude, "claude-haiku-4-5", config.ModelBacked{}, []string{`"max_tokens":64000`}},
		{claude, "claude-opus-4-20250514", config.ModelBacked{}, []string{`"max_tokens":32000`}},
		{claude, "claude-3-5-haiku-latest", config.ModelBacked{}, []string{`"max_tokens":8192`}},
		{claude, "m", config.ModelBacked{MaxTokens: 1000, Options: thinking}, []string{`"max_tokens":5000`}},
	} {
		j := c.judge(t, c.name, func(string) string { return c.answer })
		succeed(t, startOne(t, config.Agent{Target: j.target, ModelBacked: c.settings}), "Hi")
		holds(t, j.last(), c.want...)
	}
}

func TestTheConfiguredBetasAreKept(t *testing.T) {
	s := claude.serve(t, claude.calls, claude.answer)
	d, req := startOne(t, config.Agent{Target: s.target, Model: "claude-fable-5-1", Headers: map[string]string{"anthropic-beta": "mine"}}), saying("Weather?")
	req.Tools = weather
	_, end := send(t, d, req)
	send(t, d, answering(end.Asks))
	s.expect(t, 0, "Anthropic-Beta:[mine]")
	s.expect(t, 1, "Anthropic-Beta:[mine,thinking-binding-controls-2026-08-01]", "drop_block")
}

func TestErrorsNameTheirCause(t *testing.T) {
	for refusal, want := range map[string]string{
		`400 {"error":{"message":"Provider returned error","metadata":{"provider_name":"Acme","raw":"{\"error\":{\"message\":\"Too warm.\"}}"}}}`: "Acme: Too warm.",
		`{"error":{"message":"Provider returned error","metadata":{"raw":"Too warm."}}}`:                                                          "Too warm.",
		refusing(400, "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions."):                              "openai-responses:m",
	} {
		holds(t, fail(t, startOne(t, config.Agent{Target: chat.serve(t, refusal).target}), "Hi").Error(), want, "!left out")
	}
}

func TestToolsWithNamesThatCollideAreToldApart(t *testing.T) {
	j := chat.judge(t, "m", func(request string) string {
		var pairs []string
		for _, tool := range jsonx.Parse([]byte(request)).Objects("tools") {
			pairs = append(pairs, tool.Object("function").String("name"), "{}")
		}
		return calling(pairs...)
	})
	req := saying("Hi")
	req.Tools = []model.Tool{{Name: "a.b"}, {Name: "a_b"}, {Name: "a/b"}, {Name: "1st"}, {Name: strings.Repeat("é", 70)}}
	_, end := send(t, startOne(t, config.Agent{Target: j.target}), req)
	if len(end.Asks) != len(req.Tools) {
		t.Fatalf("ended with %+v, %v", end, end.Err)
	}
	for i, ask := range end.Asks {
		if ask.Call.Name != req.Tools[i].Name {
			t.Errorf("%s was called as %s", req.Tools[i].Name, ask.Call.Name)
		}
	}
	holds(t, j.last(), `"a_b"`, `"_1st"`, "!a.b", "!a/b", "!é")
}

func TestGeminiGetsItsImagesBack(t *testing.T) {
	const drawn = `{"candidates":[{"content":{"parts":[{"inlineData":{"mimeType":"image/png","data":"cGl4"},"thoughtSignature":"c2ln"}]},"finishReason":"STOP"}]}`
	s := gemini.serve(t, drawn, gemini.answer)
	d := startOne(t, config.Agent{Target: s.target})
	succeed(t, d, "Draw")
	succeed(t, d, "Bluer")
	s.expect(t, 1, `{"parts":[{"inlineData":{"data":"cGl4","mimeType":"image/png"},"thoughtSignature":"c2ln"}],"role":"model"}`)
}

// The credentials are a file whose tokens come from this test's server. Google's library looks
// no further once that variable is set, and its metadata address is this server too.
func TestVertexSignsInWithAServiceAccount(t *testing.T) {
	var tokens atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path + " " + r.Header.Get("Authorization") {
		case "/token ":
			tokens.Add(1)
			_, _ = io.WriteString(w, `{"access_token":"granted","token_type":"Bearer","expires_in":3600}`)
		case "/v1beta1/projects/p/locations/europe-west4/publishers/google/models/m:streamGenerateContent Bearer granted":
			gemini.reply(w, gemini.answer)
		default:
			t.Errorf("a request to %s was not expected", r.URL)
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	account := jsonx.Marshal(map[string]string{
		"type": "service_account", "client_email": "bridge@example.com", "token_uri": server.URL + "/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	folder := t.TempDir()
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(folder, "account.json"))
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	t.Setenv("GOOGLE_CLOUD_PROJECT", "p")
	t.Setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")

	d := startOne(t, config.Agent{Target: "vertex:" + server.URL + "#m"})
	holds(t, fail(t, d, "Hi").Error(), "GOOGLE_APPLICATION_CREDENTIALS")
	write(t, folder, map[string]string{"account.json": string(account)})
	if said := succeed(t, d, "Hi") + succeed(t, d, "More"); said != "Cold.Cold." || tokens.Load() != 1 {
		t.Errorf("said %q with %d tokens", said, tokens.Load())
	}
}
