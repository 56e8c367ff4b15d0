package mcp

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/bridge"
	"agentbridge/model"
)

// Some stateless hosts, LangChain's among them, keep nothing of a call while their user
// thinks. They make the call again from its start, and expect each earlier question
// again before the open one. Such a repeat joins the turn that waits, and nothing runs twice.

// mostWaiting is how many of the caller's waiting turns are searched for a repeat.
const mostWaiting = 500

// fingerprint begins the id of each thread that is made for this task.
func fingerprint(message model.Message) string {
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%q", message.Text()) // a hash takes every write
	for _, part := range message.Parts {
		if file, ok := part.(model.File); ok {
			_, _ = fmt.Fprintf(sum, " %q %q %s", file.Name, file.URL, file.Base64)
		}
	}
	return fmt.Sprintf("task-%x-", sum.Sum(nil)[:8])
}

func (d *delegation) threadFor(message model.Message) string {
	if d.args.Thread != "" {
		return d.args.Thread
	}
	return fingerprint(message) + rand.Text()
}

// waitingTurn returns the turn that began with this message and waits for the host's user, or nil.
func (d *delegation) waitingTurn(ctx context.Context, message model.Message) (waiting *bridge.Run, err error) {
	// Without sign-in on a network, strangers with the same task would share its turn.
	if !d.stateless() || d.args.Thread == "" && d.MayList() != nil {
		return waiting, nil
	}
	page, err := d.Bridge.TurnPage(ctx, bridge.Query{
		Principal: d.host.principal, Agent: d.args.Agent, ThreadID: d.args.Thread, Statuses: []bridge.Status{bridge.Paused},
		Since: time.Now().Add(-d.Config().Limits.AskLife.Std()), Limit: mostWaiting,
	}, 1)
	wanted := fingerprint(message)
	for i, id := range page.IDs {
		if d.args.Thread == "" && !strings.HasPrefix(page.ThreadIDs[i], wanted) {
			continue
		}
		run, err := d.Bridge.Turn(ctx, d.host.principal, d.args.Agent, id)
		if err != nil || run.Status != bridge.Paused {
			continue // it has ended or gone meanwhile
		}
		log, _ := run.Log()
		input := log[0].(model.RunStart).Input
		if len(input) == 1 && fingerprint(input[0]) == wanted && d.forms(log[len(log)-1]) != nil {
			return run, nil
		}
	}
	return nil, err
}

// forms returns the asks that the host is sent at an event, if that is a pause.
func (d *delegation) forms(event model.ChatEvent) []model.Ask {
	end, _ := event.(model.End)
	if end.Outcome != model.Paused || slices.ContainsFunc(end.Asks, isClientTool) {
		return nil
	}
	forms := slices.DeleteFunc(slices.Clone(end.Asks), func(ask model.Ask) bool { return !d.elicits(ask) })
	if len(forms) == 0 {
		return nil
	}
	return forms
}

// replay asks a repeat the next of the turn's earlier questions. It returns no result once the call has caught up.
func (d *delegation) replay(run *bridge.Run) (result *sdk.CallToolResult, err error) {
	log, _ := run.Log()
	var rounds [][]model.Ask
	verdicts := map[string]model.Verdict{}
	for _, event := range log[:len(log)-1] {
		if forms := d.forms(event); forms != nil {
			rounds = append(rounds, forms)
		}
	}
	for _, event := range log {
		start, _ := event.(model.RunStart)
		for _, answer := range start.Answers {
			verdicts[answer.Ask.ID] = answer.Verdict
		}
	}
	for _, answer := range answersTo(slices.Concat(rounds...), d.call.Params.InputResponses) {
		if verdicts[answer.Ask.ID] == model.Granted && answer.Verdict != model.Granted {
			return nil, errors.New("an earlier call with these arguments has accepted this request, and the agent has acted on it")
		}
	}
	if d.at.rounds >= len(rounds) {
		return result, nil
	}
	d.at.rounds++
	return &sdk.CallToolResult{InputRequests: inputRequests(rounds[d.at.rounds-1]), RequestState: d.at.String()}, nil
}
