package daemon_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"agentbridge/internal/config"
	"agentbridge/internal/testkit/wait"
	"agentbridge/internal/wire/jsonx"
)

const webhookSecret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

// A receiver checks each notice's signature, and answers with its status.
type receiver struct {
	config.Recipient
	status atomic.Int32
	got    chan string
}

func newReceiver(t *testing.T, status int32) *receiver {
	r := &receiver{got: make(chan string, 100)}
	r.status.Store(status)
	verifier, _ := webhooks.NewWebhook(webhookSecret)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if err := verifier.Verify(body, req.Header); err != nil || req.Header.Get("Webhook-Id") != jsonx.Parse(body).String("id") {
			t.Errorf("%v in %v %s", err, req.Header, body)
		}
		status := int(r.status.Load())
		r.got <- string(body)
		if status == 0 {
			<-req.Context().Done()
			return
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	r.Recipient = config.Recipient{URL: config.URL(server.URL + "/?key=PLANTED"), Secret: webhookSecret}
	return r
}

func (r *receiver) next(t *testing.T, want ...string) string {
	t.Helper()
	select {
	case body := <-r.got:
		for _, text := range want {
			if !strings.Contains(body, text) || strings.Contains(body, "private") {
				t.Errorf("want %s, and nothing that was said, in %s", text, body)
			}
		}
		return body
	case <-time.After(wait.Patience):
		t.Fatalf("no notice came with %s", want)
		return ""
	}
}

func TestNoticesTellOfAsksAndOfRunsThatNobodyFollows(t *testing.T) {
	hook, stuck := newReceiver(t, 204), newReceiver(t, 0)
	s := start(t, asking(approval("q", "private"), approval("r", "private")), func(c *config.Config) {
		team(t, c)
		c.PublicURL, c.Notify = public, []config.Recipient{stuck.Recipient, hook.Recipient, {URL: hook.URL, Secret: "whsec_b2xk"}}
	})
	s.expect(200, "interrupt", "POST", "/agents/own/agui", message("1", "private"), alice...)
	for range 2 {
		hook.next(t, `"specversion":"1.0"`, `"type":"agentbridge.ask.opened"`, `"principal":"alice","agent":"own","thread":"t"`, `"link":"`+public+`/#view=inbox"`)
	}
	s.expect(200, "", "POST", ownThread+"/asks/q", `{"approved":true}`, alice...)
	s.expect(200, "", "POST", ownThread+"/asks/r", `{"approved":true}`, alice...)
	hook.next(t, `"type":"agentbridge.run.ended"`, `"outcome":"finished"`)
}

func TestANoticeIsRetriedAndSurvivesARestart(t *testing.T) {
	hook, data := newReceiver(t, 500), t.TempDir()
	configure := func(c *config.Config) {
		c.Store, c.Data, c.Notify = "", config.Path(data), []config.Recipient{hook.Recipient}
	}
	s := start(t, asking(approval("q", "ls")), configure)
	s.expect(200, "interrupt", "POST", "/agents/own/agui", message("1", "hi"))
	first := hook.next(t, `"ask":"q"`)
	hook.next(t, first)
	s.stop()
	if log := s.log.String(); !strings.Contains(log, "will be sent again") || strings.Contains(log, "PLANTED") {
		t.Errorf("the log has:\n%s", log)
	}
	hook.status.Store(200)
	start(t, echo, configure)
	hook.next(t, first)
}
