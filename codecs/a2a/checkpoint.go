package a2a

import (
	"hash/crc64"
	"maps"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-json-experiment/json/jsontext"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A checkpoint is where a thread stands at the agent. It is stored, so its
// members keep their meaning for ever.
type checkpoint struct {
	Context string     `json:"context,omitzero"`
	Task    a2a.TaskID `json:"task,omitzero"`
	// Paused says that the next message goes to Task, and Continued that one has.
	Paused    bool `json:"paused,omitzero"`
	Continued bool `json:"continued,omitzero"`
	// Failed says that the agent has answered a message to Task with an error.
	Failed bool `json:"failed,omitzero"`
	// Dialect is the framework that the agent was seen to be built with.
	Dialect string `json:"dialect,omitzero"`
	// Lost says that the context is of no more use, so the next message starts another.
	Lost bool `json:"lost,omitzero"`
	// Instructions is the system text and context that the agent was last told in words.
	Instructions prefix `json:"instructions,omitzero"`

	// A task shows all its runs in every snapshot, and the next run may be in another
	// turn. These say what it had delivered when it paused, and with which message.
	Artifacts map[a2a.ArtifactID]delivered `json:"artifacts,omitempty"`
	Status    string                       `json:"status,omitzero"`
}

type delivered struct {
	Texts [2]prefix `json:"texts"`
	Parts []uint64  `json:"parts,omitempty"`
}

// A prefix recognises a text without holding it.
type prefix struct {
	Len int    `json:"len,omitzero"`
	Sum uint64 `json:"sum,omitzero"`
}

func checksum(sum uint64, data []byte) uint64 {
	return crc64.Update(sum, crc64.MakeTable(crc64.ECMA), data)
}

func (p prefix) extend(text string) prefix {
	return prefix{p.Len + len(text), checksum(p.Sum, []byte(text))}
}

// digest recognises a part's content. A task store may reorder the members of its data.
func digest(part *a2a.Part) uint64 {
	data := jsontext.Value(slices.Clone(dataOf(part)))
	_ = data.Format(jsontext.ReorderRawObjects(true), jsontext.CanonicalizeRawFloats(true)) // or it counts as written
	return checksum(checksum(checksum(0, data), part.Raw()), []byte(part.URL()))
}

func readCheckpoint(value model.JSON) (at checkpoint) {
	_ = jsonx.Unmarshal(value, &at) // there is none in a new thread
	return at
}

func (c checkpoint) event() model.Checkpoint {
	return model.Checkpoint{Value: jsonx.Marshal(c)}
}

// nextTask is the checkpoint for a message that starts a task in the same context.
func (c checkpoint) nextTask() checkpoint {
	return checkpoint{Context: c.Context, Dialect: c.Dialect, Instructions: c.Instructions}
}

// pausedAt is the checkpoint of a task that waits, with this status message.
func (d *decoder) pausedAt(messageID string) checkpoint {
	at := d.at
	at.Paused, at.Continued, at.Status = true, false, messageID
	at.Artifacts = map[a2a.ArtifactID]delivered{}
	maps.Copy(at.Artifacts, d.at.Artifacts)
	for id, in := range d.artifacts {
		had := delivered{Texts: in.earlier, Parts: in.parts}
		for i, t := range in.texts {
			if t != nil {
				had.Texts[i] = had.Texts[i].extend(t.whole.String())
			}
		}
		at.Artifacts[id] = had
	}
	return at
}

// recall tells a new decoder what the log of its run holds, for a task that will be
// read from its start.
func (d *decoder) recall(log []model.ChatEvent) {
	parts := map[string]*text{}
	d.logged = map[uint64]int{}
	for _, event := range log {
		switch e := event.(type) {
		case model.TextStart:
			parts[e.ID] = d.text(e.Key, e.Reasoning)
			if e.Replaces {
				parts[e.ID].whole.Reset()
			}
		case model.TextDelta:
			if t := parts[e.ID]; t != nil {
				t.whole.WriteString(e.Text)
				t.replay = t.whole.Len()
			}
		case model.ToolInputDelta:
			d.inputs[e.ID] += len(e.Text)
		}
		d.logged[identity(event)]++
	}
}

// recalls reports whether an event is one of those that the log holds.
func (d *decoder) recalls(event model.ChatEvent) bool {
	if d.logged == nil {
		return false
	}
	id := identity(event)
	d.logged[id]--
	return id != 0 && d.logged[id] >= 0
}

// caughtUp follows a snapshot: whatever comes after the first one is new.
func (d *decoder) caughtUp() {
	if d.logged == nil {
		return
	}
	d.logged = nil
	for _, t := range d.byKey {
		t.replay = 0
	}
}

// identity is equal for two readings of one event, and zero where a repeat does no harm.
func identity(event model.ChatEvent) uint64 {
	var key any
	switch e := event.(type) {
	case model.ToolStart:
		key = "start " + e.Call.ID
	case model.ToolResult:
		key = "result " + e.ID
	case model.File:
		key = e.URL + e.Base64
	case model.Data:
		key = digest(dataPart(e.Value, nil))
	default:
		n, ok := sideNote(event)
		if !ok {
			return 0
		}
		key = digest(dataPart(jsonx.Marshal(n), nil))
	}
	return checksum(0, jsonx.Marshal(key))
}
