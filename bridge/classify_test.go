package bridge

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"agentbridge/model"
)

func user(id, text string) model.Message {
	return model.Message{ID: id, Role: model.User, Parts: []model.Part{model.Text{Text: text}}}
}

// turnOf has one message, whose text is its id, and a run for each of runs: "r" or "r:ASK" if it answered one.
func turnOf(protocol, id string, status Status, runs ...string) *turn {
	u := &turn{id: "turn-" + id, status: status, head: turnHead{Client: protocol, Marks: []mark{{ID: id, Hash: hash(user(id, id))}}}}
	for _, run := range runs {
		name, answered, _ := strings.Cut(run, ":")
		u.head.Runs = append(u.head.Runs, runHead{ID: name, Answers: strings.Fields(answered)})
	}
	return u
}

// history builds a request of the protocol "chat" that has these user messages, each but the last with a reply.
func history(messages ...model.Message) Request {
	req := Request{Protocol: "chat", Whole: true}
	for i, message := range messages {
		if i > 0 {
			req.Messages = append(req.Messages, model.Message{Role: model.Assistant, Parts: []model.Part{model.Text{Text: "reply"}}})
		}
		req.Messages = append(req.Messages, message)
	}
	return req
}

func (r Request) withRun(id string) Request {
	r.RunID = id
	return r
}

func (r Request) granting(askID string) Request {
	r.Answers = []model.Answer{{Ask: model.Ask{ID: askID}, Verdict: model.Granted}}
	return r
}

func (d decision) String() string {
	text := []string{"refuse", "join", "answer", "go on", "queue", "rewind"}[d.action]
	if d.turn != nil {
		text += " " + d.turn.id
	}
	if d.action == join {
		text += fmt.Sprint(" run ", d.run)
	}
	var answers []string
	for _, answer := range d.start.Answers {
		answers = append(answers, fmt.Sprintf(", %s %s", answer.Ask.ID, answer.Verdict))
	}
	text += strings.Join(answers, "")
	if d.later != nil {
		text += ", message later"
	}
	if d.err != nil {
		text += " " + string(d.err.Kind)
	}
	return text
}

func TestClassify(t *testing.T) {
	a, b, c, yes := user("a", "a"), user("b", "b"), user("c", "c"), user("y", "yes")
	done := func(protocol, id string) *turn { return turnOf(protocol, id, Finished, "run-"+id) }
	second := []model.Ask{{ID: "q2", Kind: model.Approval}}
	var (
		idle     = situation{turns: []*turn{done("chat", "a"), done("chat", "b")}}
		running  = situation{turns: []*turn{done("chat", "a"), turnOf("chat", "b", Running, "run-b")}}
		asking   = situation{turns: []*turn{turnOf("chat", "a", Paused, "r1", "r2:q1")}, open: second}
		blocked  = situation{turns: asking.turns, open: second, blocked: true}
		shared   = situation{turns: []*turn{done("chat", "a"), done("other", "b")}}
		unseen   = situation{turns: []*turn{done("chat", "a"), turnOf("other", "b", Paused, "run-b")}, open: second}
		wordsRun = situation{turns: []*turn{turnOf("chat", "a", Paused, "r1", "r2:q1")}, open: second}
	)
	noID := history(user("", "yes")).withRun("r2")
	wordsRun.turns[0].head.Runs[1].Fingerprint = noID.fingerprint()

	withMessage := history(a).granting("").withRun("r1")
	askedAgain := situation{turns: []*turn{turnOf("chat", "a", Paused, "r1")}, open: second}
	askedAgain.turns[0].head.Runs[0].Fingerprint = withMessage.fingerprint()

	for name, tc := range map[string]struct {
		situation situation
		request   Request
		want      string
	}{
		"a first message":                          {situation{}, history(a), "queue"},
		"the next message":                         {idle, history(a, b, c), "queue"},
		"a retry by message id":                    {idle, history(a, b), "join turn-b run 0"},
		"a retry by run id":                        {idle, history(a).withRun("run-a"), "join turn-a run 0"},
		"the same message under a new run id":      {idle, history(a, b).withRun("new"), "rewind turn-b"},
		"a new message under an old run id":        {idle, history(a, b, c).withRun("run-b"), "queue"},
		"an edit":                                  {idle, history(a, user("b", "other")), "rewind turn-b"},
		"a stale tab":                              {idle, history(a, c), "rewind turn-b"},
		"a tab that has not heard of a live turn":  {running, history(a, c), "queue"},
		"no message during a run":                  {running, history(), "join turn-b run 0"},
		"no message afterwards":                    {idle, history(), "go on turn-b"},
		"an answer":                                {asking, history(a).granting("q2"), "answer turn-a, q2 granted"},
		"an answer in words":                       {asking, history(a, yes), "answer turn-a, q2 granted"},
		"an answer with no id":                     {asking, history(a).granting("").withRun("r3"), "answer turn-a, q2 granted"},
		"an answer under the id of the first run":  {asking, history(a).granting("").withRun("r1"), "answer turn-a, q2 granted"},
		"an answer by id under a used run id":      {asking, history(a).granting("q2").withRun("r2"), "answer turn-a, q2 granted"},
		"a retried answer with no id":              {asking, history(a).granting("").withRun("r2"), "join turn-a run 1"},
		"the same, sent with a message":            {askedAgain, withMessage, "join turn-a run 0"},
		"retried words with no id":                 {wordsRun, noID, "join turn-a run 1"},
		"a repeated answer":                        {asking, history(a).granting("q1"), "join turn-a run 1"},
		"a forged answer":                          {asking, history(a).granting("q9"), "refuse conflict"},
		"a message in place of an answer":          {asking, history(a, b), "queue"},
		"an answer and a message":                  {asking, history(a, b).granting("q2"), "go on turn-a, q2 granted"},
		"the same to a blocked agent":              {blocked, history(a, b).granting("q2"), "answer turn-a, q2 granted, message later"},
		"a model's yes":                            {asking, Request{ByModel: true, Messages: []model.Message{yes}}, "queue"},
		"a message for a turn that is over":        {idle, Request{TurnID: "turn-a", Messages: []model.Message{c}}, "refuse conflict"},
		"a message past another protocol's turn":   {shared, history(a, c), "queue"},
		"an edit of another protocol's turn":       {shared, history(a, user("b", "other")), "rewind turn-b"},
		"a yes to a question that it has not seen": {unseen, history(a, yes), "queue"},
		"the same with no id":                      {unseen, history(a).granting("").withRun("new"), "refuse conflict"},
		"a yes once it has seen it":                {unseen, history(a, b, yes), "answer turn-b, q2 granted"},
	} {
		open := slices.Clone(tc.situation.open)
		if got := classify(tc.situation, &tc.request).String(); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
		if len(open) > 0 && tc.situation.open[0].ID != open[0].ID {
			t.Fatalf("%s: the situation was changed", name)
		}
	}
}

func TestALateRetryWithNoHistoryReplacesOnlyItsOwnTurn(t *testing.T) {
	missed, later := turnOf("chat", "a", Failed, "r1"), turnOf("chat", "b", Running, "r2")
	missed.head.Runs[0].Undelivered, later.seq = true, 1
	turns, retry := []*turn{missed, later}, Request{Protocol: "chat", Messages: []model.Message{user("a", "a")}}.withRun("r1")
	if kept, replaced := classify(situation{turns: turns}, &retry).divide(turns); !slices.Equal(kept, turns[1:]) || !slices.Equal(replaced, turns[:1]) {
		t.Errorf("%d turns are kept, and %d replaced", len(kept), len(replaced))
	}
}
