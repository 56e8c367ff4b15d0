package model

import (
	"cmp"
	"slices"
	"strings"
)

// Transcript folds the normalized log of a turn into its messages: what the user
// sent, and the reply. Answers given in words are left out, as they were never
// messages to the agent; the calls that they settled show them.
func Transcript(log []ChatEvent) []Message {
	f := fold{texts: map[string]*foldedText{}, places: map[place]*Part{}, shown: map[textKey][]*Part{}, patches: map[*Part][]JSON{}}
	for _, event := range log {
		f.add(event)
	}
	for _, text := range f.texts {
		if *text.slot != nil {
			text.Text.Text = text.body.String()
			*text.slot = text.Text
		}
	}
	for slot, patches := range f.patches {
		activity := (*slot).(Activity)
		activity.Content = patchEach(activity.Content, patches)
		*slot = activity
	}
	var messages []Message
	for _, m := range f.messages {
		for _, slot := range m.slots {
			if *slot != nil {
				m.Parts = append(m.Parts, *slot)
			}
		}
		if len(m.Parts) > 0 || m.Role != Assistant {
			messages = append(messages, m.Message)
		}
	}
	return messages
}

// State returns the shared state at the end of a turn's log. It skips a patch
// that does not apply, as clients do.
func State(log []ChatEvent) (state JSON) {
	var patches []JSON
	for _, event := range log {
		switch e := event.(type) {
		case RunStart:
			if e.State != nil {
				state, patches = e.State, nil
			}
		case StateSnapshot:
			state, patches = e.Value, nil
		case StateDelta:
			patches = append(patches, e.Patch)
		}
	}
	return patchEach(state, patches)
}

type fold struct {
	messages []*foldedMessage
	reply    *foldedMessage
	texts    map[string]*foldedText
	places   map[place]*Part
	// shown are the texts that a later one with their key would replace.
	shown map[textKey][]*Part
	// patches are those of each activity since it was last whole.
	patches map[*Part][]JSON
}

// foldedMessage holds parts by reference, since later events change or remove them.
type foldedMessage struct {
	Message
	slots []*Part
}

type foldedText struct {
	Text
	body strings.Builder
	slot *Part
}

// place names a part that later events refer to.
type place struct{ kind, name, id string }

func (f *fold) add(event ChatEvent) {
	if start, ok := event.(RunStart); ok {
		f.start(start)
	}
	if f.reply == nil {
		f.start(RunStart{})
	}
	switch e := event.(type) {
	case Accepted:
		if len(f.reply.slots) == 0 {
			f.reply.ID = cmp.Or(e.MessageID, f.reply.ID)
		}
	case TextStart:
		f.startText(e)
	case TextDelta:
		text := f.texts[e.ID]
		text.body.WriteString(e.Text)
		text.Extra = text.Extra.merge(e.Extra)
	case TextEnd:
		f.texts[e.ID].Extra = f.texts[e.ID].Extra.merge(e.Extra)
	case ToolStart:
		f.put(place{kind: "call", id: e.Call.ID}, ToolUse{Call: e.Call})
	case ToolInput:
		f.tool(e.Call.ID, func(use *ToolUse) { use.Call = e.Call })
	case ToolResult:
		f.tool(e.ID, func(use *ToolUse) { use.Result = &e })
	case Answered:
		f.answer(e.Answer)
	case End:
		for _, ask := range e.Asks {
			f.tool(ask.Call.ID, func(use *ToolUse) {
				use.Call, use.Result = ask.Call, nil
				if ask.Kind != ClientTool {
					use.Ask, use.Answer = &ask, nil
				}
			})
		}
	case Data:
		if !e.Transient {
			f.put(place{"data", e.Name, e.ID}, e)
		}
	case Activity:
		delete(f.patches, f.put(place{kind: "activity", id: e.ID}, e))
	case Surface:
		f.put(place{kind: "surface", id: e.ID}, e)
	case ActivityDelta:
		if slot := f.places[place{kind: "activity", id: e.ID}]; slot != nil {
			f.patches[slot] = append(f.patches[slot], e.Patch)
		}
	case Metadata:
		f.reply.Metadata = mergeObjects(f.reply.Metadata, e.Value)
	case StepStart:
		if e.Name == "" {
			f.put(place{}, e)
		}
	case Part:
		f.put(place{}, e)
	}
}

func (f *fold) start(start RunStart) {
	for _, answer := range start.Answers {
		f.answer(answer)
	}
	id := start.TurnID
	if f.reply != nil {
		if len(start.Input) == 0 || start.Spoken {
			return
		}
		id = start.RunID
	}
	for _, message := range slices.Concat(start.Adopted, start.Input) {
		f.messages = append(f.messages, &foldedMessage{Message: message})
	}
	f.reply = &foldedMessage{Message: Message{ID: id, Role: Assistant}}
	f.messages = append(f.messages, f.reply)
}

func (f *fold) startText(start TextStart) {
	key := textKey{start.Key, start.Reasoning}
	if start.Replaces {
		for _, slot := range f.shown[key] {
			*slot = nil
		}
		delete(f.shown, key)
	}
	text := Text{ID: start.ID, Reasoning: start.Reasoning, Subagent: start.Subagent, Extra: start.Extra}
	slot := f.put(place{}, text)
	f.texts[start.ID], f.shown[key] = &foldedText{Text: text, slot: slot}, append(f.shown[key], slot)
}

// put adds a part to the reply, or replaces the one at a place that has an id.
func (f *fold) put(at place, part Part) *Part {
	slot := f.places[at]
	if slot == nil {
		slot = new(Part)
		f.reply.slots = append(f.reply.slots, slot)
	}
	if at.id != "" {
		f.places[at] = slot
	}
	*slot = part
	return slot
}

func (f *fold) tool(id string, change func(*ToolUse)) {
	if slot := f.places[place{kind: "call", id: id}]; slot != nil {
		use := (*slot).(ToolUse)
		change(&use)
		*slot = use
	}
}

func (f *fold) answer(answer Answer) {
	f.tool(answer.Ask.Call.ID, func(use *ToolUse) {
		use.Result = answer.Result()
		if answer.Ask.Kind != ClientTool {
			use.Ask, use.Answer = &answer.Ask, &answer
		}
	})
}
