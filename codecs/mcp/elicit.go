package mcp

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// The actions of an elicitation's result.
const (
	accept  = "accept"
	decline = "decline"
	cancel  = "cancel"
)

// optionField holds the agent's own way to answer an approval.
const optionField = "option"

// inputRequests numbers its keys, which are written in sorted order, so that hosts ask in the agent's order.
func inputRequests(asks []model.Ask) sdk.InputRequestMap {
	requests := sdk.InputRequestMap{}
	for i, ask := range asks {
		requests[fmt.Sprintf("%02d-%s", i+1, ask.ID)] = elicitation(ask)
	}
	return requests
}

// elicitation puts an ask to the user of a host.
func elicitation(ask model.Ask) *sdk.ElicitParams {
	switch ask.Kind {
	case model.SignIn:
		return &sdk.ElicitParams{Mode: "url", Message: cmp.Or(ask.Prompt, "Please sign in."), URL: ask.URL}
	case model.Approval:
		return approvalForm(ask)
	default:
		return &sdk.ElicitParams{Mode: "form", Message: cmp.Or(ask.Prompt, "The agent needs your input."), RequestedSchema: newForm(ask.Schema).schema()}
	}
}

// approvalForm needs no field: to accept it is the yes.
func approvalForm(ask model.Ask) *sdk.ElicitParams {
	detail := approval{Call: writeCall(ask.Call), Prompt: ask.Prompt}
	var ids, names []string
	for _, option := range ask.Options {
		detail.Options = append(detail.Options, wireOption(option))
	}
	// A host may preselect the first choice, which therefore allows only once.
	for _, option := range slices.SortedStableFunc(slices.Values(ask.Options), func(a, b model.Option) int { return rank(a) - rank(b) }) {
		ids, names = append(ids, option.ID), append(names, cmp.Or(option.Name, option.ID))
	}
	fields := map[string]any{}
	if len(ask.Options) > 2 || slices.ContainsFunc(ask.Options, func(o model.Option) bool { return o.Always }) {
		fields[optionField] = map[string]any{"type": "string", "title": "Decision", "enum": ids, "enumNames": names}
	}
	message := cmp.Or(ask.Prompt, "The agent asks for your approval.")
	if ask.Call.ID != "" {
		message = strings.TrimSpace(ask.Prompt + "\n\nAllow the agent to run " + describeCall(ask.Call) + "?")
	}
	return &sdk.ElicitParams{
		Mode: "form", Message: message, Meta: sdk.Meta{metaApproval: detail},
		RequestedSchema: map[string]any{"type": "object", "properties": fields},
	}
}

func rank(option model.Option) int {
	switch {
	case !option.Allow:
		return 2
	case option.Always:
		return 1
	default:
		return 0
	}
}

func describeCall(call model.ToolCallContext) string {
	label := call.Label()
	if call.Title != "" && call.Title != label {
		label += " (" + call.Title + ")"
	}
	return label + " with " + string(jsonx.AppendValue(nil, call.Input))
}

// readAnswer takes a host's reply to [elicitation].
func readAnswer(ask model.Ask, reply *sdk.ElicitResult) model.Answer {
	answer := model.Answer{Ask: model.Ask{ID: ask.ID}, Verdict: model.Granted}
	switch {
	case reply.Action == decline:
		answer.Verdict = model.Declined
	case reply.Action != accept:
		answer.Verdict = model.Dismissed
	case ask.Kind == model.Input:
		answer.Value = newForm(ask.Schema).read(reply.Content)
	case ask.Kind == model.Approval:
		answer.Option, _ = reply.Content[optionField].(string)
		chosen := slices.IndexFunc(ask.Options, func(o model.Option) bool { return o.ID == answer.Option })
		// A form that is sent with a false in it, or with an unknown option, is no clear yes.
		unclear := slices.Contains(slices.Collect(maps.Values(reply.Content)), any(false)) || chosen < 0 && answer.Option != ""
		if unclear || chosen >= 0 && !ask.Options[chosen].Allow {
			answer.Verdict = model.Declined
		}
	}
	return answer
}

// readElicitation takes a server's question. A form with no field, or with one
// boolean, is an approval.
func readElicitation(params *jsonx.Object) model.Ask {
	ask := model.Ask{Kind: model.Approval, Prompt: params.String("message")}
	var detail approval
	if value := params.Object("_meta").Value(metaApproval); value != nil && jsonx.Unmarshal(value, &detail) == nil {
		ask.Prompt, ask.Call = detail.Prompt, detail.Call.read()
		for _, option := range detail.Options {
			ask.Options = append(ask.Options, model.Option(option))
		}
		return ask
	}
	if params.String("mode") == "url" {
		ask.Kind, ask.URL = model.SignIn, params.String("url")
	} else if _, confirms := confirmation(params.Value("requestedSchema")); !confirms {
		ask.Kind, ask.Schema = model.Input, params.Value("requestedSchema")
	}
	return ask
}

// confirmation reports whether a form only confirms, and returns the content that does so.
func confirmation(schema model.JSON) (yes map[string]any, ok bool) {
	yes = map[string]any{}
	for name, field := range members(jsonx.Parse(schema).Value("properties")) {
		if yes[name] = true; len(yes) > 1 || jsonx.Parse(field).String("type") != "boolean" {
			return nil, false
		}
	}
	return yes, true
}

// writeAnswer replies to a server's question, whose form has this schema.
func writeAnswer(answer model.Answer, schema model.JSON) *sdk.ElicitResult {
	switch {
	case answer.Verdict == model.Declined:
		return &sdk.ElicitResult{Action: decline}
	case answer.Verdict != model.Granted:
		return &sdk.ElicitResult{Action: cancel}
	case answer.Ask.Kind == model.SignIn:
		return &sdk.ElicitResult{Action: accept}
	case answer.Edited():
		return &sdk.ElicitResult{Action: decline} // a form cannot carry other input
	case answer.Option != "":
		return &sdk.ElicitResult{Action: accept, Content: map[string]any{optionField: answer.Option}}
	case answer.Ask.Kind == model.Approval:
		yes, _ := confirmation(schema)
		return &sdk.ElicitResult{Action: accept, Content: yes}
	}
	value := answer.Value
	if !jsonx.IsObject(value) { // a client may give the value of the only field by itself
		spoken := model.ReadReply([]model.Ask{answer.Ask}, jsonx.ToText(value))
		if len(spoken) == 0 || spoken[0].Verdict != model.Granted {
			return &sdk.ElicitResult{Action: decline}
		}
		value = spoken[0].Value
	}
	if (model.Answer{Value: value}).SaysNo() { // to a box beside fields that were left empty
		return &sdk.ElicitResult{Action: decline}
	}
	content := map[string]any{}
	for name, member := range members(value) {
		if !jsonx.IsNull(member) {
			content[name] = member
		}
	}
	return &sdk.ElicitResult{Action: accept, Content: content}
}

// members returns those of an object, and none of any other value.
func members(object model.JSON) (all map[string]model.JSON) {
	if jsonx.Unmarshal(object, &all) != nil {
		return nil
	}
	return all
}
