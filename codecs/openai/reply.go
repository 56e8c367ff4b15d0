package openai

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"slices"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/model"
)

// A reply is one run as a client of this protocol sees it. The encoder, the reply
// that is not streamed and the search for a thread all go through it, and so agree.
type reply struct {
	report func(model.Report)

	runID       string
	clientTools []string
	texts       map[string]model.TextStart // by id
	content     column
	thoughts    column
	data        codec.DataAnswer
	progress    codec.Progress
	files       []model.File
	labels      map[string]string // of the agent's calls, by id
	// delegated are the texts of sub-agents so far, by id, and lastDelegated names the one that was added to last.
	delegated     map[string][]byte
	lastDelegated string

	started int // calls
	end     *model.End
	calls   []model.ToolCallContext
}

// A column is one of the two strings that a client has of a reply.
type column struct {
	// key is that of the text that was added last, and tail the end of it.
	key, tail string
}

// add returns a piece of the text with this key, after a break if another text came before it.
func (c *column) add(key, piece string) string {
	if key != c.key {
		piece = codec.Gap(c.tail, piece) + piece
	}
	c.key, c.tail = key, piece
	return piece
}

// paragraph returns a text that stands by itself.
func (c *column) paragraph(text string) string {
	if text != "" && c.tail != "" {
		text = "\n\n" + text
	}
	c.key, c.tail = "", cmp.Or(text, c.tail)
	return text
}

// take returns the content or the reasoning that an event adds.
func (r *reply) take(event model.ChatEvent) (content, reasoning string) {
	answer := r.data.Take(event)
	switch e := event.(type) {
	case model.RunStart:
		*r = reply{report: r.report, runID: e.RunID, clientTools: e.ClientTools, texts: map[string]model.TextStart{}, labels: map[string]string{}}
		for _, answered := range e.Answers { // its call was made in an earlier run
			call := answered.Ask.Call
			r.labels[call.ID] = cmp.Or(call.Title, call.Label())
		}
	case model.TextStart:
		r.texts[e.ID] = e
		if e.Subagent != "" {
			r.lose("the text of a sub-agent")
		} else if e.Replaces {
			r.content.key = ""
			r.report(model.Report{Kind: model.Loss, Code: model.NotReplaced, Detail: "text " + e.ID})
		}
	case model.TextDelta:
		return r.text(e)
	case model.ToolStart:
		r.started++
	case model.ToolInput:
		return "", r.call(e)
	case model.ToolResult:
		return "", r.result(e)
	case model.ToolProgress:
		r.lose("a call that the agent ran")
	case model.Activity, model.ActivityDelta:
		r.lose("files, sources, data and activities")
		return "", r.note(r.progress.Take(event))
	case model.File:
		r.files = append(r.files, e)
		r.lose("files, sources, data and activities")
	case model.Source, model.Data, model.Surface, model.Raw:
		if codec.IsSessionEvent(event) { // the protocol has no place for it, and the answer lacks nothing
			break
		}
		r.lose("files, sources, data and activities")
	case model.StateSnapshot, model.StateDelta:
		r.lose("shared state")
	case model.SubagentStart:
		r.lose("a sub-agent")
	case model.End:
		return r.wordless(answer, e) + r.finish(e), ""
	}
	return "", ""
}

func (r *reply) text(delta model.TextDelta) (content, reasoning string) {
	start := r.texts[delta.ID]
	switch {
	case delta.Text == "" || start.Subagent != "" && delta.Reasoning:
		return "", ""
	case start.Subagent != "":
		r.delegate(delta)
		return "", ""
	case delta.Reasoning:
		return "", r.thoughts.add("reasoning", delta.Text)
	default:
		return r.content.add(cmp.Or(start.Key, delta.ID), delta.Text), ""
	}
}

// delegate keeps a sub-agent's text for as long as it may turn out to be all that the run says.
func (r *reply) delegate(delta model.TextDelta) {
	if r.content.tail != "" {
		return
	}
	if r.delegated == nil {
		r.delegated = map[string][]byte{}
	}
	r.delegated[delta.ID], r.lastDelegated = append(r.delegated[delta.ID], delta.Text...), delta.ID
}

// note shows what the agent is doing. Reasoning is the one place that front ends show
// apart from the answer.
func (r *reply) note(line string) string {
	if line != "" {
		r.lose("progress, which is shown as reasoning")
	}
	return r.thoughts.paragraph(line)
}

// call notes a call, unless it is the client's.
func (r *reply) call(input model.ToolInput) string {
	label := cmp.Or(input.Call.Title, input.Call.Label())
	r.labels[input.Call.ID] = label
	if input.Revised || input.Call.Executor == model.ByClient || slices.Contains(r.clientTools, input.Call.Name) {
		return ""
	}
	return r.note("Calling " + label + ".")
}

func (r *reply) result(result model.ToolResult) string {
	r.lose("a call that the agent ran")
	r.content.key = ""
	label := cmp.Or(r.labels[result.ID], "the call")
	switch {
	case result.Late:
		return ""
	case result.Denied:
		return r.note("Did not run " + label + ".")
	case result.Error != "":
		return r.note("Could not finish " + label + ".")
	default:
		return r.note("Finished " + label + ".")
	}
}

// wordless shows an answer that is only data, only files, or else only what a sub-agent said last.
func (r *reply) wordless(data string, end model.End) string {
	var blocks []string
	if data != "" {
		blocks = append(blocks, data)
	}
	if r.content.tail == "" && end.Outcome == model.Finished {
		for _, file := range r.files {
			blocks = append(blocks, link(file))
		}
		if blocks == nil {
			return r.content.paragraph(string(r.delegated[r.lastDelegated]))
		}
	}
	if blocks == nil {
		return ""
	}
	r.lose("an answer with no words, which is shown as text")
	return r.content.paragraph(strings.Join(blocks, "\n\n"))
}

var (
	escapeLabel   = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "<", `\<`, "\n", " ", "\r", " ")
	escapeAddress = strings.NewReplacer("(", "%28", ")", "%29", "<", "%3C", " ", "%20", "\n", "%0A", "\r", "%0D")
)

func link(file model.File) string {
	text := "[" + escapeLabel.Replace(cmp.Or(file.Name, "file")) + "](" + escapeAddress.Replace(codec.FileURL(file)) + ")"
	if strings.HasPrefix(file.MediaType, "image/") && file.Base64 != "" {
		return "!" + text
	}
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
	return r.content.paragraph(question + " (Code " + r.code() + ")")
}

// token is as random as the run's id, which no client of this route learns.
func (r *reply) token(purpose string, size int) string {
	digest := sha256.Sum256([]byte(purpose + r.runID))
	return base32.StdEncoding.EncodeToString(digest[:])[:size]
}

// code stands after a question, and shows in a history that its client was asked it.
func (r *reply) code() string { return r.token("code", 8) }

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
