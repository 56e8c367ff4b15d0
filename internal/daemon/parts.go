package daemon

import (
	"agentbridge/codecs/a2ui"
	"agentbridge/internal/codec"
	"agentbridge/model"
)

// A partView is a piece of a message in the admin API. Its type says which fields it has.
type partView struct {
	Type      string     `json:"type"`
	ID        string     `json:"id,omitempty"`
	Name      string     `json:"name,omitempty"`
	Title     string     `json:"title,omitempty"`
	Text      string     `json:"text,omitempty"`
	URL       string     `json:"url,omitempty"`
	MediaType string     `json:"media_type,omitempty"`
	Value     model.JSON `json:"value,omitzero"`
	Input     model.JSON `json:"input,omitzero"`
	Output    model.JSON `json:"output,omitzero"`
	Error     string     `json:"error,omitempty"`
	Denied    bool       `json:"denied,omitzero"`
}

func viewParts(message model.Message) (views []partView) {
	for _, part := range message.Parts {
		if view := viewPart(part); view.Type != "" {
			views = append(views, view)
		}
	}
	return views
}

func viewPart(part model.Part) partView {
	switch p := part.(type) {
	case model.Text:
		if p.Reasoning {
			return partView{Type: "reasoning", Text: p.Text}
		}
		return partView{Type: "text", Text: p.Text}
	case model.File:
		return partView{Type: "file", Name: p.Name, MediaType: p.MediaType, URL: codec.FileURL(p)}
	case model.Source:
		return partView{Type: "source", ID: p.ID, Title: p.Title, URL: p.URL}
	case model.Data:
		return partView{Type: "data", ID: p.ID, Name: p.Name, Value: p.Value}
	case model.Activity:
		return partView{Type: "activity", ID: p.ID, Name: p.Type, Value: p.Content}
	case model.Surface:
		p.For = model.UI10
		return partView{Type: "surface", ID: p.ID, Value: a2ui.Messages(p, true)}
	case model.StepStart:
		return partView{Type: "step"}
	case model.ToolUse:
		view := partView{Type: "tool", ID: p.Call.ID, Name: p.Call.Label(), Title: p.Call.Title, Input: p.Call.Input}
		view.Denied = p.Ask != nil && p.Ask.Kind == model.Approval && p.Answer != nil && p.Answer.Verdict != model.Granted
		if p.Result != nil {
			view.Output, view.Error, view.Denied = p.Result.Output, p.Result.Error, view.Denied || p.Result.Denied
		}
		return view
	default:
		return partView{}
	}
}
