package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/bridge"
	"agentbridge/internal/audit"
	"agentbridge/internal/codec"
	"agentbridge/internal/connect/mcpclient"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// withLinks is the first revision that has resource links.
const withLinks = "2025-06-18"

// A cursor says where a call takes up its turn. A host gets it as the state of a
// round, or as the way to collect the rest. It grants nothing: the turn must be the
// caller's, and an answer counts only for an open ask.
type cursor struct {
	turn string
	// returned and shown are positions; see [encoder].
	returned, shown int
	// rounds counts the times that the call has asked for input.
	rounds int
	// repeat says that the call is one that the host has made before; see repeat.go.
	repeat bool
}

const repeatMark = ".r"

func (c cursor) String() string {
	text := fmt.Sprintf("%s.%d.%d.%d", c.turn, c.returned, c.shown, c.rounds)
	if c.repeat {
		text += repeatMark
	}
	return text
}

func readCursor(text string) (c cursor, err error) {
	c.repeat = strings.HasSuffix(text, repeatMark)
	_, err = fmt.Sscanf(strings.ReplaceAll(text, ".", " "), "%s %d %d %d", &c.turn, &c.returned, &c.shown, &c.rounds)
	if err != nil || min(c.returned, c.shown, c.rounds) < 0 {
		return c, fmt.Errorf("%q is not a value that an earlier result gave; leave resume out to start a task", text)
	}
	return c, nil
}

// A delegation is one call of the tool.
type delegation struct {
	*inbound
	host *host
	call *sdk.CallToolRequest
	args arguments
	at   cursor
	// followed is the last run that the host was told of.
	followed *bridge.Run
}

// delegate reports every failure in the result, where the host's model can read it.
func (in *inbound) delegate(ctx context.Context, call *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	d := &delegation{inbound: in, host: hostOf(ctx), call: call}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(d.host.life, stop)()
	result, err := d.run(ctx)
	if err != nil {
		return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{ownWords(partError, err.Error())}}, nil
	}
	if call.ProtocolVersion() < withLinks {
		linksAsResources(result)
	}
	witness(d.followed, "", result)
	return result, nil
}

// witness shows the params of a message, or with no method a result, before the SDK writes it.
func witness(run *bridge.Run, method string, value any) {
	if run == nil || !run.Witnessed() {
		return
	}
	message := map[string]any{"method": method, "params": value}
	if method == "" {
		message = map[string]any{"result": value}
	}
	data, _ := json.Marshal(message) // the SDK reports what has no JSON
	run.Sent(data)
}

func (d *delegation) run(ctx context.Context) (*sdk.CallToolResult, error) {
	// What the bridge has been told to do is done, even for a host that leaves meanwhile.
	steady := context.WithoutCancel(ctx)
	patient, stop := context.WithTimeout(ctx, d.Config().MCPWait.Std())
	defer stop()
	run, err := d.begin(steady)
	if err == nil && d.at.repeat {
		if result, err := d.replay(run); result != nil || err != nil {
			return result, err
		}
	}
	for err == nil {
		e, end := d.follow(patient, run)
		var result *sdk.CallToolResult
		if end.Outcome == model.Paused && patient.Err() == nil {
			result, err = d.ask(patient, run, e, end)
		} else if end.Outcome != model.Paused && end.Outcome != "" {
			d.host.withdraw(run.TurnID)
			return d.ending(run, e, end), nil
		}
		switch {
		case ctx.Err() != nil && d.host.signedOut():
			d.host.withdraw(run.TurnID)
			return d.unfinished(run, e), nil
		case ctx.Err() != nil:
			d.host.withdraw(run.TurnID)
			key := bridge.ThreadKey{Principal: d.host.principal, Agent: d.args.Agent, ID: run.ThreadID}
			_ = d.Bridge.Cancel(steady, key, run.TurnID) // it may have ended just now
			return e.ending(model.End{Outcome: model.Cancelled}, run.ThreadID), nil
		case result != nil || err != nil:
			return result, err
		case patient.Err() != nil:
			return d.unfinished(run, e), nil
		}
		run, err = d.latest(steady)
	}
	return nil, err
}

