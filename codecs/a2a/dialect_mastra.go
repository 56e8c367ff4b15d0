package a2a

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// mastraDialect is Mastra's own A2A server. It shows no calls. A task that waits has the
// suspended call in a data part, and whatever message comes next on that task resumes it.
var mastraDialect = dialect{
	name: "mastra",
	recognises: func(metadata map[string]any, data model.JSON) bool {
		return metadata["resourceId"] != nil && len(metadata) == 1 || jsonx.Parse(data).Peek("suspendPayload") != nil
	},
	cardPath:   mastraCardPath,
	ask:        mastraAsk,
	answer:     mastraAnswer,
	unreported: mastraRan,
}

var mastraPath = regexp.MustCompile(`^(.*)/a2a/([^/]+)/?$`)

func mastraCardPath(path string) string {
	if m := mastraPath.FindStringSubmatch(path); m != nil {
		return m[1] + "/.well-known/" + m[2] + "/agent-card.json"
	}
	return ""
}

// mastraPayload returns what a suspended call says of itself, if a part holds that.
func mastraPayload(part *a2a.Part) []byte { return jsonx.Parse(dataOf(part)).Peek("suspendPayload") }

func mastraAsk(d *decoder, message *a2a.Message) {
	i := slices.IndexFunc(message.Parts, func(part *a2a.Part) bool { return mastraPayload(part) != nil })
	if i < 0 {
		return
	}
	payload := jsonx.Parse(mastraPayload(message.Parts[i]))
	call := model.ToolCallContext{ID: payload.String("toolCallId"), Name: payload.String("toolName"), Input: payload.Value("args"), Executor: model.ByAgent}
	ask := model.Ask{ID: cmp.Or(call.ID, message.ID), Kind: model.Approval, Call: call}
	if call.ID == "" || payload.Peek("suspendPayload") != nil { // the tool itself has a question
		ask.Kind, ask.Prompt = model.Input, answerText(message.Parts)
		if schema := []byte(jsonx.ToText(jsonx.Parse(dataOf(message.Parts[i])).Peek("resumeSchema"))); jsonx.Valid(schema) && jsonx.IsObject(schema) {
			ask.Schema = schema
		}
		ask.Truthy = ask.Schema == nil
	}
	d.hold(ask)
	message.Parts = nil
}

// mastraAnswer has no part for a question that the user refused. A tool may take any
// value for consent, so it is not resumed.
func mastraAnswer(answers []model.Answer) []*a2a.Part {
	answer := answers[0] // it asks one thing at a time
	text, isText := jsonx.Unquote(answer.Value)
	switch {
	case answer.Ask.Kind == model.Approval:
		decision := jsonx.Open(nil).Raw("approved", jsonx.Marshal(isGranted(answer))).Optional("reason", answer.Reason)
		return []*a2a.Part{dataPart(decision.Close(), nil)}
	case !isGranted(answer):
		return nil
	case jsonx.IsObject(answer.Value):
		return []*a2a.Part{dataPart(answer.Value, nil)}
	case isText:
		return []*a2a.Part{a2a.NewTextPart(text)}
	default:
		return []*a2a.Part{a2a.NewTextPart(string(answer.Value))}
	}
}

func mastraRan(d *decoder, id string, end model.End) {
	askedAgain := slices.ContainsFunc(d.asks, func(ask model.Ask) bool { return ask.Call.ID == id })
	if end.Outcome == model.Finished && !askedAgain {
		d.emit(model.ToolResult{ID: id, Output: jsonx.Quote("Mastra went on with this call. It does not send a tool's result over A2A.")})
	}
}
