package codec

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Supervised is an agent whose process the bridge starts, watches and stops.
type Supervised interface {
	// Running reports whether there is a process or a connection now.
	Running() bool
	// Health says why the agent cannot take a run, without contacting it.
	Health() error
}

// Session is [bridge.Bridge.Session] for any agent. One that keeps no sessions has one setting, if it has models.
func Session(ctx context.Context, b *bridge.Bridge, agent bridge.Agent, req bridge.Request) (model.Session, error) {
	session, err := b.Session(ctx, req)
	if !errors.Is(err, errors.ErrUnsupported) {
		return session, err
	}
	models, err := Models(ctx, agent)
	if len(models) > 0 {
		session.Settings = []model.Setting{NewSetting(model.ModelSetting, models)}
	}
	return session, err
}

// IsLocal reports whether a call's client shares the bridge's machine and its user.
func IsLocal(call model.Call) bool { return call.Peer != nil && call.Peer.Local }

// Picks returns what a call wants for the settings of its session. A key is a setting's id, or its category.
func Picks(call model.Call) map[string]string {
	picks, properties := map[string]string{}, jsonx.Parse(call.Properties)
	var options map[string]model.JSON
	_ = jsonx.Unmarshal(properties.Peek("options"), &options) // anything but an object is the app's own
	for id, value := range options {
		if !jsonx.IsNull(value) {
			picks[id] = jsonx.ToText(value)
		}
	}
	for _, category := range []string{model.ModeSetting, model.ModelSetting} {
		if value := properties.String(category); value != "" {
			picks[category] = value
		}
	}
	maps.Copy(picks, call.Picks)
	return picks
}

// FindSetting returns the index of the setting that a key of [Picks] stands for, or -1.
func FindSetting(settings []model.Setting, key string) int {
	if i := slices.IndexFunc(settings, func(s model.Setting) bool { return s.ID == key }); i >= 0 {
		return i
	}
	return slices.IndexFunc(settings, func(s model.Setting) bool { return s.Category == key })
}

// Values returns all that a setting can be set to.
func Values(setting model.Setting) (values []string) {
	if len(setting.Choices) == 0 {
		return []string{"true", "false"}
	}
	for _, choice := range setting.Choices {
		values = append(values, choice.Value)
	}
	return values
}

// CheckPick returns an error unless value is one of the setting's.
func CheckPick(setting model.Setting, value string) error {
	if values := Values(setting); !slices.Contains(values, value) {
		what := "value for " + setting.ID
		if setting.Category == model.ModeSetting || setting.Category == model.ModelSetting {
			what = setting.Category
		}
		return badPick("it has no such "+what+", or may not use it", value, values)
	}
	return nil
}

// NoSuchSetting is the error for a pick that fits none of the settings.
func NoSuchSetting(settings []model.Setting, key string) error {
	var ids []string
	for _, setting := range settings {
		ids = append(ids, setting.ID)
	}
	return badPick("it has no such option", key, ids)
}

func badPick(detail, picked string, allowed []string) error {
	return &model.Error{Kind: model.Invalid, Phase: model.PhaseAdmit, Detail: detail, Said: string(jsonx.Quote(picked)) + config.Suggest(picked, allowed)}
}

// Limit returns a setting with only the choices that the config leaves to a client. usual
// is the value that a session has when nobody picks one, and is always among them.
func (t Target) Limit(setting model.Setting, usual string, local bool) model.Setting {
	var allowed []string
	switch {
	case setting.Category == model.ModelSetting && len(t.Settings.Models) > 0:
		allowed = t.Settings.Models
	case setting.Category == model.ModeSetting && !local:
		allowed = slices.DeleteFunc(Values(setting), func(mode string) bool { return !slices.Contains(t.Settings.Modes, mode) })
	case setting.Category == model.ModelSetting:
		allowed = Values(setting)
	default:
		return setting
	}
	if len(setting.Choices) == 0 {
		return setting
	}
	if usual != "" && !slices.Contains(allowed, usual) {
		allowed = append([]string{usual}, allowed...)
	}
	offered := setting.Choices
	setting.Choices = nil
	for _, value := range allowed {
		choice := model.Choice{Value: value, Name: value} // an agent may take a model that it does not list
		if i := slices.IndexFunc(offered, func(c model.Choice) bool { return c.Value == value }); i >= 0 {
			choice = offered[i]
		}
		setting.Choices = append(setting.Choices, choice)
	}
	return setting
}

