package model

import (
	"cmp"
	"hash/maphash"
	"slices"
)

// textKey is how an agent refers to a text.
type textKey struct {
	id        string
	reasoning bool
}

// openText follows one of the agent's texts, through every part that it becomes.
type openText struct {
	key      textKey
	id       string // of the open part, or empty
	subagent string
	loose    bool // the agent never opened it, or we closed it: it owes no start or end
	// The length and hash of the text so far tell whether a replacement extends it.
	length int
	hash   maphash.Hash
}

func (t *openText) forget() {
	t.length = 0
	t.hash.Reset()
}

func (n *Normalizer) text(id string, reasoning bool) *openText {
	key := textKey{id, reasoning}
	text := n.texts[key]
	if text == nil {
		text = &openText{key: key, loose: id == ""}
		n.texts[key] = text
	}
	return text
}

func (n *Normalizer) openPart(text *openText, start TextStart) {
	n.closeLooseTexts()
	kind := "text"
	if text.key.reasoning {
		kind = "reasoning"
	}
	text.id = n.uniqueID(textIDs, cmp.Or(text.key.id, kind))
	n.openTexts, n.spoke = append(n.openTexts, text), n.spoke || !text.key.reasoning
	start.ID, start.Key, start.Reasoning, start.Subagent = text.id, text.key.id, text.key.reasoning, text.subagent
	n.emit(start)
}

func (n *Normalizer) restoreText(start TextStart) {
	text := n.text(start.Key, start.Reasoning)
	if start.Replaces {
		text.forget()
	}
	text.id, text.subagent, text.loose = start.ID, start.Subagent, true
	n.ids[usedID{textIDs, start.ID}]++
	n.openTexts = append(n.openTexts, text)
}

func (n *Normalizer) textStart(start TextStart) {
	text := n.text(start.ID, start.Reasoning)
	if text.id != "" {
		if !text.loose {
			n.repair(DuplicateEvent, "text "+start.ID+" was started twice")
		}
		return
	}
	text.subagent, text.loose = start.Subagent, start.ID == ""
	n.openPart(text, TextStart{Extra: start.Extra})
}

// textDelta takes the event in both forms, so that the usual case passes it on
// without boxing it again.
func (n *Normalizer) textDelta(delta TextDelta, boxed ChatEvent) {
	if delta.Text == "" && delta.Extra == nil {
		return
	}
	text := n.text(delta.ID, delta.Reasoning)
	if text.id == "" {
		if !text.loose {
			n.repair(MissingStart, "text "+delta.ID+" went on without a start")
		}
		n.openPart(text, TextStart{})
	}
	if delta.ID != "" {
		text.length += len(delta.Text)
		_, _ = text.hash.WriteString(delta.Text) // a hash takes every write
	}
	if delta.ID != text.id {
		delta.ID = text.id
		boxed = delta
	}
	n.emit(boxed)
}

func (n *Normalizer) textReplace(replace TextReplace) {
	text := n.text(replace.ID, replace.Reasoning)
	extends := len(replace.Text) >= text.length && maphash.String(text.hash.Seed(), replace.Text[:text.length]) == text.hash.Sum64()
	if text.id == "" {
		text.loose = true
	}
	if !extends {
		n.closeText(text, nil)
		text.forget()
		n.openPart(text, TextStart{Replaces: true})
	}
	n.content(TextDelta{ID: replace.ID, Text: replace.Text[text.length:], Reasoning: replace.Reasoning})
}

func (n *Normalizer) textEnd(end TextEnd) {
	text := n.text(end.ID, end.Reasoning)
	if text.id == "" && !text.loose {
		n.repair(MissingStart, "text "+end.ID+" ended while not open")
	}
	n.closeText(text, end.Extra)
}

func (n *Normalizer) closeText(text *openText, extra *Extra) {
	if text.id == "" {
		return
	}
	end := TextEnd{ID: text.id, Reasoning: text.key.reasoning, Extra: extra}
	text.id = ""
	n.openTexts = slices.DeleteFunc(n.openTexts, func(t *openText) bool { return t == text })
	n.emit(end)
}

// closeLooseTexts ends the texts that have no id, as other content begins.
func (n *Normalizer) closeLooseTexts() {
	for _, reasoning := range [...]bool{true, false} {
		if text := n.texts[textKey{"", reasoning}]; text != nil {
			n.closeText(text, nil)
		}
	}
}
