package a2a

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/bridge"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

func TestOnlyAClearYesApproves(t *testing.T) {
	asks := []model.Ask{{ID: "q", Kind: model.Approval, Call: model.ToolCallContext{ID: "c"}}}
	for want, values := range map[model.Verdict][]string{
		model.Granted: {
			`true`, `"Yes"`, `{"approved":true}`, `{"confirmed":true,"note":"no hurry"}`, `{"decision":"approve"}`,
			`{"approved":true,"toolCallId":"c"}`, `{"response":{"confirmed":true}}`, `{"approved":true,"rejected":false}`,
			`{"decision_type":"approve"}`, `{"status":"approved"}`, `{"type":"tool_approval","approved":true}`, `{"action":"accept","content":{}}`,
		},
		model.Declined: {`false`, `{"approved":false}`, `{"approved":"false"}`, `{"action":"reject"}`, `{"denied":true}`},
		"": {
			`{}`, `1`, `[true]`, `{"approved":null}`, `{"approved":"maybe"}`, `{"denied":false}`, `{"approved":true,"confirmed":false}`,
			`{"approved":true,"rejected":true}`, `{"approved":true,"toolCallId":"other"}`, `{"approved":true,"args":{}}`, `{"colour":"yes"}`,
			`{"action":"accept","content":{"approved":false}}`, `{"result":true,"status":"denied"}`, `{"approved":true,"updatedInput":{"n":2}}`,
			`{"approved":true,"tool_call_id":"other"}`, `{"approved":true,"tool":"other"}`, `{"approved":true,"decisions":[{"type":"reject"}]}`,
		},
	} {
		for _, value := range values {
			var got model.Verdict
			for _, answer := range approvalsBy(model.JSON(value), asks, "") {
				got = answer.Verdict
			}
			if got != want {
				t.Errorf("%s is read as %q, not %q", value, got, want)
			}
		}
	}
	same(t, len(approvalsBy(model.JSON(`true`), asks, "but only on Monday")), 0)
}

func TestAYesToOneCallApprovesNoOther(t *testing.T) {
	asks := []model.Ask{
		{ID: "q", Kind: model.Approval, Call: model.ToolCallContext{ID: "c", Name: "read"}},
		{ID: "r", Kind: model.Approval, Call: model.ToolCallContext{ID: "d", Name: "wipe"}},
	}
	for _, value := range []string{
		`{"approved":true,"tool_call_id":"c"}`, `{"approved":true,"request":"q"}`, `{"approved":true,"toolName":"read"}`, `{"response":{"approved":true,"id":"q"}}`,
	} {
		if answers := approvalsBy(model.JSON(value), asks, ""); len(answers) != 1 || answers[0].Ask.ID != "q" {
			t.Errorf("%s is read as %s", value, codectest.Show(answers))
		}
	}
	same(t, string(approvalsBy(model.JSON(`{"approved":true,"edited_args":{"n":2}}`), asks[:1], "")[0].Value), `{"n":2}`)
	same(t, len(approvalsBy(model.JSON(`{"approved":true,"editedArgs":{"n":2}}`), asks, "")), 0)
}

func TestADataPartApprovesOnce(t *testing.T) {
	base := codectest.Serve(t, Codec, bridge.Agent{Agent: codectest.Script(func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		for _, answer := range call.Answers {
			emit(model.TextDelta{Text: string(answer.Verdict) + answer.Reason + ";"})
		}
		emit(model.Asked{Ask: model.Ask{ID: "q", Kind: model.Approval}}, finished)
		return nil
	})})
	client := sdkClient(t, base, a2a.Version)
	task := sent(t, client, saying("go"))
	yes := request(task, a2a.NewTextPart(`{ "approved": true }`), a2a.NewDataPart(map[string]any{"approved": true}))
	for range 2 { // the retry must not answer the second question
		same(t, artifactText(sent(t, client, yes)), "granted;")
	}
	no := request(a2a.TaskInfo{ContextID: task.ContextID}, a2a.NewDataPart(map[string]any{"approved": false, "reason": " as asked"}))
	same(t, artifactText(sent(t, client, no)), "granted;declined as asked;")
}

func TestADKIsNotSentEarlierTextAgain(t *testing.T) {
	_, base := serveScripted(t)
	task := sent(t, sdkClient(t, base, a2a.Version), saying("ask"))
	reply := fetch(t, base+"/a2a", rpc("message/stream",
		`{"message":{"messageId":"m","role":"user","taskId":"`+string(task.ID)+`","metadata":{"adk_session_id":"s"},"parts":[{"text":"yes"}]}}`))
	contains(t, reply, "granted")
	same(t, strings.Contains(reply, "Verdict"), false)
}

