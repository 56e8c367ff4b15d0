package acp

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// scripted does what its prompt says, and otherwise tells what it was called with.
var scripted codectest.Script = func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
	remove := model.ToolCallContext{ID: "c", Name: "remove", Input: model.JSON(`{"path":"a"}`), Executor: model.ByAgent}
	asks := map[string]model.Ask{
		"approval": {ID: "q", Kind: model.Approval, Call: remove},
		"options":  {ID: "q", Kind: model.Approval, Call: remove, Options: []model.Option{{ID: "ever", Allow: true, Always: true}}},
		"input":    {ID: "q", Kind: model.Input, Prompt: "Which?"},
	}
	if len(call.New) == 0 {
		answer := call.Answers[0]
		emit(model.TextDelta{Text: fmt.Sprintf("%s:%s:%s", answer.Verdict, answer.Option, jsonx.ToText(answer.Value))}, model.End{})
		return nil
	}
	switch text := call.New[0].Text(); {
	case asks[text].ID != "":
		emit(model.Asked{Ask: asks[text]})
	case text == "wait":
		emit(model.TextDelta{Text: "waiting"})
		<-ctx.Done()
	case text == "fail":
		return model.Errorf(model.AgentFailed, "it broke")
	default:
		emit(model.TextDelta{Text: "heard " + text + string(call.Properties)})
	}
	emit(model.End{})
	return nil
}

type withModels struct{ codectest.Script }

func (withModels) Models(context.Context) ([]string, error) { return []string{"small", "large"}, nil }

type editor struct {
	*codectest.Socket
	url, session string
}

func newEditor(t *testing.T, can string) editor {
	t.Helper()
	e := editor{url: codectest.Serve(t, Codec, bridge.Agent{Agent: withModels{scripted}}) + "/acp"}.connect(t, can)
	e.session = jsonx.Parse([]byte(e.Call(methodNew, `{"cwd":"/work"}`))).Object("result").String("sessionId")
	return e
}

func (e editor) connect(t *testing.T, can string) editor {
	t.Helper()
	e.Socket = codectest.Connect(t, e.url)
	e.Call(methodInitialize, `{"protocolVersion":1,"clientCapabilities":`+can+`}`)
	return e
}

func (e editor) params(more string) string { return `{"sessionId":"` + e.session + `",` + more + `}` }

// prompt returns what comes up to the first message that has until.
func (e editor) prompt(text, until string) string {
	e.Start(methodPrompt, e.params(`"prompt":[`+string(textBlock(text))+`]`))
	return e.Until(until)
}

func (e editor) answer(result string) string {
	e.Send(`{"jsonrpc":"2.0","id":1,"result":` + result + `}`)
	return e.Until("stopReason")
}

func picked(id string) string { return `{"outcome":{"outcome":"selected","optionId":"` + id + `"}}` }

func TestOnlyAnOfferedYesApproves(t *testing.T) {
	t.Parallel()
	for _, tc := range [][3]string{
		{"approval", picked("allow"), "granted::"},
		{"approval", picked("made-up"), "declined::"},
		{"approval", `{"outcome":{"outcome":"cancelled"}}`, "dismissed::"},
		{"approval", `true`, "dismissed::"},
		{"options", picked("ever"), "granted:ever:"},
		{"options", picked("agentbridge:reject"), "declined::"},
	} {
		e := newEditor(t, `{}`)
		expect(t, e.prompt(tc[0], methodPermission), `"rawInput":{"path":"a"}`, `"kind":"allow_`, `"kind":"reject_once"`)
		expect(t, e.answer(tc[1]), tc[2], "end_turn")
	}
}

func TestAQuestionIsAFormOrWords(t *testing.T) {
	t.Parallel()
	e := newEditor(t, `{"elicitation":{"form":{}}}`)
	expect(t, e.prompt("input", methodElicit), `"value":{"type":"string"`, "Which?")
	expect(t, e.answer(`{"action":"accept","content":{"value":"blue"}}`), "granted::blue")

	e = newEditor(t, `{}`)
	expect(t, e.prompt("input", "end_turn"), "Which?", "!"+methodElicit)
	expect(t, e.prompt("blue", "end_turn"), "granted::blue")
}

