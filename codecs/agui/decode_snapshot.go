package agui

import (
	"bytes"
	"slices"
	"unicode"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const snapshotEvent = "MESSAGES_SNAPSHOT"

func isSnapshot(raw model.Raw) bool { return raw.Protocol == protocol && raw.Name == snapshotEvent }

// snapshot takes from a MESSAGES_SNAPSHOT the part of the reply that was never streamed.
// The event itself is kept for AG-UI clients, and for the agent's next request.
func (d *decoder) snapshot(o *jsonx.Object, emit emitter) {
	messages := o.Objects("messages")
	var cleaned [][]byte
	for _, message := range messages {
		cleaned = append(cleaned, orEmpty(withoutNulls(message.Rest())))
	}
	for _, message := range replyIn(messages) {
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
			if call := d.call(result.ID); !call.settled && !bytes.Contains(d.request, answering(result.ID)) {
				call.settled = true
				result.Extra = &model.Extra{Protocol: protocol, Value: jsonx.Open(nil).String("messageId", id).Close()}
				emit(result)
			} else {
				call.settled = true
			}
		}
	}
	event := jsonx.Open(nil).String("type", snapshotEvent).Raw("messages", jsonx.Array(cleaned)).Merge(withoutNulls(o.Rest())).Close()
	emit(model.Raw{Protocol: protocol, Name: snapshotEvent, Value: event, Redundant: true})
}

// replyIn returns the messages after the user's last.
func replyIn(messages []*jsonx.Object) []*jsonx.Object {
	for i, message := range slices.Backward(messages) {
		if jsonx.ToText(message.Peek("role")) == "user" {
			return messages[i+1:]
		}
	}
	return messages
}

func (d *decoder) sent(id string) bool { return bytes.Contains(d.request, jsonx.Quote(id)) }

// answering is how a request that holds the result of a call spells that.
func answering(callID string) []byte { return append([]byte(`"toolCallId":`), jsonx.Quote(callID)...) }

func (d *decoder) snapshotText(id string, message *jsonx.Object, emit emitter) {
	text := message.String("content")
	if text == "" || d.wasShown(text) {
		return
	}
	if d.texts[id] == nil {
		emit(model.TextStart{ID: id, Subagent: message.String("subagentRunId")})
	}
	*d.printOf(id) = fingerprint{}.extend(text)
	emit(model.TextReplace{ID: id, Text: text})
	emit(model.TextEnd{ID: id})
}

// wasShown reports whether a text is one or more of the turn's in a row, or a piece of one. Agents
// store messages under other ids than they streamed them with, and some join or divide them.
func (d *decoder) wasShown(text string) bool {
	if !d.recalled {
		d.recalled = true
		for _, message := range slices.Backward(replyIn(jsonx.Parse(d.request).Objects("messages"))) {
			if message.String("role") == "assistant" {
				d.shown = slices.Insert(d.shown, 0, new(fingerprint{}.extend(message.String("content"))))
			}
		}
	}
	wanted := fingerprint{}.extend(text)
	for from := range d.shown {
		var joined fingerprint
		for _, next := range d.shown[from:] {
			if joined = joined.join(*next); joined == wanted {
				return true
			} else if joined.length > wanted.length {
				break
			}
		}
	}
	d.noteBreaks(d.shown...)
	for before := range d.breaks {
		if d.breaks[before.join(wanted)] {
			return true
		}
	}
	return d.breaks[wanted]
}

// noteBreaks marks the present end of each text, as at a call in the middle of a message.
func (d *decoder) noteBreaks(texts ...*fingerprint) {
	for _, text := range texts {
		d.breaks = put(d.breaks, *text, true)
	}
}

// printOf returns the fingerprint of the assistant's message with this id.
func (d *decoder) printOf(id string) *fingerprint {
	known := d.texts[id]
	if known == nil {
		known = new(fingerprint)
		d.texts, d.shown = put(d.texts, id, known), append(d.shown, known)
	}
	return known
}

// say notes a piece of a text, so that a snapshot which repeats it can be told.
func (d *decoder) say(id, text string) {
	known := d.printOf(id)
	*known = known.extend(text)
}

// A fingerprint knows a text again, spacing aside, without holding it. It is a
// polynomial hash, since that of two texts in a row follows from their own.
type fingerprint struct {
	sum    uint64
	length int
}

const fingerprintBase = 1099511628211

func (f fingerprint) extend(text string) fingerprint {
	for _, r := range text {
		if !unicode.IsSpace(r) {
			f.sum, f.length = f.sum*fingerprintBase+uint64(r), f.length+1
		}
	}
	return f
}

func (f fingerprint) join(next fingerprint) fingerprint {
	for range next.length {
		f.sum *= fingerprintBase
	}
	return fingerprint{f.sum + next.sum, f.length + next.length}
}

func (d *decoder) snapshotCall(parent string, o *jsonx.Object, emit emitter) {
	read := readCall(parent, o)
	_, seen := d.calls[read.ID]
	call := d.call(read.ID)
	call.name, call.input = read.Name, read.Input
	if !seen && !d.sent(read.ID) {
		emit(model.ToolInput{Call: read})
	}
}
