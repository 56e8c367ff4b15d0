package a2a

import (
	"cmp"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// geminiKey is in the metadata of every update from Gemini CLI's A2A server,
// which sends thoughts, and snapshots of calls, as data in status messages.
const geminiKey = "coderAgent"

var geminiDialect = dialect{
	name:       "gemini-cli",
	recognises: func(metadata map[string]any, _ model.JSON) bool { return metadata[geminiKey] != nil },
}

var geminiOptions = []model.Option{
	{ID: "proceed_once", Name: "Allow once", Allow: true},
	{ID: "proceed_always", Name: "Always allow", Allow: true, Always: true},
	{ID: "cancel", Name: "Reject"},
}

// geminiStatus takes an update of Gemini CLI's whose state is not what it says.
func (d *decoder) geminiStatus(update *a2a.TaskStatusUpdateEvent) bool {
	status := update.Status
	if d.at.Dialect != geminiDialect.name || update.Metadata[geminiKey] == nil || status.Message == nil {
		return false
	}
	switch {
	case update.Metadata["error"] != nil: // its model has failed, and the turn would end like any other
		status.State = a2a.TaskStateFailed
	case status.State == a2a.TaskStateInputRequired: // that is its state for as long as an approved call runs
		status.State = a2a.TaskStateWorking
		d.pending = func() { d.status(a2a.TaskStatus{State: a2a.TaskStateInputRequired}, update.Metadata) }
	default:
		return false
	}
	d.status(status, update.Metadata)
	return true
}

// gemini takes a data part if it is one of Gemini CLI's. It goes by the shape,
// since a task's history does not keep the update's metadata.
func (d *decoder) gemini(data *jsonx.Object) bool {
	request := data.Object("request")
	id, status := request.String("callId"), data.String("status")
	if id == "" || status == "" {
		return d.geminiThought(data)
	}
	if d.settled[id] {
		return true
	}
	call := model.ToolCallContext{ID: id, Name: request.String("name"), Input: request.Value("args"), Executor: model.ByAgent}
	d.event(model.ToolInput{Call: call})
	d.release(id)

	response := data.Object("response")
	result := model.ToolResult{ID: id}
	switch status {
	case "awaiting_approval":
		prompt := data.Object("confirmationDetails").String("title")
		d.hold(model.Ask{ID: id, Kind: model.Approval, Call: call, Prompt: prompt, Options: geminiOptions, Extra: kept{Gemini: true}.extra()})
		return true
	case "success":
		if result.Output = response.Value("resultDisplay"); result.Output == nil {
			result.Output = response.Value("responseParts")
		}
	case "error":
		result.Error = cmp.Or(response.Object("error").String("message"), response.String("resultDisplay"), "The call failed.")
	case "cancelled":
		result.Error = "The call was cancelled."
	default:
		if output := data.Value("liveOutput"); output != nil {
			d.event(model.ToolProgress{ID: id, Output: output})
		}
		return true
	}
	d.settled[id] = true
	d.event(result)
	return true
}

func (d *decoder) geminiThought(data *jsonx.Object) bool {
	if !d.coder || data.Peek("subject") == nil {
		return false
	}
	thought := data.String("description")
	if subject := data.String("subject"); subject != "" {
		thought = "**" + subject + "**\n\n" + thought
	}
	d.write(d.statusText(true), thought+"\n\n", nil)
	return true
}

func geminiAnswerPart(answer model.Answer) *a2a.Part {
	outcome := "cancel"
	if answer.Verdict == model.Granted {
		outcome = answer.Option
	}
	return dataPart(jsonx.Open(nil).String("callId", answer.Ask.Key).String("outcome", outcome).Close(), nil)
}

// geminiAnswerIn reads an answer in Gemini CLI's form. Passed on as plain data, it
// would approve a call behind the bridge's back.
func geminiAnswerIn(part *a2a.Part) (model.Answer, bool) {
	data := jsonx.Parse(dataOf(part))
	id, outcome := data.String("callId"), data.String("outcome")
	answer := model.Answer{Ask: model.Ask{ID: id}, Verdict: model.Declined, Option: outcome}
	if strings.HasPrefix(outcome, "proceed_") {
		answer.Verdict = model.Granted
	}
	return answer, id != "" && (answer.Verdict == model.Granted || outcome == "cancel" || outcome == "modify_with_editor")
}
