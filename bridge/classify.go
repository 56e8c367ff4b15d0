package bridge

import (
	"slices"

	"agentbridge/model"
)

// A situation is what classify knows of a thread.
type situation struct {
	turns []*turn
	// open are the current turn's asks, and blocked says that the agent waits for their answers inside its call.
	open    []model.Ask
	blocked bool
}

// An action is what a request turns out to mean.
type action int

const (
	refuse action = iota
	join          // follow a run that exists
	answer        // start the current turn's next run, with answers
	goOn          // start the current turn's next run, with a message or with nothing
	queue         // add a turn, which runs when those before it are over
	rewind        // replace turns with a new one
)

// A decision is an action with what it needs.
type decision struct {
	action action
	// turn is the one to join or go on with, or the first to replace. run is the run to join.
	turn *turn
	run  int
	// start has the messages and the settled answers of a new run.
	start model.RunStart
	// later is a message that came with answers, and waits until a blocked agent can take it.
	later []model.Message
	// repeat says that the new turn has the stored message of the one that it replaces.
	repeat bool
	// spared are the turns that a rewind leaves alone.
	spared  []*turn
	replies map[string][]model.Message
	// err is the reason for a refusal, which report may count too.
	err    *model.Error
	report *model.Report
}

// classify says what a request means in a thread. It changes neither.
func classify(s situation, req *Request) decision {
	c := classifier{situation: s, req: req, current: currentOf(s.turns), match: newMatch(s.turns, req)}
	c.match.behind = c.match.behind || !req.hasSeen(c.current)
	given := req.Answers
	if c.match.behind { // an answer with no id was meant for a question that this client has seen
		given = slices.DeleteFunc(slices.Clone(given), isBlank)
	}
	c.answers, c.open = settle(s.open, given)
	replies := c.match.replies(s.turns)
	d := c.decide()
	d.replies, d.spared = replies, c.match.unseen
	if !req.Whole && !req.Rewind { // a message that is sent again by itself says nothing against those after it
		d.spared = s.turns
	}
	return d
}

// A classifier has the open asks that the request's answers leave, in place of the situation's.
type classifier struct {
	situation
	req     *Request
	current *turn
	match   *match
	answers []model.Answer
}

func (c *classifier) decide() decision {
	if u, n := c.retried(); u != nil {
		return decision{action: join, turn: u, run: n}
	}
	if c.current != nil && !c.match.hasNews() && (len(c.answers) == 0 || c.req.Rewind) {
		return c.withNoNews()
	}
	return c.withNews()
}

// retried returns the run that this very request has started before. Some clients use
// one run id for several requests, so the id alone does not settle it.
func (c *classifier) retried() (*turn, int) {
	if c.req.RunID == "" {
		return nil, 0
	}
	u, n := c.findRun(func(_ *turn, run runHead) bool { return run.ID == c.req.RunID })
	if u == nil {
		return nil, 0
	}
	run := u.head.Runs[n]
	namesOpenAsk := slices.ContainsFunc(c.answers, func(settled model.Answer) bool { return names(c.req.Answers, settled.Ask.ID) })
	switch {
	case namesOpenAsk:
		return nil, 0 // an ask's id is used once, so this answer is new
	case run.Fingerprint == c.req.fingerprint():
		return u, n
	case len(c.answers) > 0 && len(run.Answers) == 0:
		return nil, 0 // the answer has the id of the run that asked
	case c.match.hasNews() || c.req.Rewind:
		return nil, 0
	default:
		return u, n
	}
}

// withNews decides on a request that has a new message, or an answer that counts.
func (c *classifier) withNews() decision {
	adopted, input := c.match.split()
	d := decision{action: queue, start: model.RunStart{Adopted: adopted, Input: input, Answers: c.answers}}
	if first := c.match.rewindTo(); first != nil {
		d.action, d.turn = rewind, first
		return d
	}
	if len(adopted) > 0 {
		return d
	}
	spoken := c.answersInWords(input)
	d.start.Answers, d.start.Spoken = slices.Concat(c.answers, spoken), len(spoken) > 0

	named := turnByID(c.turns, c.req.TurnID)
	granted := slices.ContainsFunc(d.start.Answers, grants)
	switch {
	case c.req.TurnID != "" && (named == nil || named.head.Dropped):
		return decision{err: notFound(c.req.TurnID)}
	case named != nil && !named.active() && (named != c.current || !named.waitsForUser()):
		return decision{err: model.Errorf(model.Conflict, "%q is over, and takes no more messages", c.req.TurnID)}
	case len(d.start.Answers) > 0 && (len(input) == 0 || d.start.Spoken):
		d.action, d.turn = answer, c.current
	case granted && c.blocked:
		d.action, d.turn, d.start.Input, d.later = answer, c.current, nil, input
	case granted, named != nil && !named.active():
		d.action, d.turn = goOn, c.current
	}
	return d
}

// answersInWords reads a message such as "yes" as the answer to the open asks.
func (c *classifier) answersInWords(input []model.Message) []model.Answer {
	if len(c.open) == 0 || len(input) != 1 || slices.ContainsFunc(input[0].Parts, isNotText) {
		return nil
	}
	// Words that were written without the question in view do not answer it.
	if c.match.behind || wasDropped(c.turns, input[0]) {
		return nil
	}
	open := c.open
	if c.req.ByModel {
		open = slices.DeleteFunc(slices.Clone(open), model.Ask.Guards)
	}
	return model.ReadReplyFrom(c.req.Protocol, open, input[0].Text())
}

