package bridge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

// The stored form is JSON under the Go names of the fields, without zero values.
// An event or a part is the pair ["Type", {…}], and a record is a sequence of
// events. The store's schema version covers all of it: a field may be added, but
// renaming or removing one takes a migration.

var storedTypes = func() map[string]reflect.Type {
	types := map[string]reflect.Type{}
	for _, value := range []any{
		model.RunStart{}, model.Accepted{}, model.End{}, model.Answered{},
		model.TextStart{}, model.TextDelta{}, model.TextEnd{}, model.Text{},
		model.ToolStart{}, model.ToolInputDelta{}, model.ToolInput{}, model.ToolProgress{}, model.ToolResult{}, model.ToolUse{},
		model.File{}, model.Source{}, model.Data{}, model.Metadata{}, model.Raw{}, model.Surface{},
		model.StateSnapshot{}, model.StateDelta{}, model.Activity{}, model.ActivityDelta{},
		model.StepStart{}, model.StepEnd{}, model.SubagentStart{}, model.SubagentEnd{},
	} {
		types[reflect.TypeOf(value).Name()] = reflect.TypeOf(value)
	}
	return types
}()

var storedForm = json.JoinOptions(
	json.OmitZeroStructFields(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true),
	json.WithMarshalers(json.JoinMarshalers(
		json.MarshalToFunc(encodeParts),
		json.MarshalToFunc(encodeJSON),
		json.MarshalToFunc(encodeTime),
	)),
	json.WithUnmarshalers(json.UnmarshalFromFunc(decodePair[model.Part])),
)

func encodeParts(e *jsontext.Encoder, parts *[]model.Part) error {
	err := e.WriteToken(jsontext.BeginArray)
	for _, part := range *parts {
		err = errors.Join(err, encodePair(e, part))
	}
	return errors.Join(err, e.WriteToken(jsontext.EndArray))
}

// encodeJSON keeps the log readable even if an agent's value is not valid.
func encodeJSON(e *jsontext.Encoder, value *model.JSON) error {
	if e.WriteValue(jsontext.Value(*value)) == nil {
		return nil
	}
	return e.WriteToken(jsontext.String(string(*value)))
}

func encodeTime(e *jsontext.Encoder, t *time.Time) error {
	return e.WriteToken(jsontext.String(storableTime(*t).Format(time.RFC3339Nano)))
}

// storableTime returns the nearest time that RFC 3339 can write. Go reads zones and years that it cannot.
func storableTime(t time.Time) time.Time {
	if _, err := t.MarshalText(); err == nil {
		return t
	}
	first, last := time.Unix(0, 0).UTC(), time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)
	switch {
	case t.Before(first):
		return first
	case t.After(last):
		return last
	default:
		return t.UTC()
	}
}

func encodePair(e *jsontext.Encoder, value any) error {
	return errors.Join(
		e.WriteToken(jsontext.BeginArray),
		e.WriteToken(jsontext.String(reflect.Indirect(reflect.ValueOf(value)).Type().Name())),
		json.MarshalEncode(e, value),
		e.WriteToken(jsontext.EndArray),
	)
}

func decodePair[T any](d *jsontext.Decoder, into *T) error {
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	var name string
	if err := json.UnmarshalDecode(d, &name); err != nil {
		return err
	}
	t := storedTypes[name]
	if t == nil {
		return fmt.Errorf("unknown type %q", name)
	}
	value := reflect.New(t)
	if err := json.UnmarshalDecode(d, value.Interface()); err != nil {
		return err
	}
	var ok bool
	if *into, ok = value.Elem().Interface().(T); !ok {
		return fmt.Errorf("misplaced type %q", name)
	}
	_, err := d.ReadToken()
	return err
}

func encode(value any) []byte {
	data, err := json.Marshal(value, storedForm)
	if err != nil {
		panic(err) // every stored type has a JSON form
	}
	return data
}

func decode(data []byte, into any) error {
	if err := json.Unmarshal(data, into, storedForm); err != nil {
		return storeFailed(fmt.Errorf("damaged data: %w", err))
	}
	return nil
}

// eventList is a stretch of a log in its stored form.
type eventList struct {
	events []model.ChatEvent
	files  standin.Files
}

// MarshalJSONTo merges deltas that follow each other.
func (l *eventList) MarshalJSONTo(e *jsontext.Encoder) error {
	err := e.WriteToken(jsontext.BeginArray)
	for events := l.events; len(events) > 0 && err == nil; {
		event, n := mergeDeltas(events)
		switch whole := event.(type) {
		case model.File:
			event = l.files.File(whole)
		case model.RunStart:
			whole.Adopted, whole.Input = l.files.Messages(whole.Adopted), l.files.Messages(whole.Input)
			event = whole
		}
		err, events = encodePair(e, event), events[n:]
	}
	return errors.Join(err, e.WriteToken(jsontext.EndArray))
}

// encodeEvents returns the pieces of one record.
func encodeEvents(events []model.ChatEvent) [][]byte {
	list := &eventList{events: events}
	return list.files.Fill(encode(list))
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

func appendEvents(events []model.ChatEvent, record []byte) ([]model.ChatEvent, error) {
	d := jsontext.NewDecoder(bytes.NewBuffer(slices.Clip(record)), storedForm)
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() != ']' {
		var event model.ChatEvent
		if err = decodePair(d, &event); err == nil {
			events = append(events, event)
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, storeFailed(fmt.Errorf("damaged record: %w", err))
	}
	return events, nil
}

// readLog returns the events of a turn that were stored after one epoch and up to
// another, and the epoch of the last.
func (b *Bridge) readLog(ctx context.Context, ref int64, seq int, after, until int64) (events []model.ChatEvent, last int64, err error) {
	records, err := b.store.Records(ctx, ref, seq, seq, after)
	if err != nil {
		return nil, 0, storeFailed(err)
	}
	last = after
	for _, record := range records {
		if record.Epoch > until {
			break
		}
		if events, err = appendEvents(events, record.Data); err != nil {
			return nil, 0, err
		}
		last = record.Epoch
	}
	return events, last, nil
}

// readLogs returns the logs of a thread's first n turns.
func (b *Bridge) readLogs(ctx context.Context, ref int64, n int) ([][]model.ChatEvent, error) {
	if n == 0 {
		return nil, nil
	}
	records, err := b.store.Records(ctx, ref, 0, n-1, 0)
	if err != nil {
		return nil, storeFailed(err)
	}
	logs := make([][]model.ChatEvent, n)
	for _, record := range records {
		if logs[record.Turn], err = appendEvents(logs[record.Turn], record.Data); err != nil {
			return nil, err
		}
	}
	return logs, nil
}