// begin starts a turn, or finds the one that the call goes on with.
func (d *delegation) begin(ctx context.Context) (run *bridge.Run, err error) {
	params := d.call.Params
	if d.args, err = readArguments(params.Arguments, d.host.agents); err != nil {
		return nil, err
	}
	switch {
	case params.RequestState != "":
		if d.at, err = readCursor(params.RequestState); err != nil {
			return nil, errors.New("the requestState is not one that the bridge gave")
		}
		if run, err = d.latest(ctx); err != nil {
			return nil, err
		}
		if err = d.answer(ctx, responses(run, params.InputResponses)); err != nil {
			return nil, err
		}
		return d.latest(ctx)
	case d.args.Resume != "":
		if d.at, err = readCursor(d.args.Resume); err != nil {
			return nil, err
		}
		d.at.shown, d.at.rounds = d.at.returned, 0
		return d.latest(ctx)
	}

	req := d.request()
	message, err := d.message()
	if err != nil {
		return nil, err
	}
	if run, err = d.waitingTurn(ctx, message); err != nil {
		return nil, err
	}
	if run != nil {
		d.at = cursor{turn: run.TurnID, repeat: true}
		return run, nil
	}
	req.ThreadID, req.Messages, req.ByModel = d.threadFor(message), []model.Message{message}, !d.modelApproves()
	if run, err = d.Bridge.Start(audit.DecidedBy(ctx, audit.Model), req); err != nil {
		return nil, err
	}
	// A task that answers a question in words goes on with a turn whose start has been returned.
	earlier := encoder{report: func(model.Report) {}}
	events, start := run.Log()
	for _, event := range events[:start] {
		earlier.take(event)
	}
	d.at = cursor{turn: run.TurnID, returned: earlier.position, shown: earlier.position}
	return run, nil
}

func (d *delegation) request() bridge.Request {
	req := bridge.Request{Principal: d.host.principal, Agent: d.args.Agent, Protocol: kind}
	req.Renderer = d.renderer()
	if d.Config().Capture {
		req.Native = codec.Extra(kind, jsonx.Marshal(d.call.Params))
	}
	if req.Header = (http.Header{}); d.call.Extra != nil {
		maps.Copy(req.Header, d.call.Extra.Header)
	}
	for _, name := range []string{"traceparent", "tracestate"} {
		if value, ok := d.call.Params.Meta[name].(string); ok {
			req.Header.Set(name, value)
		}
	}
	if properties, ok := d.call.Params.Meta[metaProperties].(map[string]any); ok {
		req.Properties = jsonx.Marshal(properties)
	}
	return req
}

func (d *delegation) latest(ctx context.Context) (*bridge.Run, error) {
	return d.Bridge.Turn(ctx, d.host.principal, d.args.Agent, d.at.turn)
}

// follow sends a run's progress until it ends. If ctx is done first, end has no outcome.
func (d *delegation) follow(ctx context.Context, run *bridge.Run) (e *encoder, end model.End) {
	e, d.followed = &encoder{report: run.Report, returned: d.at.returned, shown: d.at.shown}, run
	token := d.call.Params.GetProgressToken()
	for event := range run.Events(ctx, 0) {
		if params := e.take(event); params != nil && token != nil {
			params.ProgressToken = token
			witness(run, "notifications/progress", params)
			_ = d.call.Session.NotifyProgress(context.WithoutCancel(ctx), params) // the result holds the whole answer
		}
		end, _ = event.(model.End)
	}
	d.at.shown = max(d.at.shown, e.position)
	return e, end
}

func (d *delegation) ending(run *bridge.Run, e *encoder, end model.End) *sdk.CallToolResult {
	if end.Awaiting && d.args.Thread == "" {
		return e.ending(end, run.ThreadID, howToReply(run))
	}
	return e.ending(end, run.ThreadID)
}

func howToReply(run *bridge.Run) string {
	return fmt.Sprintf("To reply, call %s again with the thread %q and the reply as the task.", toolName, run.ThreadID)
}

func (d *delegation) unfinished(run *bridge.Run, e *encoder) *sdk.CallToolResult {
	rest := cursor{turn: run.TurnID, returned: d.at.shown}.String()
	return e.result(outcome{Status: unfinished, Thread: run.ThreadID, Resume: rest}, fmt.Sprintf(
		"Unfinished: the agent is still at work. To collect the rest, call %s again with the same arguments and the resume value %q.", toolName, rest))
}

func (d *delegation) stateless() bool { return d.call.ProtocolVersion() >= mcpclient.Stateless }
