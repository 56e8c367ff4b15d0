package acp

import (
	"strings"
	"testing"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/internal/testkit/wait"
	"agentbridge/internal/wire/rpc"
	"agentbridge/model"
)

// laterOn returns steps that end the prompt, and then wait long enough for the rest to be no part of it.
func laterOn(steps ...string) []string {
	return append([]string{"stop end_turn", "sleep 1500ms"}, steps...)
}

const (
	doneB = `{"sessionUpdate":"tool_call_update","toolCallId":"b","status":"completed"}`
	// endOfReply is how Claude's adapter ends its report on work in the background.
	endOfReply = `{"sessionUpdate":"usage_update","used":1,"size":2,"_meta":{"_claude/origin":{"kind":"task-notification"}}}`
)

// turn returns a thread's turn with this index, once it has the status.
func (r *rig) turn(thread string, index int, status bridge.Status) (turn bridge.TurnLog) {
	r.Helper()
	wait.Long(r.T, "the turn is "+string(status), func() bool {
		turns, _ := r.bridge.History(r.Context(), bridge.ThreadKey{Agent: "a", ID: thread})
		if len(turns) > index {
			turn = turns[index]
		}
		return turn.Status == status
	})
	return turn
}

func asksOf(turn bridge.TurnLog) []model.Ask { return turn.Events[len(turn.Events)-1].(model.End).Asks }

func TestAnyClientFindsATurnThatTheAgentBeganAndCanAnswerIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{})
	expect(t, r.send("one", laterOn(say("built"), askB, "answered", doneB, endOfReply)...).text, "!built")
	begun := r.turn("one", 1, bridge.Paused)
	if said := model.Transcript(begun.Events); len(said) != 1 || said[0].Role != model.Assistant || said[0].Text() != "built" {
		t.Errorf("the turn is %+v", said)
	}
	expect(t, r.finish(r.start("one", "", verdict(asksOf(begun)[0], model.Granted))).text, `"optionId":"once"`)
}

func TestAYesInWordsDoesNotAnswerWhatItsClientNeverSaw(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{})
	r.send("one", laterOn(askB)...)
	r.turn("one", 1, bridge.Paused)
	r.start("one", "yes")
	expect(t, codectest.Show(r.turn("one", 1, bridge.Cancelled).Events), "!granted")
}

func TestWorkInTheBackgroundIsNotIdleness(t *testing.T) {
	t.Parallel()
	const started = `{"sessionUpdate":"tool_call_update","toolCallId":"a","status":"completed","_meta":{"claudeCode":{"toolResponse":{"backgroundTaskId":"b"}}}}`
	r := newRig(t, `{}`, config.Agent{IdleTimeout: config.Duration(time.Second)}) // less than the agent is quiet for
	r.send("one", append([]string{announceA, started}, laterOn(say("built"), endOfReply)...)...)
	expect(t, model.Transcript(r.turn("one", 1, bridge.Finished).Events)[0].Text(), "built")
	wait.Long(t, "the agent is stopped", func() bool { return !r.agent.Running() })
}

func TestACommandStaysTheFirstBlock(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{})
	send := func(text string) string {
		run, err := r.bridge.Start(t.Context(), bridge.Request{Agent: "a", Request: model.Request{ThreadID: "one", Context: []model.ContextItem{{Value: "Be brief."}}},
			Messages: []model.Message{{Role: model.User, Parts: []model.Part{model.Text{Text: text}}}}})
		if err != nil {
			t.Fatal(err)
		}
		return r.finish(run).failure()
	}
	expect(t, send("/review main\nheard"), `"prompt":[{"type":"text","text":"/review main`, "!Be brief")
	expect(t, send("heard"), "Be brief")
	expect(t, send("/review !`date`"), "may not have")
}

