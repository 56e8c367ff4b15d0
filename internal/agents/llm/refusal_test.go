package llm_test

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"agentbridge"
	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/model"
)

var picture = model.File{MediaType: "image/png", Base64: "cGl4"}

func TestARefusedTurnIsLeftOut(t *testing.T) {
	for _, p := range dialects {
		refusals := map[string]string{"a known error": refusing(400, "Your prompt was flagged."), "an unknown error": refusing(400, "No."), "a 403": refusing(403, "Your input was flagged.")}
		if word := p.short[model.Refused]; word != "" {
			refusals["a filtered reply"] = strings.Replace(p.answer, p.ending, word, 1)
		}
		for name, refusal := range refusals {
			t.Run(p.kind+"/"+name, func(t *testing.T) {
				j := p.judge(t, "m", func(request string) string {
					if strings.Contains(request, "poison") {
						return refusal
					}
					return p.answer
				})
				data, configured := t.TempDir(), agents{"a": {Target: j.target}}
				d, stop := start(t, data, configured, nil, io.Discard)
				succeed(t, d, "first")
				_ = fail(t, d, "poison")
				succeed(t, d, "second")
				reported(t, d, "turn_refused")
				stop()

				d, _ = start(t, data, configured, nil, io.Discard)
				j.take()
				succeed(t, d, "third")
				holds(t, strings.Join(j.take(), "\n"), "first", "second", "third", "!poison")
			})
		}
	}
}

func TestAnErrorOfTheAccountCostsTheThreadNothing(t *testing.T) {
	for _, message := range []string{"Your credit balance is too low.", "No."} {
		s := chat.serve(t, chat.answer, refusing(400, message), chat.answer)
		d := startOne(t, config.Agent{Target: s.target})
		succeed(t, d, "first")
		_ = fail(t, d, "second")
		succeed(t, d, "third")
		s.expect(t, 2, `second\n\nthird`)
	}
}

func TestWhatWasOnceTakenMayBeRefusedLater(t *testing.T) {
	banned := "nothing"
	j := chat.judge(t, "m", func(request string) string {
		if strings.Contains(request, banned) {
			return refusing(400, "The image or the text goes against our usage policies.")
		}
		return chat.answer
	})
	d := startOne(t, config.Agent{Target: j.target})
	succeed(t, d, "first", picture)
	succeed(t, d, "second")
	succeed(t, d, "third")

	banned = picture.Base64
	succeed(t, d, "fourth")
	holds(t, j.last(), "first", "cannot be shown")

	banned = "third"
	_ = fail(t, d, "fifth")
	succeed(t, d, "sixth")
	holds(t, j.last(), "first", "second", "sixth")
}

func TestARefusedResultIsWithheldAndTheTurnGoesOn(t *testing.T) {
	for banned, want := range map[string][]string{picture.Base64: {"minus five", "cannot be shown"}, "minus five": {"refused the results"}} {
		j := chat.judge(t, "m", func(request string) string {
			switch {
			case strings.Contains(request, banned):
				return refusing(400, "No.")
			case strings.Contains(request, "tool_call_id"):
				return chat.answer
			default:
				return calling("weather", "{}")
			}
		})
		d, req := startOne(t, config.Agent{Target: j.target}), saying("Weather?")
		req.Tools = weather
		_, end := send(t, d, req)
		req = answering(end.Asks)
		req.Answers[0].Files = []model.File{picture}
		if _, end = send(t, d, req); end.Outcome != model.Finished {
			t.Fatal(end.Err)
		}
		j.take()
		succeed(t, d, "More")
		holds(t, strings.Join(j.take(), "\n"), append(want, "!"+banned)...)
		reported(t, d, "content_refused")
	}
}

func TestAnEditOfARefusedMessageIsSent(t *testing.T) {
	s := chat.serve(t, chat.answer, refusing(400, "It was flagged."), chat.answer, chat.answer)
	d := startOne(t, config.Agent{Target: s.target})
	whole := func(texts ...string) (req bridge.Request) {
		for i, text := range texts {
			req.Messages = append(req.Messages, model.Message{ID: string(rune('a' + i)), Role: model.User, Parts: []model.Part{model.Text{Text: text}}})
		}
		req.Whole = true
		return req
	}
	send(t, d, whole("first"))
	send(t, d, whole("first", "poison"))
	send(t, d, whole("first", "mended"))
	succeed(t, d, "third")
	s.expect(t, 3, "first", "mended", "third")
}

