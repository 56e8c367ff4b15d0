package daemon_test

import (
	"context"
	"strings"
	"testing"

	"agentbridge/internal/config"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// editor connects to the ACP route, and returns the answer to initialize too.
func (s server) editor(capabilities string, headers ...string) (*codectest.Socket, string) {
	s.Helper()
	socket := codectest.Connect(s, s.url+"/agents/own/acp", headers...)
	return socket, socket.Call("initialize", `{"protocolVersion":1,"clientCapabilities":`+capabilities+`}`)
}

func TestACPListsNothingWithNoAuth(t *testing.T) {
	editor, greeting := start(t, echo, func(c *config.Config) { c.NoAuth = true }).editor(`{}`)
	if list := editor.Call("session/list", `{}`); strings.Contains(greeting, `"list"`) || !strings.Contains(list, "--no-auth") {
		t.Errorf("got %s%s", greeting, list)
	}
}

func TestASignInLinkReachesAnEditor(t *testing.T) {
	const link = "https://login.example/start"
	s := start(t, func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
		emit(model.Asked{Ask: model.Ask{ID: "in", Kind: model.SignIn, URL: link}}, model.End{})
		return nil
	}, func(*config.Config) {})
	for capabilities, form := range map[string]string{`{"elicitation":{"url":{}}}`: `"mode":"url"`, `{}`: "agent_message_chunk"} {
		editor, _ := s.editor(capabilities)
		session := jsonx.Parse([]byte(editor.Call("session/new", `{"cwd":"/"}`))).Object("result").String("sessionId")
		editor.Start("session/prompt", `{"sessionId":"`+session+`","prompt":[{"type":"text","text":"hi"}]}`)
		if got := editor.Until(link); !strings.Contains(got, form) {
			t.Errorf("an editor with %s got %s", capabilities, got)
		}
	}
}