func TestAClientOnTheNetworkIsOfferedWhatTheConfigAllows(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{Mode: "ask", Models: []string{"small"}})
	session, err := r.bridge.Session(t.Context(), bridge.Request{Agent: "a"})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, string(codec.SessionJSON(session)), `"review"`, `"ask"`, `"small"`, `!"auto"`, `!"large"`)
	e, opened := r.editor(overNetwork, `{}`, in("/"))
	expect(t, opened, `"small"`, `"ask"`, `!"auto"`, `!"large"`)
	expect(t, e.Call(methodSetMode, e.params(`"modeId":"auto"`)), "may not use it")
	expect(t, e.Call(methodSetModel, e.params(`"modelId":"large"`)), "may not use it")
	r.properties = `{"mode":"auto"}`
	expect(t, r.send("one", "pid").failure(), "may not use it")
}

func TestARequestPicksAModeForItselfAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{Modes: []string{"ask"}})
	r.properties = `{"mode":"ask","options":{"m":"large"}}`
	run := r.start("one", "heard")
	expect(t, r.finish(run).text, `"value":"large"`, `"modeId":"ask"`, "session/prompt")
	events, _ := run.Log()
	expect(t, codectest.Show(events), model.SessionData)
	expect(t, r.send("one", "heard").text, "!set_")
	r.properties = ""
	expect(t, r.send("one", "heard").text, `"value":"small"`, `"modeId":"auto"`, "session/prompt")
	r.properties = `{"options":{"n":"large"}}`
	expect(t, r.send("one", "pid").failure(), "no such option")
}

const (
	toAuto  = `{"sessionUpdate":"current_mode_update","currentModeId":"auto"}`
	toAsk   = `{"sessionUpdate":"current_mode_update","currentModeId":"ask"}`
	toLarge = `{"sessionUpdate":"config_option_update","configOptions":[{"id":"m","category":"model","currentValue":"large","options":[{"value":"large"},{"value":"small"}]}]}`
)

func TestAnAgentThatLeavesWhatTheConfigAllowsIsPutBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{Mode: "ask", Models: []string{"small"}})
	r.send("one", "heard")
	expect(t, r.send("one", toAuto).text, `the mode "auto"`, `put back to "ask"`)
	expect(t, r.send("one", toLarge).text, `the model "large"`, `put back to "small"`)
	expect(t, r.send("one", "heard").text, `"modeId":"ask"`, `"value":"small"`)

	// Not every agent says that a command or an option has switched it.
	r.send("one", "/review")
	expect(t, r.send("one", "heard").text, "/review", `"value":"small"`, `"modeId":"ask"`)
	always := verdict(r.send("one", askB).Asks[0], model.Granted)
	always.Option = "always"
	r.finish(r.start("one", "", always))
	expect(t, r.send("one", "heard").text, "rm b", `"modeId":"ask"`)
}

func TestAnAgentThatCannotBePutBackFailsItsTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{Env: map[string]string{"FAKE_LOST_MODE": "auto"}})
	expect(t, r.send("one", toAsk, "wait", "stop cancelled").failure(), "could not be put back")
	expect(t, r.send("one", "heard").text, `session/prompt {"sessionId":"s2"`)
}

func TestARefusalsReasonIsReportedAsLost(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{})
	no := verdict(r.send("one", askB).Asks[0], model.Declined)
	no.Reason = "not on a Friday"
	expect(t, r.finish(r.start("one", "", no)).text, `"optionId":"cancel"`)
	if reports := r.bridge.Reports("a"); reports[codec.LostReason.Code] != 1 {
		t.Errorf("the reports are %v", reports)
	}
}

func TestAFormIsAcceptedOnlyByAYes(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{})
	const empty, box = `{"properties":{}}`, `{"properties":{"sure":{"type":"boolean"}}}`
	for _, tc := range [][3]string{
		{empty, `{}`, "accept"}, {empty, `"yes"`, "accept"}, {empty, `{"approved":true}`, "accept"},
		{empty, `"don't do that"`, "decline"}, {"null", `"wait, why?"`, "decline"}, {`{}`, `{"decision":"reject"}`, "decline"},
		{box, `{"sure":true}`, "accept"}, {box, `{"approved":false,"reason":"later"}`, "decline"},
	} {
		answer := model.Answer{Ask: r.send("one", "form "+tc[0]).Asks[0], Value: model.JSON(tc[1])}
		if got := r.finish(r.start("one", "", answer)).text; !strings.Contains(got, tc[2]) {
			t.Errorf("%s to %s is %s", tc[1], tc[0], got)
		}
	}
	r.send("one", "form null")
	expect(t, r.send("one", "yes").text, "accept")
}