func TestTheTaskComesBeforeASilentAgent(t *testing.T) {
	base := codectest.Serve(t, Codec, bridge.Agent{Agent: codectest.Script(func(ctx context.Context, _ model.Call, _ func(...model.ChatEvent)) error {
		<-ctx.Done()
		return nil
	})})
	ctx, cancel := context.WithTimeout(t.Context(), 20*refusalTime) // less than keep_alive
	defer cancel()
	client, state := sdkClient(t, base, a2a.Version), a2a.TaskStateUnspecified
	for event, err := range client.SendStreamingMessage(ctx, saying("wait")) {
		must(t, err)
		switch e := event.(type) {
		case *a2a.Task:
			_, err = client.CancelTask(ctx, &a2a.CancelTaskRequest{ID: e.ID})
			must(t, err)
		case *a2a.TaskStatusUpdateEvent:
			state = e.Status.State
		}
	}
	same(t, state, a2a.TaskStateCanceled)
}

func TestListTasksChecksItsArguments(t *testing.T) {
	_, base := serveScripted(t)
	for name, value := range map[string]string{"status": `"DONE"`, "pageSize": `0`, "historyLength": `-1`, "statusTimestampAfter": `"-1"`} {
		contains(t, fetch(t, base+"/a2a", rpc("ListTasks", `{"`+name+`":`+value+`}`)), "HTTP 200", "-32602", name)
		contains(t, fetch(t, base+"/a2a/rest/tasks?"+name+"="+strings.Trim(value, `"`), ""), "HTTP 400", "INVALID_ARGUMENT", name)
	}
	contains(t, fetch(t, base+"/a2a", rpc("ListTasks", `{"page_size":0}`)), "-32602", "pageSize")
	contains(t, fetch(t, base+"/a2a", rpc("ListTasks", `{"pageToken":"7"}`)), "-32602", "earlier page")
}

func TestRESTRefusals(t *testing.T) {
	_, base := serveScripted(t)
	rest := base + "/a2a/rest/"
	contains(t, fetch(t, rest+"message:send", `{`), "HTTP 400", "PARSE_ERROR")
	contains(t, fetch(t, rest+"message:send", `Hi`, "Content-Type", "text/plain"), "HTTP 415", "CONTENT_TYPE_NOT_SUPPORTED")
	contains(t, fetch(t, rest+"message:send", `{}`), "HTTP 400", "message is required")
	contains(t, fetch(t, rest+"message:stream", userMessage(says("busy"))), "HTTP 429 retry=7", "RESOURCE_EXHAUSTED")
	contains(t, fetch(t, rest+"tasks/unknown:subscribe", ""), "HTTP 404", "TASK_NOT_FOUND")
	contains(t, fetch(t, rest+"tasks/unknown", ""), "HTTP 404", "TASK_NOT_FOUND")
	contains(t, fetch(t, rest+"dance", ""), "HTTP 404", "METHOD_NOT_FOUND")
	contains(t, fetch(t, rest+"tasks", "", a2a.SvcParamVersion, "0.3"), "HTTP 400", "FAILED_PRECONDITION", "VERSION_NOT_SUPPORTED")
}

// demanding is an A2A agent whose card requires an extension.
type demanding struct{ codectest.Script }

func (demanding) Describe(context.Context) (model.Description, error) {
	card := &a2a.AgentCard{Capabilities: a2a.AgentCapabilities{Extensions: []a2a.AgentExtension{{URI: "urn:needed", Required: true}}}}
	return model.Description{Extra: keptCard(card)}, nil
}

func TestRequiredExtensions(t *testing.T) {
	agent := new(scripted)
	base := codectest.Serve(t, Codec, bridge.Agent{Agent: demanding{agent.run}, Protocol: kind})
	for _, version := range []a2a.ProtocolVersion{a2a.Version, overREST} {
		_, err := sdkClient(t, base, version).SendMessage(t.Context(), saying("hello"))
		same(t, errors.Is(err, a2a.ErrExtensionSupportRequired), true)
	}
	same(t, agent.runs.Load(), 0)

	for method, header := range map[string]string{"SendMessage": a2a.SvcParamExtensions, "message/stream": legacyExtensionsHeader} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, base+"/a2a", strings.NewReader(rpc(method, userMessage(says("hello")))))
		must(t, err)
		req.Header.Set(header, "urn:unknown, urn:needed")
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		must(t, resp.Body.Close())
		same(t, resp.Header.Get(header), "urn:needed")
	}
}
