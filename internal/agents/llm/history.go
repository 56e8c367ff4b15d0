package llm

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// openCalls returns the places of the agent's own calls that have no result.
func openCalls(history []model.Message) (slots []*model.Part) {
	for _, message := range history {
		for i, part := range message.Parts {
			if use, ok := part.(model.ToolUse); ok && use.Result == nil && use.Call.Subagent == "" {
				slots = append(slots, &message.Parts[i])
			}
		}
	}
	return slots
}

func hasCall(history []model.Message, id string) bool {
	return slices.ContainsFunc(history, func(message model.Message) bool {
		return slices.ContainsFunc(message.Parts, func(part model.Part) bool {
			use, ok := part.(model.ToolUse)
			return ok && (use.Call.ID == id || use.Call.Key == id)
		})
	})
}

func isStep(part model.Part) bool {
	step, ok := part.(model.StepStart)
	return ok && step.Subagent == ""
}

// stepsTaken counts the calls of the model since the user's last message.
func stepsTaken(history []model.Message) (steps int) {
	for _, message := range slices.Backward(history) {
		if message.Role == model.User {
			break
		}
		for _, part := range message.Parts {
			if isStep(part) {
				steps++
			}
		}
	}
	return steps
}

// A prompter turns a transcript into the form of [Request.Messages].
type prompter struct {
	takes    func(model.File) bool
	messages []model.Message
	losses   []model.Report
}

func prompt(history []model.Message, takes func(model.File) bool) ([]model.Message, []model.Report) {
	p := prompter{takes: takes}
	for _, message := range history {
		switch message.Role {
		case model.User:
			p.user(message.Parts)
		case model.Assistant:
			p.assistant(message.Parts)
		}
	}
	return p.messages, p.losses
}

func (p *prompter) user(parts []model.Part) {
	var kept []model.Part
	for _, part := range parts {
		switch part := part.(type) {
		case model.Text:
			if part.Text != "" {
				kept = append(kept, part)
			}
		case model.File:
			kept = append(kept, p.file(part))
		case model.Data:
			kept = append(kept, model.Text{Text: strings.TrimSpace(part.Name + "\n" + string(part.Value))})
		}
	}
	if kept != nil {
		p.messages = append(p.messages, model.Message{Role: model.User, Parts: kept})
	}
}

// file makes text of a text file, and a note of one that the provider would refuse,
// since that would spoil every later turn too.
func (p *prompter) file(file model.File) model.Part {
	mediaType := codec.MediaType(file)
	if file.Base64 != "" && (strings.HasPrefix(mediaType, "text/") || mediaType == "application/json") {
		if text, err := base64.StdEncoding.DecodeString(file.Base64); err == nil {
			return model.Text{Text: fmt.Sprintf("The file %q:\n\n%s", file.Name, text)}
		}
	}
	if p.takes(file) {
		return file
	}
	p.losses = append(p.losses, codec.Lost("a file that the provider does not take"))
	return model.Text{Text: fmt.Sprintf("(The file %q, of type %s, was attached, but cannot be shown to you.)", cmp.Or(file.Name, file.URL), mediaType)}
}

// assistant splits a reply into its steps. The files that tools returned follow
// their step as the user's, which is the one place where every provider takes them.
func (p *prompter) assistant(parts []model.Part) {
	var step, files []model.Part
	marked, called, spoke := slices.ContainsFunc(parts, isStep), false, false
	flush := func() {
		if called || spoke {
			p.messages = append(p.messages, model.Message{Role: model.Assistant, Parts: step})
		}
		p.user(files)
		step, files, called, spoke = nil, nil, false, false
	}
	for _, part := range parts {
		switch part := part.(type) {
		case model.StepStart:
			if isStep(part) {
				flush()
			}
		case model.Text:
			if part.Subagent != "" {
				continue
			}
			if called && !marked {
				flush()
			}
			step, spoke = append(step, part), spoke || !part.Reasoning && part.Text != ""
		case model.ToolUse:
			if part.Call.Subagent != "" {
				continue
			}
			part.Result = cmp.Or(part.Result, &model.ToolResult{Error: "This call was not run."})
			if !jsonx.IsObject(part.Call.Input) {
				part.Call.Input = model.JSON(`{}`)
			}
			part.Call.Name = SafeName(part.Call.Label())
			step, called = append(step, part), true
			for _, file := range part.Result.Files {
				files = append(files, model.Text{Text: "A file from the tool " + part.Call.Name + ":"}, file)
			}
		}
	}
	flush()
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
	return cmp.Or(text, "(no output)")
}

// SafeName replaces the characters that some provider refuses in the name or the id of a call.
func SafeName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
}

// IsImage reports whether a file is an image of a type that providers read.
func IsImage(file model.File) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, file.MediaType) ||
		file.MediaType == "image/*" && file.URL != ""
}

// IsPDF reports whether a file is a PDF.
func IsPDF(file model.File) bool { return file.MediaType == "application/pdf" }