func TestASettingThatTheAgentListsLateHasAUsualValue(t *testing.T) {
	t.Parallel()
	listed := func(value string) string {
		return `{"sessionUpdate":"config_option_update","configOptions":[{"id":"care","category":"mode","currentValue":"` + value + `","options":[{"value":"much"},{"value":"none"}]}]}`
	}
	r := newRig(t, `{}`, config.Agent{})
	expect(t, r.send("one", listed("much")).failure(), "no failure", "!put back")
	expect(t, r.send("one", listed("none")).text, `put back to "much"`)
}

const tokensOfQwen = `{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":""},"_meta":{"usage":{"inputTokens":12},"durationMs":9}}`

func TestQwenCodesHabits(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{})
	if usage := r.send("zero", tokensOfQwen, say("hi"), tokensOfQwen).Usage; len(usage) != 2 || usage[1].Input != 12 {
		t.Errorf("the usage is %v", usage)
	}
	l, sent := new(agent).speak(nil), &rpc.Message{Method: methodUpdate, Params: []byte(`{"update":` + tokensOfQwen + `}`)}
	if err := l.params.Parse(sent.Params); err != nil {
		t.Fatal(err)
	}
	if m := l.copyOf(sent); m.isOutput() {
		t.Error("a count of tokens would begin a turn")
	}
	expect(t, r.send("one", `ask {"toolCallId":"a","title":"ls","_meta":{"toolName":"run_shell_command"}}`).Asks[0].Call.Name, "run_shell_command")
	asks := r.send("two", `ask {"toolCallId":"q","_meta":{"qwenQuestions":[{"question":"Which colour?","options":[{"label":"Red"},{"label":"Blue"}]}]}}`).Asks
	expect(t, model.Question(asks), "Which colour?", "1. Red", "2. Blue")
	expect(t, r.send("two", "2").text, `"optionId":"once"`, `"answers":{"0":"Blue"}`)
}

func TestDeletingAThreadDeletesItsSession(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{"sessionCapabilities":{"delete":{}}}`, config.Agent{})
	r.send("one", "pid")
	if err := r.bridge.Delete(t.Context(), bridge.ThreadKey{Agent: "a", ID: "one"}); err != nil {
		t.Fatal(err)
	}
	wait.Long(t, "the agent is told", func() bool { return strings.Contains(r.send("two", "heard").text, `session/delete {"sessionId":"s1"}`) })
}

func TestAHungAgentIsRestartedUnderAllItsThreads(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, config.Agent{})
	pid, other := r.send("two", "pid").text, r.busy("two")
	run := r.start("one", say(".")+"\nhang")
	for event := range run.Events(t.Context(), 0) {
		if _, ok := event.(model.TextDelta); ok {
			break
		}
	}
	r.cancel("one")
	wait.Long(t, "it reads as unavailable", func() bool { return r.agent.Health() != nil })
	expect(t, r.finish(other).failure(), "is being restarted")
	wait.Long(t, "it is back", func() bool { return r.agent.Health() == nil })
	expect(t, r.send("three", "pid").failure(), "no failure", "!"+pid)
}

func TestAnApprovalOutlastsARestart(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string][3]string{
		"the same call is let through": {loads, askB, `"optionId":"once"`},
		"another call is asked about":  {loads, strings.ReplaceAll(askB, "rm b", "rm -r b"), "rm -r b"},
		"no session can be loaded":     {`{}`, askB, "send a new message"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			data := t.TempDir()
			start := func() *rig {
				agent := dialFake(t, fakeTarget(tc[0], config.Agent{Env: map[string]string{"FAKE_RESUME": tc[1]}}))
				return rigFor(t, bridge.Agent{Agent: agent, Protocol: protocol}, config.Agent{}, data)
			}
			r := start()
			ask := r.send("one", askB).Asks[0]
			r.stop()
			r = start()
			o := r.finish(r.start("one", "", verdict(ask, model.Granted)))
			expect(t, o.failure()+codectest.Show(o.Asks), tc[2])
		})
	}
}
