package a2a

import (
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/model"
)

// A dialect is the habits of one framework. What it does in the usual way is left out.
type dialect struct {
	name string
	// recognises tells the framework by the metadata of an event, an artifact or a part, and by a part's data.
	recognises func(metadata map[string]any, data model.JSON) bool
	// cardPath returns where the card of the agent at a path is, or nothing.
	cardPath func(path string) string
	// rename gives metadata the keys that the decoder reads.
	rename func(metadata map[string]any)
	// ask takes the parts that make up a question out of the message of a task that waits.
	ask func(d *decoder, message *a2a.Message)
	// answer writes the answers to one pause.
	answer func(answers []model.Answer) []*a2a.Part
	// unreported deals with an approved call that has no result when the run ends.
	unreported func(d *decoder, id string, end model.End)
	// outlastsCancel says that a question stays open in the context when its task is cancelled.
	outlastsCancel bool
}

// dialects are in the order in which they are tried. kagent's events can have ADK's keys too.
var dialects = []*dialect{&geminiDialect, &mastraDialect, &kagentDialect, &adkDialect}

// plainDialect is that of an agent which is known only by its protocol.
var plainDialect dialect

func dialectNamed(name string) *dialect {
	if i := slices.IndexFunc(dialects, func(d *dialect) bool { return d.name == name }); i >= 0 {
		return dialects[i]
	}
	return &plainDialect
}

func (a *agent) allows(d *dialect) bool { return a.dialect == "" || a.dialect == d.name }

func (d *decoder) dialect() *dialect { return dialectNamed(d.at.Dialect) }

// recognise learns the dialect from an event, and puts the event into the usual form.
func (d *decoder) recognise(event a2a.Event) {
	if d.at.Dialect == "" && d.setting == "" && !d.bridged {
		eachContent(event, func(metadata map[string]any, data model.JSON) {
			for _, known := range dialects {
				if d.at.Dialect == "" && known.recognises(metadata, data) {
					d.at.Dialect = known.name
				}
			}
		})
		if d.at.Dialect != "" && d.accepted {
			d.emit(d.at.event())
		}
	}
	if rename := d.dialect().rename; rename != nil {
		eachContent(event, func(metadata map[string]any, _ model.JSON) { rename(metadata) })
	}
}

// eachContent visits the metadata of an event and of all that it holds, with the data of each part.
func eachContent(event a2a.Event, visit func(metadata map[string]any, data model.JSON)) {
	content := func(metadata map[string]any, parts a2a.ContentParts) {
		if metadata != nil {
			visit(metadata, nil)
		}
		for _, part := range parts {
			if data := dataOf(part); part.Metadata != nil || data != nil {
				visit(part.Metadata, data)
			}
		}
	}
	var (
		messages  []*a2a.Message
		artifacts []*a2a.Artifact
	)
	content(event.Meta(), nil)
	switch e := event.(type) {
	case *a2a.Message:
		content(nil, e.Parts)
	case *a2a.TaskArtifactUpdateEvent:
		artifacts = []*a2a.Artifact{e.Artifact}
	case *a2a.TaskStatusUpdateEvent:
		messages = []*a2a.Message{e.Status.Message}
	case *a2a.Task:
		messages, artifacts = append(slices.Clip(e.History), e.Status.Message), e.Artifacts
	}
	for _, message := range messages {
		if message != nil && message.Role != a2a.MessageRoleUser {
			content(message.Metadata, message.Parts)
		}
	}
	for _, artifact := range artifacts {
		if artifact != nil {
			content(artifact.Metadata, artifact.Parts)
		}
	}
}
