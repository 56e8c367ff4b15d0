package a2a

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A decoder follows one run of a task, through any number of streams and
// snapshots, and emits only what it has not emitted before.
type decoder struct {
	emit   func(model.ChatEvent)
	chunks *chunkReader
	at     checkpoint
	// continued says that the task had earlier runs, and resumed that this one lost its stream.
	continued, resumed bool
	// bridged and coder say that the agent is an agentbridge, or Gemini CLI.
	bridged, coder bool
	// setting is the agent's dialect as configured, which is empty for auto.
	setting string
	// approved are the agent's ids of the calls that this run allows, until each has a result.
	approved        []string
	accepted, ended bool
	// pending ends the run if the reply stops here.
	pending func()
	state   a2a.TaskState

	texts
	progress  progress
	artifacts map[a2a.ArtifactID]*incoming
	messages  map[string]bool // by id
	messageID string          // of the message being read, or the last
	inputs    map[string]int  // bytes of each call's input so far
	settled   map[string]bool // Gemini CLI repeats finished calls
	asks      []model.Ask     // told when the task stops
	signIn    string          // the id of the blocking ask, while it is open
	metadata  map[string]string
	logged    map[uint64]int // see recall

	usage      model.Usage
	lastTokens adkTokens
}

// newDecoder starts a run. If at names a task, the run goes on with it.
func newDecoder(at checkpoint) *decoder {
	return &decoder{
		at: at, chunks: newChunkReader(), continued: at.Paused || at.Continued, artifacts: map[a2a.ArtifactID]*incoming{},
		messages: map[string]bool{}, inputs: map[string]int{}, settled: map[string]bool{}, metadata: map[string]string{},
	}
}

// Decode takes one JSON-RPC response.
func (d *decoder) Decode(frame []byte, emit func(model.ChatEvent)) error {
	d.emit = emit
	if string(frame) == "[DONE]" {
		return nil
	}
	if d.ended {
		emit(model.Report{Kind: model.Repair, Code: model.EventAfterEnd, Detail: "an event came after the task had stopped"})
		return nil
	}
	if update := d.chunks.read(frame); update != nil {
		d.take(update)
		return nil
	}
	result, failure := readResponse(frame)
	if failure != nil {
		return failure
	}
	event, err := readEvent(result)
	switch {
	case errors.Is(err, errUnknownEvent):
		emit(codec.Lost("an A2A event of an unknown kind"))
	case err != nil:
		return model.Errorf(model.BadReply, "it sent an event that is not A2A: %v", err)
	default:
		d.take(event)
	}
	return nil
}

// Finish ends the run if the last event stands as an ending.
func (d *decoder) Finish(emit func(model.ChatEvent)) {
	d.emit = emit
	if !d.ended && d.pending != nil {
		d.pending()
	}
}

// readResponse returns a response's result, which refers to frame, or its error.
func readResponse(frame []byte) ([]byte, *model.Error) {
	envelope := new(jsonx.Object)
	if err := envelope.Parse(frame); err != nil {
		return nil, model.Errorf(model.BadReply, "it sent something that is not JSON-RPC: %v", err)
	}
	if !jsonx.IsNull(envelope.Peek("error")) {
		failure := envelope.Object("error")
		code := errorCode(failure)
		said := cmp.Or(failure.String("message"), envelope.String("error"))
		return nil, &model.Error{Kind: model.AgentFailed, Detail: "it answered with error " + code, Code: code, Said: said}
	}
	if result := envelope.Peek("result"); result != nil {
		return result, nil
	}
	if isBareResult(envelope) {
		return frame, nil
	}
	return nil, model.Errorf(model.BadReply, "it sent something that is not JSON-RPC: no result and no error")
}

