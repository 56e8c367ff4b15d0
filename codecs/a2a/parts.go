package a2a

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// kept is the value of this protocol's [model.Extra]: what an A2A peer said
// around some content, for another A2A peer.
type kept struct {
	Artifact  *keptArtifact  `json:"artifact,omitzero"`
	Metadata  map[string]any `json:"metadata,omitempty"`
	MediaType string         `json:"mediaType,omitzero"`
	Filename  string         `json:"filename,omitzero"`
	// Question marks the text of a status that waits for a plain message.
	Question bool `json:"question,omitzero"`
	// Gemini marks an ask that is answered in Gemini CLI's way.
	Gemini bool `json:"gemini,omitzero"`
	// Payload is what goes with an ADK confirmation, in either direction.
	Payload model.JSON `json:"payload,omitzero"`
}

type keptArtifact struct {
	ID          a2a.ArtifactID `json:"artifactId,omitzero"`
	Name        string         `json:"name,omitzero"`
	Description string         `json:"description,omitzero"`
	Extensions  []string       `json:"extensions,omitempty"`
	Metadata    map[string]any `json:"metadata,omitempty"`
}

func keptIn(extra *model.Extra) (k kept) {
	if value := extra.For(kind); value != nil {
		_ = unmarshal(value, &k) // what does not fit is left out
	}
	return k
}

// keptOf returns what a part and its artifact, which may be nil, say beside their content.
func keptOf(part *a2a.Part, artifact *a2a.Artifact) kept {
	k := kept{Metadata: foreign(part.Metadata)}
	if isText(part) || dataOf(part) != nil {
		k.MediaType, k.Filename = part.MediaType, part.Filename
	}
	if artifact != nil {
		about := keptArtifact{artifact.ID, artifact.Name, artifact.Description, artifact.Extensions, foreign(artifact.Metadata)}
		if len(artifact.Parts) > 1 || len(about.Name)+len(about.Description)+len(about.Extensions)+len(about.Metadata) > 0 {
			k.Artifact = &about
		}
	}
	return k
}

func (k kept) extra() *model.Extra {
	if k.Artifact == nil && len(k.Metadata)+len(k.MediaType)+len(k.Filename)+len(k.Payload) == 0 && !k.Question && !k.Gemini {
		return nil
	}
	return codec.Extra(kind, jsonx.Marshal(k))
}

// dress gives a part its note, and what it had when an A2A peer sent it.
func dress(part *a2a.Part, n note, extra *model.Extra) *a2a.Part {
	k := keptIn(extra)
	n.Native = nativeOf(extra)
	part.MediaType, part.Filename = cmp.Or(part.MediaType, k.MediaType), cmp.Or(part.Filename, k.Filename)
	part.Metadata = n.addTo(part.Metadata)
	for key, value := range foreign(k.Metadata) {
		part.SetMeta(key, value)
	}
	return part
}

// ownKeys are the metadata that this codec gives meaning to.
var ownKeys = []string{
	noteKey, quotedKey, adkThought, adkPartial, adkLongRunning, adkUsage, geminiKey,
	"a2uiRendererCapabilities", "a2uiRendererDataModel", "a2uiClientCapabilities", "a2uiClientDataModel",
}

// foreign returns the metadata that only the app understands, or nil.
func foreign(metadata map[string]any) (rest map[string]any) {
	for key := range metadata {
		if !slices.Contains(ownKeys, key) {
			rest = with(rest, key, member(metadata, key))
		}
	}
	return rest
}

// with sets a key of metadata, which may be nil.
func with(metadata map[string]any, key string, value model.JSON) map[string]any {
	if metadata == nil {
		metadata = map[string]any{}
	}
	metadata[key] = value
	return metadata
}

func dataPart(value model.JSON, metadata map[string]any) *a2a.Part {
	if jsonx.IsNull(value) { // the SDKs take null for a part with no content
		value, metadata = model.JSON(`{"value":null}`), with(maps.Clone(metadata), wrappedKey, model.JSON("true"))
	}
	return &a2a.Part{Content: a2a.Data{Value: value}, Metadata: metadata}
}

// partOf returns the part for content that a message of either side can hold.
// It is nil for any other, and for a file whose bytes are not Base64.
func partOf(content model.Part) *a2a.Part {
	switch c := content.(type) {
	case model.Text:
		if !c.Reasoning {
			return dress(a2a.NewTextPart(c.Text), note{}, c.Extra)
		}
	case model.File:
		part := &a2a.Part{Content: a2a.URL(c.URL), MediaType: c.MediaType, Filename: c.Name}
		if c.URL == "" {
			raw, err := decodeBase64(c.Base64)
			if err != nil {
				return nil
			}
			part.Content = a2a.Raw(raw)
		}
		return dress(part, note{Subagent: c.Subagent}, c.Extra)
	case model.Data:
		if c.Name == model.UIData {
			return uiPart(c.Value)
		}
		n := note{Name: c.Name, ID: c.ID, Transient: c.Transient, Subagent: c.Subagent}
		if n.Name == unnamedData {
			n.Name = ""
		}
		return dress(dataPart(c.Value, nil), n, c.Extra)
	}
	if n, ok := sideNote(content); ok {
		return n.part()
	}
	return nil
}

// unnamedData is the name of a data part that has none of its own.
const unnamedData = "data"

// contentOf is the reverse of [partOf]. The artifact may be nil.
func contentOf(part *a2a.Part, artifact *a2a.Artifact) model.Part {
	n, _ := noteIn(part.Metadata)
	extra := cmp.Or(n.Native.extra(), keptOf(part, artifact).extra())
	if file, ok := fileOf(part); ok {
		file.Subagent, file.Extra = n.Subagent, extra
		return file
	}
	switch content := part.Content.(type) {
	case a2a.Text:
		return model.Text{Text: string(content), Extra: extra}
	case a2a.Data:
		if isUI(part) {
			return model.Data{Name: model.UIData, Value: dataOf(part)}
		}
		if side, ok := sideContent(part, n).event().(model.Part); ok {
			return side
		}
		if artifact != nil {
			n.Name = cmp.Or(n.Name, artifact.Name)
		}
		return model.Data{Name: cmp.Or(n.Name, unnamedData), ID: n.ID, Value: dataOf(part), Transient: n.Transient, Subagent: n.Subagent, Extra: extra}
	default:
		return nil
	}
}

func fileOf(part *a2a.Part) (file model.File, ok bool) {
	switch content := part.Content.(type) {
	case a2a.URL:
		file, ok = codec.FileAt(string(content), part.MediaType), true
	case a2a.Raw:
		file, ok = model.File{MediaType: part.MediaType, Base64: base64.StdEncoding.EncodeToString(content)}, true
	}
	file.Name = part.Filename
	return file, ok
}

func isText(part *a2a.Part) bool {
	_, ok := part.Content.(a2a.Text)
	return ok
}

// userParts converts a user's message, and reports what has no form.
func userParts(message model.Message, report func(model.Report)) (parts a2a.ContentParts) {
	for _, content := range message.Parts {
		if part := partOf(content); part != nil {
			parts = append(parts, part)
		} else {
			report(codec.Lost("a part of the user's message"))
		}
	}
	return parts
}
