package a2a

import (
	"bytes"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/wire/jsonx"
)

// A chunkReader reads the event that carries each token, an artifact's update with one
// text and nothing else, without reflection. It gives what [readEvent] would.
type chunkReader struct {
	update, artifact, part jsonx.Object
	// These repeat from one chunk to the next.
	kind, task, context, id, name string
}

// largestChunk spares a large artifact the attempt.
const largestChunk = 4 << 10

// read returns nil for any other result.
func (r *chunkReader) read(result []byte) *a2a.TaskArtifactUpdateEvent {
	if len(result) > largestChunk || !r.parse(result) {
		return nil
	}
	update := &a2a.TaskArtifactUpdateEvent{
		TaskID: a2a.TaskID(takeString(&r.update, "taskId", &r.task)), ContextID: takeString(&r.update, "contextId", &r.context),
		Append: takeFlag(&r.update, "append"), LastChunk: takeFlag(&r.update, "lastChunk"),
		Artifact: &a2a.Artifact{
			ID: a2a.ArtifactID(takeString(&r.artifact, "artifactId", &r.id)), Name: takeString(&r.artifact, "name", &r.name),
			Parts: a2a.ContentParts{(&wirePart{Text: r.part.Raw("text")}).part()},
		},
	}
	r.update.Skip("kind", "artifact")
	r.artifact.Skip("parts")
	r.part.Skip("kind")
	if r.update.Rest() != nil || r.artifact.Rest() != nil || r.part.Rest() != nil {
		return nil
	}
	return update
}

// parse reports whether a result, in either version, is an update whose artifact has one part.
func (r *chunkReader) parse(result []byte) bool {
	if r.update.Parse(result) != nil {
		return false
	}
	if r.update.Intern("kind", &r.kind) != "artifact-update" {
		if wrapped := r.update.Peek("artifactUpdate"); wrapped == nil || r.update.Parse(wrapped) != nil {
			return false
		}
	}
	if r.artifact.Parse(r.update.Peek("artifact")) != nil {
		return false
	}
	parts := r.artifact.Peek("parts")
	return bytes.HasPrefix(parts, []byte("[")) && r.part.Parse(parts[1:len(parts)-1]) == nil
}

// takeString and takeFlag leave a member of the wrong type unread.

func takeString(o *jsonx.Object, name string, last *string) string {
	if !bytes.HasPrefix(o.Peek(name), []byte(`"`)) {
		return ""
	}
	return o.Intern(name, last)
}

func takeFlag(o *jsonx.Object, name string) bool {
	value := string(o.Peek(name))
	return (value == "true" || value == "false") && o.Bool(name)
}
