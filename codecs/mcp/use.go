package mcp

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/connect/mcpclient"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A Pause is a call that a stateless server has answered with questions. It can be stored as JSON.
//
// Deprecated: this is the bridge's own plumbing. It serves model-backed agents.
type Pause struct {
	State string
	// Questions are the params of the elicitations, by their keys.
	Questions map[string]model.JSON
	// Call and Round make the ids of the asks.
	Call  string
	Round int
}

// Asks returns the questions for the user, by their keys.
func (p *Pause) Asks() iter.Seq2[string, model.Ask] {
	return func(yield func(string, model.Ask) bool) {
		for i, key := range slices.Sorted(maps.Keys(p.Questions)) {
			if !yield(key, toolAsk(p.Questions[key], fmt.Sprintf("%s-%d-%d", p.Call, p.Round, i+1))) {
				return
			}
		}
	}
}

// responses cancels a question that has no answer.
func (p *Pause) responses(answers []model.Answer) sdk.InputResponseMap {
	responses := sdk.InputResponseMap{}
	for key, ask := range p.Asks() {
		var answer model.Answer
		if i := slices.IndexFunc(answers, func(a model.Answer) bool { return a.Ask.Key == ask.ID }); i >= 0 {
			answer = answers[i]
		}
		responses[key] = mcpclient.Response(writeAnswer(answer, jsonx.Parse(p.Questions[key]).Value("requestedSchema")))
	}
	return responses
}

// Use runs a server's tool as one call of an agent's run. Its progress goes to emit, from any
// goroutine, and so do the questions of a server of the 2025 revisions, which block. Those of a
// stateless server come back as a Pause, from which the run that has the answers goes on.
//
// Deprecated: this is the bridge's own plumbing. It serves model-backed agents.
func Use(ctx context.Context, server *mcpclient.Server, call model.Call, tool *sdk.Tool, use model.ToolCallContext, from *Pause, emit func(model.ChatEvent)) (model.ToolResult, *Pause, error) {
	params, next := sdk.CallToolParams{Name: tool.Name, Arguments: use.Input}, &Pause{Call: use.ID, Round: 1}
	if from != nil {
		params.RequestState, params.InputResponses, next.Round = from.State, from.responses(call.Answers), from.Round+1
	}
	reply, err := server.Round(ctx, call, params, &user{ctx: ctx, call: call, id: use.ID, emit: emit})
	if err != nil {
		return model.ToolResult{}, nil, err
	}
	if !reply.NeedsInput() {
		return readResult(reply, server.View(tool, reply), emit), nil, nil
	}
	if next.Questions, err = mcpclient.Questions(reply); err != nil {
		return model.ToolResult{}, nil, err
	}
	next.State = reply.RequestState
	return model.ToolResult{}, next, nil
}

// readResult emits what is no part of a tool's result in the model.
func readResult(reply *sdk.CallToolResult, view *model.View, emit emitter) model.ToolResult {
	var texts []string
	result := model.ToolResult{View: view}
	whole := jsonx.Parse(marshal(reply))
	for _, block := range whole.Objects("content") {
		if block.String("type") == "text" {
			texts = append(texts, block.String("text"))
			continue
		}
		switch part := readBlock(block).(type) {
		case model.File:
			if part.URL != "" {
				texts = append(texts, strings.TrimSpace(part.Name+" "+part.URL))
			} else {
				result.Files = append(result.Files, part)
			}
		case model.Source:
			texts = append(texts, strings.TrimSpace(part.Title+" "+part.URL))
			emit(part)
		default:
			emit(part)
		}
	}
	text, structured := strings.Join(texts, "\n\n"), whole.Value("structuredContent")
	if reply.IsError {
		result.Error, result.Output = cmp.Or(text, "The tool failed."), structured
	} else {
		result.Output = output(text, texts, structured)
	}
	return result
}

// output has both the text and the structured content of a result, unless one only repeats the other.
func output(text string, blocks []string, structured model.JSON) model.JSON {
	same := func(value []byte) bool { return jsonx.Equal(jsonx.FromText(text), value) }
	switch {
	case text == "":
		return structured
	case structured == nil, slices.ContainsFunc(blocks, func(block string) bool { return jsonx.Equal(jsonx.FromText(block), structured) }):
		return jsonx.FromText(text)
	}
	// Servers wrap a value that is no object, as in {"result": …}.
	if wrapped := slices.Collect(maps.Values(members(structured))); len(wrapped) == 1 {
		if inner, ok := jsonx.Unquote(wrapped[0]); ok && inner == text || same(wrapped[0]) {
			return wrapped[0]
		}
	}
	return jsonx.Open(nil).String("text", text).Raw("structuredContent", structured).Close()
}

// A user listens to one call of [Use].
type user struct {
	ctx  context.Context
	call model.Call
	id   string
	asks int
	emit emitter
}

func (u *user) Progress(params []byte) {
	p := jsonx.Parse(params)
	output := jsonx.Open(nil).Raw("progress", p.Value("progress")).Raw("total", p.Value("total")).Optional("message", p.String("message"))
	u.emit(model.ToolProgress{ID: u.id, Output: output.Close()})
}

func (u *user) Elicit(params []byte) mcpclient.Reply {
	u.asks++
	ask := toolAsk(params, u.id+"-"+strconv.Itoa(u.asks))
	ask.Blocking = true
	return askInside(u.ctx, u.call, ask, jsonx.Parse(params).Value("requestedSchema"), u.emit)
}

func toolAsk(params []byte, id string) model.Ask {
	ask := readElicitation(jsonx.Parse(params))
	ask.ID = "elicitation-" + id
	if ask.Call.ID != "" { // the server's call is not one of the agent's, and no policy may take it for one
		ask.Prompt, ask.Call = approvalForm(ask).Message, model.ToolCallContext{}
	}
	return ask
}
