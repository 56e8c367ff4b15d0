package openai

import (
	"bytes"
	"cmp"
	"strings"

	"agentbridge/internal/agents/llm"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// reasoningDetails gathers OpenRouter's reasoning_details, which hold the signatures that the
// provider behind it wants back. They are kept with the reasoning, as that ends.
type reasoningDetails struct {
	next    func(model.ChatEvent)
	all     []*detail
	changed bool
	field   string // in which the reasoning came
}

// A detail is one block, which may come in many pieces.
type detail struct {
	members llm.Object
	// member names the text that the pieces add to, if the block has one.
	member string
	text   strings.Builder
}

var streamedMembers = map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}

func (d *reasoningDetails) read(chunk []byte) {
	if !bytes.Contains(chunk, []byte(`"reasoning_details"`)) {
		return
	}
	for _, choice := range jsonx.Parse(chunk).Objects("choices") {
		if choice.Int("index") != 0 {
			continue
		}
		delta := choice.Object("delta")
		shown := cmp.Or(delta.String("reasoning"), delta.String("reasoning_content")) != ""
		for _, piece := range delta.Objects("reasoning_details") {
			if text := d.add(llm.Members(model.JSON(piece.Rest()))); !shown {
				d.next(model.TextDelta{Text: text, Reasoning: true})
			}
		}
	}
}

// add returns the text of the piece.
func (d *reasoningDetails) add(piece llm.Object) string {
	kind, _ := piece["type"].(string)
	if kind == "" {
		return ""
	}
	if n := len(d.all); n == 0 || !d.all[n-1].goesOnWith(piece) {
		d.all = append(d.all, &detail{members: llm.Object{}, member: streamedMembers[kind]})
	}
	last := d.all[len(d.all)-1]
	for name, value := range piece {
		if known := last.members[name]; known == nil || known == "" {
			last.members[name] = value
		}
	}
	text, _ := piece[last.member].(string)
	last.text.WriteString(text)
	d.changed = true
	return text
}

func (d *detail) goesOnWith(piece llm.Object) bool {
	ours, _ := d.members["index"].(float64)
	theirs, numbered := piece["index"].(float64)
	return d.member != "" && d.members["type"] == piece["type"] && (!numbered || ours == theirs)
}

// emit passes an event on, after the details that came before it.
func (d *reasoningDetails) emit(event model.ChatEvent) {
	if delta, ok := event.(model.TextDelta); !ok || !delta.Reasoning {
		d.flush()
	} else if d.field == "" {
		d.field = jsonx.Parse(delta.Extra.For(chatKind)).String("field")
	}
	d.next(event)
}

// flush emits all details so far, so the last of a step's is the one that counts.
func (d *reasoningDetails) flush() {
	if !d.changed {
		return
	}
	d.changed = false
	var list []llm.Object
	for _, block := range d.all {
		if block.member != "" {
			block.members[block.member] = block.text.String()
		}
		list = append(list, block.members)
	}
	kept := jsonx.Open(nil).Optional("field", d.field).Raw("details", jsonx.Marshal(list))
	d.next(model.TextEnd{Reasoning: true, Extra: codec.Extra(chatKind, kept.Close())})
}
