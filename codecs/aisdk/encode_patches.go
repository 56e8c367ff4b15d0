package aisdk

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"agentbridge/internal/codec"
	"agentbridge/model"
)

// Clients cannot apply a patch, so they are sent the whole after it. To spare them and the
// bridge, the patches to a large value that arrive together are applied together.
const smallestGathered = 4 << 10

// patched names the state, or an activity.
type patched struct {
	activity bool
	id       string
}

// Gather implements [codec.Gatherer].
func (e *encoder) Gather() { e.gathering = true }

// Flush implements [codec.Gatherer].
func (e *encoder) Flush(dst []byte) []byte {
	e.out.buf = dst
	e.applyGathered()
	dst, e.out.buf, e.gathering = e.out.buf, nil, false
	return dst
}

func (e *encoder) patch(what patched, patch model.JSON) {
	if e.gathering && len(e.valueOf(what)) >= smallestGathered {
		put(&e.gathered, what, append(e.gathered[what], patch))
	} else {
		e.apply(what, patch)
	}
}

func (e *encoder) applyGathered() {
	if len(e.gathered) == 0 {
		return
	}
	gathered := e.gathered
	e.gathered = nil
	for _, what := range slices.SortedFunc(maps.Keys(gathered), func(a, b patched) int { return cmp.Compare(a.id, b.id) }) {
		e.apply(what, gathered[what]...)
	}
}

func (e *encoder) valueOf(what patched) model.JSON {
	if what.activity {
		return e.activities[what.id].Content
	}
	return e.state
}

// apply tries patches as one, and if that fails each half of them.
func (e *encoder) apply(what patched, patches ...model.JSON) {
	activity, known := e.activities[what.id]
	value, err := model.Patch(e.valueOf(what), joinPatches(patches))
	switch half := len(patches) / 2; {
	case err != nil && half > 0:
		e.apply(what, patches[:half]...)
		e.apply(what, patches[half:]...)
	case err != nil && !what.activity:
		e.out.report(codec.Lost("a state delta that does not apply"))
	case !what.activity:
		e.extension(model.StateSnapshot{Value: value})
	case err != nil || !known:
		e.out.report(codec.Lost("a delta that does not apply to activity " + what.id))
	default:
		activity.Content = value
		e.extension(activity)
	}
}

// joinPatches returns nil if one of several is no list.
func joinPatches(patches []model.JSON) model.JSON {
	if len(patches) == 1 {
		return patches[0]
	}
	var lists [][]byte
	for _, patch := range patches {
		inside, isList := bytes.CutPrefix(bytes.TrimSpace(patch), []byte("["))
		if !isList {
			return nil
		}
		if inside = bytes.TrimSpace(bytes.TrimSuffix(inside, []byte("]"))); len(inside) > 0 {
			lists = append(lists, inside)
		}
	}
	return slices.Concat([]byte("["), bytes.Join(lists, []byte(",")), []byte("]"))
}
