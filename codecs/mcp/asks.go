package mcp

import (
	"cmp"
	"context"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/bridge"
	"agentbridge/internal/audit"
	"agentbridge/internal/contain"
	"agentbridge/model"
)

// maxRounds is how often one call asks for input. The official clients give up at ten
// rounds, so the call then ends unfinished, and the next one counts anew.
const maxRounds = 8

// nobodyToAsk is the reason that the agent gets for an approval that the host cannot put to its user.
const nobodyToAsk = "This was denied because the MCP host does not support elicitation, so the user could not be asked."

func deniedNote(ask model.Ask) string {
	what := cmp.Or(ask.Prompt, "an action")
	if ask.Call.ID != "" {
		what = describeCall(ask.Call)
	}
	return "The agent asked for an approval: " + what + "\n" + nobodyToAsk +
		" The bridge's config can allow such calls with a policy, or let you answer with model_approvals."
}

// ask deals with a paused run. It returns no result if the call is to follow the turn further.
func (d *delegation) ask(ctx context.Context, run *bridge.Run, e *encoder, end model.End) (*sdk.CallToolResult, error) {
	var (
		forms   []model.Ask
		refused []model.Answer
	)
	for _, ask := range end.Asks {
		switch {
		case ask.Kind == model.ClientTool:
			refused = append(refused, model.Answer{Ask: ask, Verdict: model.Dismissed})
		case d.elicits(ask):
			forms = append(forms, ask)
		case ask.Guards() && !d.modelApproves():
			run.Report(model.Report{Kind: model.Loss, Code: model.AskDismissed, Detail: "the host cannot elicit " + ask.ID})
			refused = append(refused, model.Answer{Ask: ask, Verdict: model.Declined, Reason: nobodyToAsk})
		}
	}
	switch {
	case !slices.ContainsFunc(end.Asks, func(ask model.Ask) bool { return !isClientTool(ask) }):
		return e.ending(end, run.ThreadID), nil
	case len(refused) > 0:
		return nil, d.answer(audit.DecidedBy(context.WithoutCancel(ctx), audit.Bridge), refused)
	case len(forms) == 0:
		return e.result(outcome{Status: awaiting, Thread: run.ThreadID}, model.Question(end.Asks)+"\n\n"+howToReply(run)), nil
	case !d.stateless():
		return nil, d.elicit(ctx, run, forms[0])
	case d.at.rounds >= maxRounds:
		return d.unfinished(run, e), nil
	default:
		d.at.rounds++
		return &sdk.CallToolResult{InputRequests: inputRequests(forms), RequestState: d.at.String()}, nil
	}
}

// elicits reports whether the host can put an ask to its user.
func (d *delegation) elicits(ask model.Ask) bool {
	capabilities := d.call.ClientCapabilities()
	if capabilities == nil || capabilities.Elicitation == nil || d.host.onlyJSON && !d.stateless() {
		return false
	}
	modes := capabilities.Elicitation
	if ask.Kind == model.SignIn {
		return modes.URL != nil && ask.URL != ""
	}
	return modes.Form != nil || modes.URL == nil
}

// modelApproves reports whether "yes" as the task answers an approval. It never does for a host that can ask its user.
func (d *delegation) modelApproves() bool {
	return d.Config().Agents[d.args.Agent].ModelApprovals && !d.elicits(model.Ask{Kind: model.Approval})
}

// responses reads the answers that a stateless host has sent to the open asks of a run.
func responses(run *bridge.Run, given sdk.InputResponseMap) []model.Answer {
	events, _ := run.Log()
	end, _ := events[len(events)-1].(model.End)
	return answersTo(end.Asks, given)
}

func answersTo(asks []model.Ask, given sdk.InputResponseMap) (answers []model.Answer) {
	byID := sdk.InputResponseMap{}
	for key, reply := range given {
		_, id, _ := strings.Cut(key, "-") // see inputRequests
		byID[id] = reply
	}
	for _, ask := range asks {
		if reply, ok := byID[ask.ID].(*sdk.ElicitResult); ok && reply != nil {
			answers = append(answers, readAnswer(ask, reply))
		}
	}
	return answers
}

// answer goes on with the turn. It is no error that someone else has done so first.
func (d *delegation) answer(ctx context.Context, answers []model.Answer) error {
	if len(answers) == 0 {
		return nil
	}
	req := d.request()
	req.TurnID, req.Answers = d.at.turn, answers
	if _, err := d.Bridge.Start(ctx, req); err != nil && model.AsError(err, model.Internal).Kind != model.Conflict {
		return err
	}
	return nil
}

// A question is an elicitation that a host of a 2025 revision is showing. It stays
// open when its call ends unfinished, so that the user can take their time.
type question struct {
	ask      string
	withdraw context.CancelFunc
	done     chan struct{}
	err      error
}

// elicit returns when the ask has been answered, or ctx is done.
func (d *delegation) elicit(ctx context.Context, run *bridge.Run, ask model.Ask) error {
	shown, _ := d.host.questions.Load(run.TurnID)
	q, _ := shown.(*question)
	if q == nil || q.ask != ask.ID {
		// A question is forgotten once its answer is stored, which may be after this call read the run.
		if latest, err := d.latest(context.WithoutCancel(ctx)); err != nil || latest.ID != run.ID {
			return err
		}
		q = d.show(ctx, run, ask)
	}
	select {
	case <-q.done:
		return q.err
	case <-ctx.Done():
		return nil
	}
}

// show puts an ask to the host in place of the turn's last, and passes the answer on when it comes.
func (d *delegation) show(ctx context.Context, run *bridge.Run, ask model.Ask) *question {
	h := d.host
	// The call's values tell the SDK which stream to use.
	open, withdraw := context.WithTimeout(context.WithoutCancel(ctx), sessionLife)
	q := &question{ask: ask.ID, withdraw: withdraw, done: make(chan struct{})}
	h.withdraw(run.TurnID)
	h.questions.Store(run.TurnID, q)
	contain.Go(func() {
		defer close(q.done)
		defer h.questions.CompareAndDelete(run.TurnID, q)
		defer withdraw()
		defer context.AfterFunc(h.life, withdraw)()
		params := elicitation(ask)
		if ask.Kind == model.SignIn {
			params.ElicitationID = run.TurnID + "-" + ask.ID
		}
		answer := model.Answer{Ask: ask, Verdict: model.Dismissed, Reason: "The MCP host failed to ask the user."}
		witness(run, "elicitation/create", params)
		if reply, err := d.call.Session.Elicit(open, params); err == nil {
			answer = readAnswer(ask, reply)
		} else if ctx.Err() != nil || h.signedOut() {
			return // the next call asks again
		}
		q.err = d.answer(context.WithoutCancel(ctx), []model.Answer{answer})
	})
	return q
}

// withdraw takes back the question that the host is showing for a turn, if any.
func (h *host) withdraw(turn string) {
	if q, ok := h.questions.LoadAndDelete(turn); ok {
		q.(*question).withdraw()
	}
}