// NewSetting returns a mode or a model whose values have no other names. The first is its value.
func NewSetting(category string, values []string) model.Setting {
	setting := model.Setting{ID: category, Category: category, Name: map[string]string{model.ModeSetting: "Mode", model.ModelSetting: "Model"}[category]}
	for _, value := range values {
		setting.Value, setting.Choices = cmp.Or(setting.Value, value), append(setting.Choices, model.Choice{Value: value, Name: value})
	}
	return setting
}

var command = regexp.MustCompile(`^/([\w:.$-]+)(?:\s+|$)`)

// CommandOf returns the name of the command that a call's first message begins with, if any, and the text after it.
func CommandOf(call model.Call) (name, rest string) {
	if len(call.New) == 0 || len(call.New[0].Parts) == 0 {
		return "", ""
	}
	text, _ := call.New[0].Parts[0].(model.Text)
	found := command.FindStringSubmatch(text.Text)
	if found == nil {
		return "", ""
	}
	return found[1], text.Text[len(found[0]):]
}

// CheckCommand refuses a command whose argument would be run unasked. OpenCode puts the
// argument into the command's template, and then has a shell run whatever stands there as !`…`.
func CheckCommand(call model.Call) error {
	if name, _ := CommandOf(call); name == "" || IsLocal(call) {
		return nil
	}
	var text strings.Builder
	for _, message := range call.New {
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.Text:
				text.WriteString(p.Text)
			case model.Data:
				text.Write(p.Value)
			case model.File: // an agent may be given one as text
				if data, err := base64.StdEncoding.DecodeString(p.Base64); err == nil && utf8.Valid(data) {
					text.Write(data)
				}
				text.WriteString(" " + p.Name + " " + p.URL + " ")
			}
		}
	}
	if strings.Contains(text.String(), "!`") {
		return &model.Error{Kind: model.Invalid, Phase: model.PhaseAdmit, Detail: "a command's argument may not have !` in it, since some agents have a shell run what follows"}
	}
	return nil
}

// SessionJSON is a session as the admin API and [model.SessionData] show it.
func SessionJSON(session model.Session) model.JSON {
	var commands, options [][]byte
	for _, c := range session.Commands {
		commands = append(commands, jsonx.Open(nil).String("name", c.Name).String("description", c.Description).Optional("hint", c.Hint).Close())
	}
	for _, s := range session.Settings {
		b := jsonx.Open(nil).String("id", s.ID).String("name", cmp.Or(s.Name, s.ID)).Optional("description", s.Description).Optional("category", s.Category)
		var choices [][]byte
		for _, c := range s.Choices {
			choices = append(choices, jsonx.Open(nil).String("value", c.Value).String("name", cmp.Or(c.Name, c.Value)).
				Optional("description", c.Description).Optional("group", c.Group).Close())
		}
		if choices == nil {
			b = b.Raw("value", jsonx.Marshal(s.Value == "true"))
		} else {
			b = b.String("value", s.Value).Array("choices", choices)
		}
		options = append(options, b.Close())
	}
	b := jsonx.Open(nil).Optional("title", session.Title).Array("commands", commands).Array("options", options)
	if session.ContextSize > 0 {
		b = b.Raw("context", jsonx.Open(nil).Raw("used", jsonx.Marshal(session.ContextUsed)).Int("size", session.ContextSize).Close())
	}
	if session.Currency != "" {
		b = b.Raw("cost", jsonx.Open(nil).Raw("amount", jsonx.Marshal(session.Cost)).String("currency", session.Currency).Close())
	}
	return b.Close()
}

// SessionEvent shows a session to the clients of a run.
func SessionEvent(session model.Session) model.Data {
	return model.Data{Name: model.SessionData, Value: SessionJSON(session), Transient: true}
}

// IsSessionEvent reports whether an event is from [SessionEvent].
func IsSessionEvent(event model.ChatEvent) bool {
	data, ok := event.(model.Data)
	return ok && data.Name == model.SessionData
}

// LostAnswer is the error of an agent that cannot go on from an answer, since it has lost the call that asked.
func LostAnswer() error {
	return model.Errorf(model.Interrupted, "it stopped while it was waiting, so the answer was not delivered; send a new message to go on")
}

// LostReason is the report of an agent that has no way to hear why a call was refused.
var LostReason = Lost("the reason for a refusal")
