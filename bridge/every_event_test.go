package bridge_test

import (
	"context"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

// everyEventAgent leaves each type of event in a log.
func everyEventAgent() bridge.Agent {
	extra := &model.Extra{Protocol: "p", Value: model.JSON(`{"k":1}`)}
	patch := model.JSON(`[{"op":"add","path":"/b","value":2}]`)
	ui := model.JSON(`[{"version":"1.0","createSurface":{"surfaceId":"s","catalogId":"https://a2ui.org/specification/v1_0/catalogs/basic/catalog.json",
		"components":[{"id":"root","component":"Text","text":"Hi"}]}}]`)
	script := func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		emit(
			model.Accepted{MessageID: "reply", Extra: extra}, model.Checkpoint{Value: model.JSON(`"session"`)},
			model.StepStart{Name: "plan"}, model.SubagentStart{ID: "s", Name: "scout"},
			model.TextStart{ID: "t", Reasoning: true, Subagent: "s"}, model.TextDelta{ID: "t", Reasoning: true, Text: "Hm."}, model.TextEnd{ID: "t", Reasoning: true},
			model.SubagentEnd{ID: "s", Result: model.JSON(`1`)}, model.StepEnd{Name: "plan"},
			model.ToolStart{Call: model.ToolCallContext{ID: "c", Name: "read"}}, model.ToolInputDelta{ID: "c", Text: `{"a":1}`},
			model.Asked{Ask: model.Ask{ID: "q", Kind: model.Approval, Call: model.ToolCallContext{ID: "c", Name: "read"}, Blocking: true}},
		)
		if _, err := call.Wait(ctx, "q"); err != nil {
			return err
		}
		emit(
			model.ToolProgress{ID: "c", Output: model.JSON(`"half"`)},
			model.ToolResult{ID: "c", Output: model.JSON(`"all"`), Files: []model.File{{Base64: "aGk="}}, View: &model.View{URI: "ui://v", Result: model.JSON(`{}`)}},
			model.File{MediaType: "text/plain", Name: "a.txt", Base64: "aGk="}, model.Source{ID: "s", URL: "https://example.com/"},
			model.Data{Name: "d", Value: model.JSON(`1`)}, model.Data{Name: model.UIData, Value: ui},
			model.Metadata{Value: model.JSON(`{"m":1}`)}, model.Raw{Protocol: "p", Name: "r", Value: model.JSON(`{}`)},
			model.StateSnapshot{Value: model.JSON(`{"a":1}`)}, model.StateDelta{Patch: patch},
			model.Activity{ID: "a", Type: "search", Content: model.JSON(`{"a":1}`)}, model.ActivityDelta{ID: "a", Type: "search", Patch: patch},
			model.Asked{Ask: model.Ask{ID: "i", Kind: model.Input, Prompt: "When?", Expires: time.Date(2999, 1, 2, 3, 4, 5, 0, time.UTC)}},
			model.End{Outcome: model.Finished, Usage: []model.Usage{{Model: "m", Input: 1, Output: 2}}},
		)
		return nil
	}
	return bridge.Agent{Name: "random", Agent: codectest.Script(script), Policy: func(model.ToolCallContext) model.Verdict { return model.Granted }}
}

// everyPartRequest has each type of part in its history.
func everyPartRequest() bridge.Request {
	req := chat("0:earlier", "=before", "1:first")
	req.Messages[1].Parts = append(req.Messages[1].Parts,
		model.StepStart{}, model.File{URL: "https://example.com/a.png"}, model.Source{ID: "s", Title: "A"}, model.Data{Name: "d", Value: model.JSON(`1`)},
		model.Activity{ID: "a", Content: model.JSON(`{}`)}, model.Raw{Protocol: "p", Value: model.JSON(`{}`)}, model.Surface{ID: "old", Whole: model.JSON(`[]`)},
		model.ToolUse{Call: model.ToolCallContext{ID: "old", Name: "read"}, Result: &model.ToolResult{ID: "old", Output: model.JSON(`1`)}},
	)
	return req
}
