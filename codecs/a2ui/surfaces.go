package a2ui

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Surfaces are those of one thread. The zero value has none.
type Surfaces struct {
	live map[string]*surface
	// edits are those that Take has made since the last call of Changed.
	edits []*edit
}

// A message makes a new surface, and leaves the one before its edit as it was.
type surface struct {
	id      string
	version model.UIVersion
	// creation is the body of createSurface, without content. It is nil while a 0.8 surface awaits beginRendering.
	creation object
	parts    map[string]object
	data     any
	size     int // at most
	extra    *model.Extra
	// draft says that data has been copied for the edit in progress, whose messages may change it in place.
	draft bool
}

// Restore takes up a surface from a log.
func (s *Surfaces) Restore(logged model.Surface) {
	if restored := restore(logged); restored != nil {
		s.put(logged.ID, restored)
	} else {
		delete(s.live, logged.ID)
	}
}

func restore(logged model.Surface) (s *surface) {
	for _, message := range arr(decode(logged.Whole)) {
		kind, body := split(obj(message))
		if kind == create {
			s = &surface{id: logged.ID, version: logged.Version, size: len(logged.Whole), extra: logged.Extra}
		}
		if s != nil {
			s, _ = s.with(kind, body) // it was applied once already
		}
	}
	if s != nil {
		s.draft = false
	}
	return s
}

func (s *Surfaces) put(id string, next *surface) {
	if s.live == nil {
		s.live = map[string]*surface{}
	}
	if s.live[id] = next; next == nil {
		delete(s.live, id)
	}
}

// An edit is what one list of messages does to one surface.
type edit struct {
	id     string
	before *surface
	// change are its messages, and calls those of them that leave no trace in the surface.
	change, calls []any
	// restarted says that the messages do not simply follow on from before.
	restarted bool
}

// Apply takes [model.UIData] from an agent. It returns a [model.Report] for each message that it
// leaves out, and a [model.Surface], for a client that draws this version, for each one that changed.
func (s *Surfaces) Apply(data model.Data, client model.UIVersion) (events []model.ChatEvent) {
	reports, _ := s.Take(data)
	return append(reports, s.Changed(client)...)
}

// Take is the first half of Apply. It also returns about how many bytes the second would write,
// which is 0 if that must not be put off.
func (s *Surfaces) Take(data model.Data) (reports []model.ChatEvent, size int) {
	malformed := func(detail string) {
		reports = append(reports, model.Report{Kind: model.Repair, Code: model.MalformedEvent, Detail: detail})
	}
	if jsonx.Deeper(data.Value, maxDepth) {
		malformed(fmt.Sprintf("A2UI messages nest deeper than the limit of %d", maxDepth))
		return reports, 0
	}
	for _, message := range decodeList(data.Value) {
		if err := s.take(obj(message), &s.edits); err != nil {
			malformed("an A2UI message was left out: " + err.Error())
		}
	}
	urgent := false
	for _, e := range s.edits {
		after := s.live[e.id]
		if urgent = urgent || !e.before.shown() || after == nil || len(e.calls) > 0; after == nil {
			continue
		}
		// Only one surface can take the place that the agent's protocol gave these messages.
		if after.extra == nil && after.shown() {
			after.extra, data.Extra = data.Extra, nil
		}
		size += after.size
	}
	if urgent {
		return reports, 0
	}
	return reports, size
}

// Changed is the second half of Apply, for all that has been taken since it was last called.
func (s *Surfaces) Changed(client model.UIVersion) (events []model.ChatEvent) {
	edits := s.edits
	s.edits = nil
	for _, e := range edits {
		after := s.live[e.id]
		if after != nil {
			after.draft = false
		}
		if e.restarted {
			e.change = append(difference(e.before, after), e.calls...)
		}
		if len(e.change) == 0 {
			continue
		}
		event := model.Surface{ID: e.id, Change: encode(e.change), Version: model.UI10, For: client}
		if after != nil {
			event.Version, event.Extra, event.Whole = after.version, after.extra, encode(append(after.messages(), e.calls...))
			after.size = len(event.Whole)
		} else if e.before != nil {
			event.Version, event.Extra = e.before.version, e.before.extra
		}
		if len(e.calls) > 0 && client != "" && client != model.UI10 {
			events = append(events, model.Report{Kind: model.Loss, Code: model.Unrepresentable, Detail: "a function call or response of A2UI 1.0"})
		}
		events = append(events, event)
	}
	return events
}

