package a2a

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A task is a turn as A2A shows it. It takes the turn's log, passes each update to
// send, and can give the whole at any time, with adjacent chunks joined.
type task struct {
	a2a.TaskInfo
	send   func(a2a.Event) // may be nil
	report func(model.Report)
	// inWords leaves out ADK's form of a question.
	inWords bool

	status    a2a.TaskStatus
	metadata  map[string]any
	artifacts []*artifact
	history   []func() *a2a.Message
	messages  int

	byID    map[a2a.ArtifactID]*artifact
	data    map[[2]string]*slot // by name and id
	texts   map[string]*outgoing
	byKey   map[textKey][]*outgoing
	calls   map[string]*outgoingCall
	unsaid  *model.ToolCallContext // announced, and perhaps about to come whole
	waiting strings.Builder        // the question of a task that will wait for a plain message
}

type artifact struct {
	head  a2a.Artifact // without parts
	slots []*slot
}

// A slot is a part of an artifact. A text grows in body.
type slot struct {
	in   *artifact
	part *a2a.Part
	body *strings.Builder
}

func newTask(report func(model.Report)) *task {
	return &task{
		report: report, status: a2a.TaskStatus{State: a2a.TaskStateSubmitted},
		byID: map[a2a.ArtifactID]*artifact{}, data: map[[2]string]*slot{},
		texts: map[string]*outgoing{}, byKey: map[textKey][]*outgoing{}, calls: map[string]*outgoingCall{},
	}
}

// snapshot returns the task, with at most historyLength messages if that is not nil.
func (t *task) snapshot(historyLength *int) *a2a.Task {
	history := t.history
	if historyLength != nil {
		history = history[max(0, len(history)-max(0, *historyLength)):]
	}
	return &a2a.Task{
		ID: t.TaskID, ContextID: t.ContextID, Status: t.status, Metadata: maps.Clone(t.metadata),
		Artifacts: convert(t.artifacts, (*artifact).whole),
		History:   convert(history, func(message func() *a2a.Message) *a2a.Message { return message() }),
	}
}

func (a *artifact) whole() *a2a.Artifact {
	whole := a.head
	whole.Parts = convert(a.slots, func(s *slot) *a2a.Part {
		part := *s.part
		if s.body != nil {
			part.Content = a2a.Text(s.body.String())
		}
		return &part
	})
	return &whole
}

func (t *task) emit(event a2a.Event) {
	if t.send != nil {
		t.send(event)
	}
}

// begin takes the start of a run. Its input stands in the history, after the question that it answers.
func (t *task) begin(start model.RunStart) {
	t.TaskID, t.ContextID = a2a.TaskID(start.TurnID), start.ThreadID
	if question := t.status.Message; question != nil {
		t.remember(question)
	}
	t.status = a2a.TaskStatus{State: a2a.TaskStateSubmitted}
	t.metadata = with(t.metadata, noteKey, model.JSON("{}"))
	delete(t.metadata, adkUsage)
	if len(start.Answers) > 0 && !start.Spoken {
		parts := convert(start.Answers, func(a model.Answer) *a2a.Part { return answerPart(a.Ask.ID, a) })
		t.remember(t.message(t.nextID(), a2a.MessageRoleUser, parts))
	}
	for _, input := range start.Input {
		if input.Role != model.User {
			continue
		}
		id := input.ID
		if id == "" {
			id = t.nextID()
		}
		t.history = append(t.history, func() *a2a.Message { // an attachment is decoded only if it is asked for
			parts := userParts(input, func(model.Report) {})
			if parts == nil {
				parts = append(parts, a2a.NewTextPart(""))
			}
			message := t.message(id, a2a.MessageRoleUser, parts)
			message.Metadata = members(input.Metadata)
			return message
		})
	}
}

// nextID must not depend on how a text was cut into chunks: the store joins them.
func (t *task) nextID() string {
	t.messages++
	return string(t.TaskID) + "-" + strconv.Itoa(t.messages)
}

func (t *task) message(id string, role a2a.MessageRole, parts a2a.ContentParts) *a2a.Message {
	return &a2a.Message{ID: id, Role: role, Parts: parts, TaskID: t.TaskID, ContextID: t.ContextID}
}

func (t *task) remember(message *a2a.Message) {
	t.history = append(t.history, func() *a2a.Message { return message })
}

func (t *task) update(status a2a.TaskStatus, metadata map[string]any) {
	t.emit(&a2a.TaskStatusUpdateEvent{TaskID: t.TaskID, ContextID: t.ContextID, Status: status, Metadata: metadata})
}

// tell sends side content, which goes in a status message to keep it out of the answer.
func (t *task) tell(part *a2a.Part) {
	message := t.message(t.nextID(), a2a.MessageRoleAgent, a2a.ContentParts{part})
	t.remember(message)
	t.update(a2a.TaskStatus{State: a2a.TaskStateWorking, Message: message}, nil)
}

// A series is side content that comes in pieces, and is one message in the history.
type series struct {
	id    string
	round int
	body  strings.Builder
}

