package openai

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/model"
)

// A reply is one run as a client of this protocol sees it. The encoder, the reply
// that is not streamed and the search for a thread all go through it, and so agree.
type reply struct {
	report func(model.Report)

	runID   string
	hidden  map[string]bool // the texts of sub-agents
	spoke   bool
	apart   bool // the next text comes after a call or a step, and starts a paragraph
	started int  // calls
	end     *model.End
	calls   []model.ToolCallContext
}

// take returns the content or the reasoning that an event adds.
func (r *reply) take(event model.ChatEvent) (content, reasoning string) {
	switch e := event.(type) {
	case model.RunStart:
		*r = reply{report: r.report, runID: e.RunID, hidden: map[string]bool{}}
	case model.TextStart:
		if r.hidden[e.ID] = e.Subagent != ""; e.Subagent != "" {
			r.lose("the text of a sub-agent")
		} else if e.Replaces {
			r.report(model.Report{Kind: model.Loss, Code: model.NotReplaced, Detail: "text " + e.ID})
		}
	case model.TextDelta:
		switch {
		case r.hidden[e.ID] || e.Text == "":
		case e.Reasoning:
			return "", e.Text
		default:
			return r.say(e.Text), ""
		}
	case model.ToolStart:
		r.started++
	case model.ToolResult:
		r.apart = true
		r.lose("a call that the agent ran")
	case model.ToolProgress:
		r.lose("a call that the agent ran")
	case model.File, model.Source, model.Data, model.Activity, model.Surface, model.Raw:
		r.lose("files, sources, data and activities")
	case model.StateSnapshot, model.StateDelta:
		r.lose("shared state")
	case model.SubagentStart:
		r.lose("a sub-agent")
	case model.End:
		return r.finish(e), ""
	}
	return "", ""
}

func (r *reply) say(text string) string {
	if r.spoke && r.apart {
		text = "\n\n" + text
	}
	r.spoke, r.apart = true, false
	return text
}

func (r *reply) lose(what string) { r.report(codec.Lost(what)) }

// finish holds back the client's calls until now, since a client runs every call that it is shown.
func (r *reply) finish(end model.End) string {
	if r.end = &end; end.Outcome == model.Cancelled {
		r.lose("the outcome of a cancelled run")
	}
	if end.Outcome != model.Paused {
		return ""
	}
	for _, ask := range end.Asks {
		if ask.Kind == model.ClientTool {
			r.calls = append(r.calls, ask.Call)
			if ask.Call.Name == "" {
				r.lose("a call with no name")
			}
		}
	}
	if len(r.calls) < r.started {
		r.lose("a call that the agent ran, or is to run")
	}
	question := model.Question(end.Asks)
	if question == "" {
		return ""
	}
	r.lose("the form of an ask")
	r.apart = true
	return r.say(question + " (Code " + r.token("code", 8) + ")")
}

// token is as random as the run's id, which no client of this route learns.
func (r *reply) token(purpose string, size int) string {
	digest := sha256.Sum256([]byte(purpose + r.runID))
	return base32.StdEncoding.EncodeToString(digest[:])[:size]
}

func (r *reply) id() string { return "chatcmpl-" + r.token("id", 24) }

// outcome returns the finish reason, or else the error.
func (r *reply) outcome() (string, *model.Error) {
	switch failure := r.end.Err; {
	case r.end.Outcome == model.Cancelled:
		return "", model.Errorf(model.Interrupted, "the run was cancelled")
	case failure == nil && r.calls != nil:
		return toolCalls, nil
	case failure == nil:
		return stop, nil
	case failure.Kind == model.Truncated:
		return length, nil
	case failure.Kind == model.Refused:
		return contentFilter, nil
	default:
		return "", failure
	}
}

func (r *reply) usage() object {
	var sum model.Usage
	for _, u := range r.end.Usage {
		sum.Input, sum.Output, sum.Reasoning, sum.CacheRead = sum.Input+u.Input, sum.Output+u.Output, sum.Reasoning+u.Reasoning, sum.CacheRead+u.CacheRead
	}
	return object{
		"prompt_tokens": sum.Input, "completion_tokens": sum.Output, "total_tokens": sum.Input + sum.Output,
		"prompt_tokens_details": object{"cached_tokens": sum.CacheRead}, "completion_tokens_details": object{"reasoning_tokens": sum.Reasoning},
	}
}

// read takes all the events of a run.
func (r *reply) read(events []model.ChatEvent) (content, reasoning string) {
	var said, thought strings.Builder
	for _, event := range events {
		content, reasoning := r.take(event)
		said.WriteString(content)
		thought.WriteString(reasoning)
	}
	return said.String(), thought.String()
}
