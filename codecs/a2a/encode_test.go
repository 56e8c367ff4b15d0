package a2a

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

// everything is a run with each kind of content.
func everything() []model.ChatEvent {
	other := &model.Extra{Protocol: "other", Value: model.JSON(`{"signature":"s"}`)}
	return codectest.Log(
		model.Accepted{MessageID: "reply", Extra: other},
		model.StepStart{Name: "plan"},
		model.TextStart{ID: "r", Reasoning: true, Extra: other},
		model.TextDelta{ID: "r", Text: "Hm, ", Reasoning: true},
		model.TextDelta{ID: "r", Text: "yes.", Reasoning: true},
		model.TextEnd{ID: "r", Reasoning: true},
		model.StepEnd{Name: "plan"},
		model.ToolStart{Call: model.ToolCallContext{ID: "1", Name: "find", Title: "Find", Executor: model.ByAgent}},
		model.ToolInputDelta{ID: "1", Text: `{"id":`},
		model.ToolInputDelta{ID: "1", Text: `9007199254740993}`},
		model.ToolInput{Call: model.ToolCallContext{ID: "1"}},
		model.ToolProgress{ID: "1", Output: model.JSON(`"half"`)},
		model.ToolResult{ID: "1", Output: model.JSON(`{"error":"none"}`), Files: []model.File{{URL: "https://example.com/a"}}},
		model.ToolInput{Call: model.ToolCallContext{ID: "2", Name: adkConfirmation, Input: model.JSON(`[1]`), Executor: model.ByAgent}},
		model.ToolResult{ID: "2", Error: "Boom"},
		model.Source{ID: "s", URL: "https://example.com"},
		model.StateSnapshot{Value: model.JSON(`{"n":1}`)},
		model.StateDelta{Patch: model.JSON(`[{"op":"remove","path":"/n"}]`)},
		model.Activity{ID: "p", Type: model.PlanActivity, Content: model.JSON(`{"entries":[]}`)},
		model.SubagentStart{ID: "sub", Name: "Sub"},
		model.SubagentEnd{ID: "sub", Result: model.JSON(`1`)},
		model.Raw{Protocol: "other", Name: "odd", Value: model.JSON(`{"x":1}`)},
		model.Metadata{Value: model.JSON(`{"model":"m"}`)},
		model.TextStart{ID: "a"},
		model.TextDelta{ID: "a", Text: "One "},
		model.TextDelta{ID: "a", Text: "two."},
		model.TextEnd{ID: "a"},
		model.File{Name: "a.txt", MediaType: "text/plain", Base64: "aGk="},
		model.Data{Name: "card", ID: "c", Value: model.JSON(`null`)},
		model.Data{Name: "card", ID: "c", Value: model.JSON(`[2]`)},
		model.Asked{Ask: model.Ask{
			ID: "q", Kind: model.Approval, Prompt: "Sure?", Expires: time.Unix(1e9, 0).UTC(), Options: []model.Option{{ID: "y", Allow: true}},
			Call: model.ToolCallContext{ID: "3", Name: "drop", Input: model.JSON(`{}`), Executor: model.ByAgent},
		}},
		model.Asked{Ask: model.Ask{ID: "w", Kind: model.Input, Prompt: "Who?", Schema: model.JSON(`{"type":"string"}`)}},
		model.End{Outcome: model.Finished, Result: model.JSON(`7`), Usage: []model.Usage{{Model: "m", Input: 1, Output: 2}}},
	)
}

func lines[T any](values []T) []string {
	return convert(values, func(value T) string { return codectest.Show(&value) })
}

func TestNothingIsLost(t *testing.T) {
	want := everything()
	for _, legacy := range []bool{false, true} {
		e := newEncoder(reply{legacy: legacy}, func(report model.Report) { t.Error(report) })
		var stream []byte
		for _, event := range want {
			stream = e.Encode(stream, event)
		}
		got, reports := codectest.Read(Codec, stream)
		same(t, lines(got[1:]), lines(want[1:]))
		same(t, reports, nil)
	}
}

