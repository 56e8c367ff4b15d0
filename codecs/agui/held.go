package agui

import (
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// held is the part of a reply that a client has. AG-UI clients append to a message
// that is opened again, so a replay must leave that part out. Nil holds nothing.
type held struct {
	texts          map[string]string // and arguments, by id: what is yet to be passed over
	calls, results map[string]bool
}

func holdings(messages []model.Message) *held {
	h := new(held)
	if len(messages) == 0 || messages[len(messages)-1].Role != model.Assistant {
		return h
	}
	for _, part := range messages[len(messages)-1].Parts {
		switch p := part.(type) {
		case model.Text:
			h.texts = put(h.texts, p.ID, p.Text)
		case model.ToolUse:
			h.texts = put(h.texts, p.Call.ID, jsonx.ToText(p.Call.Input))
			h.calls = put(h.calls, p.Call.ID, jsonx.IsObject(p.Call.Input) && string(p.Call.Input) != "{}" || p.Result != nil)
			h.results = put(h.results, p.Call.ID, p.Result != nil)
		}
	}
	return h
}

func (h *held) hasCall(id string) bool   { return h != nil && h.calls[id] }
func (h *held) hasResult(id string) bool { return h != nil && h.results[id] }

// skip returns what the client lacks of the next piece of a text.
func (h *held) skip(id, piece string) string {
	if h == nil || h.texts[id] == "" {
		return piece
	}
	if left, ok := strings.CutPrefix(h.texts[id], piece); ok {
		h.texts[id] = left
		return ""
	}
	piece = strings.TrimPrefix(piece, h.texts[id])
	delete(h.texts, id)
	return piece
}
