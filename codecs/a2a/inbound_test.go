package a2a

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

var finished = model.End{Outcome: model.Finished}

// scripted asks before it acts on "ask", waits for release on "hold", and otherwise echoes.
type scripted struct {
	runs    atomic.Int32
	release chan struct{}
}

func (s *scripted) run(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
	s.runs.Add(1)
	if len(call.New) == 0 {
		emit(model.TextDelta{Text: string(call.Answers[0].Verdict) + string(call.Answers[0].Value)}, finished)
		return nil
	}
	switch text := call.New[0].Text(); text {
	case "ask":
		call := model.ToolCallContext{ID: "1", Name: "drop", Input: model.JSON(`{}`)}
		emit(model.TextDelta{Text: "Verdict: "}, model.Asked{Ask: model.Ask{ID: "q", Kind: model.Approval, Call: call}}, finished)
	case "form":
		emit(model.Asked{Ask: model.Ask{ID: "q", Kind: model.Input}}, finished)
	case "hold":
		emit(model.TextDelta{Text: "Before, "})
		select {
		case <-s.release:
			emit(model.TextDelta{Text: "after."}, finished)
		case <-ctx.Done():
		}
	case "busy":
		return &model.Error{Kind: model.RateLimited, Phase: model.PhaseConnect, RetryAfter: "7"}
	case "break":
		return model.Errorf(model.Unreachable, "cannot connect")
	default:
		emit(model.TextDelta{Text: "Echo: "}, model.TextDelta{Text: text}, finished)
	}
	return nil
}

func serveScripted(t *testing.T, configure ...func(*config.Config)) (*scripted, string) {
	agent := &scripted{release: make(chan struct{})}
	return agent, codectest.Serve(t, Codec, bridge.Agent{Agent: codectest.Script(agent.run)}, configure...)
}

// sdkClient is the Go SDK's client, made from our card.
func sdkClient(t *testing.T, base string, version a2a.ProtocolVersion) *a2aclient.Client {
	t.Helper()
	card, err := agentcard.DefaultResolver.Resolve(t.Context(), base)
	must(t, err)
	options := []a2aclient.FactoryOption{}
	if version == overREST {
		options = append(options, a2aclient.WithDefaultsDisabled(), a2aclient.WithRESTTransport(nil))
	}
	if version == a2av0.Version {
		options = append(options, a2aclient.WithDefaultsDisabled(), a2av0.WithJSONRPCTransport(a2av0.JSONRPCTransportConfig{}))
	}
	client, err := a2aclient.NewFromCard(t.Context(), card, options...)
	must(t, err)
	return client
}

// overREST stands for 1.0 in the HTTP+JSON binding.
const overREST a2a.ProtocolVersion = "rest"

func everyBinding(t *testing.T, test func(*testing.T, a2a.ProtocolVersion)) {
	bothVersions(t, test)
	t.Run(string(overREST), func(t *testing.T) { test(t, overREST) })
}

func bothVersions(t *testing.T, test func(*testing.T, a2a.ProtocolVersion)) {
	for _, version := range []a2a.ProtocolVersion{a2a.Version, a2av0.Version} {
		t.Run(string(version), func(t *testing.T) { test(t, version) })
	}
}

func request(to a2a.TaskInfoProvider, parts ...*a2a.Part) *a2a.SendMessageRequest {
	return &a2a.SendMessageRequest{Message: a2a.NewMessageForTask(a2a.MessageRoleUser, to, parts...)}
}

func saying(text string) *a2a.SendMessageRequest {
	return request(a2a.TaskInfo{}, a2a.NewTextPart(text))
}

func sent(t *testing.T, client *a2aclient.Client, req *a2a.SendMessageRequest) *a2a.Task {
	t.Helper()
	result, err := client.SendMessage(t.Context(), req)
	must(t, err)
	return result.(*a2a.Task)
}

func artifactText(task *a2a.Task) (text string) {
	for _, artifact := range task.Artifacts {
		for _, part := range artifact.Parts {
			text += part.Text()
		}
	}
	return text
}

func outline(task *a2a.Task) string {
	return fmt.Sprintf("%s %s", artifactText(task), task.Status.State)
}

