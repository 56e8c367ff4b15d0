package daemon_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

func asItIs(*config.Config) {}

// say sends the first message of a chat, as useChat does.
func (s server) say(chat, text, more string) {
	s.Helper()
	body := fmt.Sprintf(`{"id":%q,"messages":[{"id":%q,"role":"user","parts":[{"type":"text","text":%[2]q}]}]%s}`, chat, text, more)
	s.expect(200, "[DONE]", "POST", "/agents/own/aisdk", body)
}

// threads returns a page as "ID STATUS" for each thread, and its cursor.
func (s server) threads(query string) (list, next string) {
	s.Helper()
	_, body := s.expect(200, "threads", "GET", "/admin/threads?"+query, "")
	page := jsonx.Parse([]byte(body))
	for _, thread := range page.Objects("threads") {
		list += thread.String("id") + " " + thread.String("status") + ";"
	}
	return list, page.String("next_cursor")
}

func asksOrEchoes(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
	if len(call.New) > 0 && call.New[0].Text() == "ask" {
		emit(model.Asked{Ask: model.Ask{ID: "q", Kind: model.Approval}})
	}
	emit(model.TextDelta{Text: "Noted, with thanks."}, model.End{})
	return nil
}

func TestTheThreadList(t *testing.T) {
	s := start(t, asksOrEchoes, asItIs)
	s.say("a", "Größe der Tide", "")
	s.say("b", "ask", "")
	s.say("c", "the tide in 東京都, 100%", "")
	first, next := s.threads("limit=2")
	s.say("d", "newer", "")
	rest, last := s.threads("limit=2&cursor=" + next)
	if first != "c finished;b paused;" || rest != "a finished;" || last != "" {
		t.Errorf("the pages are %q and %q, and then %q", first, rest, last)
	}
	for query, want := range map[string]string{
		"TIDE": "c finished;a finished;", "tide+größe": "a finished;", "東京": "c finished;", "thanks+newer": "d finished;", `%25`: "", `"tide"+OR+newer`: "",
	} {
		if got, _ := s.threads("q=" + query); got != want {
			t.Errorf("the search for %s finds %q", query, got)
		}
	}
	s.expect(400, "earlier page", "GET", "/admin/threads?cursor=2", "")
}

func TestRenameAndReplacedTurns(t *testing.T) {
	const thread = "/admin/agents/own/threads/t"
	s := start(t, asksOrEchoes, asItIs)
	s.expect(404, "not_found", "PATCH", thread, `{"title":"Tusks"}`)
	s.say("t", "walrus", "")
	s.expect(200, `"replaced":[]`, "GET", thread, "")
	for _, body := range []string{`{}`, `{"title":" "}`, `{"title":7}`, `{"title":"` + strings.Repeat("é", 501) + `"}`} {
		s.expect(400, "title must", "PATCH", thread, body)
	}
	s.expect(204, "", "PATCH", thread, `{"title":"On\n tusks"}`)
	s.expect(200, "[DONE]", "POST", "/agents/own/aisdk", `{"id":"t","messages":[{"id":"walrus","role":"user","parts":[{"type":"text","text":"heron"}]}]}`)
	s.expect(200, `"title":"On tusks"`, "GET", "/admin/threads?q=tusks+heron", "")
	s.expect(200, `"threads":[]`, "GET", "/admin/threads?q=walrus", "")
	_, body := s.expect(200, "heron", "GET", thread, "")
	if replaced := jsonx.Parse([]byte(body)).Peek("replaced"); !strings.Contains(string(replaced), `"text":"walrus"`) {
		t.Errorf("replaced is %s", replaced)
	}
}

func TestARefusedOriginIsLogged(t *testing.T) {
	s := start(t, echo, asItIs)
	s.expect(403, "--allow-origin", "GET", "/admin/threads", "", "Origin", "http://localhost:5173")
	s.stop()
	if log := s.log.String(); !strings.Contains(log, "--allow-origin") || !strings.Contains(log, "http://localhost:5173") {
		t.Error(log)
	}
}

