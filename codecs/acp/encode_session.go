package acp

import (
	"bytes"
	"cmp"
	"slices"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// sessionForms are a session's commands and settings as ACP writes them. Each is nil if there are none.
type sessionForms struct {
	commands, options, modes, models []byte
	// These are the _meta of the session, and of its updates.
	meta, commandsMeta, modeMeta, optionsMeta []byte
}

// writeSession uses an ACP agent's own forms, less the choices that the session's settings leave out.
func writeSession(session model.Session, switches bool) (forms sessionForms) {
	own := jsonx.Parse(session.Extra.For(protocol))
	forms.meta, forms.commands, forms.models = own.Value("_meta"), own.Value("availableCommands"), own.Value("models")
	forms.commandsMeta, forms.modeMeta, forms.optionsMeta = own.Value("commandsMeta"), own.Value("modeMeta"), own.Value("optionsMeta")
	if forms.commands == nil && session.Commands != nil {
		forms.commands = writeCommands(session.Commands)
	}
	var options [][]byte
	for _, setting := range session.Settings {
		options = append(options, writeOption(setting, findItem(own.Peek("configOptions"), "id", setting.ID), switches))
	}
	if options != nil {
		forms.options = jsonx.Array(options)
	}
	if mode, found := modeOf(session); found {
		forms.modes = modeList.write(mode, own.Peek("modes"))
	}
	if i := codec.FindSetting(session.Settings, model.ModelSetting); i >= 0 && forms.models != nil && findItem(own.Peek("configOptions"), "id", session.Settings[i].ID) == nil {
		forms.models = modelList.write(session.Settings[i], forms.models)
	}
	return forms
}

// modeOf returns the setting that session/set_mode is about.
func modeOf(session model.Session) (mode model.Setting, found bool) {
	listed := modeList.read(jsonx.Parse(session.Extra.For(protocol)).Peek("modes"))
	i := slices.IndexFunc(session.Settings, func(s model.Setting) bool {
		return s.Category == model.ModeSetting && s.Choices != nil && (listed.Choices == nil || slices.Contains(codec.Values(listed), s.Choices[0].Value))
	})
	if i < 0 {
		return mode, false
	}
	return session.Settings[i], true
}

// findItem returns the object of an array whose member has this value, or nil.
func findItem(array []byte, member, value string) []byte {
	for _, item := range items(array) {
		if jsonx.Parse(item).String(member) == value {
			return item
		}
	}
	return nil
}

func writeCommands(commands []model.Command) []byte {
	var list [][]byte
	for _, command := range commands {
		b := jsonx.Open(nil).String("name", command.Name).String("description", command.Description)
		if command.Hint != "" {
			b = b.Raw("input", jsonx.Open(nil).String("hint", command.Hint).Close())
		}
		list = append(list, b.Close())
	}
	return jsonx.Array(list)
}

func writeChoice(id string, choice model.Choice) jsonx.Builder {
	return jsonx.Open(nil).String(id, choice.Value).String("name", cmp.Or(choice.Name, choice.Value)).Optional("description", choice.Description)
}

// writeOption writes a switch as a choice of two for a client that has no switches.
func writeOption(setting model.Setting, own []byte, switches bool) []byte {
	b := jsonx.Open(nil).String("id", setting.ID).String("name", cmp.Or(setting.Name, setting.ID)).
		Optional("description", setting.Description).Optional("category", setting.Category)
	if setting.Choices == nil && switches {
		return b.String("type", "boolean").Raw("currentValue", jsonx.Marshal(setting.Value == "true")).Merge(own).Close()
	}
	b = b.String("type", "select").String("currentValue", setting.Value)
	if offered, _ := readOption(jsonx.Parse(own)); setting.Choices != nil && slices.Equal(offered.Choices, setting.Choices) {
		return b.Merge(own).Close()
	}
	if setting.Choices == nil {
		setting.Choices = []model.Choice{{Value: "true", Name: "On"}, {Value: "false", Name: "Off"}}
	}
	var choices [][]byte
	for _, choice := range setting.Choices {
		choices = append(choices, writeChoice("value", choice).Close())
	}
	return b.Array("options", choices).Merge(own).Close()
}

func (l list) write(setting model.Setting, own []byte) []byte {
	var entries [][]byte
	for _, choice := range setting.Choices {
		entries = append(entries, writeChoice(l.id, choice).Merge(findItem(jsonx.Parse(own).Peek(l.entries), l.id, choice.Value)).Close())
	}
	return jsonx.Open(nil).String(l.current, setting.Value).Array(l.entries, entries).Merge(own).Close()
}

// result ends the answer to a request that opens a session.
func (f sessionForms) result(b jsonx.Builder) []byte {
	return b.Raw("configOptions", f.options).Raw("modes", f.modes).Raw("models", f.models).Raw("_meta", f.meta).Close()
}

// changes appends the updates that take a client from one state of a session to another.
func (e *encoder) changes(dst []byte, was, now sessionForms) []byte {
	if now.commands != nil && !bytes.Equal(was.commands, now.commands) {
		dst = shut(e.open(dst, "available_commands_update").Raw("availableCommands", now.commands).Raw("_meta", now.commandsMeta))
	}
	if mode := jsonx.Parse(now.modes).String(modeList.current); mode != "" && mode != jsonx.Parse(was.modes).String(modeList.current) {
		dst = shut(e.open(dst, "current_mode_update").String("currentModeId", mode).Raw("_meta", now.modeMeta))
	}
	if now.options != nil && !bytes.Equal(was.options, now.options) {
		dst = shut(e.open(dst, "config_option_update").Raw("configOptions", now.options).Raw("_meta", now.optionsMeta))
	}
	return dst
}

// standing appends the title and the usage of a session that a client has opened again.
func (e *encoder) standing(dst []byte, session model.Session) []byte {
	if session.Title != "" {
		dst = shut(e.open(dst, "session_info_update").String("title", session.Title))
	}
	if session.ContextSize > 0 {
		shown := jsonx.Parse(codec.SessionJSON(session))
		dst = shut(e.open(dst, "usage_update").Merge(shown.Peek("context")).Raw("cost", shown.Peek("cost")))
	}
	return dst
}
