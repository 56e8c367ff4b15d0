package codex

import (
	"cmp"
	"strings"

	"agentbridge/internal/agents/coding"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A question is a request of Codex's that waits for a person.
type question struct {
	request []byte
	ask     model.Ask
	reply   func(model.Answer) []byte
}

func askID(request []byte) string { return "ask-" + jsonx.ToText(request) }

var options = []model.Option{
	{ID: "accept", Name: "Allow once", Allow: true},
	{ID: "acceptForSession", Name: "Allow for this session", Allow: true, Always: true},
	{ID: "decline", Name: "Reject"},
}

// request reports whether the request is one that a person can answer.
func (d *decoder) request(m message, emit func(model.ChatEvent)) bool {
	p := m.params
	q := question{request: m.id, ask: model.Ask{Kind: model.Approval, Prompt: p.String("reason"), Options: options}}
	switch m.method {
	case "item/commandExecution/requestApproval", "item/fileChange/requestApproval":
		q.reply = decision
		if it := d.items[p.String("itemId")]; it != nil {
			q.ask.Call = withPermissions(it.call, p)
		}
		// What the request says beyond its call is part of what is approved.
		for _, name := range append([]string{"command"}, permissionMembers...) {
			if value := jsonx.ToText(p.Value(name)); value != "" && value != q.ask.Call.Title {
				q.ask.Prompt = strings.TrimSpace(q.ask.Prompt + "\n\n" + name + ": " + value)
			}
		}
	case "item/permissions/requestApproval":
		wanted := p.Value("permissions")
		q.ask.Prompt = strings.TrimSpace(q.ask.Prompt + "\n\nThe agent asks for these permissions: " + string(wanted))
		q.reply = func(answer model.Answer) []byte { return grant(wanted, answer) }
	case "item/tool/requestUserInput":
		q.ask, q.reply = userInput(p)
	case "mcpServer/elicitation/request":
		q.ask, q.reply = elicitation(p), elicited
	default:
		return false
	}
	q.ask.ID, q.ask.Blocking = askID(m.id), true
	if emit(model.Asked{Ask: q.ask}); d.ask != nil {
		d.ask(q)
	}
	return true
}

// permissionMembers are what an approval may grant beside the call itself.
var permissionMembers = []string{"networkApprovalContext", "additionalPermissions", "grantRoot"}

// withPermissions puts those into the call's input, where rules and the audit trail see them.
func withPermissions(call model.ToolCallContext, request *jsonx.Object) model.ToolCallContext {
	wanted, some := jsonx.Open(nil), false
	for _, name := range permissionMembers {
		if value := request.Peek(name); !jsonx.IsNull(value) {
			wanted, some = wanted.Raw(name, value), true
		}
	}
	if some {
		call.Input = jsonx.Open(nil).Merge(call.Input).Raw("permissions", wanted.Close()).Close()
	}
	return call
}

// decision lets the turn go on after a no, and ends it if nobody answered.
func decision(answer model.Answer) []byte {
	word := "decline"
	if coding.Approved(answer) {
		word = cmp.Or(answer.Option, "accept")
	} else if answer.Verdict == model.Dismissed {
		word = "cancel"
	}
	return jsonx.Open(nil).String("decision", word).Close()
}

func grant(wanted []byte, answer model.Answer) []byte {
	if answer.Verdict != model.Granted {
		return []byte(`{"permissions":{},"scope":"turn"}`)
	}
	scope := "turn"
	if answer.Option == "acceptForSession" {
		scope = "session"
	}
	return jsonx.Open(nil).Raw("permissions", wanted).String("scope", scope).Close()
}

func userInput(p *jsonx.Object) (model.Ask, func(model.Answer) []byte) {
	var questions []codec.Question
	for _, q := range p.Objects("questions") {
		questions = append(questions, codec.Question{ID: q.String("id"), Header: q.String("header"), Text: q.String("question"), Options: q.Objects("options"), Open: q.Bool("isOther")})
	}
	return codec.Form("", questions), func(answer model.Answer) []byte {
		answers := map[string]map[string][]string{}
		if answer.Verdict == model.Granted {
			for i, chosen := range codec.Answers(questions, answer.Value) {
				answers[questions[i].ID] = map[string][]string{"answers": chosen}
			}
		}
		return jsonx.Open(nil).Raw("answers", jsonx.Marshal(answers)).Close()
	}
}

// elicitation takes a form with no fields for an approval, which is how Codex asks about an MCP tool.
func elicitation(p *jsonx.Object) model.Ask {
	ask := model.Ask{Kind: model.Input, Prompt: p.String("message"), Schema: p.Value("requestedSchema")}
	if fields := jsonx.Parse(ask.Schema).Value("properties"); p.String("mode") == "url" {
		ask.Kind, ask.URL = model.SignIn, p.String("url")
	} else if fields == nil || jsonx.Equal(fields, []byte(`{}`)) {
		ask.Kind, ask.Schema = model.Approval, nil
		if input := p.Object("_meta").Value("tool_params"); input != nil {
			ask.Prompt += "\n\n" + string(input)
		}
	}
	return ask
}

func elicited(answer model.Answer) []byte {
	switch {
	case answer.Verdict == model.Dismissed:
		return []byte(`{"action":"cancel"}`)
	case answer.Verdict != model.Granted, answer.Ask.Kind == model.Input && codec.Declines(answer.Ask, answer):
		return []byte(`{"action":"decline"}`)
	case answer.Ask.Kind != model.Input:
		return []byte(`{"action":"accept","content":{}}`)
	case jsonx.IsObject(answer.Value):
		return jsonx.Open(nil).String("action", "accept").Raw("content", answer.Value).Close()
	}
	// A bare value stands for the form's one field.
	if read := model.ReadReply([]model.Ask{answer.Ask}, jsonx.ToText(answer.Value)); len(read) == 1 && jsonx.IsObject(read[0].Value) {
		return elicited(read[0])
	}
	return []byte(`{"action":"decline"}`)
}