func TestApprovalOnTheSameTask(t *testing.T) {
	confirmed := a2a.NewDataPart(map[string]any{"id": "q", "name": adkConfirmation, "response": map[string]any{"confirmed": true}})
	confirmed.SetMeta(adkType, adkResponse)
	everyBinding(t, func(t *testing.T, version a2a.ProtocolVersion) {
		agent, base := serveScripted(t)
		client := sdkClient(t, base, version)
		for answer, want := range map[*a2a.Part]string{confirmed: "granted", a2a.NewTextPart("no"): "declined"} {
			task := sent(t, client, saying("ask"))
			same(t, task.Status.State, a2a.TaskStateInputRequired)
			contains(t, fmt.Sprint(task.Status.Message.Parts[0].Text(), task.Status.Message.Parts[1].Data()), `Reply "yes"`, adkConfirmation)

			reply := request(task, answer)
			for range 2 { // the second is a retry
				same(t, outline(sent(t, client, reply)), "Verdict: "+want+" TASK_STATE_COMPLETED")
			}
			_, err := client.SendMessage(t.Context(), request(task, a2a.NewTextPart("more")))
			same(t, errors.Is(err, a2a.ErrUnsupportedOperation), true)
		}
		same(t, agent.runs.Load(), 4)
	})
}

func TestADataPartAnswersAnInput(t *testing.T) {
	_, base := serveScripted(t)
	client := sdkClient(t, base, a2a.Version)
	task := sent(t, client, saying("form"))
	same(t, outline(sent(t, client, request(task, a2a.NewDataPart(map[string]any{"n": 1})))), `granted{"n":1} TASK_STATE_COMPLETED`)
}

func TestQuestionOnlyInWords(t *testing.T) {
	_, base := serveScripted(t, func(c *config.Config) { c.Agents = map[string]config.Agent{"a": {Approvals: config.InText}} })
	same(t, len(sent(t, sdkClient(t, base, a2a.Version), saying("ask")).Status.Message.Parts), 1)
}

func TestLeaveSubscribeGetAndCancel(t *testing.T) {
	everyBinding(t, func(t *testing.T, version a2a.ProtocolVersion) {
		agent, base := serveScripted(t)
		client := sdkClient(t, base, version)
		leave := func() a2a.TaskID {
			for event, err := range client.SendStreamingMessage(t.Context(), saying("hold")) {
				must(t, err)
				if update, ok := event.(*a2a.TaskArtifactUpdateEvent); ok {
					return update.TaskID
				}
			}
			return ""
		}
		id, text := leave(), ""
		for event, err := range client.SubscribeToTask(t.Context(), &a2a.SubscribeToTaskRequest{ID: id}) {
			must(t, err)
			switch e := event.(type) {
			case *a2a.Task:
				text += artifactText(e)
				agent.release <- struct{}{}
			case *a2a.TaskArtifactUpdateEvent:
				text += e.Artifact.Parts[0].Text()
			}
		}
		same(t, text, "Before, after.")
		task, err := client.GetTask(t.Context(), &a2a.GetTaskRequest{ID: id})
		must(t, err)
		same(t, outline(task)+" "+task.History[0].Parts[0].Text(), "Before, after. TASK_STATE_COMPLETED hold")
		_, err = client.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: id})
		same(t, errors.Is(err, a2a.ErrTaskNotCancelable), true)

		task, err = client.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: leave()})
		must(t, err)
		same(t, outline(task), "Before,  TASK_STATE_CANCELED")
		_, err = client.GetTask(t.Context(), &a2a.GetTaskRequest{ID: "unknown"})
		same(t, errors.Is(err, a2a.ErrTaskNotFound), true)
	})
}

func TestRetryAndList(t *testing.T) {
	agent, base := serveScripted(t)
	client, hello := sdkClient(t, base, a2a.Version), saying("hello")
	first := sent(t, client, hello)
	same(t, sent(t, client, hello).ID, first.ID)
	same(t, agent.runs.Load(), 1)
	second := sent(t, client, request(a2a.TaskInfo{ContextID: first.ContextID}, a2a.NewTextPart("again")))
	sent(t, client, saying("ask"))

	list := func(query a2a.ListTasksRequest) (ids map[a2a.TaskID]bool) {
		for ids = map[a2a.TaskID]bool{}; ; {
			page, err := client.ListTasks(t.Context(), &query)
			must(t, err)
			for _, task := range page.Tasks {
				ids[task.ID] = task.Artifacts == nil
			}
			if query.PageToken = page.NextPageToken; query.PageToken == "" {
				return ids
			}
		}
	}
	want := map[a2a.TaskID]bool{first.ID: true, second.ID: true}
	same(t, list(a2a.ListTasksRequest{ContextID: first.ContextID, PageSize: 1}), want)
	same(t, list(a2a.ListTasksRequest{Status: a2a.TaskStateCompleted}), want)
}

// fetch returns the status, Retry-After and body of a reply. With no body it is a GET.
func fetch(t *testing.T, address, body string, header ...string) string {
	t.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
	must(t, err)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer func() { _ = resp.Body.Close() }()
	reply, err := io.ReadAll(resp.Body)
	must(t, err)
	return fmt.Sprintf("HTTP %d retry=%s %s", resp.StatusCode, resp.Header.Get("Retry-After"), reply)
}

func rpc(method, params string) string {
	return `{"jsonrpc":"2.0","id":"r","method":"` + method + `","params":` + params + `}`
}