// tellPiece sends the next piece of a series; whole makes the part for all of it so far.
func (t *task) tellPiece(s *series, text string, piece *a2a.Part, whole func() *a2a.Part) {
	if s.id == "" {
		s.id = t.nextID()
		t.history = append(t.history, func() *a2a.Message { return t.message(s.id, a2a.MessageRoleAgent, a2a.ContentParts{whole()}) })
	}
	s.body.WriteString(text)
	s.round++
	message := t.message(s.id+"."+strconv.Itoa(s.round), a2a.MessageRoleAgent, a2a.ContentParts{piece})
	t.update(a2a.TaskStatus{State: a2a.TaskStateWorking, Message: message}, nil)
}

// place adds a part to the artifact that an A2A agent had it in, or else to one with this id.
func (t *task) place(id string, part *a2a.Part, extra *model.Extra) *slot {
	about := cmp.Or(keptIn(extra).Artifact, &keptArtifact{})
	head := a2a.Artifact{
		ID: cmp.Or(about.ID, a2a.ArtifactID(id)), Name: about.Name, Description: about.Description,
		Extensions: about.Extensions, Metadata: about.Metadata,
	}
	in := t.byID[head.ID]
	if in == nil {
		in = &artifact{head: head}
		t.byID[head.ID], t.artifacts = in, append(t.artifacts, in)
	}
	added := &slot{in: in, part: part}
	in.slots = append(in.slots, added)
	return added
}

// sendPart sends a part that has just been added to an artifact, or to its text.
func (t *task) sendPart(in *artifact, part *a2a.Part, first, last bool) {
	chunk := a2a.Artifact{ID: in.head.ID}
	if first {
		chunk = in.head
	}
	chunk.Parts = a2a.ContentParts{part}
	t.emit(&a2a.TaskArtifactUpdateEvent{TaskID: t.TaskID, ContextID: t.ContextID, Artifact: &chunk, Append: !first, LastChunk: last})
}

func (t *task) sendWhole(in *artifact, last bool) {
	t.emit(&a2a.TaskArtifactUpdateEvent{TaskID: t.TaskID, ContextID: t.ContextID, Artifact: in.whole(), LastChunk: last})
}

func (t *task) setMetadata(metadata map[string]any) {
	if t.metadata == nil {
		t.metadata = map[string]any{}
	}
	maps.Copy(t.metadata, metadata)
}

// end takes the end of a run. A failed run that has asks never reached the agent, so the task still waits.
func (t *task) end(end model.End) {
	n := note{Value: end.Result, Native: nativeOf(end.Extra), Usage: convert(end.Usage, func(u model.Usage) noteUsage { return noteUsage(u) })}
	var parts a2a.ContentParts
	if t.waiting.Len() > 0 {
		parts = append(parts, a2a.NewTextPart(t.waiting.String()))
		t.waiting.Reset()
	}
	t.status = a2a.TaskStatus{State: stateOf(end)}
	question := model.Question(end.Asks)
	if end.Err != nil && len(end.Asks) > 0 {
		question = strings.TrimSpace(end.Err.Error() + "\n\n" + question)
	}
	asks := end.Asks
	switch {
	case question == "":
	case t.inWords:
		t.status.State = a2a.TaskStateInputRequired
		parts = append(parts, a2a.NewTextPart(question))
		asks = slices.DeleteFunc(slices.Clone(asks), func(a model.Ask) bool { return a.Kind != model.ClientTool })
	default:
		parts = append(parts, dress(a2a.NewTextPart(question), note{Type: noteQuestion}, nil))
	}
	parts = append(parts, convert(asks, askPart)...)
	if end.Err != nil && len(end.Asks) == 0 {
		parts, n.Kind, n.Code = a2a.ContentParts{a2a.NewTextPart(end.Err.Error())}, string(end.Err.Kind), end.Err.Code
	}
	if parts != nil {
		t.status.Message = t.message(t.nextID(), a2a.MessageRoleAgent, parts)
	}
	metadata := n.addTo(nil)
	if len(end.Usage) > 0 {
		metadata = with(metadata, adkUsage, adkUsageOf(end.Usage))
	}
	t.setMetadata(with(nil, noteKey, jsonx.Marshal(n)))
	t.setMetadata(metadata)
	t.update(t.status, metadata)
}

func stateOf(end model.End) a2a.TaskState {
	switch {
	case len(end.Asks) > 0 && !slices.ContainsFunc(end.Asks, func(a model.Ask) bool { return a.Kind != model.SignIn }):
		return a2a.TaskStateAuthRequired
	case len(end.Asks) > 0, end.Outcome == model.Finished && end.Awaiting:
		return a2a.TaskStateInputRequired
	case end.Outcome == model.Cancelled:
		return a2a.TaskStateCanceled
	case end.Outcome != model.Failed:
		return a2a.TaskStateCompleted
	case end.Err != nil && end.Err.Kind == model.Refused:
		return a2a.TaskStateRejected
	default:
		return a2a.TaskStateFailed
	}
}
