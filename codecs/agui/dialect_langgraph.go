package agui

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// langGraphDialect is LangGraph behind its AG-UI adapter, in JavaScript or Python.
//
// A graph pauses with interrupt(VALUE), which returns whatever it is resumed with. Many test that
// for truth, and the adapter turns a cancel, and several answers, into objects. So a refusal is
// false, or what the graph has asked for, and several answers go as LangGraph's own map.
var langGraphDialect = dialect{
	name: "langgraph", recognises: isLangGraph, asks: langGraphAsks,
	innerState: []string{"messages", "tools", "ag-ui", "copilotkit"}, keepsHistory: true, tears: true,
}

func isLangGraph(kind string, event *jsonx.Object) bool {
	switch kind {
	case "RAW":
		return bytes.Contains(event.Peek("event"), []byte(`"langgraph_`)) || isLangChainEvent(event.Peek("event"))
	case "CUSTOM":
		return jsonx.ToText(event.Peek("name")) == legacyInterrupt
	case "RUN_FINISHED":
		return slices.ContainsFunc(jsonx.Parse(event.Peek("outcome")).Objects("interrupts"), func(interrupt *jsonx.Object) bool {
			return interrupt.Object("metadata").Peek("langgraph") != nil || strings.HasPrefix(interrupt.String("reason"), "langgraph:")
		})
	default:
		return bytes.Contains(event.Peek("rawEvent"), []byte(`"langgraph_`))
	}
}

// isLangChainEvent knows the event with which a graph starts, before any of its nodes.
func isLangChainEvent(event []byte) bool {
	o := jsonx.Parse(event)
	return o.String("event") == "on_chain_start" && (o.String("name") == "LangGraph" || o.Object("metadata").Peek("thread_id") != nil)
}

// The forms in which LangChain's approval middleware asks, and wants its answer.
const (
	formBatch       = "batch"        // {actionRequests, reviewConfigs}
	formPythonBatch = "python-batch" // the same in snake case
	formCall        = "call"         // {type: "tool_approval"}, one for each call
)

// A graphInterrupt is one call of interrupt(), which the adapter reports in either form or both.
type graphInterrupt struct {
	id            string
	value, schema []byte
	standard      *jsonx.Object
	custom        [][]byte
}

func graphInterrupts(interrupts []*jsonx.Object, legacy [][]byte) (found []graphInterrupt) {
	for _, o := range interrupts {
		value := jsonx.Parse(o.Peek("metadata")).Object("langgraph").Value("raw")
		found = append(found, graphInterrupt{id: jsonx.ToText(o.Peek("id")), value: value, schema: bytes.Clone(o.Peek("responseSchema")), standard: o})
	}
	for n, event := range legacy {
		o := jsonx.Parse(event)
		raw := jsonx.Parse([]byte(jsonx.ToText(o.Peek("rawEvent"))))
		id := raw.String("id")
		i := slices.IndexFunc(found, func(g graphInterrupt) bool { return g.id == id })
		switch {
		case i >= 0: // without ids, they can only be answered as one
		case len(interrupts) > 0:
			i = min(n, len(interrupts)-1)
		default:
			i, found = len(found), append(found, graphInterrupt{id: id})
		}
		g := &found[i]
		if g.value == nil {
			g.value = legacyValue(o)
		}
		g.schema, g.custom = firstObject(g.schema, raw.Value("response_schema"), raw.Value("responseSchema")), append(g.custom, event)
	}
	for i, g := range found {
		value := jsonx.Parse(g.value)
		found[i].schema = firstObject(g.schema, value.Value("response_schema"), value.Value("responseSchema"))
	}
	return found
}

func firstObject(values ...[]byte) []byte {
	if i := slices.IndexFunc(values, jsonx.IsObject); i >= 0 {
		return values[i]
	}
	return nil
}

