package a2a

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// texts is the decoder's record of what the agent has said. Agents say the same
// thing in chunks, in artifacts, in the final status and in every snapshot.
type texts struct {
	byKey    map[textKey]*text
	answers  []*text // in order, without reasoning
	thoughts []*text
	open     []*text
	spoken   [2]*text // the answer and the reasoning that status messages add to
	halves   jsonx.Deltas
}

type textKey struct {
	id        string
	reasoning bool
}

type text struct {
	textKey
	start model.TextStart
	whole strings.Builder
	// replay counts the bytes at the end of whole that the agent is about to send again.
	replay int
	chunks int
	// inStatus says that no artifact holds the text, and done that its artifact is complete.
	inStatus, done bool
	// draft says that the agent has marked its chunks as such.
	draft bool
}

// incoming follows one artifact.
type incoming struct {
	texts [2]*text // the answer and the reasoning
	// earlier is what the task's earlier runs had of each.
	earlier [2]prefix
	parts   []uint64 // the digest of each part that is not text
}

// statusPrefix begins the id of a text that came in status messages.
const statusPrefix = "status-"

func isAnswer(part *a2a.Part) bool {
	return isText(part) && !flag(part.Metadata, adkThought)
}

func answerText(parts a2a.ContentParts) string {
	var b strings.Builder
	for _, part := range parts {
		if isAnswer(part) {
			b.WriteString(part.Text())
		}
	}
	return b.String()
}

// lane indexes the pairs that hold an answer and its reasoning.
func lane(reasoning bool) int {
	if reasoning {
		return 1
	}
	return 0
}

func (t *texts) text(id string, reasoning bool) *text {
	key := textKey{id, reasoning}
	if known := t.byKey[key]; known != nil {
		return known
	}
	if t.byKey == nil {
		t.byKey = map[textKey]*text{}
	}
	added := &text{textKey: key, start: model.TextStart{ID: id, Reasoning: reasoning}, inStatus: strings.HasPrefix(id, statusPrefix)}
	t.byKey[key] = added
	if reasoning {
		t.thoughts = append(t.thoughts, added)
	} else {
		t.answers = append(t.answers, added)
	}
	return added
}

// spoke reports whether the latest text of the answer came in status messages.
func (t *texts) spoke() bool {
	return len(t.answers) > 0 && t.answers[len(t.answers)-1].inStatus
}

// chunk returns a part's text as the next piece of the text with this id.
func (t *texts) chunk(part *a2a.Part, id string) string {
	if quoted := member(part.Metadata, quotedKey); quoted != nil {
		return t.halves.Unquote(quoted, id)
	}
	return part.Text()
}

func (d *decoder) write(t *text, chunk string, extra *model.Extra) {
	if t.replay > 0 {
		overlap := min(t.replay, len(chunk))
		if strings.HasPrefix(t.whole.String()[t.whole.Len()-t.replay:], chunk[:overlap]) {
			t.replay, chunk = t.replay-overlap, chunk[overlap:]
		} else {
			t.replay = 0
		}
	}
	if chunk == "" {
		return
	}
	if !slices.Contains(d.open, t) {
		d.open = append(d.open, t)
		d.emit(t.start)
	}
	t.whole.WriteString(chunk)
	t.chunks++
	d.emit(model.TextDelta{ID: t.id, Text: chunk, Reasoning: t.reasoning, Extra: extra})
}

// replace takes the whole of a text.
func (d *decoder) replace(t *text, whole string, extra *model.Extra) {
	t.replay = 0
	switch rest, extends := strings.CutPrefix(whole, t.whole.String()); {
	case extends:
		d.write(t, rest, extra)
	case d.resumed && whole != "" && strings.HasPrefix(t.whole.String(), whole):
		t.replay = t.whole.Len() - len(whole) // a subscription that starts over
	default:
		t.whole.Reset()
		t.whole.WriteString(whole)
		if !slices.Contains(d.open, t) {
			d.open = append(d.open, t)
		}
		d.emit(model.TextReplace{ID: t.id, Text: whole, Reasoning: t.reasoning})
	}
}

func (d *decoder) closeText(t *text, extra *model.Extra) {
	if i := slices.Index(d.open, t); i >= 0 {
		d.open = slices.Delete(d.open, i, i+1)
		d.emit(model.TextEnd{ID: t.id, Reasoning: t.reasoning, Extra: extra})
	}
}

func (d *decoder) closeTexts() {
	for len(d.open) > 0 {
		d.closeText(d.open[0], nil)
	}
	d.spoken = [2]*text{}
}

// statusText returns the text that a status message adds to.
func (d *decoder) statusText(reasoning bool) *text {
	if d.spoken[lane(reasoning)] == nil {
		d.closeText(d.spoken[lane(!reasoning)], nil)
		d.spoken = [2]*text{}
		d.spoken[lane(reasoning)] = d.text(statusPrefix+d.messageID, reasoning)
	}
	return d.spoken[lane(reasoning)]
}

