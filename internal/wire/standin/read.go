package standin

import (
	"bytes"

	"agentbridge/model"
)

// Read has read turn a client's JSON into messages, whose large files then share the
// memory of data, which must never change. read sees stand-ins. If one of those does not
// become a file, it stood for something else, and read is called again with data itself.
func Read(data []byte, read func(data []byte) ([]model.Message, error)) ([]model.Message, error) {
	var f Files
	if light := f.lift(data); light != nil {
		if messages, err := read(light); err == nil && f.restore(messages) {
			return messages, nil
		}
	}
	return read(data)
}

// lift returns data with a stand-in for each string that may be a large file, or nil if there is none.
func (f *Files) lift(data []byte) (light []byte) {
	if len(data) < large {
		return nil
	}
	at, copied := 0, 0
	for between := range bytes.SplitSeq(data, []byte(`"`)) {
		if isLarge(between) {
			light, copied = append(append(light, data[copied:at]...), f.add(between)...), at+len(between)
		}
		at += len(between) + 1
	}
	if light == nil {
		return nil
	}
	return append(light, data[copied:]...)
}

// restore puts the contents into the messages, and reports whether all have found their place.
func (f *Files) restore(messages []model.Message) bool {
	next := 0
	for _, message := range messages {
		for i, part := range message.Parts {
			if file, ok := part.(model.File); ok && file.Base64 == f.standIn(next) {
				file.Base64 = String(f.contents[next])
				message.Parts[i] = file
				next++
			}
		}
	}
	return next == len(f.contents)
}
