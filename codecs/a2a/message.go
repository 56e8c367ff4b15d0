package a2a

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A setting is the extension's entry in the metadata of a user's message: what
// clients of other protocols send beside their messages.
type setting struct {
	System  string         `json:"system,omitzero"`
	Context []contextEntry `json:"context,omitzero"`
	State   model.JSON     `json:"state,omitzero"`
	Tools   []toolEntry    `json:"tools,omitzero"`
}

type contextEntry struct {
	Description string `json:"description"`
	Value       string `json:"value"`
}

type toolEntry struct {
	Name        string     `json:"name"`
	Description string     `json:"description,omitzero"`
	Parameters  model.JSON `json:"parameters,omitzero"`
}

// inWords is the setting for an agent that reads only text.
func (s setting) inWords() string {
	var b strings.Builder
	if s.System != "" {
		b.WriteString("\n\nInstructions from the application:\n" + s.System)
	}
	if len(s.Context) > 0 {
		b.WriteString("\n\nContext from the application:")
	}
	for _, item := range s.Context {
		fmt.Fprintf(&b, "\n- %s: %s", item.Description, item.Value)
	}
	return b.String()
}

// sendParams are those of a send in either version.
type sendParams struct {
	Message  *a2a.Message `json:"message"`
	Metadata model.JSON   `json:"metadata"`
	Config   *struct {
		AcceptedOutputModes []string  `json:"acceptedOutputModes"`
		HistoryLength       *int      `json:"historyLength"`
		ReturnImmediately   bool      `json:"returnImmediately"`
		Blocking            *bool     `json:"blocking"`
		Push                *wirePush `json:"taskPushNotificationConfig"`
		LegacyPush          *wirePush `json:"pushNotificationConfig"`
	} `json:"configuration"`
}

// wirePush is a push configuration in either version.
type wirePush struct {
	ID    string `json:"id"`
	URL   string `json:"url"`
	Token string `json:"token"`
	Auth  *struct {
		Scheme      string   `json:"scheme"`
		Schemes     []string `json:"schemes"`
		Credentials string   `json:"credentials"`
	} `json:"authentication"`
}

// readSend reads and checks what a client sent. Its errors name the field.
func readSend(params []byte) (*a2a.SendMessageRequest, error) {
	var p sendParams
	if err := unmarshal(params, &p); err != nil {
		return nil, model.Errorf(model.Invalid, "params.%v", err)
	}
	invalid := func(format string, args ...any) error { return model.Errorf(model.Invalid, "params."+format, args...) }
	switch {
	case p.Message == nil:
		return nil, invalid("message is required")
	case p.Message.ID == "":
		return nil, invalid("message.messageId is required")
	case p.Message.Role != a2a.MessageRoleUser:
		return nil, invalid(`message.role must be "ROLE_USER", or "user" in 0.3`)
	case len(p.Message.Parts) == 0:
		return nil, invalid("message.parts must have at least one part")
	case !jsonx.IsNull(p.Metadata) && !jsonx.IsObject(p.Metadata):
		return nil, invalid("metadata must be an object")
	case p.Config != nil && p.Config.HistoryLength != nil && *p.Config.HistoryLength < 0:
		return nil, invalid("configuration.historyLength must not be negative")
	}
	for i, part := range p.Message.Parts {
		if delete(part.Metadata, quotedKey); part.Content == nil {
			return nil, invalid("message.parts[%d] must have text, data, a URL or bytes in Base64", i)
		}
	}
	send := &a2a.SendMessageRequest{Message: p.Message, Metadata: members(p.Metadata), Config: &a2a.SendMessageConfig{}}
	if c := p.Config; c != nil {
		send.Config = &a2a.SendMessageConfig{
			AcceptedOutputModes: c.AcceptedOutputModes, HistoryLength: c.HistoryLength,
			ReturnImmediately: c.ReturnImmediately || c.Blocking != nil && !*c.Blocking,
			PushConfig:        cmp.Or(c.Push, c.LegacyPush).config(),
		}
	}
	return send, nil
}