func (d *decoder) take(event a2a.Event) {
	d.recognise(event)
	d.accept(event)
	d.pending = nil
	switch e := event.(type) {
	case *a2a.TaskArtifactUpdateEvent:
		d.about(e.Metadata)
		if e.Artifact == nil {
			d.emit(codec.Malformed("an artifact update has no artifact"))
			return
		}
		d.artifactUpdate(e)
	case *a2a.TaskStatusUpdateEvent:
		d.about(e.Metadata)
		if e.Status.Message != nil && flag(e.Metadata, adkPartial) {
			markDrafts(e.Status.Message.Parts)
		}
		if !d.geminiStatus(e) {
			d.status(e.Status, e.Metadata)
		}
	case *a2a.Task:
		d.snapshot(e)
	case *a2a.Message:
		// It should be the whole reply, but some agents stream several.
		d.message(e, a2a.TaskStateUnspecified)
		d.pending = func() { d.end(model.End{Outcome: model.Finished}, nil) }
	}
}

// accept learns the ids. The checkpoint comes first, so that an accepted run has one.
func (d *decoder) accept(event a2a.Event) {
	info := event.TaskInfo()
	if learns := d.at.Task == "" && info.TaskID != ""; d.accepted && !learns {
		return
	}
	d.at.Task, d.at.Context = cmp.Or(info.TaskID, d.at.Task), cmp.Or(info.ContextID, d.at.Context)
	d.at.Paused, d.at.Continued, d.at.Failed = false, d.continued, false
	d.emit(d.at.event())
	if !d.accepted {
		var n note
		n, d.bridged = noteIn(event.Meta())
		d.accepted = true
		d.emit(model.Accepted{MessageID: n.ID, Extra: n.Native.extra()})
	}
}

// about takes the metadata of an event, and passes on the app's keys that have changed.
func (d *decoder) about(metadata map[string]any) {
	if len(metadata) == 0 {
		return
	}
	d.coder = d.coder || metadata[geminiKey] != nil
	if !flag(metadata, adkPartial) {
		d.addUsage(member(metadata, adkUsage))
	}
	var changed map[string]any
	for key := range foreign(metadata) {
		if value := member(metadata, key); d.metadata[key] != string(value) {
			d.metadata[key], changed = string(value), with(changed, key, value)
		}
	}
	if changed != nil {
		d.emit(model.Metadata{Value: jsonx.Marshal(changed)})
	}
}

func (d *decoder) snapshot(task *a2a.Task) {
	defer d.caughtUp()
	// The task that opens a later run may be as the earlier one left it.
	opening := d.continued && d.state == a2a.TaskStateUnspecified && !task.Status.State.Terminal()
	if opening {
		d.addUsage(member(task.Metadata, adkUsage))
		d.usage = model.Usage{}
	}
	d.about(task.Metadata)
	d.history(task)
	for _, artifact := range task.Artifacts {
		if artifact != nil {
			d.artifact(artifact, false, false)
		}
	}
	status := task.Status
	stale := status.Message != nil && status.Message.ID == d.at.Status
	switch {
	case opening && interrupted(status.State) && (stale || status.Message == nil):
		d.pending = func() { d.status(status, task.Metadata) }
		return
	case !interrupted(status.State) && status.Message != nil && (stale && d.continued || d.messages[status.Message.ID] && !failing(status.State)):
		status.Message = nil
	}
	d.status(status, task.Metadata)
}

func interrupted(state a2a.TaskState) bool {
	return state == a2a.TaskStateInputRequired || state == a2a.TaskStateAuthRequired
}

func failing(state a2a.TaskState) bool {
	return state.Terminal() && state != a2a.TaskStateCompleted
}

// history takes the status messages of this run that no stream delivered.
func (d *decoder) history(task *a2a.Task) {
	history := slices.DeleteFunc(task.History, func(m *a2a.Message) bool { return m == nil })
	from := len(history)
	for from > 0 && history[from-1].Role != a2a.MessageRoleUser {
		from--
	}
	if from == 0 && d.continued {
		history = nil // nothing says where this run begins
	}
	var current string
	if task.Status.Message != nil {
		current = task.Status.Message.ID
	}
	if d.resumed && d.spoke() && current != d.messageID && !slices.ContainsFunc(history, func(m *a2a.Message) bool { return m.ID == d.messageID }) {
		d.emit(model.Report{Kind: model.Repair, Code: model.SequenceGap, Detail: "the task's history lacks the status messages sent while its stream was down"})
		d.messageID = current
	}
	// Beside an answer in artifacts, the words in the history were only progress.
	answered := !d.spoke() && slices.ContainsFunc(task.Artifacts, func(a *a2a.Artifact) bool { return a != nil && slices.ContainsFunc(a.Parts, isAnswer) })
	for _, message := range history[from:] {
		if message.ID != "" && (message.ID == current || message.ID == d.at.Status) || d.messages[message.ID] {
			continue
		}
		if answered {
			message.Parts = slices.DeleteFunc(message.Parts, isAnswer)
		}
		d.message(message, a2a.TaskStateWorking)
	}
}