func (d *decoder) statusPart(part *a2a.Part, state a2a.TaskState) {
	question := state == a2a.TaskStateInputRequired && isAnswer(part)
	if spoken := d.spoken[0]; state != a2a.TaskStateWorking && state != a2a.TaskStateUnspecified && (spoken == nil || spoken.id != statusPrefix+d.messageID) {
		d.closeTexts() // a closing message is no next chunk
	}
	if spoken := d.spoken[0]; spoken != nil && isAnswer(part) && !isDraft(part) && spoken.id != statusPrefix+d.messageID && areApart(spoken.whole.String(), part.Text()) {
		d.closeTexts()
	}
	t := d.statusText(!isAnswer(part))
	if question {
		t.start.Extra = kept{Question: true}.extra()
	}
	d.write(t, d.chunk(part, t.id), keptOf(part, nil).extra())
	if isDraft(part) {
		t.draft = true
		t.chunks++ // so that even one chunk is known again as the whole
	}
}

// repeats reports whether a message's text has been said, after emitting what it adds.
// again says that the message has the id of the one before.
func (d *decoder) repeats(message *a2a.Message, state a2a.TaskState, again bool) bool {
	if d.bridged || len(d.answers) == 0 {
		return false
	}
	said, last := answerText(message.Parts), d.answers[len(d.answers)-1]
	sofar := last.whole.String()
	closing := state.Terminal() || interrupted(state) || state == a2a.TaskStateUnspecified && !last.inStatus
	if closing && d.concludes(said) {
		return true
	}
	if strings.TrimSpace(sofar) == "" || !strings.HasPrefix(said, sofar) {
		return false
	}
	// While the task works, only clear signs tell the whole text from a chunk that happens to look like it.
	if grows := len(said) > len(sofar); closing || last == d.spoken[0] && (grows && again || !grows && last.chunks > 1) {
		d.replace(last, said, nil)
		return true
	}
	return false
}

// concludes reports whether said is the answer's last texts over again, spacing aside.
func (d *decoder) concludes(said string) bool {
	return endsWith(d.answers, said, func(t *text) bool { return t.inStatus && t.chunks > 1 })
}

// wasShown reports whether a whole text repeats the end of what came in statuses or as drafts.
func (d *decoder) wasShown(whole string, reasoning bool) bool {
	texts := [2][]*text{d.answers, d.thoughts}[lane(reasoning)]
	from := len(texts)
	for from > 0 && (texts[from-1].inStatus || texts[from-1].draft) {
		from--
	}
	return !d.bridged && bare(whole) != "" && endsWith(texts[from:], whole, func(t *text) bool { return t.chunks > 1 })
}

// wasDrafted is wasShown for a text that may as well be the next chunk, unless drafts came before it.
func (d *decoder) wasDrafted(whole string, reasoning bool) bool {
	texts := [2][]*text{d.answers, d.thoughts}[lane(reasoning)]
	return len(texts) > 0 && texts[len(texts)-1].draft && d.wasShown(whole, reasoning)
}

func bare(text string) string { return strings.Join(strings.Fields(text), "") }

// endsWith reports whether said is the last of the texts over again, spacing aside. It may
// begin within a text that joins several of the agent's messages.
func endsWith(texts []*text, said string, joins func(*text) bool) bool {
	said = bare(said)
	for _, t := range slices.Backward(texts) {
		whole := bare(t.whole.String())
		if joins(t) && strings.HasSuffix(whole, said) {
			return true
		}
		rest, ok := strings.CutSuffix(said, whole)
		if !ok || rest == "" {
			return ok
		}
		said = rest
	}
	return said == ""
}

// thoughtPiece takes reasoning that says where it belongs.
func (d *decoder) thoughtPiece(part *a2a.Part, n note) {
	t := d.text(n.ID, true)
	switch {
	case n.Offset <= 0:
		t.start.Subagent, t.start.Extra = n.Subagent, n.Native.extra()
		d.replace(t, part.Text(), nil)
	case n.Offset <= t.whole.Len():
		t.replay = t.whole.Len() - n.Offset
		d.write(t, part.Text(), n.Native.extra())
	}
	if n.Last {
		d.closeText(t, n.Native.extra())
	}
}

// artifactUpdate takes an artifact from the stream. A draft is a next chunk, whatever its
// flags say, unless it holds the text so far.
func (d *decoder) artifactUpdate(update *a2a.TaskArtifactUpdateEvent) {
	artifact, appends := update.Artifact, update.Append
	if flag(update.Metadata, adkPartial) || flag(artifact.Metadata, adkPartial) {
		markDrafts(artifact.Parts)
	}
	if in := d.artifacts[artifact.ID]; in != nil && slices.ContainsFunc(artifact.Parts, isDraft) {
		sofar, next := in.texts[0], answerText(artifact.Parts)
		appends = appends || sofar == nil || len(next) <= sofar.whole.Len() || !strings.HasPrefix(next, sofar.whole.String())
	}
	d.artifact(artifact, appends, update.LastChunk)
}