func TestCancelAndFailure(t *testing.T) {
	t.Parallel()
	e := newEditor(t, `{}`)
	for text, until := range map[string]string{"wait": "waiting", "approval": methodPermission} {
		e.prompt(text, until)
		e.Send(`{"jsonrpc":"2.0","method":"session/cancel","params":{"sessionId":"` + e.session + `"}}`)
		expect(t, e.Until("stopReason"), `"cancelled"`)
	}
	expect(t, e.prompt("fail", `"error"`), "-32603", "it broke")
}

func TestLoadReplaysAndAsksAgain(t *testing.T) {
	t.Parallel()
	e := newEditor(t, `{}`)
	e.prompt("one", "end_turn")
	e.prompt("fail", `"error"`)
	e.prompt("approval", methodPermission)
	e.Close()

	e = e.connect(t, `{}`)
	expect(t, e.Call(methodList, `{"cwd":"/work"}`), e.session, `"cwd":"/work","title":"one"`)
	expect(t, e.Call(methodList, `{"cwd":"/other"}`), `"sessions":[]`)
	expect(t, e.Call(methodLoad, e.params(`"cwd":"/work"`)), "user_message_chunk", "heard one", `"stopReason":"end_turn"`, "it broke", `"tool_call"`, `"result"`)
	e.Until(methodPermission)
	expect(t, e.answer(picked("allow")), "granted::", "end_turn")
	expect(t, e.connect(t, `{}`).Call(methodResume, e.params(`"cwd":"/work"`)), `"result"`, "!chunk")
	expect(t, e.Call(methodDelete, e.params(`"_meta":{}`))+e.Call(methodList, `{}`), `"sessions":[]`)
}

func TestTheModelIsAConfigOption(t *testing.T) {
	t.Parallel()
	e := newEditor(t, `{}`)
	expect(t, e.Call(methodSetOption, e.params(`"configId":"model","value":"larg"`)), "-32602", "did you mean")
	expect(t, e.Call(methodSetOption, e.params(`"configId":"model","value":"large"`)), `"currentValue":"large"`)
	expect(t, e.prompt("hi", "end_turn"), `{\"model\":\"large\"}`)
}

func TestBadRequestsLeaveTheConnectionOpen(t *testing.T) {
	t.Parallel()
	e := newEditor(t, `{}`)
	expect(t, codectest.Connect(t, e.url).Call(methodNew, `{"cwd":"/"}`), "must be initialize")
	e.Send(`{"jsonrpc":`)
	expect(t, e.Until("error"), `"id":null`, "-32700")
	for _, tc := range [][3]string{
		{"session/fly", `{}`, "-32601"},
		{methodNew, `{}`, "cwd is required"},
		{methodLoad, `{"sessionId":"none","cwd":"/"}`, "-32002"},
		{methodPrompt, `{"sessionId":"none"}`, "is not open"},
		{methodPrompt, e.params(`"prompt":"hi"`), "must be an array"},
		{methodPrompt, e.params(`"prompt":[{"type":"smell"}]`), "prompt[0]"},
		{methodPrompt, e.params(`"prompt":` + strings.Repeat("[", 300) + strings.Repeat("]", 300)), "json_depth"},
		{methodList, `{"cursor":"x"}`, "cursor"},
	} {
		expect(t, e.Call(tc[0], tc[1]), `"error"`, tc[2])
	}
	expect(t, e.prompt("hi", "end_turn"), "heard hi")
}

// A recorded request is a prompt, or a list of answers.
func TestRecordedRequests(t *testing.T) {
	for _, path := range codectest.Fixtures(t, protocol, "*/*.request.json") {
		data := codectest.Load(t, path)
		var read []any
		for _, response := range jsonx.Objects(bytes.TrimSpace(data)) {
			ask := model.Ask{Kind: model.Approval, Options: []model.Option{{ID: "once", Allow: true}}}
			if response.Object("result").Peek("action") != nil {
				ask = model.Ask{Kind: model.Input, Schema: model.JSON(`{"properties":{}}`)}
			}
			read = append(read, readAnswer(ask, response.Peek("result")))
		}
		if read == nil {
			messages, err := readPrompt(jsonx.Parse(data).Object("params").Peek("prompt"))
			if err != nil {
				t.Fatal(path, err)
			}
			read = []any{messages[0], err}
		}
		codectest.Golden(t, path, codectest.Show(read)+"\n")
	}
}
