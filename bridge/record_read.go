package bridge

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agentbridge/internal/wire/delta"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

// A record is a stored stretch of a log, with its envelope read.
type record struct {
	turn      int
	events    []byte
	enveloped bool
	envelope
}

func damaged(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return storeFailed(fmt.Errorf("damaged record: %w", err))
}

func openRecord(turn int, data []byte) (r record, err error) {
	r = record{turn: turn, events: data, enveloped: bytes.HasPrefix(data, []byte("{"))}
	if r.enveloped {
		d := jsontext.NewDecoder(bytes.NewBuffer(slices.Clip(data)), storedForm)
		if err := json.UnmarshalDecode(d, &r.envelope); err != nil {
			return r, damaged(err)
		}
		r.events = data[d.InputOffset():]
	}
	return r, nil
}

func (v largeValue) keys() (keys []string) {
	for rest := v.Keys; len(rest) >= keyLength; rest = rest[keyLength:] {
		keys = append(keys, rest[:keyLength])
	}
	return keys
}

// appendBlob adds a blob's part of the value.
func (v largeValue) appendBlob(value, blob []byte) []byte {
	if v.Decoded {
		return base64.StdEncoding.AppendEncode(value, blob)
	}
	return append(value, blob...)
}

// A logReader turns the records of one turn into its log.
type logReader struct {
	bases     bases
	compactor compactor
}

// read appends the events of a record. values are its large values, and nil for those that were passed over.
func (l *logReader) read(events []model.ChatEvent, r record, values [][]byte) ([]model.ChatEvent, error) {
	form, large := storedForm, largeValues(values)
	if r.enveloped {
		form = formWith(nil, json.JoinUnmarshalers(json.UnmarshalFromFunc(large.decodeJSON), json.UnmarshalFromFunc(large.decodeFile)))
	}
	d := jsontext.NewDecoder(bytes.NewBuffer(slices.Clip(r.events)), form)
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() != ']' {
		var event model.ChatEvent
		if err = decodePairStart(d, &event); err == nil && d.PeekKind() == '{' {
			event, err = l.readWhole(d, event, large)
		}
		if err == nil {
			_, err = d.ReadToken()
		}
		if raw, ok := event.(model.Raw); err == nil && (!ok || !r.enveloped || !raw.Redundant || raw.Value != nil) {
			events, _ = l.compactor.append(events, event)
		}
	}
	if err != nil {
		return nil, damaged(err)
	}
	return events, nil
}

func (l *logReader) readWhole(d *jsontext.Decoder, event model.ChatEvent, large largeValues) (_ model.ChatEvent, err error) {
	var (
		stored storedWhole
		whole  []byte
	)
	if err := json.UnmarshalDecode(d, &stored); err != nil {
		return nil, err
	}
	of, _, _ := wholeOf(event)
	switch base, known := l.bases[of]; {
	case stored.Value != nil:
		whole, err = large.at(*stored.Value)
	case !known || base != nil:
		whole, err = delta.Apply(base, stored.Difference)
	}
	if l.bases == nil {
		l.bases = bases{}
	}
	l.bases[of] = whole
	return withWhole(event, whole), err
}

type largeValues [][]byte

func (v largeValues) at(i int) ([]byte, error) {
	if i < 0 || i >= len(v) {
		return nil, fmt.Errorf("there is no value %d", i)
	}
	return v[i], nil
}

func (v largeValues) decodeJSON(d *jsontext.Decoder, into *model.JSON) (err error) {
	if d.PeekKind() == '[' {
		wrapped, err := d.ReadValue()
		if err == nil {
			*into = bytes.Clone(wrapped[1 : len(wrapped)-1])
		}
		return err
	}
	var i int
	if err = json.UnmarshalDecode(d, &i); err == nil {
		*into, err = v.at(i)
	}
	return err
}

func (v largeValues) decodeFile(d *jsontext.Decoder, into *model.File) error {
	var stored storedFile
	if err := json.UnmarshalDecode(d, &stored); err != nil {
		return err
	}
	*into = model.File(stored.File)
	if stored.Value == nil {
		return nil
	}
	content, err := v.at(*stored.Value)
	into.Base64 = standin.String(content)
	return err
}