// artifact takes an artifact's next parts if appends is set, and otherwise all of them.
func (d *decoder) artifact(artifact *a2a.Artifact, appends, last bool) {
	in := d.artifacts[artifact.ID]
	if in == nil {
		had := d.at.Artifacts[artifact.ID]
		in = &incoming{earlier: had.Texts, parts: slices.Clone(had.Parts)}
		d.artifacts[artifact.ID] = in
	}
	position := 0
	if appends {
		position = len(in.parts)
	}
	var replaced [2]bool
	var closing *model.Extra
	for _, part := range artifact.Parts {
		if !isText(part) {
			d.artifactPart(in, artifact, part, position)
			position++
			continue
		}
		reasoning := !isAnswer(part)
		extra := keptOf(part, nil).extra()
		if n, _ := noteIn(part.Metadata); n.Native != nil {
			extra, closing = n.Native.extra(), n.Native.extra()
		}
		switch {
		case appends:
			t := d.artifactText(in, artifact, reasoning, "")
			t.draft = isDraft(part)
			d.write(t, d.chunk(part, t.id), extra)
		case !replaced[lane(reasoning)]:
			replaced[lane(reasoning)] = true
			whole := in.sinceEarlier(d.wholeText(artifact, reasoning), reasoning)
			t := d.artifactText(in, artifact, reasoning, whole)
			t.draft = isDraft(part)
			d.replace(t, whole, extra)
		}
	}
	for _, t := range in.texts {
		if t != nil && last {
			t.done = true
			d.closeText(t, closing)
		}
	}
}

// wholeText joins the answer, or the reasoning, in an artifact.
func (d *decoder) wholeText(artifact *a2a.Artifact, reasoning bool) string {
	id := string(artifact.ID)
	d.halves.Unquote([]byte(`""`), id) // the text starts over, so no half is waiting
	var b strings.Builder
	for _, part := range artifact.Parts {
		if isText(part) && isAnswer(part) != reasoning {
			b.WriteString(d.chunk(part, id))
		}
	}
	return b.String()
}

// sinceEarlier cuts off what earlier runs delivered. A text that no longer begins so is all new.
func (in *incoming) sinceEarlier(whole string, reasoning bool) string {
	earlier := &in.earlier[lane(reasoning)]
	if earlier.Len > len(whole) || (prefix{}).extend(whole[:earlier.Len]) != *earlier {
		*earlier, in.texts[lane(reasoning)] = prefix{}, nil
	}
	return whole[earlier.Len:]
}

// artifactText returns the text that an artifact's parts belong to. A new artifact
// whose whole text is what the agent has just streamed becomes that text.
func (d *decoder) artifactText(in *incoming, artifact *a2a.Artifact, reasoning bool, whole string) *text {
	slot := &in.texts[lane(reasoning)]
	if *slot != nil {
		return *slot
	}
	id := cmp.Or(string(artifact.ID), "artifact")
	if earlier := in.earlier[lane(reasoning)]; earlier.Len > 0 {
		id += "-from-" + strconv.Itoa(earlier.Len)
	}
	if !reasoning && !d.bridged && len(d.answers) > 0 && d.byKey[textKey{id, false}] == nil {
		last := d.answers[len(d.answers)-1]
		sofar := last.whole.String()
		if sofar != "" && (last.inStatus && strings.HasPrefix(whole, sofar) || !last.done && last.chunks > 1 && whole == sofar) {
			*slot, last.inStatus, d.spoken = last, false, [2]*text{}
			return last
		}
	}
	shown := d.byKey[textKey{id, reasoning}] == nil && d.wasShown(whole, reasoning)
	for _, spoken := range d.spoken {
		d.closeText(spoken, nil)
	}
	if !reasoning {
		d.closeText(in.texts[1], nil)
	}
	n, _ := noteIn(artifact.Metadata)
	*slot, d.spoken = d.text(id, reasoning), [2]*text{}
	if shown {
		(*slot).whole.WriteString(whole)
	}
	(*slot).start.Subagent = n.Subagent
	(*slot).start.Extra = cmp.Or(n.Native.extra(), kept{Artifact: keptOf(&a2a.Part{}, artifact).Artifact}.extra())
	return *slot
}

// artifactPart takes a part that is not text, unless it already stands at this position.
func (d *decoder) artifactPart(in *incoming, artifact *a2a.Artifact, part *a2a.Part, position int) {
	sum := digest(part)
	switch {
	case position == len(in.parts):
		in.parts = append(in.parts, sum)
	case in.parts[position] == sum:
		return
	default:
		in.parts[position] = sum
		if dataOf(part) == nil {
			d.emit(model.Report{Kind: model.Loss, Code: model.NotReplaced, Detail: "a file of artifact " + string(artifact.ID)})
		}
	}
	d.part(part, artifact, string(artifact.ID)+"-"+strconv.Itoa(position), false)
}

// inArtifact reports whether an artifact has delivered the same content.
func (d *decoder) inArtifact(part *a2a.Part) bool {
	sum := digest(part)
	for _, in := range d.artifacts {
		if slices.Contains(in.parts, sum) {
			return true
		}
	}
	return false
}
