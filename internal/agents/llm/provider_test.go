package llm_test

import (
	"io"
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/model"
)

var weather = []model.Tool{{Name: "weather", Description: "Tells the weather in a city.", Parameters: model.JSON(`{"type":"object","properties":{"city":{"type":"string"}}}`)}}

func answering(asks []model.Ask) (req bridge.Request) {
	for _, ask := range asks {
		req.Answers = append(req.Answers, model.Answer{Ask: model.Ask{ID: ask.ID}, Value: model.JSON(`"minus five"`)})
	}
	req.Tools = weather
	return req
}

func TestProvidersGetBackWhatTheyNeedAfterARestart(t *testing.T) {
	t.Setenv("TEST_KEY", "the-test-key")
	for _, p := range dialects {
		t.Run(p.kind, func(t *testing.T) {
			s, data := p.serve(t, p.calls, p.answer), t.TempDir()
			configured := agents{"a": {Target: s.target, ModelBacked: config.ModelBacked{Instructions: "Be brief.", KeyVariable: "TEST_KEY", Options: map[string]any{"keep_alive": "7m"}}}}
			d, stop := start(t, data, configured, nil, io.Discard)
			req := saying("Weather?", model.File{MediaType: "image/png", Base64: "cGl4"}, model.File{MediaType: "text/plain", Base64: "bm90ZXM="})
			req.Tools = weather
			events, end := send(t, d, req)
			if len(end.Asks) != 2 || string(end.Asks[0].Call.Input) != `{"city":"Oslo"}` || string(end.Asks[1].Call.Input) != `{"city":"Rome"}` || textOf(events) != "Hm." {
				t.Fatalf("said %q, and ended with %+v, %v", textOf(events), end, end.Err)
			}
			if repairs := d.Bridge.Reports("a"); len(repairs) > 0 {
				t.Errorf("repairs: %v", repairs)
			}
			stop()
			d, _ = start(t, data, configured, nil, io.Discard)
			events, end = send(t, d, answering(end.Asks))
			if end.Outcome != model.Finished || textOf(events) != "Cold." || end.Usage[0] != (model.Usage{Provider: p.kind, Model: "m", Input: 7, Output: 3, Total: 10}) {
				t.Errorf("said %q, and ended with %+v, %v", textOf(events), end, end.Err)
			}
			s.expect(t, 1, append(p.back, "Be brief.", "the-test-key", "minus five", "notes", "Tells the weather", `"keep_alive":"7m`)...)
		})
	}
}

func TestAReplyThatFallsShortFails(t *testing.T) {
	for _, p := range dialects {
		t.Run(p.kind, func(t *testing.T) {
			first, _, _ := strings.Cut(p.answer, "\n")
			cases := map[string]model.ErrorKind{first: model.BadReply, first + "\n{oops": model.BadReply, first + "\n" + p.failure: model.AgentFailed}
			for kind, word := range p.short {
				cases[strings.Replace(p.answer, p.ending, word, 1)] = kind
			}
			if p.kind == "openai" {
				cases[calling("", `{}`)] = model.BadReply
			}
			for reply, want := range cases {
				d, _ := start(t, "", agents{"a": {Target: p.serve(t, reply).target}}, nil, io.Discard)
				_, end := send(t, d, saying("Hi"))
				if end.Err == nil || end.Err.Kind != want || strings.Contains(reply, "busy") && end.Err.Said != "busy" {
					t.Errorf("%s\nended with %#v, not %s", reply, end.Err, want)
				}
			}
		})
	}
}

func TestRateLimitsAreRetriedAndThenPassedOn(t *testing.T) {
	for _, p := range dialects {
		t.Run(p.kind, func(t *testing.T) {
			t.Parallel()
			replies := []string{"429", p.answer, "429", "429", "429"}
			if p.kind == "gemini" { // its SDK waits for seconds
				replies = replies[:2]
			}
			d, _ := start(t, "", agents{"a": {Target: p.serve(t, replies...).target}}, nil, io.Discard)
			if events, end := send(t, d, saying("Hi")); textOf(events) != "Cold." || len(replies) == 2 && end.Err != nil {
				t.Fatalf("the retry ended with %v", end.Err)
			} else if len(replies) == 2 {
				return
			}
			if _, end := send(t, d, saying("More")); !end.Err.Undelivered() || end.Err.Kind != model.RateLimited {
				t.Errorf("ended with %#v", end.Err)
			}
		})
	}
}
