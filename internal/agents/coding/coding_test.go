package coding

import (
	"testing"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

func TestEditedInputIsNoApproval(t *testing.T) {
	answer := model.Answer{Verdict: model.Granted, Ask: model.Ask{Call: model.ToolCallContext{Input: model.JSON(`{"command":"rm a"}`)}}}
	for value, want := range map[string]bool{`{ "command": "rm a" }`: true, `{"command":"ls"}`: false} {
		if answer.Value = model.JSON(value); Approved(answer) != want {
			t.Errorf("%s: want %v", value, want)
		}
	}
}

func TestFilesThatTheAgentDoesNotTake(t *testing.T) {
	call := model.Call{New: []model.Message{{Parts: []model.Part{model.File{Name: "a.txt", Base64: "aGk="}, model.File{Base64: "/w=="}}}}}
	parts, reports := Prompt(call, codec.Preface{}, func(model.File) []byte { return nil })
	if text := jsonx.Parse(parts[0]).String("text"); text != "The attached file a.txt:\n\nhi" || len(parts) != 2 || len(reports) != 1 {
		t.Errorf("got %s, %v", parts, reports)
	}
}
