package agentbridge_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"agentbridge"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

// content is what a person or an app can observe of a run, by sort.
func content(log []model.ChatEvent) map[string][]string {
	sorts := map[string][]string{}
	add := func(sort string, values ...any) {
		for i, value := range values {
			if raw, ok := value.(model.JSON); ok {
				var parsed any
				_ = json.Unmarshal(raw, &parsed) // absent is the same as null
				values[i] = parsed
			}
		}
		line, _ := json.Marshal(values)
		sorts[sort] = append(sorts[sort], string(line))
	}
	var text, reasoning string
	for _, message := range model.Transcript(log) {
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.ToolUse:
				add("calls", p.Call.ID, p.Call.Name, p.Call.Input)
				if p.Result != nil {
					add("results", p.Call.ID, p.Result.Output, p.Result.Error)
				}
			case model.File:
				add("files", p.MediaType, p.Name, p.Base64, p.URL)
			case model.Source:
				add("sources", p.URL, p.Title)
			case model.Data:
				add("data", p.Name, p.ID, p.Value)
			case model.Activity:
				add("activities", p.Type, p.Content)
			}
		}
	}
	add("state", model.State(log))
	for _, event := range log {
		switch e := event.(type) {
		case model.TextStart:
			if e.Replaces {
				add("replacements", true)
			}
		case model.TextDelta:
			if e.Reasoning {
				reasoning += e.Text
			} else {
				text += e.Text
			}
		case model.ToolProgress:
			add("progress", e.ID, e.Output)
		case model.SubagentStart:
			add("sub-agents", e.ID, e.Name, e.Parent)
		case model.End:
			add("outcome", e.Outcome)
			for _, ask := range e.Asks {
				add("asks", ask.Kind, ask.Call.ID, ask.Call.Input, ask.Prompt)
			}
		}
	}
	// Calls that stream side by side have no order.
	for _, sort := range []string{"calls", "results", "asks"} {
		slices.Sort(sorts[sort])
	}
	add("text", text)
	add("reasoning", reasoning)
	return sorts
}

// Any events, once normalized and written in any protocol, are valid there, and
// read back as the same content, less what the loss reports name.
func TestEveryWriterRoundTrips(t *testing.T) {
	for _, c := range agentbridge.Codecs() {
		for writer := range c.Writers {
			t.Run(writer, func(t *testing.T) {
				t.Parallel()
				for seed := range uint64(600) {
					log := codectest.Log(codectest.RandomEvents(seed)...)
					written, losses := codectest.Write(c, writer, log)
					again, repairs := codectest.Read(c, written)
					// Input that was not JSON when the agent streamed it is no better afterwards.
					repairs = slices.DeleteFunc(repairs, func(r model.Report) bool { return strings.HasSuffix(r.Detail, "is not JSON") })
					want, got := content(log), content(again)
					if writer == "openai" || writer == "mcp" { // they have one text, with a break between the run's
						want["text"], got["text"] = unbroken(want["text"]), unbroken(got["text"])
					}
					for _, loss := range losses {
						for _, sort := range lostSorts(loss) {
							delete(want, sort)
							delete(got, sort)
						}
					}
					if diff := cmp.Diff(want, got); diff != "" || len(repairs) > 0 {
						t.Fatalf("seed %d: losses %v, repairs %v (-sent +read):\n%s\n%s\n%s", seed, losses, repairs, diff, lines(log), written)
					}
				}
			})
		}
	}
}

func unbroken(texts []string) []string {
	return []string{strings.ReplaceAll(texts[0], `\n`, "")}
}

// lostSorts says which sorts of content a loss report names.
func lostSorts(loss model.Report) []string {
	if loss.Code == model.NotReplaced {
		return []string{"replacements"}
	}
	for named, sorts := range map[string][]string{
		"shared state":                        {"state"},
		"a sub-agent":                         {"sub-agents"},
		"a client-side tool":                  {"outcome", "asks", "results"},
		"files and data before a question":    {"files", "sources", "data"},
		"the form of an ask":                  {"asks", "text", "outcome"},
		"the outcome of a cancelled run":      {"outcome"},
		"a call that the agent ran":           {"calls", "results", "progress", "text"},
		"a call with no name":                 {"calls"},
		"files, sources, data and activities": {"files", "sources", "data", "activities"},
		"shown as reasoning":                  {"reasoning"},
		"shown as text":                       {"text"},
		"input of tool call":                  {"calls", "asks"},
	} {
		if strings.Contains(loss.Detail, named) {
			return sorts
		}
	}
	return nil
}

func lines(log []model.ChatEvent) (text string) {
	for _, event := range log {
		text += fmt.Sprintln(codectest.Show(event))
	}
	return text
}