func (d *decoder) status(status a2a.TaskStatus, metadata map[string]any) {
	state, message := status.State, cmp.Or(status.Message, &a2a.Message{})
	d.state = state
	if d.signIn != "" && state != a2a.TaskStateAuthRequired {
		d.emit(model.Withdrawn{ID: d.signIn})
		d.signIn = ""
	}
	if ask := d.dialect().ask; ask != nil && state == a2a.TaskStateInputRequired {
		ask(d, message)
	}
	if status.Message != nil && message.Role != a2a.MessageRoleUser && d.signIn == "" {
		d.message(message, state)
	}
	switch state {
	case a2a.TaskStateCompleted:
		d.end(model.End{Outcome: model.Finished}, metadata)
	case a2a.TaskStateCanceled:
		d.end(model.End{Outcome: model.Cancelled}, metadata)
	case a2a.TaskStateFailed, a2a.TaskStateRejected:
		d.end(model.End{Outcome: model.Failed, Err: taskError(state, message, metadata)}, metadata)
	case a2a.TaskStateAuthRequired:
		if len(d.asks) == 0 {
			d.askSignIn(message)
			return
		}
		fallthrough // an ask of ADK's is answered by a message
	case a2a.TaskStateInputRequired:
		d.emit(d.pausedAt(message.ID).event())
		d.end(model.End{Outcome: model.Finished, Awaiting: len(d.asks) == 0}, metadata)
	default:
	}
}

func taskError(state a2a.TaskState, message *a2a.Message, metadata map[string]any) *model.Error {
	n, _ := noteIn(metadata)
	err := &model.Error{Kind: model.AgentFailed, Said: answerText(message.Parts), Code: n.Code}
	if state == a2a.TaskStateRejected {
		err.Kind = model.Refused
	} else if n.Kind == string(model.Truncated) {
		err.Kind = model.Truncated
	}
	if err.Said == "" {
		err.Detail = "its task ended as " + strings.ToLower(strings.TrimPrefix(string(state), "TASK_STATE_"))
	}
	return err
}

var link = regexp.MustCompile(`https?://[^\s"'<>\\)\]]*[^\s"'<>\\)\].,;]`)

// askSignIn blocks: A2A expects the agent to get its credential some other way, and go on.
func (d *decoder) askSignIn(message *a2a.Message) {
	if d.signIn != "" {
		return
	}
	d.closeTexts()
	d.signIn = "sign-in-" + cmp.Or(message.ID, string(d.at.Task))
	ask := model.Ask{ID: d.signIn, Kind: model.SignIn, Prompt: answerText(message.Parts), Blocking: true}
	ask.URL = link.FindString(ask.Prompt)
	for _, part := range message.Parts {
		ask.URL = cmp.Or(ask.URL, string(link.Find(dataOf(part))))
	}
	d.emit(model.Asked{Ask: ask})
}

func (d *decoder) end(end model.End, metadata map[string]any) {
	if end.Outcome == model.Finished && len(d.answers) == 0 && len(d.asks) == 0 && len(d.artifacts) == 0 {
		d.promoteProgress() // it was all that the agent had to say
	}
	d.closeTexts()
	if settle := d.dialect().unreported; settle != nil && end.Outcome != model.Cancelled {
		for _, id := range d.approved {
			settle(d, id, end)
		}
	}
	if end.Err != nil && isLost(end.Err) {
		d.loseContext()
	}
	if end.Outcome == model.Finished {
		for _, ask := range d.asks {
			d.emit(model.Asked{Ask: ask})
		}
	}
	n, _ := noteIn(metadata)
	end.Result, end.Extra = n.Value, n.Native.extra()
	end.Usage = convert(n.Usage, func(u noteUsage) model.Usage { return model.Usage(u) })
	if end.Usage == nil && d.usage != (model.Usage{}) {
		end.Usage = []model.Usage{d.usage}
	}
	d.ended = true
	d.emit(end)
}