func TestStaleReasoningIsLeftOut(t *testing.T) {
	for _, p := range dialects[1:4] {
		t.Run(p.kind, func(t *testing.T) {
			j := p.judge(t, "m", func(request string) string {
				switch {
				case strings.Contains(request, "c2ln"):
					return refusing(400, "Invalid `signature` in `thinking` block.")
				case strings.Contains(request, "minus five"):
					return p.answer
				default:
					return p.calls
				}
			})
			d, req := startOne(t, config.Agent{Target: j.target}), saying("Weather?")
			req.Tools = weather
			_, end := send(t, d, req)
			if _, end = send(t, d, answering(end.Asks)); end.Outcome != model.Finished {
				t.Fatal(end.Err)
			}
			j.take()
			succeed(t, d, "More")
			holds(t, strings.Join(j.take(), "\n"), "minus five", "!c2ln")
			reported(t, d, "reasoning_dropped")
		})
	}
}

func TestAToolThatTheProviderRefusesIsLeftOut(t *testing.T) {
	for _, place := range []string{"tools.1.custom.input_schema", "tools[1].function.parameters", "tools[0].function_declarations[1].parameters"} {
		j := chat.judge(t, "m", func(request string) string {
			if strings.Contains(request, "odd") {
				return refusing(400, place+" is invalid")
			}
			return chat.answer
		})
		d, req := startOne(t, config.Agent{Target: j.target}), saying("Hi")
		req.Tools = []model.Tool{weather[0], {Name: "odd"}}
		if _, end := send(t, d, req); end.Err != nil {
			t.Fatal(end.Err)
		}
		holds(t, j.last(), "weather")
		reported(t, d, "tool_refused")
	}
}

func TestBadArgumentsGoBackToTheModel(t *testing.T) {
	s := chat.serve(t, calling("weather", `{"city":`, "weather", `[1]`), chat.answer)
	d, req := startOne(t, config.Agent{Target: s.target}), saying("Weather?")
	req.Tools = weather
	if _, end := send(t, d, req); end.Outcome != model.Finished || len(d.Bridge.Reports("a")) > 0 {
		t.Fatalf("ended with %+v, %v; reports %v", end, end.Err, d.Bridge.Reports("a"))
	}
	s.expect(t, 1, `"arguments":"{}"`, "not a valid JSON object", `They were: {\"city\":`, "They were: [1]")
}

func TestAnOverloadBeforeAnyOutputIsRetried(t *testing.T) {
	for _, p := range dialects[:4] {
		t.Run(p.kind, func(t *testing.T) {
			t.Parallel()
			d := startOne(t, config.Agent{Target: p.serve(t, p.failure, p.answer, p.failure, p.failure, p.failure).target})
			if said := succeed(t, d, "Hi"); said != "Cold." {
				t.Errorf("said %q", said)
			}
			holds(t, fail(t, d, "More").Error(), "busy")
		})
	}
}

func TestPingsKeepARunAlive(t *testing.T) {
	const limit = time.Second
	for _, p := range dialects {
		t.Run(p.kind, func(t *testing.T) {
			t.Parallel()
			ping := cmp.Or(map[string]string{"anthropic": "event: ping\ndata: {\"type\":\"ping\"}\n\n", "ollama": "\n"}[p.kind], ": ping\n\n")
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				for range 40 {
					_, _ = io.WriteString(w, ping)
					_ = http.NewResponseController(w).Flush()
					time.Sleep(limit / 15)
				}
				p.reply(w, p.answer)
			}))
			defer server.Close()
			cfg := config.Default()
			cfg.Store, cfg.Logins, cfg.Agents = config.InMemory, config.Path(t.TempDir()), agents{"a": {Target: p.kind + ":" + server.URL + "#m"}}
			cfg.Limits.FirstByte, cfg.Limits.Silence = config.Duration(2*limit), config.Duration(limit)
			d, err := daemon.New(cfg, agentbridge.Codecs(), zerolog.Nop(), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = d.Shutdown(t.Context()) }()
			succeed(t, d, "Think")
		})
	}
}

func TestTheProvidersKeyIsNotTheClients(t *testing.T) {
	for _, p := range dialects {
		d := startOne(t, config.Agent{Target: p.serve(t, refusing(401, "No."), refusing(403, "No."), refusing(400, "API key not valid.")).target})
		for range 3 {
			err := fail(t, d, "Hi")
			holds(t, err.Detail, p.variable, "!401", "!left out")
			if err.HTTPStatus() != http.StatusBadGateway {
				t.Errorf("%s: the status is %d", p.kind, err.HTTPStatus())
			}
		}
	}
}
