package acp

import (
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// What ACP has no form for travels in _meta, under this key. An event with no update
// of its own rides on a session_info_update, which changes nothing for other clients.
const namespace = "agentbridge"

// notes is our _meta. On a session_info_update, one member of the first group is set.
type notes struct {
	Data       *dataNote     `json:"data,omitzero"`
	Document   *documentNote `json:"document,omitzero"`
	State      model.JSON    `json:"state,omitzero"`
	StatePatch model.JSON    `json:"statePatch,omitzero"`
	Activity   *activityNote `json:"activity,omitzero"`
	Step       *stepNote     `json:"step,omitzero"`
	Subagent   *subagentNote `json:"subagent,omitzero"`
	Metadata   model.JSON    `json:"metadata,omitzero"`
	Raw        *rawNote      `json:"raw,omitzero"`
	// StopReason ends a turn that session/load has replayed or rejoined, which has no prompt to answer.
	StopReason string `json:"stopReason,omitzero"`

	// Position goes ahead of a turn's updates, to a client that will ask to go on from there after a cut.
	Position *position `json:"position,omitzero"`

	// By is the sub-agent that a chunk or a call is from.
	By string `json:"by,omitzero"`
	// Wording marks a chunk that only puts into text what other updates say.
	Wording bool `json:"wording,omitzero"`
	// Revised says that a call's input replaces all that it had.
	Revised bool `json:"revised,omitzero"`
	Denied  bool `json:"denied,omitzero"`
	// Alone marks a request for permission that concerns no call.
	Alone bool `json:"alone,omitzero"`
	// Reason is on the answer to a question, and says why it is a no.
	Reason string `json:"reason,omitzero"`

	// Resumable is in the capabilities of both sides; see [position]. The rest are used only between such.
	Resumable bool `json:"resumable,omitzero"`
	// Ask names a question, which is put again after a cut.
	Ask string `json:"ask,omitzero"`
	// Run names a prompt, and Runs those that had no answer yet at the cut.
	Run  string   `json:"run,omitzero"`
	Runs []string `json:"runs,omitzero"`
}

type dataNote struct {
	Name      string     `json:"name"`
	ID        string     `json:"id,omitzero"`
	Value     model.JSON `json:"value,omitzero"`
	Transient bool       `json:"transient,omitzero"`
}

type documentNote struct {
	ID        string `json:"id,omitzero"`
	Title     string `json:"title,omitzero"`
	MediaType string `json:"mediaType,omitzero"`
	Filename  string `json:"filename,omitzero"`
	URL       string `json:"url,omitzero"`
}

type activityNote struct {
	ID      string     `json:"id"`
	Type    string     `json:"type"`
	Content model.JSON `json:"content,omitzero"`
	Patch   model.JSON `json:"patch,omitzero"`
}

type stepNote struct {
	Name string `json:"name"`
	Done bool   `json:"done,omitzero"`
}

type subagentNote struct {
	ID          string     `json:"id"`
	Name        string     `json:"name,omitzero"`
	Description string     `json:"description,omitzero"`
	Parent      string     `json:"parent,omitzero"`
	ToolCallID  string     `json:"toolCallId,omitzero"`
	Done        bool       `json:"done,omitzero"`
	Suspended   bool       `json:"suspended,omitzero"`
	Result      model.JSON `json:"result,omitzero"`
	Error       string     `json:"error,omitzero"`
}

type rawNote struct {
	Protocol string     `json:"protocol"`
	Name     string     `json:"name"`
	Value    model.JSON `json:"value,omitzero"`
}

// meta returns the notes as a _meta member, or nil if there are none.
func (n notes) meta() []byte {
	if own := jsonx.Marshal(n); len(own) > len(emptyObject) {
		return jsonx.Open(nil).Raw(namespace, own).Close()
	}
	return nil
}

// foreignMeta returns an object's _meta without our notes, or nil if nothing is left.
func foreignMeta(o *jsonx.Object) []byte {
	given := o.Peek("_meta")
	if given == nil {
		return nil
	}
	meta := jsonx.Parse(given)
	meta.Skip(namespace)
	return meta.Rest()
}

// onto returns the notes as a _meta member, beside the members of the one in an Extra.
func (n notes) onto(extra *model.Extra) []byte {
	return mergeMeta(n.meta(), jsonx.Parse(extra.For(protocol)).Peek("_meta"))
}

// mergeMeta lays the members of over on those of under. It returns nil if both are.
func mergeMeta(over, under []byte) []byte {
	if under == nil {
		return over
	}
	return jsonx.Open(nil).Merge(over).Merge(under).Close()
}

func readNotes(o *jsonx.Object) notes {
	meta := o.Peek("_meta")
	if meta == nil {
		return notes{}
	}
	var n notes
	if own := jsonx.Parse(meta).Peek(namespace); own == nil || jsonx.Unmarshal(own, &n) != nil {
		return notes{}
	}
	return n
}

// noteOf returns the notes that stand for an event, if it has no update of its own.
func noteOf(event model.ChatEvent) (n notes) {
	switch e := event.(type) {
	case model.Data:
		n.Data, n.By = &dataNote{e.Name, e.ID, e.Value, e.Transient}, e.Subagent
	case model.Source:
		n.Document = &documentNote{e.ID, e.Title, e.MediaType, e.Filename, e.URL}
	case model.StateSnapshot:
		n.State = e.Value
	case model.StateDelta:
		n.StatePatch = e.Patch
	case model.Activity:
		n.Activity, n.By = &activityNote{ID: e.ID, Type: e.Type, Content: e.Content}, e.Subagent
	case model.ActivityDelta:
		n.Activity, n.By = &activityNote{ID: e.ID, Type: e.Type, Patch: e.Patch}, e.Subagent
	case model.StepStart:
		if e.Name != "" {
			n.Step, n.By = &stepNote{Name: e.Name}, e.Subagent
		}
	case model.StepEnd:
		if e.Name != "" {
			n.Step, n.By = &stepNote{Name: e.Name, Done: true}, e.Subagent
		}
	case model.SubagentStart:
		n.Subagent = &subagentNote{ID: e.ID, Name: e.Name, Description: e.Description, Parent: e.Parent, ToolCallID: e.CallID}
	case model.SubagentEnd:
		n.Subagent = &subagentNote{ID: e.ID, Done: true, Suspended: e.Suspended, Result: e.Result, Error: e.Error}
	case model.Metadata:
		n.Metadata = e.Value
	case model.Raw:
		n.Raw = &rawNote{e.Protocol, e.Name, e.Value}
	}
	return n
}

// event is the reverse of noteOf.
func (n notes) event() model.ChatEvent {
	switch {
	case n.Data != nil:
		return model.Data{Name: n.Data.Name, ID: n.Data.ID, Value: n.Data.Value, Transient: n.Data.Transient, Subagent: n.By}
	case n.Document != nil:
		d := n.Document
		return model.Source{ID: d.ID, Title: d.Title, MediaType: d.MediaType, Filename: d.Filename, URL: d.URL}
	case n.State != nil:
		return model.StateSnapshot{Value: n.State}
	case n.StatePatch != nil:
		return model.StateDelta{Patch: n.StatePatch}
	case n.Activity != nil && n.Activity.Patch != nil:
		return model.ActivityDelta{ID: n.Activity.ID, Type: n.Activity.Type, Patch: n.Activity.Patch, Subagent: n.By}
	case n.Activity != nil && jsonx.IsObject(n.Activity.Content):
		return model.Activity{ID: n.Activity.ID, Type: n.Activity.Type, Content: n.Activity.Content, Subagent: n.By}
	case n.Step != nil && n.Step.Done:
		return model.StepEnd{Name: n.Step.Name, Subagent: n.By}
	case n.Step != nil:
		return model.StepStart{Name: n.Step.Name, Subagent: n.By}
	case n.Subagent != nil && n.Subagent.Done:
		s := n.Subagent
		return model.SubagentEnd{ID: s.ID, Suspended: s.Suspended, Result: s.Result, Error: s.Error}
	case n.Subagent != nil:
		s := n.Subagent
		return model.SubagentStart{ID: s.ID, Name: s.Name, Description: s.Description, Parent: s.Parent, CallID: s.ToolCallID}
	case jsonx.IsObject(n.Metadata):
		return model.Metadata{Value: n.Metadata}
	case n.Raw != nil && n.Raw.Protocol != protocol:
		return model.Raw{Protocol: n.Raw.Protocol, Name: n.Raw.Name, Value: n.Raw.Value}
	}
	return nil
}
