package mcp

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"path"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agentbridge/codecs/a2ui"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// fileBlock returns a block of a result, or else nil and what was lost. So does sourceBlock.
func fileBlock(file model.File) (block sdk.Content, lost string) {
	meta, mediaType := sdk.Meta{metaPart: part{Type: partFile, Name: file.Name}}, codec.MediaType(file)
	if file.Base64 == "" {
		return &sdk.ResourceLink{URI: file.URL, Name: cmp.Or(file.Name, file.URL), MIMEType: file.MediaType, Meta: meta}, ""
	}
	data, err := decodeBase64(file.Base64)
	switch {
	case err != nil:
		return nil, "a file that is not base64"
	case strings.HasPrefix(mediaType, "image/"):
		return &sdk.ImageContent{Data: data, MIMEType: mediaType, Meta: meta}, ""
	case strings.HasPrefix(mediaType, "audio/"):
		return &sdk.AudioContent{Data: data, MIMEType: mediaType, Meta: meta}, ""
	}
	contents := &sdk.ResourceContents{URI: ownURI(partFile, file.Name), MIMEType: mediaType, Blob: data}
	if source := jsonx.Parse(file.Extra.For(kind)); source.String("uri") != "" {
		if contents.URI = source.String("uri"); source.Bool("text") {
			contents.Text, contents.Blob = string(data), nil
		}
	}
	return &sdk.EmbeddedResource{Resource: contents, Meta: meta}, ""
}

func sourceBlock(source model.Source) (block sdk.Content, lost string) {
	if source.URL == "" {
		return nil, "a source with no URL"
	}
	meta := sdk.Meta{metaPart: part{Type: partSource, ID: source.ID}}
	return &sdk.ResourceLink{URI: source.URL, Name: cmp.Or(source.Title, source.URL), Title: source.Title, Meta: meta}, ""
}

// dataBlock is a resource, since many hosts drop the text of a result that has structuredContent.
func dataBlock(name part, value model.JSON) sdk.Content {
	text := cmp.Or(string(value), "null")
	return &sdk.EmbeddedResource{
		Resource: &sdk.ResourceContents{URI: ownURI(partData, name.Name), MIMEType: "application/json", Text: text},
		Meta:     sdk.Meta{metaPart: name},
	}
}

func ownWords(partType, text string) sdk.Content {
	return &sdk.TextContent{Text: text, Meta: sdk.Meta{metaPart: part{Type: partType}}}
}

func ownURI(partType, name string) string {
	return "agentbridge://" + partType + "/" + url.PathEscape(name)
}

// linksAsResources rewrites a result for a host from before there were resource links.
func linksAsResources(result *sdk.CallToolResult) {
	for i, block := range result.Content {
		if link, ok := block.(*sdk.ResourceLink); ok {
			result.Content[i] = &sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: link.URI, MIMEType: "text/uri-list", Text: link.URI}}
		}
	}
}

// decodeBase64 takes either alphabet, with or without padding.
func decodeBase64(text string) ([]byte, error) {
	text = strings.TrimRight(text, "=\r\n")
	if strings.ContainsAny(text, "-_") {
		return base64.RawURLEncoding.DecodeString(text)
	}
	return base64.RawStdEncoding.DecodeString(text)
}

// readBlock returns what a block that is not text stands for.
func readBlock(block *jsonx.Object) model.ChatEvent {
	own := block.Object("_meta").Object(metaPart)
	ownType, name := own.String("type"), own.String("name")
	switch blockType := block.String("type"); blockType {
	case "image", "audio":
		return model.File{MediaType: block.String("mimeType"), Name: name, Base64: block.String("data")}
	case "resource_link":
		if ownType == partSource || ownType == "" && block.String("mimeType") == "" {
			title := block.String("title")
			if ownType == "" {
				title = cmp.Or(title, block.String("name"))
			}
			return model.Source{ID: cmp.Or(own.String("id"), block.String("uri")), URL: block.String("uri"), Title: title}
		}
		if ownType == "" {
			name = block.String("name")
		}
		return model.File{MediaType: block.String("mimeType"), Name: name, URL: block.String("uri")}
	case "resource":
		resource := block.Object("resource")
		uri, text := resource.String("uri"), resource.String("text")
		if resource.String("mimeType") == a2ui.MediaType {
			return model.Data{Name: model.UIData, Value: jsonx.FromText(text)}
		}
		if ownType == partData && jsonx.Valid([]byte(text)) {
			return model.Data{Name: name, ID: own.String("id"), Value: model.JSON(text)}
		}
		file := model.File{MediaType: resource.String("mimeType"), Name: name, Base64: resource.String("blob")}
		if ownType == "" {
			file.Name = path.Base(uri)
			file.Extra = codec.Extra(kind, jsonx.Open(nil).String("uri", uri).Flag("text", text != "").Close())
		}
		if text != "" {
			file.MediaType, file.Base64 = cmp.Or(file.MediaType, "text/plain"), base64.StdEncoding.EncodeToString([]byte(text))
		} else if file.Base64 == "" {
			file.URL = uri
		}
		return file
	default:
		return codec.Lost("content of the type " + blockType)
	}
}
