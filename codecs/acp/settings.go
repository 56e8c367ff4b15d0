package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// This file changes a session's settings, and keeps them within what the config allows.
// Whoever changes one holds the session's changing lock.

// picks is what the bridge remembers of a session's settings. It is stored with the checkpoint.
type picks struct {
	// Usual has the modes and the model of a session that nobody has changed.
	Usual map[string]string `json:"usual,omitempty"`
	// Undo has the values from before the last request's picks, which hold only for that request.
	Undo map[string]string `json:"undo,omitempty"`
}

func (p picks) clone() picks { return picks{maps.Clone(p.Usual), maps.Clone(p.Undo)} }

func isLimited(setting model.Setting) bool {
	return setting.Category == model.ModeSetting || setting.Category == model.ModelSetting
}

// limit needs the session's lock.
func (s *session) limit(setting model.Setting, local bool) model.Setting {
	return s.link.agent.target.Limit(setting, s.picks.Usual[setting.ID], local)
}

// view returns the session as a client may see it.
func (s *session) view(local bool) model.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	view, own := s.state.Session, s.state.own
	view.Settings = nil
	for _, setting := range s.state.Settings {
		view.Settings = append(view.Settings, s.limit(setting, local))
	}
	if !local && s.state.byMethod[model.ModelSetting] == "" {
		own.Models = nil // they are not those of the setting, and so have not been limited
	}
	view.Extra = own.extra()
	return view
}

// publish tells the thread of a change to the session.
func (s *session) publish() {
	s.publishing.Lock()
	defer s.publishing.Unlock()
	s.mu.Lock()
	thread, local, ready := s.host, s.local, s.open
	s.mu.Unlock()
	if thread != nil && ready {
		thread.Update(s.view(local))
	}
}

func (s *session) setting(key string) (model.Setting, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.find(key)
}

func (s *session) set(ctx context.Context, setting model.Setting, value string) error {
	_, err := s.setWith(ctx, setting, value, nil)
	return err
}

// setWith changes a setting, by its own method if it has one. It takes the _meta of the request, and returns that of the result.
func (s *session) setWith(ctx context.Context, setting model.Setting, value string, meta []byte) ([]byte, error) {
	s.mu.Lock()
	method := s.state.byMethod[setting.ID]
	s.state.own.ModeMeta, s.state.own.OptionsMeta = nil, nil // they were about an earlier change
	s.mu.Unlock()
	params := about(s.id)
	switch {
	case method == methodSetMode:
		params = params.String(modeList.member, value)
	case method == methodSetModel:
		params = params.String(modelList.member, value)
	case setting.Choices == nil:
		method, params = methodSetOption, params.String("configId", setting.ID).String("type", "boolean").Raw("value", jsonx.Marshal(value == "true"))
	default:
		method, params = methodSetOption, params.String("configId", setting.ID).String("value", value)
	}
	sent := params.Raw("_meta", meta).Close()
	capture.From(ctx).Request(method, sent)
	var result model.JSON
	err := s.link.call(ctx, method, sent, &result)
	s.mu.Lock()
	switch options := jsonx.Parse(result).Value("configOptions"); {
	case err != nil:
		s.doubt = s.doubt || ctx.Err() != nil // it may have been carried out all the same
	case len(jsonx.Objects(options)) > 0:
		s.state.takeOptions(options)
		s.noteLateSettings()
		// An agent may answer with its own name for a model.
		if now, _ := s.state.find(setting.ID); now.Value != setting.Value && now.Value != value {
			put(&s.aliases, now.Value, value)
		}
	default:
		s.state.setValue(setting.ID, value)
	}
	s.mu.Unlock()
	s.publish()
	return foreignMeta(jsonx.Parse(result)), err
}

// noteLateSettings gives a usual value to a mode or a model that the agent lists only once the session is open. It needs the session's lock.
func (s *session) noteLateSettings() {
	config := s.link.agent.target.Settings
	for _, setting := range s.state.Settings {
		if !s.open || !isLimited(setting) || s.picks.Usual[setting.ID] != "" {
			continue
		}
		usual := setting.Value
		switch {
		case setting.Category == model.ModeSetting && config.Mode != "" && slices.Contains(codec.Values(setting), config.Mode):
			usual = config.Mode
		case setting.Category == model.ModelSetting && len(config.Models) > 0 && !slices.Contains(config.Models, usual):
			usual = cmp.Or(config.Model, config.Models[0])
		}
		put(&s.picks.Usual, setting.ID, usual)
	}
}

