package aisdk

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// messages answers with a chat as useChat holds it. A chat that has not begun has no messages.
func (in inbound) messages(w http.ResponseWriter, r *http.Request, chat string) {
	if _, err := in.Agent(r); err != nil {
		codec.Refuse(w, err)
		return
	}
	key := codec.Key(r, chat)
	if in.Unchanged(w, r, key) {
		return
	}
	turns, err := in.Bridge.History(r.Context(), key)
	if err != nil && model.AsError(err, model.Internal).Kind != model.NotFound {
		codec.Refuse(w, err)
		return
	}
	var messages [][]byte
	for i, turn := range turns {
		if i < len(turns)-1 {
			turn.Events = withoutDismissal(turn.Events)
		}
		messages = append(messages, turnMessages(turn, in.encoder(r))...)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(jsonx.Array(messages)) // it fails only if the client has left
}

// withoutDismissal leaves out the run that closes a turn whose asks were passed over,
// which no client is sent. A chat's last turn keeps it, so that nobody answers in vain.
func withoutDismissal(log []model.ChatEvent) []model.ChatEvent {
	for i, event := range slices.Backward(log) {
		if start, ok := event.(model.RunStart); ok {
			answered := slices.ContainsFunc(start.Answers, func(a model.Answer) bool { return a.Verdict != model.Dismissed })
			if len(start.Answers) > 0 && len(start.Input) == 0 && !answered {
				return log[:i]
			}
			break
		}
	}
	return log
}

// wasRefused reports whether an event ends a run whose client got an HTTP status, and no stream.
func wasRefused(event model.ChatEvent) bool {
	end, _ := event.(model.End)
	return end.Err.Undelivered() && slices.Contains([]model.ErrorKind{model.Unauthenticated, model.Forbidden, model.RateLimited}, end.Err.Kind)
}

// turnMessages encodes a turn's runs as they were streamed, and reads them as a client does.
func turnMessages(turn bridge.TurnLog, e *encoder) (messages [][]byte) {
	reply := new(heldMessage)
	finishReply := func() {
		if reply.id != "" {
			messages = append(messages, reply.write())
		}
		reply = new(heldMessage)
	}
	var chunks []byte
	take := func() {
		for line := range bytes.Lines(chunks) {
			if chunk, ok := bytes.CutPrefix(line, []byte("data: ")); ok {
				reply.take(jsonx.Parse(chunk))
			}
		}
	}
	e.Gather()
	for _, event := range turn.Events {
		if start, ok := event.(model.RunStart); ok {
			if len(start.Input) == 0 {
				reply.answer(start.Answers)
			} else {
				finishReply()
			}
			for _, message := range slices.Concat(start.Adopted, start.Input) {
				if message.Role != model.System {
					messages = append(messages, sentByClient(message))
				}
			}
		}
		if wasRefused(event) && len(reply.parts) == 0 {
			reply, chunks = new(heldMessage), e.Encode(chunks[:0], event)
			continue
		}
		chunks = e.Encode(chunks[:0], event)
		take()
	}
	chunks = e.Flush(chunks[:0])
	take()
	finishReply()
	return messages
}

// sentByClient writes a message that came from a client, and not in a stream.
func sentByClient(message model.Message) []byte {
	w := messageWriter{current: true, tools: v6}
	for _, part := range message.Parts {
		if data, ok := part.(model.Data); ok {
			w.add(dataFields(typed(dataType(data)), data))
		} else {
			w.part(part, message.Role, nil)
		}
	}
	return jsonx.Open(nil).String("id", message.ID).String("role", string(message.Role)).Raw("metadata", message.Metadata).Array("parts", w.parts).Close()
}

// answer makes the changes that a client makes to its message before it sends answers.
func (m *heldMessage) answer(answers []model.Answer) {
	for _, answer := range answers {
		part := m.calls[answeredOn(answer.Ask)]
		switch {
		case part == nil || answer.Verdict == model.Dismissed:
		case answer.Ask.Kind == model.Approval:
			approved := jsonx.Marshal(answer.Verdict == model.Granted)
			part.respond(jsonx.Open(nil).Raw("approved", approved).Optional("reason", answer.Reason).Close())
		case answer.Reason != "" || answer.Verdict != model.Granted:
			part.enter("output-error")
			part.fields["errorText"] = jsonx.Quote(cmp.Or(answer.Reason, failedText))
		default:
			part.enter("output-available")
			part.fields["output"] = orNull(answer.Value)
		}
	}
}
