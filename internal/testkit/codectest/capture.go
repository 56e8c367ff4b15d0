package codectest

import (
	"context"
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/wire/capture"
	"agentbridge/model"
)

// Capture returns a context to call an agent with, and the way to read the frames that it has sent.
func Capture(t testing.TB) (ctx context.Context, frames func() string) {
	var key bridge.ThreadKey
	recorder := capture.New(func(string) capture.Secrets { return capture.Secrets{} })
	recorder.Began(key, "run", "", model.Request{})
	return recorder.Calling(t.Context(), key, "run"), func() string {
		var all strings.Builder
		for _, frame := range recorder.Runs(key)[0].Frames {
			all.WriteString(frame.Data + "\n")
		}
		return all.String()
	}
}