// configure gives a session that has just been opened the mode and the model of the config.
// The mode may be what makes the agent ask, so a session that cannot be put in it is not used.
func (s *session) configure(ctx context.Context) error {
	config := s.link.agent.target.Settings
	s.mu.Lock()
	modeID := s.state.modeID()
	s.mu.Unlock()
	for _, wanted := range [][3]string{{modeID, config.Mode, model.ModeSetting}, {model.ModelSetting, config.Model, model.ModelSetting}} {
		key, value, category := wanted[0], wanted[1], wanted[2]
		setting, found := s.setting(key)
		switch {
		case value == "":
			continue
		case !found: // an agent may have the method and list nothing
			setting = codec.NewSetting(category, []string{value})
			setting.Value = ""
			s.mu.Lock()
			s.state.Settings = append(slices.Clip(s.state.Settings), setting)
			s.state.byMethod[setting.ID] = map[string]string{model.ModeSetting: methodSetMode, model.ModelSetting: methodSetModel}[category]
			s.mu.Unlock()
		case category == model.ModeSetting && !slices.Contains(codec.Values(setting), value):
			failure := model.Errorf(model.AgentFailed, "it has no mode %q; its modes are %s", value, strings.Join(codec.Values(setting), ", "))
			failure.Phase = model.PhaseConnect
			return failure
		}
		if setting.Value != value {
			if err := s.set(ctx, setting, value); err != nil {
				return err
			}
		}
		s.mu.Lock()
		put(&s.picks.Usual, setting.ID, value)
		s.mu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, setting := range s.state.Settings {
		if isLimited(setting) && s.picks.Usual[setting.ID] == "" {
			put(&s.picks.Usual, setting.ID, setting.Value)
		}
	}
	return nil
}

// pickForRequest applies the picks of a client that keeps no session, and undoes those of the request before.
func (s *session) pickForRequest(ctx context.Context, wanted map[string]string) error {
	s.mu.Lock()
	undo, before := maps.Clone(s.picks.Undo), s.state.Settings
	for key := range wanted {
		if setting, found := s.state.find(key); found {
			delete(undo, setting.ID)
		}
	}
	s.mu.Unlock()
	if err := s.pickForGood(ctx, undo); err != nil {
		return err
	}
	usual := s.link.agent.usualSettings()
	return s.pick(ctx, wanted, func(key string, setting model.Setting, value string) (bool, error) {
		switch {
		case !isLimited(setting) && !offers([]model.Setting{setting}, key, value) && (offers(before, key, value) || offers(usual, key, value)):
			return false, nil // it was shown with another model than the request's
		case setting.ID == "" && (key == model.ModeSetting || key == model.ModelSetting || len(s.state.Settings) == 0):
			return false, nil // there is nothing to pick from, so the property is the app's own
		case setting.ID == "":
			return false, codec.NoSuchSetting(s.state.Settings, key)
		}
		err := codec.CheckPick(setting, value)
		if _, known := s.picks.Undo[setting.ID]; err == nil && !known && value != setting.Value {
			put(&s.picks.Undo, setting.ID, setting.Value)
		}
		return err == nil, err
	})
}

func offers(settings []model.Setting, key, value string) bool {
	i := codec.FindSetting(settings, key)
	return i >= 0 && codec.CheckPick(settings[i], value) == nil
}

// pickForGood applies picks that last. Those that the session does not offer now, as with another model, are passed over.
func (s *session) pickForGood(ctx context.Context, wanted map[string]string) error {
	return s.pick(ctx, wanted, func(key string, setting model.Setting, value string) (bool, error) {
		delete(s.picks.Undo, key)
		return setting.ID != "" && codec.CheckPick(setting, value) == nil, nil
	})
}

// pickAsAsked is pickForGood for a client of ACP, whose request to change the setting id reaches the agent with its _meta. It returns that of the result.
func (s *session) pickAsAsked(ctx context.Context, wanted map[string]string, id string, meta []byte) ([]byte, error) {
	earlier := maps.Clone(wanted)
	delete(earlier, id)
	if err := s.pickForGood(ctx, earlier); err != nil {
		return nil, err
	}
	s.mu.Lock()
	setting, found := s.state.find(id)
	allowed := found && codec.CheckPick(s.limit(setting, s.local), wanted[id]) == nil
	delete(s.picks.Undo, id)
	s.mu.Unlock()
	if !allowed {
		return nil, nil
	}
	return s.setWith(ctx, setting, wanted[id], meta)
}

// pick changes the settings that admit lets through, which it calls with the session's
// lock and the limited setting. The model goes first, since other settings depend on it.
func (s *session) pick(ctx context.Context, wanted map[string]string, admit func(key string, setting model.Setting, value string) (bool, error)) error {
	rank := func(key string) int {
		if setting, _ := s.setting(key); setting.Category == model.ModelSetting {
			return 0
		}
		return 1
	}
	for _, key := range slices.SortedFunc(maps.Keys(wanted), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) }) {
		s.mu.Lock()
		setting, _ := s.state.find(key)
		ok, err := admit(key, s.limit(setting, s.local), wanted[key])
		differs := cmp.Or(s.aliases[setting.Value], setting.Value) != wanted[key] && setting.Value != wanted[key]
		s.mu.Unlock()
		if ok && differs {
			err = s.set(ctx, setting, wanted[key])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// allows needs the session's lock.
func (s *session) allows(setting model.Setting) bool {
	if !isLimited(setting) || setting.Value == "" || setting.Value == s.picks.Usual[setting.ID] {
		return true
	}
	if setting.Category == model.ModelSetting && len(s.link.agent.target.Settings.Models) == 0 || setting.Category == model.ModeSetting && s.local {
		return true
	}
	allowed := codec.Values(s.limit(setting, s.local))
	return setting.Choices != nil && (slices.Contains(allowed, setting.Value) || slices.Contains(allowed, s.aliases[setting.Value]))
}

// needsCorrection reports whether the agent has put the session in a mode or a model that its client may not have.
func (s *session) needsCorrection() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open && slices.ContainsFunc(s.state.Settings, func(setting model.Setting) bool { return !s.allows(setting) })
}

// suspect notes that the mode or the model may have changed, since not every agent says so.
func (s *session) suspect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doubt = !s.local
}

