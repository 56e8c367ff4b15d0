package agui

import (
	"bytes"

	"github.com/cespare/xxhash/v2"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// snapshot takes from a MESSAGES_SNAPSHOT the part of the reply that was never
// streamed, and then passes the event on for AG-UI clients.
func (d *decoder) snapshot(o *jsonx.Object, emit emitter) {
	messages := o.Objects("messages")
	var cleaned [][]byte
	reply := 0
	for i, message := range messages {
		cleaned = append(cleaned, orEmpty(withoutNulls(message.Rest())))
		if message.String("role") == "user" {
			reply = i + 1
		}
	}
	for _, message := range messages[reply:] {
		switch id := message.String("id"); message.String("role") {
		case "assistant":
			if !d.sent(id) {
				d.snapshotText(id, message, emit)
			}
			for _, call := range message.Objects("toolCalls") {
				d.snapshotCall(id, call, emit)
			}
		case "tool":
			result := readResult(message)
			if settled := d.calls[result.ID]; !settled && !bytes.Contains(d.request, answering(result.ID)) {
				d.calls = put(d.calls, result.ID, true)
				result.Extra = &model.Extra{Protocol: protocol, Value: jsonx.Open(nil).String("messageId", id).Close()}
				emit(result)
			}
		}
	}
	const kind = "MESSAGES_SNAPSHOT"
	event := jsonx.Open(nil).String("type", kind).Raw("messages", jsonx.Array(cleaned)).Merge(withoutNulls(o.Rest())).Close()
	emit(model.Raw{Protocol: protocol, Name: kind, Value: event})
}

func (d *decoder) sent(id string) bool { return bytes.Contains(d.request, jsonx.Quote(id)) }

// answering is how a request that holds the result of a call spells that.
func answering(callID string) []byte { return append([]byte(`"toolCallId":`), jsonx.Quote(callID)...) }

func (d *decoder) snapshotText(id string, message *jsonx.Object, emit emitter) {
	text := message.String("content")
	// Some agents store a message under another id than they streamed it with.
	for _, said := range d.texts {
		if said.Sum64() == xxhash.Sum64String(text) {
			return
		}
	}
	if text == "" {
		return
	}
	_, streamed := d.texts[id]
	delete(d.texts, id)
	d.say(id, text)
	if !streamed {
		emit(model.TextStart{ID: id, Subagent: message.String("subagentRunId")})
	}
	emit(model.TextReplace{ID: id, Text: text})
	emit(model.TextEnd{ID: id})
}

func (d *decoder) snapshotCall(parent string, o *jsonx.Object, emit emitter) {
	call := readCall(parent, o)
	if _, seen := d.calls[call.ID]; !seen && !d.sent(call.ID) {
		d.calls = put(d.calls, call.ID, false)
		emit(model.ToolInput{Call: call})
	}
}
