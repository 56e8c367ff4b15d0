package aisdk

import (
	"slices"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const notRunText = "This call was not run."

// amend adds a client's own messages to b, changing only their tool parts. An AI SDK
// agent runs any call that the history says was approved, and refuses a history
// with an open call. It reports false if the messages lack a call that was answered.
func amend(b jsonx.Builder, sent *jsonx.Object, call model.Call, shape version) (jsonx.Builder, bool) {
	placed := true
	edit := func(messages []model.JSON) [][]byte {
		a := amender{answers: slices.Clone(call.Answers), continues: len(call.New) == 0, shape: shape}
		edited := make([][]byte, len(messages))
		for i, message := range slices.Backward(messages) {
			edited[i] = a.message(message)
		}
		placed = placed && (len(a.answers) == 0 || !a.continues)
		return edited
	}
	var messages []model.JSON
	if jsonx.Unmarshal(sent.Peek("messages"), &messages) == nil && messages != nil {
		b = b.Array("messages", edit(messages))
	} else if sent.Peek("messages") != nil {
		return b, false
	}
	if message := sent.Peek("message"); jsonx.IsObject(message) {
		b = b.Raw("message", edit([]model.JSON{message})[0])
		sent.Skip("message")
	}
	sent.Skip("messages")
	return b, placed
}

// An amender works from the last part to the first, and uses each answer once.
type amender struct {
	answers   []model.Answer
	continues bool
	shape     version
}

func (a *amender) message(message []byte) []byte {
	o := jsonx.Parse(message)
	b, changed := jsonx.Open(nil), o.SkipAliases("parts", "toolInvocations")
	list := func(name string, edit func([]byte) []byte) {
		var items []model.JSON
		if jsonx.Unmarshal(o.Peek(name), &items) != nil {
			return
		}
		edited, differs := make([][]byte, len(items)), false
		for i, item := range slices.Backward(items) {
			if edited[i] = edit(item); edited[i] == nil {
				edited[i] = item
			} else {
				differs = true
			}
		}
		if differs {
			b, changed = b.Array(name, edited), true
			o.Skip(name)
		}
	}
	if a.shape == v4 {
		list("toolInvocations", (&amender{answers: slices.Clone(a.answers)}).invocation)
		list("parts", a.partV4)
	} else {
		list("parts", a.checkedPart)
	}
	if !changed {
		return message
	}
	return b.Members(o).Close()
}

// take returns the call with this id as the bridge recorded it, if it has just been answered.
func (a *amender) take(id string) (use model.ToolUse, ok bool) {
	i := slices.IndexFunc(a.answers, func(answer model.Answer) bool { return answeredOn(answer.Ask) == id })
	if i < 0 {
		return use, false
	}
	use = answeredUse(a.answers[i])
	a.answers = slices.Delete(a.answers, i, i+1)
	return use, true
}

// checkedPart is part, for an agent that may read other members than the bridge does.
func (a *amender) checkedPart(part []byte) []byte {
	o := jsonx.Parse(part)
	aliased := o.SkipAliases("type", "state", "approval", "toolCallId")
	if approval := jsonx.Parse(o.Peek("approval")); approval.SkipAliases("approved") {
		part = jsonx.Open(nil).Raw("approval", jsonx.Open(nil).Members(approval).Close()).Members(o).Close()
	} else if aliased {
		part = jsonx.Open(nil).Members(o).Close()
	} else {
		return a.part(part)
	}
	if replaced := a.part(part); replaced != nil {
		return replaced
	}
	return part
}

// part returns what replaces a part, or nil if it may stay.
func (a *amender) part(part []byte) []byte {
	o := jsonx.Parse(part)
	kind, _ := jsonx.Unquote(o.Peek("type"))
	if !isToolPart(kind) {
		return nil
	}
	id, _ := jsonx.Unquote(o.Peek("toolCallId"))
	state, hasApproval, approval := o.String("state"), o.Peek("approval") != nil, o.Object("approval")
	if use, ok := a.take(id); ok {
		if use.Ask == nil && use.Call.ID == use.Call.Key && !hasApproval && isOver(state) {
			return nil // the client's own result
		}
		return toolPart(use, a.continues)
	}
	b := jsonx.Open(nil)
	switch {
	case jsonx.ToText(o.Peek("errorText")) == parkedText: // our encoder put it so, and marked it as the provider's
		o.Skip("providerExecuted")
		b = b.String("state", "output-error").String("errorText", notRunText)
	case state == "output-denied" && string(approval.Peek("approved")) == "false":
		return nil
	case isOver(state) && hasApproval:
		b = b.String("state", state)
	case isOver(state), !hasApproval && state == "input-available" && string(o.Peek("providerExecuted")) == "true":
		return nil // a provider may give its result in a later reply
	default:
		reason := notRunText
		if hasApproval {
			reason = deniedText
		}
		o.Skip("output", "errorText", "rawInput", "preliminary")
		if b = b.String("state", "output-error").String("errorText", reason); o.Peek("input") == nil {
			b = b.Raw("input", []byte("{}"))
		}
	}
	return b.Members(o).Close()
}

func isOver(state string) bool { return state == "output-available" || state == "output-error" }

func (a *amender) partV4(part []byte) []byte {
	o := jsonx.Parse(part)
	if invocation := o.Raw("toolInvocation"); jsonx.IsObject(invocation) {
		if invocation = a.invocation(invocation); invocation != nil {
			return jsonx.Open(nil).Raw("toolInvocation", invocation).Members(o).Close()
		}
	}
	return nil
}

func (a *amender) invocation(invocation []byte) []byte {
	o := jsonx.Parse(invocation)
	id := o.String("toolCallId")
	use, answered := a.take(id)
	if o.Peek("result") != nil && (!answered || use.Call.Key == id) {
		return nil
	}
	if !answered {
		use.Call = model.ToolCallContext{ID: id, Name: o.String("toolName"), Input: o.Value("args")}
	}
	return invocationV4(use, o.Int("step"))
}
