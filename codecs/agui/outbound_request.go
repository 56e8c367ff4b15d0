package agui

import (
	"cmp"
	"slices"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// checkedKeys are the members of a request that the bridge has read or replaces.
var checkedKeys = []string{"threadId", "runId", "resume", "forwardedProps", "messages"}

// writeRequest returns the RunAgentInput for a call. strict leaves out the version, which some 0.x agents refuse.
func writeRequest(call *model.Call, at checkpoint, strict bool) ([]byte, error) {
	resume, command := writeAnswers(call.Answers)
	native := call.Native.For(protocol)
	b := jsonx.Open(make([]byte, 0, len(native)+256)).String("threadId", cmp.Or(at.Thread, call.ThreadID)).String("runId", call.RunID)
	if resume != nil {
		b = b.Raw("resume", jsonx.Marshal(resume))
	}
	properties := withCommand(withUI(call.Properties, *call), command)
	if native != nil {
		sent := jsonx.Parse(native)
		sent.SkipAliases(checkedKeys...)
		sent.Skip("resume")
		if strict {
			sent.Skip("protocolVersion")
		}
		if at.Diverged {
			messages, err := writeHistory(*call)
			if err != nil {
				return nil, err
			}
			b = b.Array("messages", messages)
		}
		return b.Raw("forwardedProps", properties).Members(sent).Close(), nil
	}

	messages, err := writeHistory(*call)
	if err != nil {
		return nil, err
	}
	tools, context := []wireTool{}, []wireContext{}
	for _, tool := range call.Tools {
		tools = append(tools, wireTool(tool))
	}
	for _, item := range call.Context {
		context = append(context, wireContext(item))
	}
	if !strict {
		b = b.String("protocolVersion", version)
	}
	// 0.x agents require all of these.
	return b.Raw("state", orEmpty(call.State)).Raw("forwardedProps", orEmpty(properties)).
		Raw("tools", jsonx.Marshal(tools)).Raw("context", jsonx.Marshal(context)).Array("messages", messages).Close(), nil
}

// writeAnswers returns the entries of resume, or else the members of forwardedProps.command.
func writeAnswers(answers []model.Answer) (resume []resumeEntry, command []byte) {
	var paused []model.Answer
	for _, answer := range answers {
		switch {
		case !isQuestion(answer):
		case readAsked(answer.Ask).Pause != nil || isLegacy(answer.Ask):
			paused = append(paused, answer)
		default:
			resume = append(resume, writeResume(answer))
		}
	}
	if paused == nil {
		return resume, nil
	}
	return resumePauses(paused)
}

// withCommand makes forwardedProps.command, where older adapters look for an answer, hold the recorded one or none.
func withCommand(properties, recorded []byte) []byte {
	o := jsonx.Parse(properties)
	aliased := o.SkipAliases("command")
	sent := o.Peek("command")
	command := jsonx.Parse(sent)
	aliased = command.SkipAliases("resume", "interruptEvent") || aliased
	if recorded == nil && command.Peek("resume") == nil && !aliased {
		return properties
	}
	command.Skip("resume")
	b := jsonx.Open(nil)
	if recorded != nil || jsonx.IsObject(sent) {
		b = b.Raw("command", jsonx.Open(nil).Merge(recorded).Members(command).Close())
	}
	return b.Members(o).Close()
}

// writeHistory returns the conversation as the agent's own client would have it: the
// agent's latest snapshot, if it has sent one, and all that has come since.
func writeHistory(call model.Call) ([][]byte, error) {
	messages, err := call.History()
	if err != nil {
		return nil, err
	}
	messages = withoutRefusals(messages, call.Answers)
	snapshot, before, after := splitAtSnapshot(messages)
	if snapshot == nil {
		return writeMessages(messages), nil
	}
	return overSnapshot(snapshot, writeMessages(before), writeMessages(after)), nil
}

func writeMessages(messages []model.Message) [][]byte {
	var h history
	for _, message := range messages {
		h.add(message, ids{turn: message.ID, own: true})
	}
	return h.messages
}

// withoutRefusals takes the result off each call that this request refuses. The refusal
// goes as an answer, and an agent would take a result beside it for a second one.
func withoutRefusals(messages []model.Message, answers []model.Answer) []model.Message {
	if !slices.ContainsFunc(answers, isQuestion) {
		return messages
	}
	messages = slices.Clone(messages)
	for i, message := range messages {
		for j, part := range message.Parts {
			use, ok := part.(model.ToolUse)
			if ok && use.Ask != nil && slices.ContainsFunc(answers, func(a model.Answer) bool { return a.Ask.ID == use.Ask.ID }) {
				use.Result = nil
				messages[i].Parts = slices.Clone(messages[i].Parts)
				messages[i].Parts[j] = use
			}
		}
	}
	return messages
}

// splitAtSnapshot finds the agent's latest snapshot, and the messages on either side of it.
func splitAtSnapshot(messages []model.Message) (snapshot []byte, before, after []model.Message) {
	for i, message := range slices.Backward(messages) {
		for j, part := range slices.Backward(message.Parts) {
			if raw, ok := part.(model.Raw); ok && isSnapshot(raw) && message.Role == model.Assistant {
				head, tail := message, message
				head.Parts, tail.Parts = message.Parts[:j], message.Parts[j+1:]
				return raw.Value, append(slices.Clip(messages[:i]), head), append([]model.Message{tail}, messages[i+1:]...)
			}
		}
	}
	return nil, nil, nil
}

// overSnapshot puts a snapshot in the place of the messages before it. Of those it keeps
// what the agent cannot have had: the app's instructions, and results that came later.
func overSnapshot(snapshot []byte, before, after [][]byte) (messages [][]byte) {
	var own []model.JSON
	_ = jsonx.Unmarshal(jsonx.Parse(snapshot).Peek("messages"), &own) // the decoder wrote it
	has := map[[2]string]bool{}
	for _, message := range own {
		for _, key := range keysOf(jsonx.Parse(message)) {
			has[key] = true
		}
	}
	lacks := func(o *jsonx.Object) bool {
		return !slices.ContainsFunc(keysOf(o), func(key [2]string) bool { return has[key] })
	}

	results := map[string][]byte{}
	for _, message := range before {
		switch o := jsonx.Parse(message); {
		case !lacks(o):
		case isInstruction(o):
			messages = append(messages, message)
		case o.String("role") == "tool":
			results[o.String("toolCallId")] = message
		}
	}
	for _, message := range own {
		o := jsonx.Parse(message)
		if o.String("role") != "activity" { // which clients keep to themselves
			messages = append(messages, message)
		}
		for _, call := range o.Objects("toolCalls") {
			if result := results[call.String("id")]; result != nil {
				messages = append(messages, result)
			}
		}
	}
	for _, message := range after {
		// A user who says the same under the same id has still said it.
		if o := jsonx.Parse(message); lacks(o) || o.String("role") == "user" {
			messages = append(messages, message)
		}
	}
	return messages
}

func isInstruction(message *jsonx.Object) bool {
	role := message.String("role")
	return role == "system" || role == "developer"
}

// keysOf returns the ways in which a message is known again.
func keysOf(message *jsonx.Object) [][2]string {
	keys := [][2]string{{"id", message.String("id")}}
	if message.String("role") == "tool" {
		keys = append(keys, [2]string{"result", message.String("toolCallId")})
	}
	if isInstruction(message) {
		keys = append(keys, [2]string{"instruction", message.String("content")})
	}
	return keys
}
