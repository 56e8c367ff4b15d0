package aisdk

import (
	"cmp"
	"slices"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Mastra's chat route pauses at one call, and tells of it in a data part. With version "v5",
// its default, that part is all that it sends, and the answer goes in keys of the request's body.
const (
	mastraDialect = "mastra"
	// mastraRun is the member of an ask's extra that holds the run to resume.
	mastraRun = "mastraRunId"
)

// mastra reads a data part if it is Mastra's word of a paused call.
func (d *decoder) mastra(part model.Data, emit func(model.ChatEvent)) {
	if part.Name != "tool-call-approval" && part.Name != "tool-call-suspended" {
		return
	}
	about := jsonx.Parse(part.Value)
	id, run := about.String("toolCallId"), about.String("runId")
	if id == "" || run == "" {
		return
	}
	d.dialect, d.asksInTurn = mastraDialect, true
	if d.call(id).approval != nil {
		return
	}
	ask := model.Ask{
		ID: run + "::" + id, Kind: model.Approval, Extra: codec.Extra(protocol, jsonx.Open(nil).String(mastraRun, run).Close()),
		Call: model.ToolCallContext{ID: id, Name: about.String("toolName"), Input: about.Value("args")},
	}
	if payload := about.Value("suspendPayload"); part.Name == "tool-call-suspended" {
		ask.Kind, ask.Prompt = model.Input, cmp.Or(jsonx.Parse(payload).String("message"), jsonx.ToText(payload))
		if schema := []byte(jsonx.ToText(about.Peek("resumeSchema"))); jsonx.Valid(schema) && jsonx.IsObject(schema) {
			ask.Schema = schema
		}
		ask.Truthy = ask.Schema == nil
	}
	d.call(id).approval = &ask
	emit(model.Asked{Ask: ask})
}

// mastraResumed returns the answer with which a call resumes a run of Mastra's by keys of the body.
func mastraResumed(call model.Call) (answer model.Answer, run string) {
	i := slices.IndexFunc(call.Answers, func(a model.Answer) bool { return jsonx.Parse(a.Ask.Extra.For(protocol)).Peek(mastraRun) != nil })
	if i < 0 || len(call.New) > 0 { // a run that is never resumed runs nothing
		return answer, ""
	}
	return call.Answers[i], jsonx.Parse(call.Answers[i].Ask.Extra.For(protocol)).String(mastraRun)
}

// leavesSuspended reports whether the user refused a tool's own question. The tool may take
// any data for consent, so it is not resumed.
func leavesSuspended(call model.Call) bool {
	answer, run := mastraResumed(call)
	return run != "" && answer.Ask.Kind != model.Approval && answer.Verdict != model.Granted
}

func withMastraResume(b jsonx.Builder, call model.Call) jsonx.Builder {
	answer, run := mastraResumed(call)
	if run == "" {
		return b
	}
	data := answer.Value
	if answer.Ask.Kind == model.Approval {
		data = jsonx.Open(nil).Raw("approved", jsonx.Marshal(answer.Verdict == model.Granted)).Close()
	}
	return b.String("runId", run).String("toolCallId", answer.Ask.Call.Key).Raw("resumeData", data)
}
