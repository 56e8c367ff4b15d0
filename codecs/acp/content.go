package acp

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"path"
	"strings"
	"unicode/utf8"

	"agentbridge/codecs/a2ui"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

// attachment begins the URI of a file that is held by value. It is no file: URI, which
// an agent would look for on its disk.
const attachment = "attachment:///"

func textBlock(text string) []byte {
	return jsonx.Open(nil).String("type", "text").String("text", text).Close()
}

// media are the blocks that a peer takes, beside text and links.
type media struct {
	Image    bool `json:"image"`
	Audio    bool `json:"audio"`
	Embedded bool `json:"embeddedContext"`
}

var allMedia = media{Image: true, Audio: true, Embedded: true}

func (m media) takes(block *jsonx.Object) bool {
	kind := block.String("type")
	return (kind != "image" || m.Image) && (kind != "audio" || m.Audio) && (kind != "resource" || m.Embedded)
}

// fileBlock returns the best block that the peer takes for a file, or nil.
func (m media) fileBlock(file model.File) []byte {
	b, mediaType := jsonx.Open(nil), codec.MediaType(file)
	uri := attachment + url.PathEscape(file.Name)
	switch family, _, _ := strings.Cut(mediaType, "/"); {
	case file.Base64 == "":
		return b.String("type", "resource_link").String("uri", file.URL).String("name", cmp.Or(file.Name, file.URL)).String("mimeType", mediaType).Close()
	case family == "image" && m.Image, family == "audio" && m.Audio:
		if b = b.String("type", family).String("data", file.Base64).String("mimeType", mediaType); family == "image" && file.Name != "" {
			b = b.String("uri", uri)
		}
		return b.Close()
	}
	text, isText := textOf(file)
	switch {
	case m.Embedded:
		return b.String("type", "resource").Object("resource", func(b jsonx.Builder) jsonx.Builder {
			if b = b.String("uri", uri).String("mimeType", mediaType); isText {
				return b.String("text", text)
			}
			return b.String("blob", file.Base64)
		}).Close()
	case isText:
		return textBlock("\n\nThe attached file " + file.Name + ":\n\n" + text)
	}
	return nil
}

func hasTextType(file model.File) bool {
	kind, _, _ := strings.Cut(file.MediaType, ";")
	return strings.HasPrefix(kind, "text/") || strings.HasSuffix(kind, "json") || strings.HasSuffix(kind, "xml") || strings.HasSuffix(kind, "yaml")
}

// textOf returns the content of a text file. Agents read that where they skip a blob.
func textOf(file model.File) (string, bool) {
	if !hasTextType(file) {
		return "", false
	}
	data, err := base64.StdEncoding.DecodeString(file.Base64)
	return string(data), err == nil && utf8.Valid(data)
}

// readBlock returns a block as a text, a file or a source, or nil if it is none of these.
func readBlock(block *jsonx.Object) model.Part {
	uri, mediaType := block.String("uri"), block.String("mimeType")
	var file model.File
	switch block.String("type") {
	case "text":
		return model.Text{Text: block.String("text")}
	case "image", "audio":
		file = model.File{MediaType: mediaType, Name: nameIn(uri), Base64: block.String("data")}
		if file.Base64 == "" {
			file.URL = uri
		}
	case "resource_link":
		name := block.String("name")
		if name == uri {
			name = ""
		}
		if mediaType == "" && onTheWeb(uri) {
			return model.Source{ID: uri, URL: uri, Title: cmp.Or(block.String("title"), name)}
		}
		file = codec.FileAt(uri, mediaType)
		file.Name = name
	case "resource":
		resource := block.Object("resource")
		if resource.String("mimeType") == a2ui.MediaType {
			return model.Data{Name: model.UIData, Value: jsonx.FromText(resource.String("text"))}
		}
		uri = resource.String("uri")
		file = model.File{MediaType: resource.String("mimeType"), Name: nameIn(uri), Base64: resource.String("blob")}
		if file.Base64 == "" {
			file.MediaType, file.Base64 = cmp.Or(file.MediaType, "text/plain"), base64.StdEncoding.EncodeToString([]byte(resource.String("text")))
		}
		if file.Base64 == "" {
			file.URL = uri
		}
	}
	if file.Base64 == "" && file.URL == "" {
		return nil
	}
	return file
}

func onTheWeb(uri string) bool {
	return strings.HasPrefix(uri, "https://") || strings.HasPrefix(uri, "http://")
}

func nameIn(uri string) string {
	parsed, err := url.Parse(uri)
	if err != nil || strings.Trim(parsed.Path, "/") == "" {
		return ""
	}
	return path.Base(parsed.Path)
}

// readPrompt turns a client's blocks into one message. A link that only the client can
// follow, such as an editor's mention of a file, becomes a link in the text.
func readPrompt(prompt []byte) ([]model.Message, error) {
	message, blocks := model.Message{Role: model.User}, jsonx.Objects(prompt)
	link := func(name, uri string) model.Part { return model.Text{Text: "[" + cmp.Or(name, uri) + "](" + uri + ")"} }
	for i, block := range blocks {
		part := readBlock(block)
		switch p := part.(type) {
		case nil:
			return nil, model.Errorf(model.Invalid, "prompt[%d] is not a text, an image, audio or a resource with content", i)
		case model.Source:
			part = link(p.Title, p.URL)
		case model.File:
			if p.URL != "" && !onTheWeb(p.URL) {
				part = link(p.Name, p.URL)
			}
		}
		message.Parts = append(message.Parts, part)
	}
	if len(blocks) == 0 {
		return nil, model.Errorf(model.Invalid, "prompt must be an array of at least one content block")
	}
	return []model.Message{message}, nil
}

// writePrompt returns the blocks of a call's new messages, and what the agent cannot take.
func writePrompt(call model.Call, takes media, files *standin.Files) (blocks [][]byte, losses []model.Report) {
	if sent := asSent(call, takes, files); sent != nil {
		return sent, nil
	}
	for i, message := range call.New {
		if i > 0 {
			blocks = append(blocks, textBlock("\n\n"))
		}
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.Text:
				blocks = append(blocks, textBlock(p.Text))
			case model.Data:
				if model.IsUI(p) && takes.Embedded {
					blocks = append(blocks, uiBlock(p.Value))
				} else {
					blocks = append(blocks, textBlock("\n\n"+string(p.Value)))
				}
			case model.File:
				if !hasTextType(p) {
					p = files.File(p)
				}
				block := takes.fileBlock(p)
				if block == nil {
					block = textBlock("\n\n(An attachment of type " + codec.MediaType(p) + " was left out, since you cannot take it.)")
					losses = append(losses, codec.Lost("an attachment of a type that the agent does not take"))
				}
				blocks = append(blocks, block)
			default:
				losses = append(losses, codec.Lost("a part of the user's message"))
			}
		}
	}
	return blocks, losses
}

// asSent returns an ACP client's own blocks, if the agent takes them all.
func asSent(call model.Call, takes media, files *standin.Files) (blocks [][]byte) {
	var sent []model.JSON
	if native := call.Native.For(protocol); native == nil || jsonx.Unmarshal(files.Request(native, call.New), &sent) != nil {
		return nil
	}
	for _, block := range sent {
		if !takes.takes(jsonx.Parse(block)) || model.IsUI(readBlock(jsonx.Parse(block))) {
			return nil
		}
		blocks = append(blocks, block)
	}
	return blocks
}