// loseContext has the next message start a new context, with the transcript as text.
func (d *decoder) loseContext() {
	d.at.Lost = true
	d.emit(d.at.event())
}

// hold keeps an ask until the task stops, in the place of an earlier one with its id.
func (d *decoder) hold(ask model.Ask) {
	d.release(ask.ID)
	d.asks = append(d.asks, ask)
}

func (d *decoder) release(id string) {
	d.asks = slices.DeleteFunc(d.asks, func(a model.Ask) bool { return a.ID == id })
}

// message takes the message of a status with this state. It has none if it stands alone.
func (d *decoder) message(message *a2a.Message, state a2a.TaskState) {
	again := message.ID == d.messageID
	d.messageID = message.ID
	d.about(message.Metadata)
	if state == a2a.TaskStateWorking || state == a2a.TaskStateSubmitted {
		if d.takeProgress(message, again) {
			d.messages[message.ID] = true
			return
		}
	}
	// The words of a failure or a sign-in are no part of the answer.
	mute := failing(state) || state == a2a.TaskStateAuthRequired || d.repeats(message, state, again)
	piece := false
	for _, part := range message.Parts {
		n, _ := noteIn(part.Metadata)
		switch {
		case n.Type == noteToolInput:
			piece = true
			d.inputPiece(sideContent(part, n))
		case !isText(part):
			if !state.Terminal() || !d.inArtifact(part) {
				d.part(part, nil, "", interrupted(state))
			}
		case !isAnswer(part) && n.ID != "":
			piece = true
			d.thoughtPiece(part, n)
		case n.Type == noteQuestion, isAnswer(part) && mute:
		case !isAnswer(part) && !isDraft(part) && d.wasDrafted(part.Text(), true):
		default:
			d.statusPart(part, state)
		}
	}
	if !piece { // pieces say where they belong, and a snapshot has more of them under the same id
		d.messages[message.ID] = true
	}
}

func (d *decoder) inputPiece(n note) {
	if have := d.inputs[n.ID] - n.Offset; have >= 0 && have < len(n.Text) {
		d.inputs[n.ID] = n.Offset + len(n.Text)
		d.emit(model.ToolInputDelta{ID: n.ID, Text: n.Text[have:]})
	}
}

// part takes any part but text. In an artifact, place is an id for where it stands.
func (d *decoder) part(part *a2a.Part, artifact *a2a.Artifact, place string, paused bool) {
	if isDraft(part) {
		return // the whole follows
	}
	if f, partType := functionIn(part); partType != "" && (d.bridged || d.setting != codec.NoDialect) {
		d.function(part, f, partType, paused)
		return
	}
	if n, _ := noteIn(part.Metadata); n.Type != "" {
		if event := sideContent(part, n).event(); event != nil {
			d.event(event)
			return
		}
	}
	if artifact == nil && !d.bridged && d.setting != codec.NoDialect && d.gemini(jsonx.Parse(dataOf(part))) {
		return
	}
	switch content := contentOf(part, artifact).(type) {
	case model.Data:
		if !d.bridged {
			content.ID = cmp.Or(content.ID, place)
		}
		d.event(content)
	case model.ChatEvent:
		d.event(content)
	default:
		d.emit(codec.Lost("an A2A part of an unknown kind"))
	}
}

// event emits content other than text. Text that follows it is a new part, unless
// the agent is one that says where its texts end.
func (d *decoder) event(event model.ChatEvent) {
	if !d.bridged {
		d.closeTexts()
	}
	if result, ok := event.(model.ToolResult); ok {
		d.approved = slices.DeleteFunc(d.approved, func(id string) bool { return id == result.ID })
	}
	if !d.recalls(event) {
		d.emit(event)
	}
}