// take applies one message, or else changes nothing.
func (s *Surfaces) take(message object, edits *[]*edit) error {
	version := readVersion(message["version"])
	if message == nil || version == "" {
		return errors.New("it is not an object in version 1.0, 0.9 or 0.8")
	}
	if message["version"] = string(version); version == model.UI08 {
		delete(message, "version")
	}
	kind, body := split(message)
	if body == nil || toRenderer[version]().Validate(message) != nil || version == model.UI08 && len(message) != 1 {
		return fmt.Errorf("%.40q does not fit the schema of %s", kind, version)
	}
	id := str(body["surfaceId"])
	before := s.live[id]
	next, steps, restarts := before, []any{message}, kind == create && before != nil
	isCall := kind == "callRendererFunction" || kind == "agentFunctionResponse"
	switch {
	case isCall && before != nil && before.version != model.UI10:
		return fmt.Errorf("the surface %q is not in version 1.0, which %s needs", id, kind)
	case isCall:
	case kind == create || version == model.UI08 && before == nil && kind != remove:
		if next = (&surface{id: id, version: version}); before != nil {
			next.extra = before.extra
		} else if len(s.live) >= maxSurfaces {
			return fmt.Errorf("the thread is at its limit of %d surfaces", maxSurfaces)
		}
	case before == nil:
		return fmt.Errorf("the surface %q has not been created", id)
	}
	if version == model.UI08 {
		steps, restarts = upgrade(kind, body), true
	}
	if !isCall {
		var own []any
		for _, step := range steps {
			own = append(own, convert(obj(step), held(version), held(next.version))...)
		}
		steps = own
		for _, step := range steps {
			var err error
			if next, err = next.checked(obj(step)); err != nil {
				return fmt.Errorf("in the surface %q, %w", id, err)
			}
		}
	}
	s.put(id, next)
	i := slices.IndexFunc(*edits, func(e *edit) bool { return e.id == id })
	if i < 0 {
		i, *edits = len(*edits), append(*edits, &edit{id: id, before: before})
	}
	e := (*edits)[i]
	if e.change, e.restarted = append(e.change, steps...), e.restarted || restarts || kind == remove; isCall {
		e.calls = append(e.calls, message)
	}
	return nil
}

// checked is with, for a message whose result may be invalid or over a limit.
func (s *surface) checked(message object) (*surface, error) {
	kind, body := split(message)
	if kind == create && isBasic(body["catalogId"]) { // renderers know it by one id only
		body["catalogId"] = basicCatalogs[held(s.version)][0]
	}
	size := s.size + len(encode(message))
	s.draft = s.draft && size <= maxSize // a message that may be refused works on a copy
	next, err := s.with(kind, body)
	if next == nil {
		return nil, err
	}
	if next.size = size; size > maxSize {
		if next.size = len(encode([]any{next.creation, next.parts, next.data})); next.size > maxSize {
			return nil, fmt.Errorf("the content is larger than the limit of %d bytes", maxSize)
		}
	}
	if len(next.parts) > maxComponents {
		return nil, fmt.Errorf("there are more components than the limit of %d", maxComponents)
	}
	for _, item := range arr(body["components"]) {
		component := obj(item)
		if id := component["catalogId"]; isBasic(id) && (id != nil || isBasic(next.creation["catalogId"])) {
			if err := checkComponent(held(s.version), component); err != nil {
				return nil, err
			}
		}
	}
	if slices.ContainsFunc(arr(body["components"]), s.isReshapedBy) {
		err = checkTree(next.parts)
	}
	return next, err
}

// isReshapedBy reports whether a component is new, or has other children than it had.
func (s *surface) isReshapedBy(component any) bool {
	before := s.parts[str(obj(component)["id"])]
	return before == nil || !slices.Equal(children(before), children(obj(component)))
}