func userMessage(parts string) string {
	return `{"message":{"messageId":"m","role":"user","parts":[` + parts + `]}}`
}

func TestRefusals(t *testing.T) {
	_, base := serveScripted(t)
	for body, wants := range map[string][]string{
		`{"jsonrpc":`:            {"HTTP 200", "-32700"},
		`[]`:                     {"HTTP 200", "-32600"},
		rpc("Dance", `{}`):       {"HTTP 200", "-32601"},
		rpc("GetTask", `null`):   {"HTTP 200", "params.id"},
		rpc("SendMessage", `{}`): {"HTTP 200", `"id":"r"`, "-32602", "params.message is required"},
		rpc("SendMessage", `{"message":{"messageId":1}}`):                  {"params.message.messageId must be a string"},
		rpc("SendMessage", userMessage(`{"text":"a"},{"url":1}`)):          {"params.message.parts[1].url must be a string"},
		rpc("message/stream", userMessage(`{"raw":"!"}`)):                  {"HTTP 200", "params.message.parts[0]"},
		rpc("SubscribeToTask", `{"id":"unknown"}`):                         {"HTTP 200", "-32001"},
		rpc("SendMessage", userMessage(says("busy"))):                      {"HTTP 429 retry=7"},
		rpc("message/stream", userMessage(says("busy"))):                   {"HTTP 429 retry=7"},
		rpc("SendStreamingMessage", userMessage(says("break"))):            {"HTTP 200", "TASK_STATE_FAILED", `agent \"a\": cannot connect`},
		rpc("CreateTaskPushNotificationConfig", `{"taskId":"t","url":""}`): {"-32003", "push_hosts"},
	} {
		contains(t, fetch(t, base+"/a2a", body), wants...)
	}
	contains(t, fetch(t, base+"/a2a/", rpc("GetTask", `{"id":"t"}`), a2a.SvcParamVersion, "2.0"), "-32009")
}

func TestCard(t *testing.T) {
	_, base := serveScripted(t)
	for _, address := range []string{base, base + cardPath, base + "/.well-known" + cardPath, strings.TrimSuffix(base, "/agents/a") + cardPath} {
		contains(t, fetch(t, address, ""), `"url":"`+base+`/a2a"`, `"protocolVersion":"1.0"`, `"preferredTransport":"JSONRPC"`)
	}
	contains(t, fetch(t, base, "", "X-Forwarded-Host", "example.com", "X-Forwarded-Proto", "https"), `"https://example.com/agents/a/a2a"`)
	contains(t, fetch(t, base+"b", ""), "HTTP 404")
}

func TestPushNotifications(t *testing.T) {
	everyBinding(t, func(t *testing.T, version a2a.ProtocolVersion) {
		pushed := make(chan string, 8)
		webhook := func() string {
			server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				event, _ := readEvent(body)
				pushed <- r.Header.Get("A2A-Notification-Token") + " " + outline(event.(*a2a.Task))
			}))
			t.Cleanup(server.Close)
			return server.URL
		}
		allowed, other := webhook(), webhook()
		agent, base := serveScripted(t, func(c *config.Config) { c.PushHosts = []string{strings.TrimPrefix(allowed, "http://")} })
		client, ask := sdkClient(t, base, version), saying("ask")

		ask.Config = &a2a.SendMessageConfig{PushConfig: &a2a.PushConfig{URL: other}}
		_, err := client.SendMessage(t.Context(), ask)
		same(t, err != nil && agent.runs.Load() == 0, true)

		ask.Config = &a2a.SendMessageConfig{ReturnImmediately: true, PushConfig: &a2a.PushConfig{ID: "p", URL: allowed, Token: "token"}}
		task := sent(t, client, ask)
		same(t, <-pushed, "token Verdict:  TASK_STATE_INPUT_REQUIRED")
		sent(t, client, request(task, a2a.NewTextPart("yes")))
		same(t, <-pushed, "token Verdict: granted TASK_STATE_COMPLETED")

		_, err = client.CreateTaskPushConfig(t.Context(), &a2a.PushConfig{TaskID: task.ID, URL: other})
		same(t, errors.Is(err, a2a.ErrInvalidParams), true)
		stored, err := client.GetTaskPushConfig(t.Context(), &a2a.GetTaskPushConfigRequest{TaskID: task.ID, ID: "p"})
		must(t, err)
		same(t, stored.URL, allowed)
		must(t, client.DeleteTaskPushConfig(t.Context(), &a2a.DeleteTaskPushConfigRequest{TaskID: task.ID, ID: "p"}))
		left, err := client.ListTaskPushConfigs(t.Context(), &a2a.ListTaskPushConfigRequest{TaskID: task.ID})
		must(t, err)
		same(t, len(left), 0)
	})
}
