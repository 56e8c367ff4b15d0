package bridge

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agentbridge/internal/store"
	"agentbridge/internal/wire/delta"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

// Files and JSON of these sizes are stored as blobs, which a thread holds once by their
// content. JSON is cut so that a value which has changed a little shares most of its blobs.
const (
	largeFile = 4 << 10
	largeJSON = 16 << 10
)

// An envelope comes before the events of a record that has large values. In such a record
// JSON is written as [VALUE] or as the index of a large value, a file is a storedFile, and
// the pair of an event with a large whole has a storedWhole as its third member.
type envelope struct{ Values []largeValue }

type largeValue struct {
	// Size is its length as it is used, and Keys are those of its blobs, joined.
	Size int
	Keys string
	// Decoded says that the blobs hold the bytes of which it is the Base64.
	Decoded bool
	// Use lets a reader pass over what it has no need for.
	Use use
}

type use string

const (
	ofFile     use = "file"
	ofState    use = "state"
	ofProgress use = "progress"
	// ofCopy is followed by the protocol and the name of a redundant [model.Raw].
	ofCopy use = "copy "
)

type storedFile struct {
	File  fileFields
	Value *int // in place of Base64
}

type fileFields model.File

// A storedWhole is a large value, or else the difference from the last storedWhole of its subject in the turn.
type storedWhole struct {
	Value      *int
	Difference []byte
}

// bases are the last large wholes that a turn has stored.
type bases map[subject]model.JSON

// A recordWriter makes one record.
type recordWriter struct {
	events []model.ChatEvent
	bases  *bases
	// These are for a record with large values.
	enveloped bool
	envelope  envelope
	use       use // of the event that is being written
	blobs     []store.Blob
	keys      map[string]bool
	// differences is how many bytes were new in wholes.
	differences int
}

var errLarge = errors.New("the record has a large value")

// plainForm is the stored form, until it meets a large value.
var plainForm = formWith(json.JoinMarshalers(
	json.MarshalToFunc(func(e *jsontext.Encoder, value *model.JSON) error {
		if len(*value) >= largeJSON {
			return errLarge
		}
		return encodeJSON(e, value)
	}),
	json.MarshalToFunc(func(_ *jsontext.Encoder, file *model.File) error {
		if len(file.Base64) >= largeFile {
			return errLarge
		}
		return errors.ErrUnsupported
	}),
), nil)

// addRecord adds a stretch of a turn's log to a change, and returns how many bytes were new in its wholes.
func addRecord(change *store.Change, turn int, events []model.ChatEvent, before *bases) (differences int) {
	w := &recordWriter{events: thin(events), bases: before}
	data, err := json.Marshal(w, plainForm)
	if errors.Is(err, errLarge) {
		w.enveloped, w.keys = true, map[string]bool{}
		data, err = json.Marshal(w, formWith(json.JoinMarshalers(json.MarshalToFunc(w.encodeJSON), json.MarshalToFunc(w.encodeFile)), nil))
		change.Records, change.Blobs = append(change.Records, store.Record{Turn: turn, Data: encode(&w.envelope)}), append(change.Blobs, w.blobs...)
	}
	if err != nil {
		panic(err) // every stored type has a JSON form
	}
	change.Records = append(change.Records, store.Record{Turn: turn, Data: data})
	return w.differences
}

// MarshalJSONTo merges deltas that follow each other.
func (w *recordWriter) MarshalJSONTo(e *jsontext.Encoder) error {
	err := e.WriteToken(jsontext.BeginArray)
	for events := w.events; len(events) > 0 && err == nil; {
		event, n := mergeDeltas(events)
		err, events = w.encodeEvent(e, event), events[n:]
	}
	return errors.Join(err, e.WriteToken(jsontext.EndArray))
}

func (w *recordWriter) encodeEvent(e *jsontext.Encoder, event model.ChatEvent) error {
	w.use = useOf(event)
	of, whole, _ := wholeOf(event)
	switch {
	case len(whole) < largeWhole || !isValid(whole):
		return encodePair(e, event)
	case !w.enveloped:
		return errLarge
	}
	if *w.bases == nil {
		*w.bases = bases{}
	}
	var stored storedWhole
	if base := (*w.bases)[of]; base != nil {
		stored.Difference = delta.Between(base, whole)
		w.differences += len(stored.Difference)
	}
	if stored.Difference == nil || len(stored.Difference) > len(whole)/2 {
		stored = storedWhole{Value: w.addBytes(whole, w.use)}
	}
	(*w.bases)[of] = whole
	return errors.Join(beginPair(e, withWhole(event, nil)), json.MarshalEncode(e, &stored), e.WriteToken(jsontext.EndArray))
}

