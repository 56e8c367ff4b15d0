package mcp

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/internal/jsonx"
	"agentbridge/internal/mcpclient"
	"agentbridge/model"
)

// Use runs a server's tool as one call of an agent's run. Its progress and its
// questions, which block, go to emit, from any goroutine.
func Use(ctx context.Context, server *mcpclient.Server, call model.Call, tool *sdk.Tool, use model.ToolCallContext, emit func(model.ChatEvent)) (model.ToolResult, error) {
	listener := &user{ctx: ctx, call: call, id: use.ID, emit: emit}
	reply, err := server.Call(ctx, call, sdk.CallToolParams{Name: tool.Name, Arguments: use.Input}, listener)
	if err != nil {
		return model.ToolResult{}, err
	}
	var texts []string
	result := model.ToolResult{View: server.View(tool, reply)}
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
	switch text := strings.Join(texts, "\n\n"); {
	case reply.IsError:
		result.Error = cmp.Or(text, "The tool failed.")
	case text == "":
		result.Output = whole.Value("structuredContent")
	default:
		result.Output = jsonx.FromText(text)
	}
	return result, nil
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
	question := jsonx.Parse(params)
	ask, schema := readElicitation(question), question.Value("requestedSchema")
	u.asks++
	ask.ID, ask.Blocking = "elicitation-"+u.id+"-"+strconv.Itoa(u.asks), true
	if ask.Call.ID != "" { // the server's call is not one of the agent's, and no policy may take it for one
		ask.Prompt, ask.Call = approvalForm(ask).Message, model.ToolCallContext{}
	}
	return askInside(u.ctx, u.call, ask, schema, u.emit)
}
