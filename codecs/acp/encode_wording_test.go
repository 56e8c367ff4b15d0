package acp

import (
	"bytes"
	"testing"

	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

func TestWhatAnEditorShowsAsText(t *testing.T) {
	progress := model.Activity{ID: "p", Type: "progress", Content: model.JSON(`{"text":"Looking."}`)}
	for want, events := range map[[2]string][]model.ChatEvent{
		{"folder 7\n\n31 files", ""}:                         {model.TextDelta{ID: "a", Text: "folder 7"}, model.TextDelta{ID: "b", Text: "31 files"}},
		{"```json\n{\n  \"sum\": 7\n}\n```", "Looking.\n\n"}: {progress, progress, model.Data{Name: "total", Value: model.JSON(`{"sum":7}`)}},
	} {
		written, _ := codectest.Write(Codec, protocol, codectest.Log(append(events, model.End{})...))
		shown := map[string]string{}
		for line := range bytes.Lines(written) {
			update := jsonx.Parse(line).Object("params").Object("update")
			shown[update.String("sessionUpdate")] += update.Object("content").String("text")
		}
		if got := [2]string{shown[chunkKind(false)], shown[chunkKind(true)]}; got != want {
			t.Errorf("got %q, not %q", got, want)
		}
	}
}