// correct puts back what the config does not allow, and sets again what is in doubt. A
// session that cannot be put back is given up.
func (s *session) correct(ctx context.Context) error {
	s.mu.Lock()
	settings, doubt := s.state.Settings, s.doubt
	s.doubt = false
	s.mu.Unlock()
	for _, was := range settings {
		s.mu.Lock()
		setting, _ := s.state.find(was.ID)
		allowed, usual := s.allows(setting), s.picks.Usual[setting.ID]
		s.mu.Unlock()
		switch {
		case !allowed:
			if err := s.putBack(ctx, setting, usual); err != nil {
				return err
			}
		case doubt && setting.Value != "" && (setting.Category == model.ModeSetting || isLimited(setting) && len(s.link.agent.target.Settings.Models) > 0):
			_ = s.set(ctx, setting, setting.Value) // an agent that cannot set it has no way to change it either
		}
	}
	return nil
}

func (s *session) putBack(ctx context.Context, setting model.Setting, usual string) error {
	limited, cancel := context.WithTimeout(ctx, cancelTime)
	defer cancel()
	err := s.set(limited, setting, usual)
	if errors.Is(err, context.Canceled) {
		return err
	}
	s.link.agent.target.Log.Warn().Str(setting.Category, setting.Value).Bool("put_back", err == nil).Msg("the agent switched to what the config does not allow")
	what := fmt.Sprintf("switched to the %s %q, which the bridge's config does not allow", setting.Category, setting.Value)
	if now, _ := s.setting(setting.ID); err != nil || now.Value == setting.Value {
		s.abandon()
		return model.Errorf(model.Forbidden, "it %s, and could not be put back", what)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corrections = append(s.corrections, fmt.Sprintf("The agent %s, so it was put back to %q.", what, usual))
	return nil
}

// correctNow is correct for whoever does not hold the changing lock. A failure ends the run in progress.
func (s *session) correctNow() {
	s.changing.Lock()
	err := s.correct(s.link.Life)
	s.changing.Unlock()
	if err != nil && s.inbox.offer(&message{failure: err}) != taken {
		s.close()
	}
}

func (s *session) takeCorrections() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	corrections := s.corrections
	s.corrections = nil
	return corrections
}
