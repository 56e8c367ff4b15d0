package llm

import (
	"fmt"
	"slices"
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A prompt puts entries into the form of [Request.Messages].
type prompt struct {
	messages []model.Message
	// waiting says that the last step had calls, so the model was to go on.
	waiting bool
	callIDs map[string]bool
}

func messagesOf(summary string, shown []entry) []model.Message {
	p := prompt{callIDs: map[string]bool{}}
	if summary != "" {
		p.add(model.User, model.Text{Text: "This is a summary of the conversation and of your work so far, in place of the earlier messages:\n\n" + summary})
	}
	for _, e := range shown {
		if e.isUser() {
			p.user(e)
		} else {
			p.step(e)
		}
	}
	return p.messages
}

func (p *prompt) user(e entry) {
	if p.waiting {
		p.messages = append(p.messages, model.Message{Role: model.Assistant, Parts: []model.Part{model.Text{Text: "(The turn ended here.)"}}})
	}
	p.add(model.User, e.parts...)
	p.waiting = false
}

// step puts the files that tools returned after it as the user's, which is the one place where every provider takes them.
func (p *prompt) step(e entry) {
	if len(p.messages) == 0 {
		p.add(model.User, model.Text{Text: "(The conversation begins.)"})
	}
	parts := slices.Clone(e.parts)
	for i, part := range parts {
		if use, ok := part.(model.ToolUse); ok {
			use.Call.ID = p.unique(use.Call.ID)
			parts[i] = use
		}
	}
	if p.waiting {
		p.messages = append(p.messages, model.Message{Role: model.Assistant, Parts: parts})
	} else {
		p.add(model.Assistant, parts...)
	}
	if e.files != nil {
		p.add(model.User, e.files...)
	}
	p.waiting = len(e.results()) > 0
}

// add joins parts to the last message if that has the same role.
func (p *prompt) add(role model.Role, parts ...model.Part) {
	if n := len(p.messages); n == 0 || p.messages[n-1].Role != role {
		p.messages = append(p.messages, model.Message{Role: role})
	}
	last := &p.messages[len(p.messages)-1]
	last.Parts = append(last.Parts, parts...)
}

// unique is for a history that a client wrote, which may repeat the id of a call or have none.
func (p *prompt) unique(id string) string {
	for n := len(p.callIDs); id == "" || p.callIDs[SafeName(id)]; n++ {
		id = fmt.Sprintf("call_%d", n)
	}
	p.callIDs[SafeName(id)] = true
	return id
}

// Output is a call's result as the model reads it.
func Output(use model.ToolUse) string {
	text := ""
	if use.Result.Output != nil {
		text = jsonx.ToText(use.Result.Output)
	}
	if use.Result.Error != "" {
		return strings.TrimSpace("Error: " + use.Result.Error + "\n\n" + text)
	}
	if IsBlank(text) {
		return "(no output)"
	}
	return text
}

// IsImage reports whether a file is an image of a type that providers read.
func IsImage(file model.File) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, file.MediaType) ||
		file.MediaType == "image/*" && file.URL != ""
}

// IsPDF reports whether a file is a PDF.
func IsPDF(file model.File) bool { return file.MediaType == "application/pdf" }