func (w *wirePush) config() *a2a.PushConfig {
	if w == nil {
		return nil
	}
	config := &a2a.PushConfig{ID: w.ID, URL: w.URL, Token: w.Token}
	if w.Auth != nil {
		config.Auth = &a2a.PushAuthInfo{Scheme: cmp.Or(append(w.Auth.Schemes, w.Auth.Scheme)...), Credentials: w.Auth.Credentials}
	}
	return config
}

// isContent tells what a user says from answers, and from the wording of a setting.
func isContent(part *a2a.Part) bool {
	n, _ := noteIn(part.Metadata)
	_, isAnswer := answerIn(part)
	return !isAnswer && n.Type != noteInstructions
}

// received puts a client's message into the model's terms.
func received(send *a2a.SendMessageRequest) (request model.Request, messages []model.Message, answers []model.Answer, err error) {
	var s setting
	if value := member(send.Message.Metadata, noteKey); value != nil {
		if err := jsonx.Unmarshal(value, &s); err != nil {
			return request, nil, nil, model.Errorf(model.Invalid, "in params.message.metadata.%s, %v", noteKey, err)
		}
	}
	request = model.Request{
		ThreadID: send.Message.ContextID,
		Context:  convert(s.Context, func(c contextEntry) model.ContextItem { return model.ContextItem(c) }),
		Tools:    convert(s.Tools, func(t toolEntry) model.Tool { return model.Tool(t) }),
	}
	if !jsonx.IsNull(s.State) {
		request.State = s.State
	}
	if len(send.Metadata) > 0 {
		request.Properties = jsonx.Marshal(send.Metadata)
	}
	if s.System != "" {
		messages = append(messages, model.Message{Role: model.System, Parts: []model.Part{model.Text{Text: s.System}}})
	}

	message := model.Message{ID: send.Message.ID, Role: model.User}
	if metadata := foreign(send.Message.Metadata); metadata != nil {
		message.Metadata = jsonx.Marshal(metadata)
	}
	for _, part := range send.Message.Parts {
		if answer, ok := answerIn(part); ok {
			answers = append(answers, answer)
		} else if isContent(part) {
			message.Parts = append(message.Parts, contentOf(part, nil))
		}
	}
	if len(message.Parts) > 0 {
		messages = append(messages, message)
	} else if len(answers) == 0 {
		err = model.Errorf(model.Invalid, "params.message.parts has only instructions")
	}
	return request, messages, answers, err
}

// compose makes the message for a call, and returns the checkpoint to go with it.
// A call that starts afresh in a thread with a history gets that as text.
func (r *run) compose(call model.Call, at checkpoint, answers []model.Answer, afresh bool) (*a2a.SendMessageRequest, checkpoint, error) {
	send := r.asSent(call)
	message := send.Message
	message.Parts = slices.DeleteFunc(message.Parts, mayAnswer)
	if afresh {
		seed, err := codec.Seed(call)
		if err != nil {
			return nil, at, err
		}
		if seed != "" {
			message.Parts = withSeed(message.Parts, seed)
			r.due = append(r.due, codec.Seeded)
		} else if message.ContextID != "" {
			at.Context = call.ThreadID // the client's own, kept apart by principal
		}
	}
	if !afresh {
		at.Context = cmp.Or(at.Context, call.ThreadID) // the agent has named none
	}
	message.ContextID, message.TaskID = at.Context, at.Task
	message.Parts = append(r.answerParts(at, answers), message.Parts...)
	if len(message.Parts) == 0 {
		return nil, at, &model.Error{Kind: model.Invalid, Phase: model.PhaseAdmit, Detail: "there is no new message or answer to send"}
	}

	s := setting{
		System:  call.System,
		Context: convert(call.Context, func(c model.ContextItem) contextEntry { return contextEntry(c) }),
		Tools:   convert(call.Tools, func(t model.Tool) toolEntry { return toolEntry(t) }),
	}
	if string(call.State) != "{}" {
		s.State = call.State
	}
	if value := jsonx.Marshal(s); string(value) != "{}" {
		message.Metadata = with(message.Metadata, noteKey, value)
	}
	// The agent remembers, so it is told only of a change. The words go last, since many agents read only the first part.
	if words := s.inWords(); words != "" && len(call.New) > 0 && at.Instructions != (prefix{}).extend(words) {
		at.Instructions = prefix{}.extend(words)
		message.Parts = append(message.Parts, dress(a2a.NewTextPart(words), note{Type: noteInstructions}, nil))
	}
	return send, at, nil
}

