package agui

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A conversation is a thread of a bridge, with an agent that gives canned replies. The last one repeats.
type conversation struct {
	*testing.T
	bridge   *bridge.Bridge
	requests chan string
}

// refusedWith begins a canned reply that is the body of a 422.
const refusedWith = "422 "

func converse(t *testing.T, settings config.Framework, replies ...[]byte) conversation {
	c := conversation{T: t, requests: make(chan string, 32)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		reply, refused := strings.CutPrefix(string(replies[0]), refusedWith)
		if len(replies) > 1 {
			replies = replies[1:]
		}
		c.requests <- string(body)
		if refused {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(server.Close)
	agent, err := dial(codec.Target{Address: server.URL, EventSize: 1 << 20, Settings: config.Agent{Framework: settings}})
	if err == nil {
		c.bridge, err = bridge.New(bridge.Options{Agents: []bridge.Agent{{Agent: agent, Name: "a", Protocol: protocol}}})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.bridge.Shutdown(t.Context()) })
	return c
}

func (c conversation) start(req bridge.Request) (log []model.ChatEvent) {
	c.Helper()
	req.Agent, req.ThreadID = "a", "chat-1"
	run, err := c.bridge.Start(c.Context(), req)
	if err != nil {
		c.Fatal(err)
	}
	_, from := run.Log()
	for event := range run.Events(c.Context(), from) {
		log = append(log, event)
	}
	return log
}

func (c conversation) say(text string) []model.ChatEvent {
	return c.start(bridge.Request{Messages: []model.Message{{ID: uuid.NewString(), Role: model.User, Parts: []model.Part{model.Text{Text: text}}}}})
}

// sent checks the next request that the agent got. A piece that begins with "!" must be missing.
func (c conversation) sent(pieces ...string) string {
	c.Helper()
	if len(c.requests) == 0 {
		c.Fatal("the agent got no more requests")
	}
	request := <-c.requests
	for _, piece := range pieces {
		if wanted, missing := strings.CutPrefix(piece, "!"); strings.Contains(request, wanted) == missing {
			c.Errorf("%s does not hold for %s", piece, request)
		}
	}
	return request
}

var (
	done      = stream(started, `"type":"TEXT_MESSAGE_CHUNK","messageId":"d","delta":"Done."`, finished)
	refundRun = []string{started, `"type":"TOOL_CALL_CHUNK","toolCallId":"c","toolCallName":"refund","delta":"{\"n\":1}"`}
)

func interrupting(interrupts string) []byte {
	return stream(append(slices.Clone(refundRun), finished+`,"outcome":{"type":"interrupt","interrupts":[`+interrupts+`]}`)...)
}

func onInterrupt(value string) []byte {
	return stream(append(slices.Clone(refundRun), `"type":"CUSTOM","name":"on_interrupt","value":`+value, finished)...)
}

func ofGraph(id, raw string) string {
	return `{"id":"` + id + `","reason":"langgraph:interrupt","metadata":{"langgraph":{"raw":` + raw + `}}}`
}

func TestARefusalIsNeverSentAsConsent(t *testing.T) {
	const approved = `"responseSchema":{"properties":{"approved":{"type":"boolean"}}}`
	var (
		no      = model.Answer{Verdict: model.Declined}
		edited  = model.Answer{Verdict: model.Granted, Value: model.JSON(`{"n":2}`)}
		batch   = `{"action_requests":[{"name":"refund","args":{"n":1}}],"review_configs":[{"action_name":"refund","allowed_decisions":[`
		resumed = func(status, payload string) model.Answer {
			return resumeEntry{Status: status, Payload: model.JSON(payload)}.answer()
		}
	)
	for name, tc := range map[string]struct {
		reply    []byte
		settings config.Framework
		answer   model.Answer
		want     string
	}{
		"a word":                    {reply: onInterrupt(`"Refund?"`), answer: model.Answer{Value: model.JSON(`"No."`)}, want: `"resume":false`},
		"an object":                 {reply: onInterrupt(`"Refund?"`), answer: model.Answer{Value: model.JSON(`{"approved":false}`)}, want: `"resume":false`},
		"an app's own object":       {reply: onInterrupt(`"Refund?"`), answer: readCommand(model.JSON(`{"action":"abort"}`))[0], want: `"resume":{"action":"abort"}`},
		"a cancel":                  {reply: interrupting(ofGraph("q", `"Refund?"`)), answer: resumed("cancelled", "null"), want: `"status":"resolved","payload":false`},
		"two at once":               {reply: interrupting(ofGraph("q", `"A?"`) + "," + ofGraph("r", `"B?"`)), answer: no, want: `"resume":{"q":false,"r":false}`},
		"a boolean schema":          {reply: onInterrupt(`{"question":"Refund?","response_schema":{"type":"boolean"}}`), answer: model.Answer{Value: model.JSON(`"yes"`)}, want: `"resume":true`},
		"answers of its own":        {reply: onInterrupt(`"Refund?"`), settings: config.Framework{ApproveWith: `"go"`, RefuseWith: `"halt"`}, answer: no, want: `"resume":"halt"`},
		"its own yes from a client": {reply: onInterrupt(`"Refund?"`), settings: config.Framework{ApproveWith: `"go"`}, answer: model.Answer{Value: model.JSON(`"go"`)}, want: `"resume":"go"`},
		"the middleware":            {reply: onInterrupt(batch + `"reject"]}]}`), answer: model.Answer{Verdict: model.Dismissed}, want: `{"decisions":[{"type":"reject"}]}`},
		"an edit that it allows":    {reply: onInterrupt(batch + `"edit"]}]}`), answer: edited, want: `"edited_action":{"name":"refund","args":{"n":2}}`},
		"an edit that it does not":  {reply: onInterrupt(batch + `"reject"]}]}`), answer: edited, want: `"type":"reject"`},
		"an edit beyond the schema": {reply: interrupting(`{"id":"q","reason":"tool_call","toolCallId":"c",` + approved + `}`), answer: edited, want: `"approved":false`},
		"a client's unclear no":     {reply: interrupting(`{"id":"q","reason":"tool_call"}`), answer: resumed("resolved", `{"approved":"false"}`), want: `"payload":{"approved":false}`},
		"a yes in another case":     {reply: interrupting(`{"id":"q","reason":"tool_call"}`), answer: resumed("resolved", `{"approved":false,"Approved":true}`), want: `"payload":{"approved":false}`},
	} {
		t.Run(name, func(t *testing.T) {
			c := converse(t, tc.settings, tc.reply, done)
			log := c.say("Refund it.")
			var req bridge.Request
			for _, ask := range log[len(log)-1].(model.End).Asks {
				tc.answer.Ask.ID = ask.ID
				req.Answers = append(req.Answers, tc.answer)
			}
			c.start(req)
			c.sent()
			c.sent(tc.want, `!"role":"tool"`)
		})
	}
}

func TestAMessageFollowsTheRefusalInARunOfItsOwn(t *testing.T) {
	asks := interrupting(`{"id":"q","reason":"tool_call","toolCallId":"c"}`)
	c := converse(t, config.Framework{}, asks, asks, stream(started, `"type":"TEXT_MESSAGE_CHUNK","delta":"Unseen."`, finished), done)
	c.say("Refund it.")
	if got := codectest.Show(c.say("Something else.")); !strings.Contains(got, "Done.") || strings.Contains(got, "Unseen.") {
		t.Errorf("the user is shown %s", got)
	}
	c.sent()
	c.sent(`"status":"cancelled"`, "!Something else.")
	c.sent(`"status":"cancelled"`, "!Something else.")
	c.sent("Something else.", `"toolCallId":"c"`, `!"resume"`)
}

func TestACallThatTheAgentDropsIsNotTheClientsToRun(t *testing.T) {
	asks := stream(append(slices.Clone(refundRun), `"type":"TOOL_CALL_CHUNK","toolCallId":"beside","toolCallName":"lookup"`,
		finished+`,"outcome":{"type":"interrupt","interrupts":[{"id":"q","reason":"tool_call","toolCallId":"c"}]}`)...)
	for reply, outcome := range map[string]model.Outcome{string(done): model.Finished, string(stream(started, finished)): model.Paused} {
		c := converse(t, config.Framework{}, asks, []byte(reply))
		c.say("Look it up and refund it.")
		log := c.say("no")
		failed := slices.ContainsFunc(log, func(event model.ChatEvent) bool {
			result, _ := event.(model.ToolResult)
			return result.ID == "beside" && result.Error != ""
		})
		if log[len(log)-1].(model.End).Outcome != outcome || failed != (outcome == model.Finished) {
			t.Errorf("after %s the user is shown %s", reply, codectest.Show(log))
		}
	}
}

func TestAnAgentGetsItsSnapshotBack(t *testing.T) {
	c := converse(t, config.Framework{}, stream(append(slices.Clone(refundRun),
		`"type":"TOOL_CALL_RESULT","messageId":"streamed","toolCallId":"c","content":"ok"`,
		`"type":"TEXT_MESSAGE_CHUNK","messageId":"a","delta":"One. "`, `"type":"TEXT_MESSAGE_CHUNK","messageId":"b","delta":"Two."`,
		`"type":"MESSAGES_SNAPSHOT","messages":[{"id":"critic","role":"user","content":"Again."},{"id":"m","role":"assistant","toolCalls":[{"id":"c"}]},`+
			`{"id":"stored","role":"tool","toolCallId":"c","content":"ok"},{"id":"joined","role":"assistant","content":"One.\nTwo."}]`, finished)...), done)
	if got := model.Transcript(c.say("Refund it."))[1].Text(); got != "One. Two." {
		t.Errorf("the answer is %q", got)
	}
	c.say("Thanks.")
	c.sent()
	c.sent(`"id":"critic"`, `"id":"stored"`, `"id":"joined"`, "Thanks.", "!streamed", `!"id":"a"`)
}

func TestASnapshotThatDividesAMessageShowsNothingAgain(t *testing.T) {
	says := func(text string) string { return `"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"` + text + `"` }
	log, _ := codectest.Read(Codec, stream(started, says("Let me look. "),
		`"type":"TOOL_CALL_CHUNK","toolCallId":"c","toolCallName":"look"`, `"type":"TOOL_CALL_RESULT","toolCallId":"c","content":"7"`, says("It is 7. "),
		`"type":"STEP_STARTED","stepName":"last"`, says("Bye. "),
		`"type":"MESSAGES_SNAPSHOT","messages":[{"id":"m","role":"assistant","content":"Let me look."},{"id":"n","role":"assistant","content":"It is 7."},`+
			`{"id":"o","role":"assistant","content":"Bye."},{"id":"p","role":"assistant","content":"7."}]`, finished))
	var shown strings.Builder
	for _, event := range log {
		if delta, ok := event.(model.TextDelta); ok {
			shown.WriteString(delta.Text)
		}
	}
	if got := shown.String(); got != "Let me look. It is 7. Bye. 7." {
		t.Errorf("the user is shown %q", got)
	}
}

func TestARequestIsMendedOnlyForAnAgentThatRefusesIt(t *testing.T) {
	c := converse(t, config.Framework{}, []byte(refusedWith+`{"detail":[{"type":"extra_forbidden","loc":["body","protocolVersion"]}]}`),
		stream(started, `"type":"RUN_ERROR","message":"Invalid uuid"`), done)
	c.say("Hello.")
	c.say("Again.")
	c.sent(`"threadId":"chat-1"`, "protocolVersion")
	c.sent(`"threadId":"chat-1"`, "!protocolVersion")
	thread := jsonx.Parse([]byte(c.sent("!protocolVersion"))).String("threadId")
	if uuid.Validate(thread) != nil {
		t.Errorf("the thread is %q", thread)
	}
	c.sent(thread, "Again.")
}

func TestDroppingRawEventsAndState(t *testing.T) {
	reply := stream(started, `"type":"RAW","event":"inner"`, `"type":"STATE_SNAPSHOT","snapshot":{"inner":1}`,
		`"type":"TEXT_MESSAGE_START","messageId":"m","rawEvent":"inner"`, `"type":"TEXT_MESSAGE_END","messageId":"m"`, finished)
	for want, drop := range map[int][]config.Droppable{3: nil, 1: {config.RawEvents}, 0: {config.RawEvents, config.State}} {
		if got := codectest.Show(converse(t, config.Framework{Drop: drop}, reply).say("Hello.")); strings.Count(got, "inner") != want {
			t.Errorf("without %v: %s", drop, got)
		}
	}
}

func TestNoSpellingPassesTheBridgesKeys(t *testing.T) {
	var req bridge.Request
	body := `{"threadId":"t","runId":"r","messages":[],"ThreadId":"x","thread_id":"x","reſume":["x"],"forwardedProps":{"command":{"resume":"x"}},` +
		`"forwardedProps":{"Command":{"resume":"x"},"command":{"RESUME":"x","keep":1}},"forwarded_props":{"command":{"resume":"x"}}}`
	if _, err := readRequest([]byte(body), &req); err != nil {
		t.Fatal(err)
	}
	got, _ := writeRequest(&model.Call{Request: req.Request}, checkpoint{}, false)
	if want := `{"threadId":"t","runId":"r","forwardedProps":{"command":{"keep":1}},"messages":[]}`; string(got) != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}

func TestSettingsThatMakeNoSenseAreRefused(t *testing.T) {
	for want, settings := range map[string]config.Framework{`did you mean "langgraph"`: {Dialect: "langraph"}, "must differ": {RefuseWith: "true"}} {
		_, err := dial(codec.Target{Address: "http://127.0.0.1/", Settings: config.Agent{Framework: settings}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", settings, err)
		}
	}
}
