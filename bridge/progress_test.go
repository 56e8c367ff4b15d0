package bridge_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

// Each update is the last 16 KB of the log, so together they are eight times the limit.
func TestACommandsOutputCountsByWhatIsNew(t *testing.T) {
	const updates, tail, limit = 500, 16 << 10, 1 << 20
	r := startRig(t, nil, func(o *bridge.Options) {
		o.Limits.RunSize = limit
		o.Agents[0].Agent = codectest.Script(func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
			var log strings.Builder
			log.WriteString(strings.Repeat("checking\n", tail/8))
			emit(model.ToolInput{Call: model.ToolCallContext{ID: "c", Name: "make", Input: model.JSON("{}")}})
			for i := range updates {
				fmt.Fprintf(&log, "[%d] compiling module_%d.c\n", i, i*i)
				emit(model.ToolProgress{ID: "c", Output: model.JSON(strconv.Quote(log.String()[log.Len()-tail:]))})
			}
			emit(model.ToolResult{ID: "c", Output: model.JSON(`"ok"`)}, say("built"), finish)
			return nil
		})
	})
	r.expect(r.send(chat("1:build")), model.Finished, "built")
}