func langGraphAsks(d *decoder, interrupts []*jsonx.Object, legacy [][]byte) (asks []model.Ask) {
	open := d.openCalls()
	for _, g := range graphInterrupts(interrupts, legacy) {
		value := jsonx.Parse(g.value)
		var some []model.Ask
		switch {
		case len(value.Objects("actionRequests")) > 0:
			some = g.batch(formBatch, value.Objects("actionRequests"), value.Objects("reviewConfigs"), &open)
		case len(value.Objects("action_requests")) > 0:
			some = g.batch(formPythonBatch, value.Objects("action_requests"), value.Objects("review_configs"), &open)
		case value.String("type") == "tool_approval" && value.String("tool_call_id") != "" && value.Peek("args") != nil && d.approveWith == nil:
			call := model.ToolCallContext{ID: value.String("tool_call_id"), Name: value.String("name"), Input: value.Value("args")}
			edits := g.schema == nil || bytes.Contains(g.schema, []byte(`"edited_action"`))
			some = []model.Ask{g.review(call, value.String("description"), pause{Form: formCall, Edits: edits})}
		default:
			some = []model.Ask{g.question(d.reading)}
		}
		asks = append(asks, some...)
	}
	return asks
}

// batch makes an approval of each action. The middleware does not say which call each is, so it is found in open.
func (g graphInterrupt) batch(form string, actions, configs []*jsonx.Object, open *[]model.ToolCallContext) (asks []model.Ask) {
	for n, action := range actions {
		call := model.ToolCallContext{Name: action.String("name"), Input: firstObject(action.Value("args"), action.Value("arguments"))}
		call.ID = "call-" + batchID(cmp.Or(g.id, legacyInterrupt), n)
		if i := slices.IndexFunc(*open, func(c model.ToolCallContext) bool { return c.Name == call.Name && jsonx.Equal(c.Input, call.Input) }); i >= 0 {
			call.ID = (*open)[i].ID
			*open = slices.Delete(*open, i, i+1)
		}
		edits := slices.ContainsFunc(configs, func(config *jsonx.Object) bool {
			allowed := slices.Concat(config.Peek("allowedDecisions"), config.Peek("allowed_decisions"))
			return cmp.Or(config.String("actionName"), config.String("action_name")) == call.Name && bytes.Contains(allowed, []byte(`"edit"`))
		})
		asks = append(asks, g.review(call, action.String("description"), pause{Form: form, Index: n, Edits: edits}))
	}
	return asks
}

// batchID is the id of the ask for an interrupt's nth action.
func batchID(interrupt string, n int) string {
	if n == 0 || interrupt == "" {
		return interrupt
	}
	return interrupt + "." + strconv.Itoa(n)
}

func (g graphInterrupt) review(call model.ToolCallContext, description string, p pause) model.Ask {
	description, _, _ = strings.Cut(description, "\n\nTool: "+call.Name+"\nArgs:") // clients show the call themselves
	call.Executor = model.ByAgent
	ask := model.Ask{ID: batchID(cmp.Or(g.id, legacyInterrupt), p.Index), Kind: model.Approval, Call: call, Prompt: description}
	if p.Index > 0 {
		g.custom = nil
	}
	return g.finish(ask, p, approvalSchema(p.Edits))
}

