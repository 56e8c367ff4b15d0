package acp

import (
	"bytes"
	"cmp"
	"slices"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// state is all that an agent has said of a session. Its lists are replaced, never changed.
type state struct {
	model.Session
	// own has ACP's forms of the same, for a client that can use what the model leaves out.
	own ownSession
	// byMethod names the settings that are changed by a method of their own, and not as config options.
	byMethod map[string]string
}

// ownSession is the Extra of a session.
type ownSession struct {
	Options  model.JSON
	Modes    model.JSON
	Models   model.JSON
	Commands model.JSON
	// Meta came with the session, and the others with the last update of their sort.
	Meta, CommandsMeta, ModeMeta, OptionsMeta model.JSON
}

// A list is one of the two older forms of a setting.
type list struct{ category, current, entries, id, method, member string }

var (
	modeList  = list{model.ModeSetting, "currentModeId", "availableModes", "id", methodSetMode, "modeId"}
	modelList = list{model.ModelSetting, "currentModelId", "availableModels", "modelId", methodSetModel, "modelId"}
)

func (l list) read(given []byte) model.Setting {
	o, setting := jsonx.Parse(given), codec.NewSetting(l.category, nil)
	setting.Value = o.String(l.current)
	for _, entry := range o.Objects(l.entries) {
		setting.Choices = append(setting.Choices, model.Choice{Value: entry.String(l.id), Name: entry.String("name"), Description: entry.String("description")})
	}
	return setting
}

// opened takes the result of making, loading or resuming a session.
func (st *state) opened(result *jsonx.Object) {
	st.own.Modes, st.own.Models, st.own.Meta = result.Value("modes"), result.Value("models"), result.Value("_meta")
	st.Settings, st.byMethod = nil, map[string]string{}
	st.takeOptions(result.Value("configOptions"))
	if modes := modeList.read(st.own.Modes); modes.Choices != nil {
		same := func(s model.Setting) bool {
			return s.Category == model.ModeSetting && slices.Contains(codec.Values(s), modes.Value)
		}
		if i := slices.IndexFunc(st.Settings, same); i >= 0 {
			modes.ID = st.Settings[i].ID
		} else {
			st.Settings = append([]model.Setting{modes}, st.Settings...)
		}
		st.byMethod[modes.ID] = methodSetMode
	}
	if models := modelList.read(st.own.Models); models.Choices != nil && codec.FindSetting(st.Settings, model.ModelSetting) < 0 {
		st.Settings, st.byMethod[models.ID] = append(st.Settings, models), methodSetModel
	}
}

// takeOptions replaces the config options.
func (st *state) takeOptions(options []byte) {
	var settings []model.Setting
	for _, option := range jsonx.Objects(options) {
		if setting, ok := readOption(option); ok {
			settings = append(settings, setting)
		}
	}
	for _, older := range st.Settings {
		if st.byMethod[older.ID] != "" && !slices.ContainsFunc(settings, func(s model.Setting) bool { return s.ID == older.ID }) {
			settings = append(settings, older)
		}
	}
	st.Settings, st.own.Options = settings, options
}

func readOption(option *jsonx.Object) (_ model.Setting, ok bool) {
	id := option.String("id")
	setting := model.Setting{
		ID: id, Name: option.String("name"), Description: option.String("description"), Category: option.String("category"),
		Value: jsonx.ToText(option.Peek("currentValue")),
	}
	if id == model.ModeSetting || id == model.ModelSetting {
		setting.Category = cmp.Or(setting.Category, id)
	}
	add := func(entry *jsonx.Object, group string) {
		if value, isText := jsonx.Unquote(entry.Peek("value")); isText {
			setting.Choices = append(setting.Choices, model.Choice{Value: value, Name: entry.String("name"), Description: entry.String("description"), Group: group})
		}
	}
	for _, entry := range option.Objects("options") {
		add(entry, "")
		for _, member := range entry.Objects("options") {
			add(member, cmp.Or(entry.String("name"), entry.String("group")))
		}
	}
	return setting, id != "" && (setting.Choices != nil || option.String("type") == "boolean")
}

func (st *state) find(key string) (setting model.Setting, found bool) {
	if i := codec.FindSetting(st.Settings, key); i >= 0 {
		return st.Settings[i], true
	}
	return setting, false
}

func (st *state) setValue(key, value string) {
	if i := codec.FindSetting(st.Settings, key); i >= 0 && (value != "" || slices.Contains(codec.Values(st.Settings[i]), "")) {
		st.Settings = slices.Clone(st.Settings)
		st.Settings[i].Value = value
	}
}

// modeID is the key of the setting that session/set_mode and current_mode_update are about.
func (st *state) modeID() string {
	for id, method := range st.byMethod {
		if method == methodSetMode {
			return id
		}
	}
	return model.ModeSetting
}

// kindSettings marks the message that stands for an update to the commands or the settings.
const kindSettings = "settings"

// take reads an update, and reports whether it changes the session. A client learns of
// commands and settings from the session alone, so such an update is replaced by a marker.
func (st *state) take(m *message, gemini bool) (changed bool) {
	switch m.kind {
	case "agent_message_chunk":
		if !gemini || geminiMode(m.text) == "" {
			return false
		}
		st.setValue(st.modeID(), geminiMode(m.text))
	case "current_mode_update":
		u := jsonx.Parse(m.update)
		st.setValue(st.modeID(), cmp.Or(u.String("currentModeId"), u.String("modeId")))
		st.own.ModeMeta = u.Value("_meta")
	case "config_option_update":
		u := jsonx.Parse(m.update)
		st.takeOptions(u.Value("configOptions"))
		st.own.OptionsMeta = u.Value("_meta")
	case "available_commands_update":
		st.takeCommands(jsonx.Parse(m.update))
	case "session_info_update":
		title := jsonx.Parse(m.update).String("title")
		st.Title = cmp.Or(title, st.Title)
		return title != ""
	case "usage_update":
		st.takeUsage(jsonx.Parse(m.update))
		return true
	default:
		return false
	}
	*m = message{kind: kindSettings}
	return true
}

func (st *state) takeCommands(u *jsonx.Object) {
	st.Commands, st.own.Commands, st.own.CommandsMeta = nil, u.Value("availableCommands"), u.Value("_meta")
	for _, c := range jsonx.Objects(st.own.Commands) {
		st.Commands = append(st.Commands, model.Command{Name: c.String("name"), Description: c.String("description"), Hint: c.Object("input").String("hint")})
	}
}

func (st *state) takeUsage(u *jsonx.Object) {
	st.ContextUsed, st.ContextSize = u.Int("used"), u.Int("size")
	if cost := u.Object("cost"); jsonx.Unmarshal(cost.Peek("amount"), &st.Cost) == nil {
		st.Currency = cost.String("currency")
	}
}

func (o ownSession) extra() *model.Extra {
	b := jsonx.Open(nil).Raw("configOptions", o.Options).Raw("modes", o.Modes).Raw("models", o.Models)
	b = b.Raw("modeMeta", o.ModeMeta).Raw("optionsMeta", o.OptionsMeta)
	return codec.Extra(protocol, b.Raw("availableCommands", o.Commands).Raw("commandsMeta", o.CommandsMeta).Raw("_meta", o.Meta).Close())
}

// offer is the commands and settings of a session, in a form that shows whether they have changed.
func offer(session model.Session) []byte {
	if len(session.Commands)+len(session.Settings) == 0 {
		return nil
	}
	return codec.SessionJSON(model.Session{Commands: session.Commands, Settings: session.Settings})
}

// sameOffer reports whether two sessions have the same commands and settings.
func sameOffer(a, b model.Session) bool { return bytes.Equal(offer(a), offer(b)) }
