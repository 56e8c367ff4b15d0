package acp

import (
	"agentbridge/internal/codec"
	"agentbridge/model"
)

// wording is what the encoder needs for an editor that shows only the text of chunks,
// and joins those that follow each other.
type wording struct {
	answer   codec.DataAnswer
	progress codec.Progress
	// last is the text that the editor has at its end, and tail the last piece of it.
	last openPart
	tail string
	// thought says that the editor has a thought at its end.
	thought bool
}

// word adds the chunks that such an editor needs ahead of an event's own updates.
func (e *encoder) word(dst []byte, event model.ChatEvent) []byte {
	w := &e.wording
	answer := w.answer.Take(event)
	switch ev := event.(type) {
	case model.TextDelta:
		if ev.Text == "" {
			break
		}
		w.thought = ev.Reasoning
		if ev.Reasoning {
			w.tail = ""
			break
		}
		part := e.texts[ev.ID]
		if part.key != w.last.key {
			dst = e.worded(dst, false, w.last.message, codec.Gap(w.tail, ev.Text))
		}
		w.last, w.tail = part, ev.Text
	case model.RunStart, model.ToolInput:
		w.tail, w.thought = "", false
	case model.Activity:
		if ev.Type != model.PlanActivity {
			dst = e.progress(dst, ev)
		}
	case model.ActivityDelta:
		if e.plans[ev.ID] == nil {
			dst = e.progress(dst, ev)
		}
	case model.End:
		dst = e.worded(dst, false, e.turn+"-data", answer)
	}
	return dst
}

// progress shows an activity as a thought, which editors keep apart from the answer.
func (e *encoder) progress(dst []byte, event model.ChatEvent) []byte {
	line := e.wording.progress.Take(event)
	if line == "" {
		return dst
	}
	if e.wording.thought {
		line = "\n\n" + line
	}
	e.wording.thought = false
	return e.worded(dst, true, e.turn+"-progress", line+"\n\n")
}

func (e *encoder) worded(dst []byte, reasoning bool, message, text string) []byte {
	if text == "" {
		return dst
	}
	return shut(e.open(dst, chunkKind(reasoning)).Raw("content", textBlock(text)).Optional("messageId", message).Raw("_meta", notes{Wording: true}.meta()))
}
