package agui

import (
	"cmp"
	"errors"
	"fmt"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

type wireMessage struct {
	ID         string       `json:"id"`
	Role       string       `json:"role"`
	Name       string       `json:"name"`
	Content    content      `json:"content"`
	ToolCalls  []model.JSON `json:"toolCalls"`
	ToolCallID string       `json:"toolCallId"`
	Error      string       `json:"error"`
	Metadata   model.JSON   `json:"metadata"`
	Subagent   string       `json:"subagentRunId"`
}

// content is a string, a list of parts, or an activity's object. Its fault is kept
// for the reader of the message, which knows the role.
type content struct {
	parts []model.Part
	err   error
}

func (c *content) UnmarshalJSON(data []byte) error {
	c.parts, c.err = readContent(data)
	return nil
}

type wirePart struct {
	Type   string `json:"type"`
	Text   string `json:"text"`
	Source struct {
		Type     string `json:"type"`
		Value    string `json:"value"`
		MimeType string `json:"mimeType"`
	} `json:"source"`
	Metadata model.JSON `json:"metadata"`
	// These belong to the 0.x part "binary".
	MimeType string `json:"mimeType"`
	Data     string `json:"data"`
	URL      string `json:"url"`
	Filename string `json:"filename"`
}

func readContent(data []byte) (parts []model.Part, err error) {
	if text, ok := jsonx.Unquote(data); ok {
		return []model.Part{model.Text{Text: text}}, nil
	}
	var list []wirePart
	if !jsonx.IsNull(data) && jsonx.Unmarshal(data, &list) != nil {
		return nil, errors.New(" must be a string or an array of parts")
	}
	for i, p := range list {
		var file model.File
		switch mediaType := cmp.Or(p.Source.MimeType, p.MimeType); {
		case p.Type == "text":
			parts = append(parts, model.Text{Text: p.Text})
			continue
		case p.Type == "":
			return nil, fmt.Errorf("[%d].type is required", i)
		case p.Source.Type == "data" || p.Data != "":
			file = model.File{Base64: cmp.Or(p.Source.Value, p.Data), MediaType: mediaType}
		case p.Source.Type == "url" || p.URL != "":
			file = codec.FileAt(cmp.Or(p.Source.Value, p.URL), mediaType)
			if file.MediaType == "" && p.Type != "document" && p.Type != "binary" {
				file.MediaType = p.Type + "/*"
			}
		default: // a provider's handle, or a sort of part that is newer than this code
			parts = append(parts, model.Raw{Protocol: protocol, Name: p.Type, Value: rawItem(data, i)})
			continue
		}
		file.Name = cmp.Or(p.Filename, jsonx.Parse(p.Metadata).String("filename"))
		parts = append(parts, file)
	}
	return parts, nil
}

func rawItem(array []byte, i int) model.JSON {
	var items []model.JSON
	_ = jsonx.Unmarshal(array, &items) // it has been read once already
	return items[i]
}

func readCall(parent string, o *jsonx.Object) model.ToolCallContext {
	function := o.Object("function")
	return model.ToolCallContext{
		ID: o.String("id"), Name: function.String("name"), Input: jsonx.FromText(cmp.Or(function.String("arguments"), "{}")),
		Extra: codec.Extra(protocol, jsonx.Open(nil).Optional("parentMessageId", parent).Close()),
	}
}

// readMessages folds a client's history into the model's form, where one assistant
// message holds a whole reply. The results in the last reply are also answers.
func readMessages(list []wireMessage) (messages []model.Message, answers []model.Answer, err error) {
	type place struct{ message, part int }
	calls, lastReply, newStep := map[string]place{}, -1, false
	add := func(m wireMessage, part model.Part) place {
		if len(messages) == 0 || lastReply != len(messages)-1 {
			lastReply, answers, newStep = len(messages), nil, false
			messages = append(messages, model.Message{ID: m.ID, Role: model.Assistant})
		}
		reply := &messages[lastReply]
		if newStep {
			reply.Parts, newStep = append(reply.Parts, model.StepStart{}), false
		}
		reply.Parts = append(reply.Parts, part)
		return place{lastReply, len(reply.Parts) - 1}
	}
	for i, m := range list {
		if m.Content.err != nil && m.Role != "activity" {
			return nil, nil, fmt.Errorf("messages[%d].content%w", i, m.Content.err)
		}
		text := model.Message{Parts: m.Content.parts}.Text()
		switch m.Role {
		case "user", "system", "developer":
			message := model.Message{ID: m.ID, Role: model.System, Parts: m.Content.parts}
			if m.Role == "user" {
				message.Role = model.User
			}
			if jsonx.IsObject(m.Metadata) {
				message.Metadata = m.Metadata
			}
			if m.Name != "" || m.Role == "developer" {
				message.Extra = codec.Extra(protocol, jsonx.Open(nil).String("role", m.Role).Optional("name", m.Name).Close())
			}
			messages = append(messages, message)
		case "assistant", "reasoning":
			if text != "" {
				add(m, model.Text{ID: m.ID, Text: text, Reasoning: m.Role == "reasoning", Subagent: m.Subagent})
			}
			for j, raw := range m.ToolCalls {
				call := readCall(m.ID, jsonx.Parse(raw))
				if call.ID == "" {
					return nil, nil, fmt.Errorf("messages[%d].toolCalls[%d].id is required", i, j)
				}
				calls[call.ID] = add(m, model.ToolUse{Call: call})
			}
		case "tool":
			if m.ToolCallID == "" {
				return nil, nil, fmt.Errorf("messages[%d].toolCallId is required", i)
			}
			result := m.result(text)
			if at, ok := calls[m.ToolCallID]; ok {
				use := messages[at.message].Parts[at.part].(model.ToolUse)
				use.Result, newStep = &result, true
				messages[at.message].Parts[at.part] = use
			}
			answers = append(answers, model.Answer{
				Ask:   model.Ask{ID: m.ToolCallID, Kind: model.ClientTool},
				Value: result.Output, Files: result.Files, Reason: result.Error, Extra: result.Extra,
			})
		case "activity":
		default:
			return nil, nil, fmt.Errorf("messages[%d].role must be user, assistant, system, developer, tool, reasoning or activity", i)
		}
	}
	return messages, answers, nil
}

func (m wireMessage) result(text string) model.ToolResult {
	result := model.ToolResult{
		ID: m.ToolCallID, Output: jsonx.FromText(text), Error: cmp.Or(m.Error, jsonx.Parse(m.Metadata).Object(resultKey).String("error")),
		Extra: codec.Extra(protocol, jsonx.Open(nil).Optional("messageId", m.ID).Close()),
	}
	for _, part := range m.Content.parts {
		if file, ok := part.(model.File); ok {
			result.Files = append(result.Files, file)
		}
	}
	return result
}
