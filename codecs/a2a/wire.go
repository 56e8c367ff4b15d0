package a2a

import (
	"cmp"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A method has a name in 1.0 and another in 0.3.
type method struct{ current, legacy string }

var (
	methodSend      = method{"SendMessage", "message/send"}
	methodStream    = method{"SendStreamingMessage", "message/stream"}
	methodGet       = method{"GetTask", "tasks/get"}
	methodCancel    = method{"CancelTask", "tasks/cancel"}
	methodSubscribe = method{"SubscribeToTask", "tasks/resubscribe"}
)

// legacyExtensionsHeader is 0.3's name for A2A-Extensions.
const legacyExtensionsHeader = "X-A2A-Extensions"

// The error codes that the bridge reads or writes itself.
const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603
	codeNoTask         = -32001
	codeNotCancelable  = -32002
	codeNoPush         = -32003
	codeUnsupported    = -32004
	codeVersion        = -32009
)

// unmarshal reads the JSON of either version into the SDK's types. The SDK's own
// methods round large integers, and refuse a whole event for one unknown part or
// a timestamp without a zone. Here every free-form value stays a [model.JSON],
// and a part of unknown kind is one with no Content.
func unmarshal(data []byte, v any) error {
	return jsonx.Unmarshal(data, v, readers)
}

var readers = json.WithUnmarshalers(json.JoinUnmarshalers(
	readAs(func(value model.JSON) any { return value }),
	readAs(func(parts []wirePart) a2a.ContentParts {
		read := make(a2a.ContentParts, len(parts))
		for i := range parts {
			read[i] = parts[i].part()
		}
		return read
	}),
	readAs(func(name string) a2a.TaskState { return a2a.TaskStateFromString(enumName("TASK_STATE_", name)) }),
	readAs(func(name string) a2a.MessageRole { return a2a.MessageRole(enumName("ROLE_", name)) }),
	readAs(func(model.JSON) time.Time { return time.Time{} }), // nothing depends on an agent's clock
))

func readAs[Wire, T any](convert func(Wire) T) *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(d *jsontext.Decoder, v *T) error {
		var wire Wire
		err := json.UnmarshalDecode(d, &wire)
		*v = convert(wire)
		return err
	})
}

// enumName spells a value of either version as 1.0 does. Drafts of 1.0 wrote "cancelled".
func enumName(prefix, name string) string {
	name = strings.Replace(strings.ToUpper(strings.ReplaceAll(name, "-", "_")), "CANCELLED", "CANCELED", 1)
	return prefix + strings.TrimPrefix(name, prefix)
}

// wirePart has the members of a part in both versions.
type wirePart struct {
	Text      model.JSON     `json:"text"`
	Raw       *string        `json:"raw"`
	URL       string         `json:"url"`
	Data      model.JSON     `json:"data"`
	Filename  string         `json:"filename"`
	MediaType string         `json:"mediaType"`
	Metadata  map[string]any `json:"metadata"`
	File      struct {
		Bytes    *string `json:"bytes"`
		URI      string  `json:"uri"`
		Name     string  `json:"name"`
		MimeType string  `json:"mimeType"`
	} `json:"file"`
}

const (
	// wrappedKey is how the SDKs mark data that they put into {"value": …} for 0.3.
	wrappedKey = "data_part_compat"
	// quotedKey holds, in memory only, a text as it was written if it begins or
	// ends in the middle of a surrogate pair; see [jsonx.Deltas].
	quotedKey = "\x00quoted"
)

var (
	beginsInPair = regexp.MustCompile(`^"\\u[dD][c-fC-F]`)
	endsInPair   = regexp.MustCompile(`^\\u[dD][89abAB].."$`)
)