func useOf(event model.ChatEvent) use {
	switch e := event.(type) {
	case model.StateSnapshot, model.StateDelta:
		return ofState
	case model.ToolProgress:
		return ofProgress
	case model.Raw:
		if e.Redundant {
			return ofCopy + use(e.Protocol+" "+e.Name)
		}
	}
	return ""
}

func isValid(value model.JSON) bool {
	return jsontext.Value(value).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

func (w *recordWriter) encodeJSON(e *jsontext.Encoder, value *model.JSON) error {
	if len(*value) < largeJSON || !isValid(*value) {
		return errors.Join(e.WriteToken(jsontext.BeginArray), encodeJSON(e, value), e.WriteToken(jsontext.EndArray))
	}
	use := w.use
	if e.StackPointer().LastToken() == "State" { // of a RunStart
		use = ofState
	}
	return json.MarshalEncode(e, w.addBytes(*value, use))
}

func (w *recordWriter) encodeFile(e *jsontext.Encoder, file *model.File) error {
	stored := storedFile{File: fileFields(*file)}
	switch {
	case len(file.Base64) < largeFile:
	case standin.IsPlain(file.Base64):
		stored.Value, stored.File.Base64 = w.addBase64(file.Base64), ""
	default:
		stored.Value, stored.File.Base64 = w.addBytes([]byte(file.Base64), ofFile), ""
	}
	return json.MarshalEncode(e, &stored)
}

func (w *recordWriter) addBytes(value []byte, use use) *int {
	var keys []byte
	for chunk := range delta.Chunks(value) {
		keys = w.addBlob(keys, 'j', sha256.Sum256(chunk), func() []byte { return chunk })
	}
	return w.addValue(largeValue{Size: len(value), Keys: string(keys), Use: use})
}

func (w *recordWriter) addBase64(text string) *int {
	var keys []byte
	for piece := range slices.Chunk(standin.Bytes(text), base64.StdEncoding.EncodedLen(store.LargestBlob)) {
		keys = w.addBlob(keys, 'f', sha256.Sum256(piece), func() []byte {
			data, _ := base64.StdEncoding.AppendDecode(nil, piece) // it is plain
			return data
		})
	}
	return w.addValue(largeValue{Size: len(text), Keys: string(keys), Decoded: true, Use: ofFile})
}

func (w *recordWriter) addValue(value largeValue) *int {
	w.envelope.Values = append(w.envelope.Values, value)
	return new(len(w.envelope.Values) - 1)
}

// A blob's key is a letter for its sort, and 144 bits of its hash.
const keyLength = 1 + 24

func (w *recordWriter) addBlob(keys []byte, sort byte, sum [sha256.Size]byte, data func() []byte) []byte {
	key := string(sort) + base64.RawURLEncoding.EncodeToString(sum[:18])
	if !w.keys[key] {
		w.keys[key], w.blobs = true, append(w.blobs, store.Blob{Key: key, Data: data})
	}
	return append(keys, key...)
}

// mergeDeltas returns one event that stands for the first n.
func mergeDeltas(events []model.ChatEvent) (merged model.ChatEvent, n int) {
	var text strings.Builder
	switch first := events[0].(type) {
	case model.TextDelta:
		for _, event := range events {
			next, ok := event.(model.TextDelta)
			if !ok || next.ID != first.ID || n > 0 && next.Extra != nil {
				break
			}
			text.WriteString(next.Text)
			n++
		}
		first.Text = text.String()
		return first, n
	case model.ToolInputDelta:
		for _, event := range events {
			next, ok := event.(model.ToolInputDelta)
			if !ok || next.ID != first.ID {
				break
			}
			text.WriteString(next.Text)
			n++
		}
		first.Text = text.String()
		return first, n
	default:
		return first, 1
	}
}
