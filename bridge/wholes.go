package bridge

import (
	"bytes"
	"slices"

	"agentbridge/model"
)

// A surface and a tool's progress are logged whole after each change. To keep every whole
// would cost the square of the changes, in memory, in the store and for a client that is behind.

// largeWhole is the size from which that is avoided.
const largeWhole = 1 << 10

// A subject is a surface, or the progress of a call.
type subject struct {
	surface bool
	id      string
}

// wholeOf returns what an event is the whole of, if anything.
func wholeOf(event model.ChatEvent) (of subject, whole model.JSON, ok bool) {
	switch e := event.(type) {
	case model.ToolProgress:
		return subject{id: e.ID}, e.Output, true
	case model.Surface:
		return subject{surface: true, id: e.ID}, e.Whole, true
	default:
		return subject{}, nil, false
	}
}

func withWhole(event model.ChatEvent, whole model.JSON) model.ChatEvent {
	switch e := event.(type) {
	case model.ToolProgress:
		e.Output = whole
		return e
	case model.Surface:
		e.Whole = whole
		return e
	default:
		return event
	}
}

// chains returns the indexes of events that follow each other on one subject within a run,
// and whose wholes are large and tell nothing that the last of them does not.
func chains(events []model.ChatEvent) (found [][]int) {
	var open map[subject]int // into found
	for i, event := range events {
		of, whole, ok := wholeOf(event)
		if !ok {
			if isEnd(event) {
				open = nil
			}
			continue
		}
		n, goesOn := open[of]
		surface, _ := event.(model.Surface)
		switch {
		case len(whole) < largeWhole, callsFunctions(surface):
			delete(open, of)
		case goesOn && (!of.surface || events[found[n][0]].(model.Surface).Version == surface.Version):
			found[n] = append(found[n], i)
		default:
			if open == nil {
				open = map[subject]int{}
			}
			open[of], found = len(found), append(found, []int{i})
		}
	}
	return found
}

// callsFunctions reports whether a surface's whole has messages that its later ones will not.
func callsFunctions(surface model.Surface) bool {
	return bytes.Contains(surface.Change, []byte(`"callRendererFunction"`)) || bytes.Contains(surface.Change, []byte(`"agentFunctionResponse"`))
}

// thin returns a stretch of a log with only the first and the last event of each chain.
// The last then has the changes of those that were left out.
func thin(events []model.ChatEvent) []model.ChatEvent {
	if len(events) < 3 {
		return events
	}
	var thinned []model.ChatEvent
	for _, chain := range chains(events) {
		if len(chain) < 3 {
			continue
		}
		if thinned == nil {
			thinned = slices.Clone(events)
		}
		var changes [][]byte
		for _, i := range chain[1:] {
			if surface, ok := events[i].(model.Surface); ok && len(surface.Change) > len("[]") {
				changes = append(changes, surface.Change[1:len(surface.Change)-1])
			}
			thinned[i] = nil
		}
		last := chain[len(chain)-1]
		thinned[last] = events[last]
		if surface, ok := events[last].(model.Surface); ok {
			surface.Change = slices.Concat([]byte("["), bytes.Join(changes, []byte(",")), []byte("]"))
			thinned[last] = surface
		}
	}
	if thinned == nil {
		return events
	}
	return slices.DeleteFunc(thinned, func(event model.ChatEvent) bool { return event == nil })
}

// A compactor appends to a log, and lets go of the wholes that later ones have replaced.
type compactor struct {
	latest   map[subject]int // the size of each subject's whole
	replaced int             // bytes that are still held
}

// append also returns the size of the whole that the event replaces. Followers hold the
// log and count its events, so it goes on in a copy, where all of a chain share the last whole.
func (c *compactor) append(events []model.ChatEvent, event model.ChatEvent) (_ []model.ChatEvent, replaces int) {
	events = append(events, event)
	of, whole, ok := wholeOf(event)
	if !ok || len(whole) < largeWhole {
		return events, 0
	}
	if c.latest == nil {
		c.latest = map[subject]int{}
	}
	replaces, c.latest[of] = min(c.latest[of], len(whole)), len(whole)
	if c.replaced += replaces; c.replaced < 1<<20+64*len(events) {
		return events, replaces
	}
	events, c.replaced = slices.Clone(events), 0
	for _, chain := range chains(events) {
		last := events[chain[len(chain)-1]]
		of, whole, _ := wholeOf(last)
		for _, i := range chain {
			if of.surface {
				events[i] = withWhole(events[i], whole)
			} else {
				events[i] = last
			}
		}
	}
	return events, replaces
}
