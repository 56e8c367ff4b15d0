package aisdk

import (
	"cmp"
	"slices"
	"strconv"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// writeHistory does a client's work: it returns the thread as messages, and the id
// of the reply that the agent is to go on with, if any.
//
// Where the agent's version is zero, the messages have the fields of both shapes.
// Tool parts cannot, since v5 reads v4's as calls of a tool named "invocation".
func writeHistory(call model.Call, agent, tools version) (messages [][]byte, continues string, err error) {
	history, err := call.History()
	if err != nil {
		return nil, "", err
	}
	for i, message := range history {
		w := messageWriter{old: agent != v5, current: agent != v4, tools: tools}
		if i == len(history)-1 && message.Role == model.Assistant {
			continues, w.answers = message.ID, call.Answers
			message.Parts = slices.Clip(message.Parts)
			for _, answer := range call.Answers {
				if standsAlone(answer.Ask) {
					message.Parts = append(message.Parts, answeredUse(answer))
				}
			}
		}
		if written := w.message(message); written != nil {
			messages = append(messages, written)
		}
	}
	return messages, continues, nil
}

type messageWriter struct {
	// old and current say whether v4 and later agents must be able to read the message.
	old, current bool
	tools        version
	// answers are those that the agent is to act on now.
	answers []model.Answer

	parts       [][]byte
	stepStart   int // in parts
	step        int64
	stepHasCall bool
	attachments []attachment
}

func (w *messageWriter) message(message model.Message) []byte {
	for i, part := range message.Parts {
		w.part(part, message.Role, message.Parts[i+1:])
	}
	if len(w.parts) == 0 && w.attachments == nil {
		return nil
	}
	b := jsonx.Open(nil).String("id", message.ID).String("role", string(message.Role)).Array("parts", w.parts)
	if w.current {
		b = b.Raw("metadata", message.Metadata)
	}
	if w.old {
		if b = b.String("content", message.Text()); w.attachments != nil {
			b = b.Raw("experimental_attachments", jsonx.Marshal(w.attachments))
		}
		b = b.Merge(message.Extra.For(protocolV4))
	}
	return b.Close()
}

func typed(kind string) jsonx.Builder { return jsonx.Open(nil).String("type", kind) }

func (w *messageWriter) add(b jsonx.Builder) { w.parts = append(w.parts, b.Close()) }

func (w *messageWriter) part(part model.Part, role model.Role, later []model.Part) {
	switch p := part.(type) {
	case model.Text:
		w.text(p, later)
	case model.File:
		w.file(p, role)
	case model.StepStart:
		w.nextStep()
		w.add(typed("step-start"))
		w.stepStart = len(w.parts)
	case model.ToolUse:
		if w.stepHasCall = true; w.tools == v4 {
			w.add(typed("tool-invocation").Raw("toolInvocation", invocationV4(p, w.step)))
			return
		}
		pending := slices.IndexFunc(w.answers, func(a model.Answer) bool { return p.Ask != nil && a.Ask.ID == p.Ask.ID })
		if pending >= 0 {
			p.Answer = &w.answers[pending] // which may have become a refusal since it was recorded
		}
		w.parts = append(w.parts, toolPart(p, pending >= 0))
	case model.Source:
		if w.current {
			w.add(sourceFields(typed(sourceType(p)), p).Merge(p.Extra.For(protocol)))
		}
	case model.Data:
		switch {
		case role == model.User: // most agents show their model no data part
			if model.IsUI(p) && w.current {
				w.add(dataFields(typed(dataType(p)), p))
			}
			w.add(typed("text").String("text", string(p.Value)))
		case w.current:
			w.add(dataFields(typed(dataType(p)), p))
		}
	case model.Surface:
		if p.For = ""; w.current {
			w.add(dataFields(typed("data-"+model.UIData), surfacePart(p)))
		}
	case model.Raw:
		w.raw(p)
	}
}

// nextStep counts as v4's conversion of messages does, which splits them by this number.
func (w *messageWriter) nextStep() {
	if w.stepHasCall {
		w.step, w.stepHasCall = w.step+1, false
	}
}

func (w *messageWriter) text(text model.Text, later []model.Part) {
	kept := only(text.Extra.For(protocol), "providerMetadata", "citations")
	if !text.Reasoning {
		w.nextStep()
		w.add(typed("text").String("text", text.Text).Merge(kept))
		return
	}
	b := typed("reasoning")
	if w.current {
		b = b.String("text", text.Text).Merge(kept)
	}
	if w.old {
		detail := typed("text").String("text", text.Text)
		if len(later) > 0 {
			if raw, _ := later[0].(model.Raw); raw.Protocol == protocolV4 && raw.Name == reasoningSignature {
				detail = detail.Merge(only(raw.Value, "signature"))
			}
		}
		b = b.String("reasoning", text.Text).Array("details", [][]byte{detail.Close()})
	}
	w.add(b)
}

func (w *messageWriter) file(file model.File, role model.Role) {
	b := typed("file")
	if w.current {
		b = b.String("mediaType", codec.MediaType(file)).String("url", codec.FileURL(file)).Optional("filename", file.Name).Merge(file.Extra.For(protocol))
	}
	if w.old && role == model.Assistant {
		b = b.String("mimeType", codec.MediaType(file)).String("data", cmp.Or(file.Base64, file.URL))
	} else if w.old {
		w.attachments = append(w.attachments, attachment{Name: file.Name, ContentType: codec.MediaType(file), URL: codec.FileURL(file)})
	}
	if w.current || role == model.Assistant {
		w.add(b)
	}
}

func (w *messageWriter) raw(raw model.Raw) {
	switch {
	case raw.Protocol == protocolV4 && raw.Name == redactedReasoning && w.tools == v4:
		detail := typed("redacted").Merge(only(raw.Value, "data")).Close()
		w.add(typed("reasoning").String("reasoning", "").Array("details", [][]byte{detail}))
	case raw.Protocol != protocol || !w.current:
	case raw.Name == "reset-step":
		w.parts = w.parts[:w.stepStart]
	// These chunks are parts as they stand. The type is set here, so that nothing
	// else can pass for one.
	case raw.Name == "custom" || raw.Name == "reasoning-file" || raw.Name == "steering-message":
		w.add(typed(raw.Name).Merge(raw.Value))
	}
}

// answeredOn returns the id of the part on which a client answers an ask.
func answeredOn(ask model.Ask) string {
	if standsAlone(ask) {
		return ownID + ask.ID
	}
	return ask.Call.ID
}

// answeredUse returns the part that an answer makes, from what the bridge recorded.
func answeredUse(answer model.Answer) model.ToolUse {
	if standsAlone(answer.Ask) {
		if answer.Ask.Call = standIn(answer.Ask, cmp.Or(answer.Ask.Key, answer.Ask.ID)); answer.Ask.Kind != model.Approval {
			answer.Ask.Kind = model.ClientTool
		}
	}
	use := model.ToolUse{Call: answer.Ask.Call, Result: answer.Result()}
	if answer.Ask.Kind == model.Approval {
		use.Ask, use.Answer = &answer.Ask, &answer
	}
	return use
}

// toolPart writes a call for an agent. Only a pending one carries an approval for
// the agent to act on; any other is over.
func toolPart(use model.ToolUse, pending bool) []byte {
	call, theirs := use.Call, jsonx.Parse(use.Call.Extra.For(protocol))
	b := typed("tool-" + call.Label())
	if theirs.Bool("dynamic") {
		b = typed("dynamic-tool").String("toolName", call.Label())
	}
	b = b.String("toolCallId", cmp.Or(call.Key, call.ID)).Raw("input", orNull(call.Input)).
		Flag("providerExecuted", theirs.Bool("providerExecuted")).Raw("callProviderMetadata", theirs.Value("providerMetadata")).
		Raw("toolMetadata", theirs.Value("toolMetadata")).Raw("title", theirs.Value("title"))

	result := cmp.Or(use.Result, &model.ToolResult{Error: notRunText})
	answered := use.Ask != nil && use.Answer != nil
	switch {
	case answered && pending:
		return b.String("state", "approval-responded").Raw("approval", approvalOf(use, use.Answer.Verdict == model.Granted)).Close()
	case answered && result.Denied:
		return b.String("state", "output-denied").Raw("approval", approvalOf(use, false)).Close()
	case result.Error != "" || result.Denied:
		b = b.String("state", "output-error").String("errorText", cmp.Or(result.Error, deniedText))
	default:
		b = b.String("state", "output-available").Raw("output", orNull(result.Output))
	}
	return b.Raw("resultProviderMetadata", jsonx.Parse(result.Extra.For(protocol)).Value("providerMetadata")).Close()
}

func approvalOf(use model.ToolUse, approved bool) []byte {
	theirs := jsonx.Parse(use.Ask.Extra.For(protocol))
	return jsonx.Open(nil).String("id", cmp.Or(use.Ask.Key, use.Ask.ID)).Raw("approved", strconv.AppendBool(nil, approved)).
		Optional("reason", use.Answer.Reason).Raw("signature", theirs.Value("signature")).Raw("inputSchemaInput", theirs.Raw("inputSchemaInput")).
		Raw("descriptor", theirs.Value("approvalDescriptor")).Raw("requestReason", theirs.Value("reason")).Close()
}

func invocationV4(use model.ToolUse, step int64) []byte {
	b := jsonx.Open(nil).String("state", "result").Raw("step", strconv.AppendInt(nil, step, 10)).
		String("toolCallId", cmp.Or(use.Call.Key, use.Call.ID)).String("toolName", use.Call.Label()).Raw("args", argsV4(use.Call.Input))
	return resultFieldsV4(b, *cmp.Or(use.Result, &model.ToolResult{Error: notRunText})).Close()
}