func (w *wirePart) part() *a2a.Part {
	part := &a2a.Part{Filename: cmp.Or(w.Filename, w.File.Name), MediaType: cmp.Or(w.MediaType, w.File.MimeType), Metadata: w.Metadata}
	text, quoted := jsonx.Unquote(w.Text)
	switch encoded, address := cmp.Or(w.Raw, w.File.Bytes), cmp.Or(w.URL, w.File.URI); {
	case quoted:
		part.Content = a2a.Text(text)
		if strings.Contains(text, "\uFFFD") && (beginsInPair.Match(w.Text) || endsInPair.Match(w.Text[max(0, len(w.Text)-len(`\ud83d"`)):])) {
			part.SetMeta(quotedKey, w.Text)
		}
	case encoded != nil:
		if raw, err := decodeBase64(*encoded); err == nil {
			part.Content = a2a.Raw(raw)
		}
	case address != "":
		part.Content = a2a.URL(address)
	case flag(w.Metadata, wrappedKey):
		delete(w.Metadata, wrappedKey)
		part.Content = a2a.Data{Value: orNull(jsonx.Parse(w.Data).Raw("value"))}
	case w.Data != nil:
		part.Content = a2a.Data{Value: w.Data}
	}
	return part
}

// decodeBase64 takes either alphabet, padded or not, as ProtoJSON does.
func decodeBase64(text string) ([]byte, error) {
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	return encoding.DecodeString(strings.TrimRight(text, "=\r\n"))
}

// errUnknownEvent is for a result that a later version of A2A may define.
var errUnknownEvent = errors.New("not a task, a message or an update")

// readEvent reads the result of any method that returns tasks, messages or updates.
func readEvent(result []byte) (a2a.Event, error) {
	var o jsonx.Object
	if err := o.Parse(result); err != nil {
		return nil, err
	}
	is := func(member, kind string) bool {
		if wrapped := o.Peek(member); jsonx.IsObject(wrapped) {
			result = wrapped
			return true
		}
		return o.String("kind") == kind
	}
	var event a2a.Event
	switch {
	case is("artifactUpdate", "artifact-update"):
		event = new(a2a.TaskArtifactUpdateEvent)
	case is("statusUpdate", "status-update"):
		event = new(a2a.TaskStatusUpdateEvent)
	case is("task", "task"), o.Peek("id") != nil && o.Peek("status") != nil: // GetTask's is bare
		event = new(a2a.Task)
	case is("message", "message"):
		event = new(a2a.Message)
	default:
		return nil, errUnknownEvent
	}
	return event, unmarshal(result, event)
}

// legacyEvent converts an event to 0.3. It changes the event's parts.
func legacyEvent(event a2a.Event) any {
	openData(event)
	converted, _ := a2av0.FromV1Event(event) // it knows all four kinds
	return converted
}

// openData turns each data part that holds an object into a map, since the SDK's
// conversion to 0.3 wraps any other Go value as if it were no object.
func openData(event a2a.Event) {
	open := func(parts *a2a.ContentParts) {
		*parts = oneByOne(*parts)
		for _, part := range *parts {
			if data := dataOf(part); jsonx.IsObject(data) {
				part.Content = a2a.Data{Value: members(data)}
			}
		}
	}
	switch e := event.(type) {
	case *a2a.Message:
		if e != nil {
			open(&e.Parts)
		}
	case *a2a.TaskArtifactUpdateEvent:
		open(&e.Artifact.Parts)
	case *a2a.TaskStatusUpdateEvent:
		openData(e.Status.Message)
	case *a2a.Task:
		openData(e.Status.Message)
		for _, message := range e.History {
			open(&message.Parts)
		}
		for _, artifact := range e.Artifacts {
			open(&artifact.Parts)
		}
	}
}

// members splits an object, and is nil for any other value.
func members(object model.JSON) (m map[string]any) {
	if jsonx.IsObject(object) {
		_ = unmarshal(object, &m) // any valid object fits
	}
	return m
}

// member returns a value that [unmarshal] read, or nil.
func member(metadata map[string]any, key string) model.JSON {
	value, _ := metadata[key].(model.JSON)
	return value
}

func flag(metadata map[string]any, key string) bool {
	return string(member(metadata, key)) == "true"
}

func dataOf(part *a2a.Part) model.JSON {
	value, _ := part.Data().(model.JSON)
	return value
}

func orNull(value model.JSON) model.JSON {
	if value == nil {
		return model.JSON("null")
	}
	return value
}
