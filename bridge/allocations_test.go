package bridge_test

import (
	"context"
	"strconv"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

// The core may box a token once more, and must not otherwise allocate for it.
func TestATokenCostsTheCoreOneAllocation(t *testing.T) {
	const tokens = 5000
	token, threads := say("a token"), 0
	r := startRig(t, nil, func(o *bridge.Options) {
		o.Agents[0].Agent = codectest.Script(func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
			events := []model.ChatEvent{token}
			for range tokens {
				emit(events...)
			}
			emit(finish)
			return nil
		})
	})
	each := testing.AllocsPerRun(3, func() {
		req := chat("1:hi")
		threads++
		req.ThreadID = strconv.Itoa(threads)
		sink := bridge.Sink{Write: func([]model.ChatEvent) error { return nil }}
		if err := r.start(req).Follow(t.Context(), 0, sink); err != nil {
			t.Error(err)
		}
	}) / tokens
	if each > 1.2+codectest.RaceAllowance {
		t.Errorf("%.2f allocations for each token", each)
	}
}