// with returns the surface after a message, which is nil if that deletes it.
func (s *surface) with(kind string, body object) (*surface, error) {
	next := *s
	switch kind {
	case remove:
		return nil, nil
	case create:
		next.creation = maps.Clone(body)
		delete(next.creation, "components")
		if delete(next.creation, "dataModel"); body["dataModel"] != nil {
			next.data, next.draft = body["dataModel"], false
		}
	case dataModel:
		path := tokens(str(body["path"]))
		if len(path) > maxDepth {
			return nil, fmt.Errorf("a path is deeper than the limit of %d", maxDepth)
		}
		if !s.draft {
			next.data, next.draft = clone(s.data), true
		}
		var ok bool
		if next.data, ok = set(next.data, path, clone(body["value"])); !ok {
			return nil, errors.New("a path does not fit the data model")
		}
	}
	if list := arr(body["components"]); list != nil {
		if next.parts = maps.Clone(s.parts); next.parts == nil {
			next.parts = map[string]object{}
		}
		for _, component := range list {
			next.parts[str(obj(component)["id"])] = obj(component)
		}
	}
	return &next, nil
}

func (s *surface) shown() bool { return s != nil && s.creation != nil }

func (s *surface) messages() []any { return difference(nil, s) }

// difference returns the messages that lead from one state to another. An agent that sends a
// surface again thus neither makes a renderer throw, nor resets what the user has typed.
func difference(from, to *surface) (messages []any) {
	add := func(s *surface, kind string, body object) {
		body["surfaceId"] = s.id
		messages = append(messages, envelope(held(s.version), kind, body))
	}
	same := reflect.DeepEqual
	if from.shown() && (!to.shown() || from.version != to.version || !same(from.creation, to.creation) || from.data != nil && to.data == nil) {
		if to.shown() {
			from = to
		}
		add(from, remove, object{})
		from = nil
	}
	if !to.shown() {
		return messages
	}
	if !from.shown() {
		from = new(surface)
		add(to, create, maps.Clone(to.creation))
	}
	var changed []any
	for _, id := range slices.Sorted(maps.Keys(to.parts)) {
		switch {
		case same(from.parts[id], to.parts[id]):
		case id == "root":
			changed = slices.Insert(changed, 0, any(to.parts[id]))
		default:
			changed = append(changed, to.parts[id])
		}
	}
	if changed != nil {
		add(to, components, object{"components": changed})
	}
	if !same(from.data, to.data) {
		add(to, dataModel, object{"path": "/", "value": to.data})
	}
	return messages
}

// ForAgent checks what a renderer sends, in any version, and returns it as a list in
// the versions that the surfaces were drawn in. Its error is a *model.Error.
func (s *Surfaces) ForAgent(sent model.JSON) (model.JSON, error) {
	if len(sent) > maxSize || jsonx.Deeper(sent, maxDepth) {
		return nil, model.Errorf(model.Invalid, "an A2UI action may have at most %d bytes, nested %d deep", maxSize, maxDepth)
	}
	list := decodeList(sent)
	for _, item := range list {
		message := obj(item)
		version := readVersion(message["version"])
		if message == nil || version == "" {
			return nil, model.Errorf(model.Invalid, "an A2UI message must be an object in version 1.0, 0.9 or 0.8")
		}
		rename(message, "userAction", "action")
		message["version"] = string(model.UI10)
		kind, body := split(message)
		// 0.8 leaves the members of an error open.
		if err := toAgent().Validate(message); err != nil && (version != model.UI08 || kind != "error") {
			return nil, &model.Error{Kind: model.Invalid, Detail: "an A2UI message does not fit its schema", Said: err.Error()}
		}
		if drawn := s.live[str(body["surfaceId"])]; drawn != nil {
			version = drawn.version
		}
		if version == model.UI10 || kind != "action" && kind != "error" {
			continue
		}
		if kind == "action" {
			body["sourceComponentId"] = originalID(str(body["sourceComponentId"]))
		}
		delete(body, "userMessage")
		delete(body, "metadata")
		if message["version"] = string(version); version == model.UI08 {
			delete(message, "version")
			rename(message, "action", "userAction")
		}
	}
	return encode(list), nil
}
