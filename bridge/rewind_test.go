package bridge_test

import (
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/model"
)

func (r rig) expectReplaced(want string) {
	r.Helper()
	turns, err := r.Replaced(r.Context(), key)
	var lines []string
	for _, turn := range turns {
		lines = append(lines, outline(model.Transcript(turn.Events)))
	}
	if got := strings.Join(lines, "; "); err != nil || got != want {
		r.Fatalf("replaced: %s, %v\n    want: %s", got, err, want)
	}
}

func TestARewindKeepsWhatItReplaces(t *testing.T) {
	r := newRig(t)
	r.send(chat("1:a"))
	r.send(chat("1:a", "=re: a", "2:b"))
	r.send(chat("1:a", "=re: a", "3:c"))
	r.expectStored("a|re: a (finished); c|re: c (finished)")
	r.expectReplaced("b|re: b")
	if call := r.lastCall(); call.Checkpoint != nil || string(call.Replaced) != `"session"` {
		t.Errorf("the agent got the checkpoint %s, in place of %s", call.Checkpoint, call.Replaced)
	}
}

func TestAnotherProtocolsTurnsAreNotRewound(t *testing.T) {
	r := newRig(t)
	other := chat("2:b")
	other.Protocol, other.Whole = "other", false
	own := func(history ...string) bridge.Request {
		req := chat(history...)
		req.Protocol, req.Native = "own", &model.Extra{Protocol: "own", Value: model.JSON(`{}`)}
		return req
	}
	r.send(own("1:a"))
	r.send(other)
	r.send(own("1:a", "=re: a", "3:c"))
	if call := r.lastCall(); call.history != "a|re: a|b|re: b|c" || call.Checkpoint == nil || call.Native != nil {
		t.Errorf("the agent got %q, the checkpoint %s and the request %v", call.history, call.Checkpoint, call.Native)
	}
	r.send(own(":a", "=re: a", ":c", "=re: c", ":d"))
	r.expectReplaced("")
	r.send(own("1:edited"))
	r.expectStored("b|re: b (finished); edited|re: edited (finished)")
	r.expectReplaced("a|re: a; c|re: c; d|re: d")
}