// asSent returns the user's new message: as an A2A client sent it, but without its
// answers, or else converted.
func (r *run) asSent(call model.Call) *a2a.SendMessageRequest {
	send, err := readSend(call.Native.For(kind))
	if err == nil && (len(call.New) == 0 || len(call.New) == 1 && call.New[0].ID == send.Message.ID && call.New[0].UI() == nil) {
		hadContent := slices.ContainsFunc(send.Message.Parts, isContent)
		send.Message.Parts = slices.DeleteFunc(send.Message.Parts, func(part *a2a.Part) bool { return len(call.New) == 0 || !isContent(part) })
		if len(call.New) == 0 && hadContent { // policy has answered within that message's run
			send.Message.ID = a2a.NewMessageID()
		}
		send.Config.PushConfig = nil // the bridge does the pushing
		return send
	}
	message := a2a.NewMessage(a2a.MessageRoleUser)
	for i, input := range call.New {
		if i > 0 {
			message.Parts = append(message.Parts, a2a.NewTextPart("\n\n"))
		}
		message.Parts = append(message.Parts, userParts(input, func(report model.Report) { r.due = append(r.due, report) })...)
		message.ID, message.Metadata = cmp.Or(input.ID, message.ID), members(input.Metadata)
		if message.Metadata == nil && !jsonx.IsNull(input.Metadata) {
			r.due = append(r.due, codec.Lost("message metadata that is not an object"))
		}
	}
	return &a2a.SendMessageRequest{Message: message, Metadata: members(call.Properties), Config: &a2a.SendMessageConfig{}}
}

// withSeed puts the transcript into the first text, which is all that many agents read.
func withSeed(parts a2a.ContentParts, seed string) a2a.ContentParts {
	if i := slices.IndexFunc(parts, isText); i >= 0 {
		parts[i].Content = a2a.Text(seed + parts[i].Text())
		return parts
	}
	return slices.Insert(parts, 0, a2a.NewTextPart(seed))
}

// answerParts writes the answers in the agent's own form.
func (r *run) answerParts(at checkpoint, answers []model.Answer) []*a2a.Part {
	answers = slices.Clone(answers)
	for i, answer := range answers {
		if answer.Edited() && !r.client.bridged() {
			var due []model.ChatEvent
			answers[i], due = codec.RefuseEdit(answer)
			r.due = append(r.due, due...)
		}
	}
	if own := dialectNamed(at.Dialect).answer; own != nil && len(answers) > 0 {
		return own(answers)
	}
	return convert(answers, func(answer model.Answer) *a2a.Part {
		if keptIn(answer.Ask.Extra).Gemini {
			return geminiAnswerPart(answer)
		}
		return answerPart(answer.Ask.Key, answer)
	})
}

// mayAnswer reports whether some agent would take a part of a user's message for an
// answer, however its names are spelled. Only answers that the bridge recorded may reach one.
func mayAnswer(part *a2a.Part) bool {
	for key := range part.Metadata {
		if (jsonx.Alike(key, adkType) || jsonx.Alike(key, kagentPrefix+"type")) && jsonx.Alike(jsonx.ToText(member(part.Metadata, key)), adkResponse) {
			return true
		}
	}
	data := members(dataOf(part))
	has := func(wanted string, prefixes ...string) bool {
		for name := range data {
			value := jsonx.ToText(member(data, name))
			if jsonx.Alike(name, wanted) && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(value, prefix) }) {
				return true
			}
		}
		return false
	}
	return has(kagentDecision, "approve", "batch") || has("callId", "") && has("outcome", "proceed_")
}
