package aisdk

import (
	"fmt"
	"strings"
	"testing"

	"agentbridge/model"
)

func TestPatchesThatArriveTogetherAreSentAsOne(t *testing.T) {
	losses := 0
	e := newEncoder(v6, func(model.Report) { losses++ })
	large := model.JSON(fmt.Sprintf(`{"rows":%q,"list":[]}`, strings.Repeat("x", smallestGathered)))
	for _, event := range []model.ChatEvent{model.RunStart{}, model.Accepted{}, model.StateSnapshot{Value: large}, model.Activity{ID: "a", Content: large}} {
		e.Encode(nil, event)
	}
	send := func(patches ...string) string {
		var out []byte
		e.Gather()
		for _, patch := range patches {
			out = e.Encode(e.Encode(out, model.StateDelta{Patch: model.JSON(patch)}), model.ActivityDelta{ID: "a", Patch: model.JSON(patch)})
		}
		return string(e.Flush(out))
	}
	add := func(n int) string { return fmt.Sprintf(` [{"op":"add","path":"/list/-","value":%d}]`, n) }
	if out := send(add(1), "[ ]", add(2), add(3)); strings.Count(out, "data: ") != 2 || strings.Count(out, `"list":[1,2,3]`) != 2 || losses != 0 {
		t.Errorf("with %d losses, got %s", losses, strings.ReplaceAll(out, "x", ""))
	}
	if out := send(add(4), `[{"op":"remove","path":"/absent"}]`, `7`, add(5)); strings.Count(out, `"list":[1,2,3,4,5]`) != 2 || losses != 4 {
		t.Errorf("with %d losses, got %s", losses, strings.ReplaceAll(out, "x", ""))
	}
}
