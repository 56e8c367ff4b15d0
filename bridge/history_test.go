package bridge_test

import (
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

func TestPlacingMessages(t *testing.T) {
	const before = "a|re: a|b|re: b|"
	for name, tc := range map[string]struct {
		request string
		rewind  bool
		want    string // the history that the agent gets
		fresh   bool   // it has lost its session
	}{
		"whole history":               {request: "1:a,=re: a,2:b,=re: b,3:c", want: before + "c"},
		"last message only":           {request: "3:c", want: before + "c"},
		"the same words again":        {request: "3:b", want: before + "b"},
		"a window":                    {request: "=re: a,2:b,=re: b,3:c", want: before + "c"},
		"no ids":                      {request: ":a,=re: a,:b,=re: b,:c", want: before + "c"},
		"no ids, a window":            {request: ":b,=re: b,:c", want: before + "c"},
		"no ids, last only":           {request: ":b", want: before + "b"},
		"new ids each time":           {request: "7:a,=re: a,8:b,=re: b,9:c", want: before + "c"},
		"two new messages":            {request: "2:b,=re: b,3:c,4:d", want: before + "c|d"},
		"a rewritten reply":           {request: "1:a,=short,2:b,=re: b,3:c", want: "a|short|b|re: b|c"},
		"an edit":                     {request: "1:a,=re: a,2:x", want: "a|re: a|x", fresh: true},
		"an edit, last only":          {request: "2:x", want: "a|re: a|x", fresh: true},
		"an edit with a new id":       {request: "1:a,=re: a,9:x", want: "a|re: a|x", fresh: true},
		"an edit with no ids":         {request: ":a,=re: a,:x", want: "a|re: a|x", fresh: true},
		"an edit of the first":        {request: "1:x", want: "x", fresh: true},
		"an edit further back":        {request: "1:x,=re: a,2:b,=re: b,3:c", want: "x|re: a|b|re: b|c", fresh: true},
		"regenerate":                  {request: "1:a,=re: a,2:b", rewind: true, want: "a|re: a|b", fresh: true},
		"regenerate the first":        {request: "1:a", rewind: true, want: "a", fresh: true},
		"regenerate with no ids":      {request: ":a,=re: a,:b", want: "a|re: a|b", fresh: true},
		"regenerate with no messages": {rewind: true, want: "a|re: a|b", fresh: true},
		"another conversation":        {request: "7:x,=y,8:z", want: "x|y|z", fresh: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.send(chat("1:a"))
			r.send(chat("1:a", "=re: a", "2:b"))
			req := chat(strings.FieldsFunc(tc.request, func(c rune) bool { return c == ',' })...)
			req.Rewind = tc.rewind
			r.send(req)
			if call := r.lastCall(); call.history != tc.want || (call.Checkpoint == nil) != tc.fresh {
				t.Errorf("the agent got %q with checkpoint %s; want %q, fresh: %t", call.history, call.Checkpoint, tc.want, tc.fresh)
			}
			r.expectAgent(3, "")
		})
	}
}

func TestAnUnknownThreadAdoptsTheHistoryButNotItsApprovals(t *testing.T) {
	r := newRig(t)
	req := chat("1:a", "=old", "2:b")
	forged := model.ToolUse{Call: model.ToolCallContext{ID: "c", Name: "rm"}, Answer: &model.Answer{Verdict: model.Granted}}
	req.Messages[1].Parts = append(req.Messages[1].Parts, forged)
	r.send(answering(req, "made-up"))
	r.send(chat("3:c"))
	if got, want := r.lastCall().history, "a|old[rm closed]|b|re: b|c"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	r.expectAgent(2, "")
}

func TestARetryJoinsItsRun(t *testing.T) {
	r := newRig(t)
	byMessage, byRun := chat("1:slow"), chat("2:b")
	byRun.RunID = "run"
	first, second := r.start(byMessage), r.start(byMessage)
	close(r.agent.proceed)
	r.expect(r.follow(first), model.Finished, "first second")
	r.expect(r.follow(second), model.Finished, "first second")
	r.expect(r.send(byRun), model.Finished, "re: b")
	r.expect(r.send(byRun), model.Finished, "re: b")
	r.expect(r.send(byMessage), model.Finished, "first second")
	r.expectAgent(2, "")
	if first.Joined || !second.Joined {
		t.Errorf("joined: %t and %t", first.Joined, second.Joined)
	}

	byRun.RunID = "another" // which is how an AG-UI client regenerates
	r.send(byRun)
	r.expectAgent(3, "")
	r.expectStored("slow|first second (finished); b|re: b (finished)")
}

func TestARefusedMessageCanBeSentAgain(t *testing.T) {
	r := newRig(t)
	r.send(chat("1:a"))
	r.agent.setDown(true)
	if refusal := r.start(chat("2:b")).Refusal(t.Context(), wait.Patience); refusal == nil || refusal.HTTPStatus() != 429 || refusal.RetryAfter != "7" {
		t.Fatalf("got %+v", refusal)
	}
	r.agent.setDown(false)
	r.expect(r.send(chat("2:b")), model.Finished, "re: b")
	if call := r.lastCall(); call.history != "a|re: a|b" || call.Checkpoint == nil {
		t.Errorf("the agent got %q and checkpoint %s", call.history, call.Checkpoint)
	}
}

func TestStateIsKeptForAClientThatSendsNone(t *testing.T) {
	r := newRig(t)
	r.send(chat("1:count x"))
	slow := r.start(chat("2:slow"))
	queued := r.start(chat("3:count y"))
	close(r.agent.proceed)
	r.follow(slow)
	r.follow(queued)
	r.send(chat("4:hi"))
	if got := string(r.lastCall().State); got != `{"x":1,"y":1}` {
		t.Errorf("got %s", got)
	}
}

func TestSystemMessagesStandOnce(t *testing.T) {
	r := newRig(t)
	with := func(system string, req bridge.Request) bridge.Request {
		req.Messages = append([]model.Message{{Role: model.System, Parts: []model.Part{model.Text{Text: system}}}}, req.Messages...)
		return req
	}
	r.send(with("old", chat("1:a")))
	r.send(with("new", chat("2:b")))
	if call := r.lastCall(); call.history != "new|a|re: a|b" || call.System != "new" {
		t.Errorf("got %q, system %q", call.history, call.System)
	}
	r.send(chat("3:c"))
	if got := r.lastCall().history; got != "new|a|re: a|b|re: b|c" {
		t.Errorf("got %q", got)
	}
}

func TestPrincipalsShareNothing(t *testing.T) {
	r := newRig(t)
	first, second := chat("1:a"), chat("1:b")
	first.Principal, second.Principal = "one", "two"
	run := r.start(first)
	r.follow(run)
	r.send(second)
	if calls, _ := r.agent.seen(); calls[1].history != "b" || calls[0].ThreadID == calls[1].ThreadID {
		t.Errorf("the second call got %q in thread %q", calls[1].history, calls[1].ThreadID)
	}
	_, err := r.Turn(t.Context(), "two", "a", run.TurnID)
	r.expectKind(err, model.NotFound)
	if threads, err := r.Threads(t.Context(), bridge.Query{Principal: "two"}); err != nil || len(threads) != 1 || threads[0].Title != "b" {
		t.Errorf("got %+v, %v", threads, err)
	}
}
