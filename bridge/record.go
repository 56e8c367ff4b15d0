package bridge

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agentbridge/model"
)

// The stored form is JSON under the Go names of the fields, without zero values.
// An event or a part is the pair ["Type", {…}], and a record is a sequence of
// events. The store's schema version covers all of it: a field may be added, but
// renaming or removing one takes a migration.
//
// A record with large values is an envelope and then the events; see record_write.go.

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

var storedForm = formWith(nil, nil)

// formWith returns the stored form, with functions that come before its own.
func formWith(marshalers *json.Marshalers, unmarshalers *json.Unmarshalers) json.Options {
	return json.JoinOptions(
		json.OmitZeroStructFields(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true),
		json.WithMarshalers(json.JoinMarshalers(
			marshalers,
			json.MarshalToFunc(encodeParts),
			json.MarshalToFunc(encodeJSON),
			json.MarshalToFunc(encodeTime),
		)),
		json.WithUnmarshalers(json.JoinUnmarshalers(unmarshalers, json.UnmarshalFromFunc(decodePair[model.Part]))),
	)
}

func encodeParts(e *jsontext.Encoder, parts *[]model.Part) error {
	err := e.WriteToken(jsontext.BeginArray)
	for _, part := range *parts {
		if err == nil {
			err = encodePair(e, part)
		}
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
	if err := beginPair(e, value); err != nil {
		return err
	}
	return e.WriteToken(jsontext.EndArray)
}

func beginPair(e *jsontext.Encoder, value any) error {
	return errors.Join(
		e.WriteToken(jsontext.BeginArray),
		e.WriteToken(jsontext.String(reflect.Indirect(reflect.ValueOf(value)).Type().Name())),
		json.MarshalEncode(e, value),
	)
}

func decodePair[T any](d *jsontext.Decoder, into *T) error {
	if err := decodePairStart(d, into); err != nil {
		return err
	}
	_, err := d.ReadToken()
	return err
}

func decodePairStart[T any](d *jsontext.Decoder, into *T) error {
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
	return nil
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
