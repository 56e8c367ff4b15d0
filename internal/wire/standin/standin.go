// Package standin keeps large files out of JSON while that is read or built. The JSON
// holds a short stand-in for each, and leaves in pieces, so that a file is never copied.
package standin

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unsafe"

	"agentbridge/model"
)

// large is the length from which a copy is worth avoiding.
const large = 256 << 10

// Files are those set aside for one piece of JSON. The zero value is ready.
type Files struct {
	mark     string // is on both sides of the index in a stand-in
	contents [][]byte
	deferred map[int]deferred // by index, in place of the content
}

// deferred is a file that is read only as it is sent.
type deferred struct {
	size int
	open func() io.Reader
}

// Defer is a [model.StandIn]. JSON that holds its result must go through [Files.Open].
func (f *Files) Defer(size int, open func() io.Reader) string {
	if f.deferred == nil {
		f.deferred = map[int]deferred{}
	}
	f.deferred[len(f.contents)] = deferred{size, open}
	return f.add(nil)
}

// Bytes shares the memory of a text, and so must never be changed.
func Bytes(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// String is the reverse of [Bytes].
func String(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// File returns the file, with a stand-in for its content if that is large.
func (f *Files) File(file model.File) model.File {
	if content := Bytes(file.Base64); isLarge(content) {
		file.Base64 = f.add(content)
	}
	return file
}

func isLarge(content []byte) bool { return len(content) >= large && IsPlain(String(content)) }

// IsPlain reports whether a text is Base64 just as the standard encoder writes it, which JSON and every protocol take as it is.
func IsPlain(text string) bool {
	content := Bytes(text)
	if len(content)%4 != 0 {
		return false
	}
	for _, c := range bytes.TrimSuffix(bytes.TrimSuffix(content, []byte("=")), []byte("=")) {
		if !alphabet[c] {
			return false
		}
	}
	_, err := base64.StdEncoding.Strict().DecodeString(text[max(0, len(text)-4):])
	return err == nil
}

var alphabet = func() (has [256]bool) {
	for _, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/" {
		has[c] = true
	}
	return has
}()

func (f *Files) add(content []byte) (standIn string) {
	if f.mark == "" {
		f.mark = rand.Text()[:24]
	}
	f.contents = append(f.contents, content)
	return f.standIn(len(f.contents) - 1)
}

// Messages applies [Files.File] to messages, and leaves the given ones as they are.
func (f *Files) Messages(messages []model.Message) []model.Message {
	if !slices.ContainsFunc(messages, hasLargeFile) {
		return messages
	}
	messages = slices.Clone(messages)
	for i := range messages {
		parts := slices.Clone(messages[i].Parts)
		for j, part := range parts {
			if file, ok := part.(model.File); ok {
				parts[j] = f.File(file)
			}
		}
		messages[i].Parts = parts
	}
	return messages
}

func hasLargeFile(message model.Message) bool {
	return slices.ContainsFunc(message.Parts, func(part model.Part) bool {
		file, ok := part.(model.File)
		return ok && len(file.Base64) >= large
	})
}

// Request returns a client's JSON with stand-ins for the large files of messages
// that were read from it.
func (f *Files) Request(body []byte, messages []model.Message) []byte {
	n := len(f.contents)
	f.Messages(messages)
	var light []byte
	for ; n < len(f.contents); n++ {
		before, after, found := bytes.Cut(body, f.contents[n])
		begins := bytes.HasSuffix(before, []byte(`"`)) || bytes.HasSuffix(before, []byte(";base64,"))
		if !found || !begins || !bytes.HasPrefix(after, []byte(`"`)) {
			break // to search on for each other file would be quadratic
		}
		light, body = append(append(light, before...), f.standIn(n)...), after
	}
	if light == nil {
		return body
	}
	return append(light, body...)
}

// standIn is itself Base64 that needs no padding, so an SDK may decode and encode it.
func (f *Files) standIn(n int) string { return fmt.Sprintf("%s%08d%[1]s", f.mark, n) }

// Fill returns the pieces of data with the contents in place. They must not be changed.
// A nil f has set nothing aside.
func (f *Files) Fill(data []byte) [][]byte {
	if f == nil || f.mark == "" {
		return [][]byte{data}
	}
	pieces := bytes.Split(data, []byte(f.mark))
	for i := 1; i < len(pieces); i += 2 {
		n, _ := strconv.Atoi(string(pieces[i])) // nobody else knows the mark
		pieces[i] = f.contents[n]
	}
	return pieces
}

// Open is [Files.Fill] for a body that is read, as often as need be.
func (f *Files) Open(data []byte) (size int64, open func() io.Reader) {
	if f == nil || f.mark == "" {
		return int64(len(data)), func() io.Reader { return bytes.NewReader(data) }
	}
	var parts []deferred
	for i, piece := range bytes.Split(data, []byte(f.mark)) {
		var part deferred
		if i%2 == 1 {
			n, _ := strconv.Atoi(string(piece))
			piece, part = f.contents[n], f.deferred[n]
		}
		if part.open == nil {
			part = deferred{len(piece), func() io.Reader { return bytes.NewReader(piece) }}
		}
		parts, size = append(parts, part), size+int64(part.size)
	}
	return size, func() io.Reader {
		readers := make([]io.Reader, len(parts))
		for i, part := range parts {
			readers[i] = part.open()
		}
		return io.MultiReader(readers...)
	}
}