// Any order of events, with texts that interleave and are replaced, decodes to the same content.
func TestAnySequenceSurvives(t *testing.T) {
	pool := everything()
	pool = append(pool[2:len(pool)-1],
		model.TextDelta{Text: "loose"}, model.TextDelta{Text: "thought", Reasoning: true},
		model.TextReplace{ID: "a", Text: "Other"}, model.TextReplace{ID: "r", Text: "Other", Reasoning: true},
		model.Data{Name: "tick", Value: model.JSON(`1`), Transient: true},
	)
	content := func(log []model.ChatEvent) (texts [2][]string, rest []string) {
		for _, message := range model.Transcript(log) {
			for _, part := range message.Parts {
				if text, ok := part.(model.Text); ok && text.Text != "" {
					texts[lane(text.Reasoning)] = append(texts[lane(text.Reasoning)], text.Text)
				} else if use, isUse := part.(model.ToolUse); isUse {
					use.Call.Key, use.Ask = "", nil // the second bridge's key is the first one's id
					rest = append(rest, codectest.Show(use))
				} else if !ok {
					rest = append(rest, codectest.Show(part))
				}
			}
		}
		slices.Sort(texts[0]) // a replacement stands where the text that it replaces stood
		slices.Sort(texts[1])
		return texts, append(rest, string(model.State(log)))
	}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		events := make([]model.ChatEvent, 25)
		for i := range events {
			events[i] = pool[random.IntN(len(pool))]
		}
		want := codectest.Log(append(events, finished)...)
		stream, losses := codectest.Write(Codec, kind, want)
		got, reports := codectest.Read(Codec, stream)
		gotTexts, gotRest := content(got)
		wantTexts, wantRest := content(want)
		same(t, gotTexts, wantTexts)
		same(t, gotRest, wantRest)
		if same(t, append(losses, reports...), nil); t.Failed() {
			t.Fatalf("seed %d:\n%s", seed, strings.Join(lines(want), "\n"))
		}
	}
}

func TestOnlyTheAnswerIsTextInArtifacts(t *testing.T) {
	task := newTask(ignore)
	for _, event := range slices.Concat(everything()[:1], codectest.Log(
		model.TextDelta{Text: "Hm.", Reasoning: true}, model.TextReplace{ID: "a", Text: "Draft"}, model.TextReplace{ID: "a", Text: "Final"},
		model.Data{Name: "d", Value: model.JSON(`"data"`)}, model.End{Outcome: model.Finished},
	)) {
		task.add(event)
	}
	same(t, artifactText(task.snapshot(nil)), "Final")
}

// A stream that is cut, and then subscribed to again some events later, has no gap and no repeat.
func TestSubscribingAgainAtAnyEvent(t *testing.T) {
	log := everything()
	content := func(log []model.ChatEvent) []string {
		parts := lines(model.Transcript(log)[0].Parts)
		return append(slices.Sorted(slices.Values(parts)), codectest.Show(log[len(log)-1]), string(model.State(log)))
	}
	for cut := 2; cut < len(log); cut++ {
		for _, missed := range []int{0, 1, 3, len(log)} {
			stream, _ := codectest.Write(Codec, kind, log[:cut])
			again := newEncoder(reply{}, ignore)
			again.joinAfter(min(cut+missed, len(log)))
			for _, event := range log {
				stream = again.Encode(stream, event)
			}
			got, reports := codectest.Read(Codec, stream)
			same(t, content(got), content(log))
			if same(t, reports, nil); t.Failed() {
				t.Fatalf("cut after %d events, with %d missed", cut, missed)
			}
		}
	}
}

func TestALaterChunkCostsNoMore(t *testing.T) {
	e, chunk := openText(), model.ChatEvent(model.TextDelta{ID: "a", Text: strings.Repeat("x", 16)})
	cost := func() (size int) {
		for range 2000 {
			size = len(e.Encode(nil, chunk))
		}
		return size
	}
	same(t, cost(), cost())
	same(t, len(e.snapshot(nil).Artifacts[0].Parts), 1)
}

func openText() *encoder {
	e := newEncoder(reply{}, ignore)
	for _, event := range []model.ChatEvent{model.RunStart{ThreadID: "c", TurnID: "t"}, model.Accepted{}, model.TextStart{ID: "a"}} {
		e.Encode(nil, event)
	}
	return e
}

func BenchmarkEncode(b *testing.B) {
	e, chunk := openText(), model.ChatEvent(model.TextDelta{ID: "a", Text: "sixteen bytes ok"})
	var buffer []byte
	b.ReportAllocs()
	for b.Loop() {
		buffer = e.Encode(buffer[:0], chunk)
	}
}
