package capture

import (
	"errors"
	"strings"
)

// AgentsReply returns the agent's frames as a stream, such as `agentbridge record` writes.
func (r Run) AgentsReply() (string, error) { return r.stream(fromAgent) }

// ClientsReply returns the client's frames as a stream.
func (r Run) ClientsReply() (string, error) { return r.stream(toClient) }

func (r Run) stream(kind string) (string, error) {
	var stream strings.Builder
	whole := r.Dropped == 0
	for _, frame := range r.Frames {
		if frame.Kind != kind {
			continue
		}
		whole = whole && frame.Cut == 0
		switch {
		case frame.body: // one of perhaps several, as from a task that is polled
			stream.WriteString("data: " + strings.ReplaceAll(frame.Data, "\n", "\ndata: ") + "\n\n")
		case isEvent(frame.Data):
			stream.WriteString(frame.Data + "\n\n")
		default:
			stream.WriteString(frame.Data + "\n")
		}
	}
	switch {
	case !whole:
		return "", errors.New("the run was too large to be kept whole; `agentbridge record` writes a reply of any size")
	case stream.Len() == 0:
		return "", errors.New("the run has no frame of a reply")
	}
	return stream.String(), nil
}

// isEvent reports whether a frame begins as a server-sent event does.
func isEvent(frame string) bool {
	field, _, _ := strings.Cut(frame, ":")
	return field == "data" || field == "event" || field == "id" || field == "retry"
}