// withNoNews decides on a request with no new message and no answer that counts.
func (c *classifier) withNoNews() decision {
	req, m, current := c.req, c.match, c.current
	known := m.known()
	switch {
	case req.Rewind && known == nil:
		return decision{action: rewind, turn: current, repeat: true}
	case req.Rewind && m.endsWithUser():
		return c.askAgain()
	}

	// Answers that were given before lead to the run that they started.
	claims := slices.DeleteFunc(slices.Clone(req.Answers), func(a model.Answer) bool { return isToolOutput(req, a) })
	repeated := claims
	if len(m.messages) == 0 || lastToolUse(m.messages) != nil {
		repeated = req.Answers
	}
	if u, n := c.findRun(func(u *turn, run runHead) bool { return u == current && names(repeated, run.Answers...) }); u != nil {
		return decision{action: join, turn: u, run: n}
	}
	latest := decision{action: join, turn: current, run: len(current.head.Runs) - 1}
	switch {
	case names(repeated, current.head.Asks...): // the agent took the question back, and went on
		return latest
	case len(claims) > 0:
		return decision{
			err:    model.Errorf(model.Conflict, "there is no open question with the id %q", claims[0].Ask.ID),
			report: &model.Report{Kind: model.Repair, Code: model.UnrecordedAnswer, Detail: "an answer fits no open ask"},
		}
	case known != nil && m.endsWithUser():
		retry := req.RunID == "" && known.ID == m.user(len(m.users)-1).ID
		if retry && (known.turn != current || !current.head.Runs[known.Run].Undelivered) {
			return decision{action: join, turn: known.turn, run: known.Run}
		}
		return c.askAgain()
	case current.active(), req.RunID == "" && current.goesOnAfter(lastToolUse(m.messages)):
		return latest
	default:
		return decision{action: goOn, turn: current}
	}
}

// askAgain takes the request's last message as new, though the thread has it.
func (c *classifier) askAgain() decision {
	c.match.forgetLast()
	return c.withNews()
}

// findRun returns the latest run that fits and that reached the agent.
func (c *classifier) findRun(fits func(*turn, runHead) bool) (*turn, int) {
	for _, u := range slices.Backward(c.turns) {
		for n, run := range slices.Backward(u.head.Runs) {
			if !run.Undelivered && fits(u, run) {
				return u, n
			}
		}
	}
	return nil, 0
}

// goesOnAfter reports whether the last run has a part after this call. A client whose
// history ends with the call then wants the rest of that run, and not another.
func (u *turn) goesOnAfter(use *model.ToolUse) bool {
	later := false
	for _, event := range slices.Backward(u.events) {
		switch e := event.(type) {
		case model.RunStart:
			return false
		case model.ToolStart:
			if use != nil && e.Call.ID == use.Call.ID {
				return later
			}
			later = true
		case model.TextStart:
			later = true
		}
	}
	return false
}

// settle pairs a client's answers with open asks, each once, and returns the asks that stay open.
func settle(open []model.Ask, given []model.Answer) (answers []model.Answer, left []model.Ask) {
	left = slices.Clone(open)
	for _, answer := range given {
		i := slices.IndexFunc(left, func(ask model.Ask) bool { return fits(answer, ask) })
		if i >= 0 {
			answers = append(answers, left[i].Settle(answer))
			left = slices.Delete(left, i, i+1)
		}
	}
	return answers, left
}

func fits(answer model.Answer, ask model.Ask) bool {
	if isBlank(answer) {
		return ask.Kind != model.ClientTool
	}
	// A tool's output is never an approval, though the two may have one id.
	return ask.ID == answer.Ask.ID && (answer.Ask.Kind != model.ClientTool || ask.Kind != model.Approval)
}

func isBlank(answer model.Answer) bool { return answer.Ask.ID == "" }

// names reports whether any of the answers is for an ask with one of these ids.
func names(answers []model.Answer, ids ...string) bool {
	return slices.ContainsFunc(answers, func(a model.Answer) bool { return slices.Contains(ids, a.Ask.ID) })
}

// grants reports whether an answer lets the agent go on with what it asked about.
func grants(answer model.Answer) bool {
	return answer.Verdict == model.Granted && answer.Ask.Kind != model.ClientTool
}

func isNotText(part model.Part) bool {
	_, ok := part.(model.Text)
	return !ok
}

// isToolOutput tells a result that stands in the history from an answer to a question.
func isToolOutput(req *Request, answer model.Answer) bool {
	return answer.Ask.Kind == model.ClientTool || slices.ContainsFunc(req.Messages, func(message model.Message) bool {
		return slices.ContainsFunc(message.Parts, func(part model.Part) bool {
			use, ok := part.(model.ToolUse)
			return ok && use.Result != nil && use.Call.ID == answer.Ask.ID
		})
	})
}

// lastToolUse returns the call that the messages end with, or nil.
func lastToolUse(messages []model.Message) *model.ToolUse {
	if len(messages) == 0 {
		return nil
	}
	if parts := messages[len(messages)-1].Parts; len(parts) > 0 {
		if use, ok := parts[len(parts)-1].(model.ToolUse); ok {
			return &use
		}
	}
	return nil
}
