package agui

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Before AG-UI had interrupts, adapters paused with an on_interrupt event, and were resumed with
// one value in forwardedProps.command. LangGraph still takes just a value, in either form.

// A pause is how to make that value. It is stored with its ask.
type pause struct {
	// ID is the agent's own for the interrupt, if it gave one. Several asks can share it.
	ID string `json:"id,omitzero"`
	// Form is set if LangChain's middleware asked, and Index is then the ask's place in its batch.
	Form  string `json:"form,omitzero"`
	Index int    `json:"index,omitzero"`
	// Yes and No answer any other approval. No is false unless it is given.
	Yes model.JSON `json:"yes,omitzero"`
	No  model.JSON `json:"no,omitzero"`
	// Edits says that the agent takes edited input.
	Edits bool `json:"edits,omitzero"`
}

// legacyValue returns the value of an on_interrupt event, which may be JSON in a string.
func legacyValue(event *jsonx.Object) []byte {
	if text, ok := jsonx.Unquote(event.Peek("value")); ok {
		return jsonx.FromText(text)
	}
	return orNull(slices.Clone(event.Peek("value")))
}

// questionIn puts the value of an interrupt into words, and keeps all that it says.
func questionIn(value []byte) string {
	o := jsonx.Parse(value)
	o.Skip("responseSchema", "response_schema")
	for _, name := range []string{"message", "question", "prompt"} {
		if question, _ := jsonx.Unquote(o.Peek(name)); question != "" {
			o.Skip(name)
			if rest := o.Rest(); rest != nil {
				return question + "\n\n" + string(rest)
			}
			return question
		}
	}
	if jsonx.IsObject(value) {
		return string(o.Rest())
	}
	return jsonx.ToText(value)
}

// graphInterruptID is the form of the ids that LangGraph gives its interrupts.
var graphInterruptID = regexp.MustCompile(`^[0-9a-f]{32}$`)

// readCommand reads a client's command.resume: one value, or a map of them by the ids of interrupts.
func readCommand(value model.JSON) (answers []model.Answer) {
	var byID map[string]model.JSON
	ours := &model.Extra{Protocol: protocol, Value: model.JSON(`{"command":true}`)} // the app knows what its graph wants
	_ = jsonx.Unmarshal(value, &byID)                                               // any other value is no map
	ids := slices.Sorted(maps.Keys(byID))
	if len(ids) == 0 || slices.ContainsFunc(ids, func(id string) bool { return !graphInterruptID.MatchString(id) }) {
		return withDecisions(model.Answer{Value: value, Extra: ours})
	}
	for _, id := range ids {
		answers = append(answers, withDecisions(model.Answer{Ask: model.Ask{ID: id}, Value: byID[id], Extra: ours})...)
	}
	return answers
}

// resumePauses writes the answers to a paused run as one entry of resume, or else as a command.
func resumePauses(answers []model.Answer) (resume []resumeEntry, command []byte) {
	pauseOf := func(answer model.Answer) pause { return *cmp.Or(readAsked(answer.Ask).Pause, &pause{}) }
	slices.SortStableFunc(answers, func(a, b model.Answer) int { return pauseOf(a).Index - pauseOf(b).Index })
	values, decisions := map[string]model.JSON{}, map[string][][]byte{}
	for _, answer := range answers {
		switch p := pauseOf(answer); p.Form {
		case "":
			values[p.ID] = p.value(answer)
		case formCall:
			values[p.ID] = writeDecision(answer, p)
		default:
			decisions[p.ID] = append(decisions[p.ID], writeDecision(answer, p))
			values[p.ID] = jsonx.Open(nil).Array("decisions", decisions[p.ID]).Close()
		}
	}
	first, id := readAsked(answers[0].Ask), pauseOf(answers[0]).ID
	value := values[id]
	if len(values) > 1 {
		value = jsonx.Marshal(values)
	} else if first.Interrupt != nil {
		return []resumeEntry{{InterruptID: id, Status: "resolved", Payload: value}}, nil
	}
	b := jsonx.Open(nil).Raw("resume", value)
	if len(first.Custom) > 0 { // as CopilotKit does. Some adapters find the paused run by it
		b = b.Raw("interruptEvent", jsonx.Parse(first.Custom[0]).Value("value"))
	}
	return nil, b.Close()
}

func (p pause) value(answer model.Answer) model.JSON {
	// A client that knows only the standard says no so, to any interrupt. To a graph it is an object, and true.
	standardNo := answer.Ask.Truthy && answer.Extra.For(protocol) != nil && string(jsonx.Parse(answer.Value).Peek(approvedField)) == "false" &&
		jsonx.Parse(answer.Extra.For(protocol)).Peek("interruptId") != nil
	switch {
	case answer.Verdict != model.Granted || standardNo || answer.Ask.Kind != model.Approval && jsonx.IsNull(answer.Value):
		if p.No == nil {
			return jsonx.Marshal(false)
		}
		return p.No
	case answer.Edited():
		return jsonx.Open(nil).Raw(editedField, answer.Value).Merge(p.Yes).Close()
	case answer.Ask.Kind == model.Approval:
		return p.Yes
	default:
		return answer.Value
	}
}