func TestAssistantUIsBody(t *testing.T) {
	seen := make(chan string, 2)
	s := start(t, func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		history, err := call.History()
		seen <- fmt.Sprintf("%d %s %s", len(history), call.System, call.Tools)
		emit(model.TextDelta{Text: "Fine."}, model.End{})
		return err
	}, asItIs)
	s.say("DEFAULT_THREAD_ID", "one", `,"system":"Be brief.","tools":{"theme":{"description":"Colours","parameters":{}}}`)
	s.say("DEFAULT_THREAD_ID", "two", `,"tools":{"search":true}`)
	if first, second := <-seen, <-seen; first != "2 Be brief. [{theme Colours {}}]" || second != "1  []" {
		t.Errorf("the agent got %q, and then %q", first, second)
	}
}

func TestAChatThatHasNotBegunHasNoMessages(t *testing.T) {
	s := start(t, echo, asItIs)
	s.expect(200, "[]", "GET", "/agents/own/aisdk/new/messages", "")
	s.expect(404, "other", "GET", "/agents/other/aisdk/new/messages", "")
}

func TestAPageThatWatchesAChatGetsItOnlyWhenItHasChanged(t *testing.T) {
	const messages = "/agents/own/aisdk/t/messages"
	s := start(t, echo, asItIs)
	s.expect(200, "one", "POST", "/agents/own/agui", message("r1", "one"))
	header, _ := s.expect(200, "one", "GET", messages, "")
	s.expect(304, "", "GET", messages, "", "If-None-Match", header.Get("ETag"))
	s.expect(200, "two", "POST", "/agents/own/agui", message("r2", "two"))
	s.expect(200, "two", "GET", messages, "", "If-None-Match", header.Get("ETag"))
}

func TestAPushConfigOutlivesItsProcess(t *testing.T) {
	pushed := make(chan string, 8)
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		pushed <- r.Header.Get("Authorization") + " " + jsonx.Parse(body).Object("task").Object("status").String("state")
	}))
	defer webhook.Close()
	dir := t.TempDir()
	onDisk := func(c *config.Config) {
		c.Store, c.Data, c.PushHosts = config.Default().Store, config.Path(dir), []string{strings.TrimPrefix(webhook.URL, "http://")}
	}
	expectPush := func(want string) {
		t.Helper()
		if got := <-pushed; got != "Bearer marker-credential "+want {
			t.Errorf("the webhook got %q, not %s", got, want)
		}
	}
	first := start(t, asksOrEchoes, onDisk)
	_, reply := first.expect(200, "INPUT_REQUIRED", "POST", "/agents/own/a2a/rest/message:send",
		`{"message":{"messageId":"m","contextId":"t","role":"user","parts":[{"text":"ask"}]},"configuration":{"taskPushNotificationConfig":{
			"url":"`+webhook.URL+`","authentication":{"scheme":"Bearer","credentials":"marker-credential"}}}}`)
	expectPush("TASK_STATE_INPUT_REQUIRED")

	second, third := start(t, asksOrEchoes, onDisk), start(t, asksOrEchoes, onDisk)
	task := jsonx.Parse([]byte(reply)).Object("task").String("id")
	second.expect(200, webhook.URL, "GET", "/agents/own/a2a/rest/tasks/"+task+"/pushNotificationConfigs", "")
	first.stop()
	third.say("t", "yes", "") // in another protocol, so that only a sweep can find it
	expectPush("TASK_STATE_COMPLETED")

	files, _ := filepath.Glob(filepath.Join(dir, "*.db*"))
	for _, file := range files {
		if data, err := os.ReadFile(file); err != nil || strings.Contains(string(data), "marker-credential") {
			t.Errorf("%s has the credential, or cannot be read: %v", file, err)
		}
	}
	if len(files) == 0 || len(pushed) > 0 {
		t.Errorf("there are %d files of the store, and %d more notifications", len(files), len(pushed))
	}
}
