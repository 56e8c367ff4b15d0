package llm

import (
	"slices"

	"agentbridge/model"
)

// These are the things that a refused request may do without. Each method reports whether it changed the request.

// dropTool keeps one tool that the provider cannot take from failing every message.
func (t *trial) dropTool(i int) bool {
	if i < 0 || i >= len(t.req.Tools) {
		return false
	}
	t.report(toolRefused, "the provider refused the tool %q, so the model was not offered it", t.req.Tools[i].Name)
	t.req.Tools = slices.Delete(slices.Clone(t.req.Tools), i, i+1)
	return true
}

// dropReasoning is for signatures that were made for another prompt, model or account.
func (t *trial) dropReasoning() bool {
	if through(t.entries, t.view.NoReasoning) == len(t.entries) {
		return false
	}
	t.view.NoReasoning = &t.entries[len(t.entries)-1].place
	t.report(reasoningDropped, "the provider refused earlier reasoning, which is left out of later requests")
	return true
}

// leaveOut removes the next suspect from the request, beginning with what the provider has never accepted.
func (t *trial) leaveOut() bool {
	shown, _ := t.show(t.entries, t.view)
	if len(shown) == 0 {
		return false
	}
	last := shown[len(shown)-1]
	if last.isUser() {
		return t.dropUnanswered(shown) || t.dropEarlierFiles(shown)
	}
	switch {
	case hasFiles(last):
		t.view.Fileless = append(slices.Clip(t.view.Fileless), last.place)
		t.report(contentRefused, "the provider refused a file that a tool returned")
	case !slices.Contains(t.view.Withheld, last.place):
		t.view.Withheld = append(slices.Clip(t.view.Withheld), last.place)
		t.report(contentRefused, "the provider refused what a tool returned")
	default:
		return false
	}
	return true
}

// dropUnanswered leaves out earlier turns that never got to their answer: first those
// since the last that did, and then, as after a rewind has cleared the view, the others.
func (t *trial) dropUnanswered(shown []entry) bool {
	current := turnsOf(t.entries[t.current:])
	var recent, older []string
	answered := false
	for i, e := range slices.Backward(shown) {
		endsTurn := i == len(shown)-1 || shown[i+1].isUser()
		switch {
		case !endsTurn || slices.Contains(current, e.Turn):
		case !e.isUser() && len(e.results()) == 0:
			answered = true
		case answered:
			older = append(older, e.Turn)
		default:
			recent = append(recent, e.Turn)
		}
	}
	if recent == nil {
		recent = older
	}
	if recent == nil {
		return false
	}
	t.view.Refused = slices.Concat(t.view.Refused, recent)
	t.report(turnRefused, "the provider refused %d earlier turns that had no answer, which are left out of later requests", len(recent))
	return true
}

// dropEarlierFiles is for a link that has expired, too many images, or a model that reads none.
func (t *trial) dropEarlierFiles(shown []entry) bool {
	turns := turnsOf(t.entries[t.current:])
	if !slices.ContainsFunc(shown, func(e entry) bool { return hasFiles(e) && !slices.Contains(turns, e.Turn) }) {
		return false
	}
	t.view.NoFiles = &t.entries[t.current-1].place
	t.report(contentRefused, "the provider refused the files of earlier turns, which are left out of later requests")
	return true
}

// dropAnswered is the last resort for a thread whose previous turn has failed too, as when a filter
// comes to object to something that it once let pass. It leaves out twice as many turns each time.
func (t *trial) dropAnswered() bool {
	if !t.followsFailure() {
		return false
	}
	shown, _ := t.show(t.entries, t.view)
	current := turnsOf(t.entries[t.current:])
	earlier := slices.DeleteFunc(turnsOf(shown), func(turn string) bool { return slices.Contains(current, turn) })
	if len(earlier) == 0 {
		if t.summary() == "" || t.summary() == gapNote {
			return false
		}
		t.view.Summary = gapNote
		t.report(contentRefused, "the provider refused the summary of earlier turns")
		return true
	}
	n := min(max(t.dropped, 1), len(earlier))
	t.view.Refused, t.dropped = slices.Concat(t.view.Refused, earlier[len(earlier)-n:]), t.dropped+n
	t.report(turnRefused, "the provider refused the conversation, so %d earlier turns are left out of later requests", n)
	return true
}

func hasFiles(e entry) bool {
	return slices.ContainsFunc(slices.Concat(e.parts, e.files), func(part model.Part) bool {
		_, ok := part.(model.File)
		return ok
	})
}