// question reads an interrupt of the graph's own making.
func (g graphInterrupt) question(settings reading) model.Ask {
	ask := model.Ask{ID: legacyInterrupt, Kind: model.Input}
	if g.standard != nil {
		ask = readInterrupt(jsonx.Parse(g.standard.Rest()))
	}
	ask.ID = cmp.Or(g.id, ask.ID)
	var questions []string
	for _, event := range g.custom {
		questions = append(questions, questionIn(legacyValue(jsonx.Parse(event))))
	}
	if len(questions) < 2 && g.value != nil {
		questions = []string{questionIn(g.value)}
	}
	ask.Prompt = cmp.Or(strings.Join(questions, "\n\n"), ask.Prompt)

	var p pause
	switch field, isYesNo := yesNoField(g.schema); {
	case isYesNo && field != "":
		p.Yes, p.No = jsonx.Marshal(map[string]bool{field: true}), jsonx.Marshal(map[string]bool{field: false})
		p.Edits = namesEdits(g.schema)
	case isYesNo:
		p.Yes = jsonx.Marshal(true)
	case g.schema != nil:
		ask.Kind, ask.Schema = model.Input, g.schema
	case settings.approveWith != nil:
		p.Yes, p.No = settings.approveWith, settings.refuseWith
		return g.finish(asApproval(ask), p, approvalSchema(false))
	case ask.Kind == model.Approval: // by its reason, or its call
		p.Yes = jsonx.Marshal(map[string]bool{approvedField: true})
	default:
		ask.Truthy, ask.OwnForm = true, !settings.inWords
	}
	if p.Yes != nil {
		ask = asApproval(ask)
	}
	return g.finish(ask, p, g.schema)
}

func asApproval(ask model.Ask) model.Ask {
	ask.Kind, ask.Schema = model.Approval, nil
	return ask
}

// finish gives an ask its extra. AG-UI clients get the adapter's interrupt, with what it left unsaid.
func (g graphInterrupt) finish(ask model.Ask, p pause, schema []byte) model.Ask {
	p.ID, ask.Consent = g.id, p.Yes
	how := asked{Custom: asJSON(g.custom), Pause: &p}
	if g.standard != nil {
		b := jsonx.Open(nil).Raw("responseSchema", schema)
		if p.Form != "" {
			b = b.String("reason", "tool_call")
		}
		how.Interrupt = b.Merge(withoutNulls(g.standard.Rest())).Merge(jsonx.Open(nil).Optional("message", ask.Prompt).Close()).Close()
	}
	ask.Extra = how.extra()
	return ask
}

// writeDecision writes the answer to one of the middleware's approvals.
func writeDecision(answer model.Answer, p pause) []byte {
	b := jsonx.Open(nil)
	switch sent := jsonx.Parse(answer.Extra.For(protocol)); {
	case answer.Edited():
		name := "edited_action"
		if p.Form == formBatch {
			name = "editedAction"
		}
		return b.String("type", "edit").Raw(name, jsonx.Open(nil).String("name", answer.Ask.Call.Name).Raw("args", answer.Value).Close()).Close()
	case answer.Verdict == model.Granted:
		return b.String("type", "approve").Close()
	case sent.Bool("responds"):
		return b.String("type", "respond").String("message", answer.Reason).Close()
	default:
		return b.String("type", "reject").Optional("message", answer.Reason).Close()
	}
}

// withDecisions reads an answer from an app that was written for the middleware. One
// value may answer several asks. Any other answer is returned as it is.
func withDecisions(answer model.Answer) (answers []model.Answer) {
	value := []byte(jsonx.ToText(answer.Value)) // CopilotKit sends it as text
	decisions := jsonx.Parse(value).Objects("decisions")
	if decisions == nil {
		decisions = []*jsonx.Object{jsonx.Parse(value)}
	}
	for n, o := range decisions {
		next, kind := answer, o.String("type")
		next.Ask.ID = batchID(answer.Ask.ID, n)
		edited := jsonx.Parse(firstObject(o.Peek("editedAction"), o.Peek("edited_action"))).Value("args")
		switch {
		case kind == "approve":
			next.Decision = &model.Decision{Verdict: model.Granted}
		case kind == "edit" && edited != nil:
			next.Decision = &model.Decision{Verdict: model.Granted, Input: edited}
		case kind == "reject" || kind == "respond":
			next.Decision = &model.Decision{Verdict: model.Declined, Reason: o.String("message")}
			next.Extra = &model.Extra{Protocol: protocol, Value: jsonx.Open(nil).Flag("responds", kind == "respond").Merge(answer.Extra.For(protocol)).Close()}
		}
		answers = append(answers, next)
	}
	return answers
}
