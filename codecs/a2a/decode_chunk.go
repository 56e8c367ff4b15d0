package a2a

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/wire/jsonx"
)

// A chunkReader reads the event that carries each token, an artifact's update with one text and
// nothing else, in one pass and without reflection. It gives what [readResponse] and [readEvent] would.
type chunkReader struct {
	envelope, result, update, artifact, part jsonx.Object
	// These repeat from one chunk to the next.
	kind, task, context, id, name string

	event *a2a.TaskArtifactUpdateEvent
	// stencil is that of event's response.
	stencil jsonx.Stencil
}

func newChunkReader() *chunkReader {
	r := &chunkReader{event: &a2a.TaskArtifactUpdateEvent{Artifact: &a2a.Artifact{Parts: a2a.ContentParts{{}}}}}
	r.envelope.Nest("result", &r.result)
	r.envelope.Nest("artifactUpdate", &r.update) // HTTP+JSON has no envelope
	r.result.Nest("artifactUpdate", &r.update)
	r.result.Nest("artifact", &r.artifact) // 0.3 does not wrap the update
	r.update.Nest("artifact", &r.artifact)
	return r
}

// largestChunk spares a large artifact the attempt.
const largestChunk = 4 << 10

// read returns an event that is valid until the next call, or nil for any other response.
func (r *chunkReader) read(response []byte) *a2a.TaskArtifactUpdateEvent {
	quoted := r.stencil.Match(response)
	if quoted == nil {
		r.stencil.Clear()
		if quoted = r.parse(response); quoted == nil {
			return nil
		}
		r.stencil.Cut(response, quoted)
	}
	text, _ := jsonx.Unquote(quoted)
	if strings.ContainsRune(text, utf8.RuneError) { // that may be half of a character
		return nil
	}
	*r.event.Artifact.Parts[0] = a2a.Part{Content: a2a.Text(text)}
	return r.event
}

// parse fills in the event but for its text, and returns that as it is written, or nil for any other response.
func (r *chunkReader) parse(response []byte) (quoted []byte) {
	if len(response) > largestChunk || r.envelope.Parse(response) != nil {
		return nil
	}
	update := r.findUpdate()
	if update == nil {
		return nil
	}
	parts := r.artifact.Peek("parts")
	if !bytes.HasPrefix(parts, []byte("[")) || r.part.Parse(parts[1:len(parts)-1]) != nil {
		return nil
	}
	if quoted = r.part.Peek("text"); !bytes.HasPrefix(quoted, []byte(`"`)) {
		return nil
	}
	event, artifact := r.event, r.event.Artifact
	event.TaskID, event.ContextID = a2a.TaskID(takeString(update, "taskId", &r.task)), takeString(update, "contextId", &r.context)
	event.Append, event.LastChunk = takeFlag(update, "append"), takeFlag(update, "lastChunk")
	artifact.ID, artifact.Name = a2a.ArtifactID(takeString(&r.artifact, "artifactId", &r.id)), takeString(&r.artifact, "name", &r.name)
	update.Skip("artifact")
	r.artifact.Skip("parts")
	r.part.Skip("kind", "text")
	if !update.AllUsed() || !r.artifact.AllUsed() || !r.part.AllUsed() {
		return nil
	}
	return quoted
}

// findUpdate returns the members of an artifact's update in either version and either binding, or nil.
func (r *chunkReader) findUpdate() *jsonx.Object {
	switch bare := r.envelope.Peek("artifactUpdate") != nil; {
	case bare && r.envelope.Len() == 1:
		return &r.update
	case bare || r.envelope.Peek("error") != nil:
		return nil
	case r.result.Len() == 1 && r.update.Len() > 0:
		return &r.update
	case r.result.Intern("kind", &r.kind) == "artifact-update":
		return &r.result
	default:
		return nil
	}
}

// takeString and takeFlag leave a member of the wrong type unread.

func takeString(o *jsonx.Object, name string, last *string) string {
	if value := o.Peek(name); value == nil || value[0] != '"' {
		return ""
	}
	return o.Intern(name, last)
}

func takeFlag(o *jsonx.Object, name string) bool {
	value := o.Peek(name)
	return (string(value) == "true" || string(value) == "false") && o.Bool(name)
}
