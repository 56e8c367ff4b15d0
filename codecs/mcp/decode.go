package mcp

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/connect/mcpclient"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A decoder reads what a server sends during one call of a tool.
type decoder struct {
	// streamed says that the answer has come as progress, so the result only repeats it.
	streamed bool
	asks     int
	// open are the questions of a recording, whose answers it does not hold.
	open  []string
	ended bool
}

type emitter = func(model.ChatEvent)

// Decode reads one message of a recording. It passes over the replies to other methods.
func (d *decoder) Decode(data []byte, emit emitter) error {
	var message jsonx.Object
	if err := message.Parse(data); err != nil {
		return model.Errorf(model.BadReply, "a message is not a JSON object")
	}
	result := message.Object("result")
	switch method := message.String("method"); {
	case d.ended:
	case method == "notifications/progress":
		d.progress(message.Object("params"), emit)
	case method == "elicitation/create":
		ask := d.ask(message.Object("params"))
		d.open = append(d.open, ask.ID)
		emit(model.Asked{Ask: ask})
	case message.Value("error") != nil:
		// A client's server/discover fails so at a server of the 2025 revisions.
		if failure := message.Object("error"); failure.Int("code") != methodNotFound {
			d.end(model.End{Outcome: model.Failed, Err: &model.Error{Kind: model.AgentFailed, Said: failure.String("message")}}, emit)
		}
	case result.Value("inputRequests") != nil:
		var requests map[string]model.JSON
		_ = jsonx.Unmarshal(result.Raw("inputRequests"), &requests) // anything but an object asks nothing
		for _, key := range slices.Sorted(maps.Keys(requests)) {
			request := jsonx.Parse(requests[key])
			if request.String("method") != "elicitation/create" {
				return model.Errorf(model.BadReply, "it asked for sampling or roots, which the bridge does not offer")
			}
			ask := d.ask(request.Object("params"))
			d.open = append(d.open, ask.ID)
			emit(model.Asked{Ask: ask})
		}
	case result.Value("content") != nil || result.Value("structuredContent") != nil:
		for _, id := range d.open {
			emit(model.Withdrawn{ID: id})
		}
		end, resume := d.result(result, emit)
		if resume == "" {
			d.end(end, emit)
		}
	}
	return nil
}

const methodNotFound = -32601

func (*decoder) Finish(emitter) {}

func (d *decoder) end(end model.End, emit emitter) {
	d.ended = true
	emit(end)
}

func (d *decoder) progress(params *jsonx.Object, emit emitter) {
	var detail update
	if value := params.Object("_meta").Raw(metaUpdate); value != nil && jsonx.Unmarshal(value, &detail) != nil {
		detail = update{}
	}
	switch detail.Type {
	case updateText:
		d.streamed = true
		emit(model.TextDelta{Text: params.String("message")})
	case updateReasoning:
		emit(model.TextDelta{Text: params.String("message"), Reasoning: true})
	case updateCall:
		emit(model.ToolInput{Call: detail.read()})
	case updateProgress:
		emit(model.ToolProgress{ID: detail.ID, Output: detail.Output})
	case updateResult:
		emit(model.ToolResult{ID: detail.ID, Output: detail.Output, Error: detail.Error, Denied: detail.Denied})
	case updateActivity:
		if jsonx.IsObject(detail.Output) {
			emit(model.Activity{ID: detail.ID, Type: detail.Name, Content: detail.Output})
		}
	case updateStep:
	default:
		// Nothing says that such a message is part of the answer.
		content := jsonx.Open(nil).Raw("progress", params.Value("progress")).Raw("total", params.Value("total")).Optional("message", params.String("message"))
		emit(model.Activity{ID: progressActivity, Type: progressActivity, Content: content.Close()})
	}
}

func (d *decoder) ask(params *jsonx.Object) model.Ask {
	d.asks++
	ask := readElicitation(params)
	ask.ID, ask.Blocking = "elicitation-"+strconv.Itoa(d.asks), true
	return ask
}

// result emits the content of a result. If that is unfinished, it returns how to collect the rest.
func (d *decoder) result(result *jsonx.Object, emit emitter) (end model.End, resume string) {
	var how outcome
	if value := result.Object("_meta").Raw(metaOutcome); value != nil && jsonx.Unmarshal(value, &how) != nil {
		emit(codec.Malformed("the result's outcome cannot be read"))
	}
	failed, spoke := result.Bool("isError"), false
	var complaints []string
	for _, block := range result.Objects("content") {
		text, own := block.String("text"), block.Object("_meta").Object(metaPart).String("type")
		switch {
		case block.String("type") != "text":
			emit(readBlock(block))
		case own == partError || failed && how.Status == "":
			complaints = append(complaints, text)
		case own == partNote && how.Resume != "", own != partNote && d.streamed, text == "":
		default:
			if spoke || d.streamed {
				text = "\n\n" + text
			}
			spoke = true
			emit(model.TextDelta{Text: text})
		}
	}
	if messages := result.Object("_meta").Object(mcpclient.A2UIExtension).Value("messages"); messages != nil {
		emit(model.Data{Name: model.UIData, Value: messages})
	}
	if value := result.Value("structuredContent"); value != nil {
		if !spoke && !d.streamed && !failed {
			emit(model.TextDelta{Text: jsonx.ToText(value)}) // for clients that show only text
		}
		emit(model.Data{Name: structuredData, Value: value})
	}

	end = model.End{Outcome: model.Finished}
	for _, usage := range how.Usage {
		end.Usage = append(end.Usage, model.Usage(usage))
	}
	switch {
	case how.Status == string(model.Cancelled):
		end.Outcome = model.Cancelled
	case failed:
		end.Outcome, end.Err = model.Failed, &model.Error{Kind: model.AgentFailed, Said: cmp.Or(strings.Join(complaints, "\n"), "the tool failed")}
	case how.Status == unfinished:
		resume = how.Resume
	}
	return end, resume
}
