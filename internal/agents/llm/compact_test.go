package llm_test

import (
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/model"
)

var facts = regexp.MustCompile(`fact-\w+`)

// smallModel takes requests of up to size bytes. Its summaries keep the facts, and reply makes its other replies.
func smallModel(t *testing.T, size int, reply func(request string) string) *judge {
	return chat.judge(t, "m", func(request string) string {
		switch {
		case len(request) > size:
			return refusing(400, "This model's maximum context length is exceeded.")
		case isSummary(request):
			return says("Noted: " + strings.Join(facts.FindAllString(request, -1), " "))
		default:
			return reply(request)
		}
	})
}

func isSummary(request string) bool { return strings.Contains(request, "You summarize") }

func fine(string) string { return says("Fine.") }

var threadTurns = flag.Int("turns", 200, "the length of the long thread")

func TestALongThreadGoesOn(t *testing.T) {
	turns := *threadTurns
	j := smallModel(t, 20_000, fine)
	d := startOne(t, config.Agent{Target: j.target})
	succeed(t, d, "fact-larch")
	for i := 1; i < turns; i++ {
		succeed(t, d, fmt.Sprintf("Turn %d.%s", i, strings.Repeat(" word", 40)))
	}
	requests := j.take()
	holds(t, requests[len(requests)-1], "fact-larch", fmt.Sprint("Turn ", turns-2), fmt.Sprint("Turn ", turns-1), "!Turn 1.")
	if len(requests) > turns*11/10 {
		t.Errorf("there were %d requests", len(requests))
	}
	if _, n, err := d.Bridge.Turns(t.Context(), bridge.Query{Agent: "a"}); n != turns {
		t.Errorf("%d turns are stored: %v", n, err)
	}
	reported(t, d, "history_compacted")
}

func TestAThreadGoesOnWhateverTheWordsForAFullContext(t *testing.T) {
	j := chat.judge(t, "m", func(request string) string {
		switch {
		case len(request) > 20_000:
			return refusing(400, "Eingabe zu lang.")
		case isSummary(request):
			return says("Noted: " + strings.Join(facts.FindAllString(request, -1), " "))
		default:
			return says(strings.Repeat("word ", 2100))
		}
	})
	d := startOne(t, config.Agent{Target: j.target})
	succeed(t, d, "fact-larch")
	succeed(t, d, "second")
	_ = fail(t, d, "third")
	succeed(t, d, "fourth")
	holds(t, j.last(), "fact-larch", "fourth")
	reported(t, d, "history_compacted")
}

func TestASummaryOutlivesARestartAndARewind(t *testing.T) {
	j := smallModel(t, 10_000, fine)
	data, configured := t.TempDir(), agents{"a": {Target: j.target}}
	d, stop := start(t, data, configured, nil, io.Discard)
	req := bridge.Request{Whole: true}
	add := func(text string) {
		req.Messages = append(req.Messages, model.Message{ID: fmt.Sprint("m", len(req.Messages)), Role: model.User, Parts: []model.Part{model.Text{Text: text}}})
		send(t, d, req)
	}
	for i := range 4 {
		add(fmt.Sprint("fact-", i, strings.Repeat(" word", 550)))
	}
	add("typo")
	stop()

	d, _ = start(t, data, configured, nil, io.Discard)
	j.take()
	req.Messages = slices.Clone(req.Messages[:4])
	add("mended")
	holds(t, strings.Join(j.take(), "\n"), "Noted: fact-0", "mended", "!typo", "!You summarize")

	req.Messages = slices.Clone(req.Messages[:1])
	add("afresh")
	holds(t, j.last(), "fact-0", "afresh", "!Noted", "!fact-1")
}

func TestALongHistoryFromTheClientCostsFewCalls(t *testing.T) {
	j := smallModel(t, 10_000, fine)
	req := bridge.Request{Whole: true}
	for i := range 2001 {
		text := fmt.Sprint("Message ", i, strings.Repeat(" word", 100))
		if i == 0 {
			text = "fact-larch"
		}
		req.Messages = append(req.Messages, model.Message{Role: []model.Role{model.User, model.Assistant}[i%2], Parts: []model.Part{model.Text{Text: text}}})
	}
	if _, end := send(t, startOne(t, config.Agent{Target: j.target}), req); end.Err != nil {
		t.Fatal(end.Err)
	}
	requests := j.take()
	holds(t, requests[len(requests)-1], "fact-larch", "Message 2000")
	if len(requests) > 25 {
		t.Errorf("there were %d requests", len(requests))
	}
}

func TestContextTokensCompactsAheadOfARefusal(t *testing.T) {
	j := chat.judge(t, "m", fine)
	d := startOne(t, config.Agent{Target: j.target, ModelBacked: config.ModelBacked{ContextTokens: 2000}})
	for range 20 {
		succeed(t, d, strings.Repeat("word ", 200))
	}
	for _, request := range j.take() {
		if len(request) > 8000 {
			t.Fatalf("a request had %d bytes", len(request))
		}
	}
}

func TestAMessageThatCanNeverFitFailsAlone(t *testing.T) {
	j := smallModel(t, 10_000, fine)
	d := startOne(t, config.Agent{Target: j.target})
	succeed(t, d, "first")
	holds(t, fail(t, d, strings.Repeat("huge ", 5000)).Error(), "maximum context length", "left out of later requests")
	succeed(t, d, "second")
	holds(t, j.last(), "first", "!huge", "!Noted")
}

func TestAThreadGoesOnWhenTheModelWritesNoSummary(t *testing.T) {
	j := chat.judge(t, "m", func(request string) string {
		if isSummary(request) {
			return refusing(400, "No.")
		} else if len(request) > 10_000 {
			return refusing(413, "Request Entity Too Large")
		}
		return says("Fine.")
	})
	d := startOne(t, config.Agent{Target: j.target})
	for range 8 {
		succeed(t, d, strings.Repeat("word ", 500))
	}
	holds(t, j.last(), "earlier messages are left out")
}

func TestATurnWhoseResultsOutgrowTheContextGoesOn(t *testing.T) {
	for _, c := range []struct {
		steps, calls, size int
		want               string
	}{
		{steps: 1, calls: 1, size: 1 << 20, want: "bytes were cut out"},
		{steps: 1, calls: 8, size: 5000, want: "bytes were cut out"},
		{steps: 20, calls: 1, size: 2000, want: "Noted: fact-task"},
	} {
		steps := 0
		j := smallModel(t, 12_000, func(string) string {
			if steps++; steps > c.steps {
				return says("Done.")
			}
			return calling(slices.Repeat([]string{"weather", "{}"}, c.calls)...)
		})
		d, req := startOne(t, config.Agent{Target: j.target}), saying("Do the fact-task")
		req.Tools = weather
		_, end := send(t, d, req)
		for len(end.Asks) > 0 {
			req = answering(end.Asks)
			for i := range req.Answers {
				req.Answers[i].Value = model.JSON(`"` + strings.Repeat(`é\"`, c.size/3) + `"`)
			}
			_, end = send(t, d, req)
		}
		if end.Outcome != model.Finished {
			t.Fatalf("%+v: %v", c, end.Err)
		}
		holds(t, j.last(), "Do the fact-task", c.want, "!\uFFFD")
		succeed(t, d, "More")
	}
}
