package llm

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// defaultResultLimit is about 16,000 tokens.
const defaultResultLimit = 64 << 10

// A view says how what the model is shown differs from the transcript, which stays whole.
// It is stored with the thread. Its places and slices are replaced, never changed.
type view struct {
	// Summary stands for all entries through Summarized.
	Summary    string `json:",omitzero"`
	Summarized *place `json:",omitzero"`
	// Refused are the turns that are left out.
	Refused []string `json:",omitzero"`
	// Withheld are the steps whose results are left out, and Fileless those whose results lose their files.
	Withheld []place `json:",omitzero"`
	Fileless []place `json:",omitzero"`
	// NoFiles and NoReasoning are the last entries that are shown without these.
	NoFiles     *place `json:",omitzero"`
	NoReasoning *place `json:",omitzero"`
	// ResultLimit is set once the configured limit has proved too much for the model's context.
	ResultLimit int `json:",omitzero"`
}

// within returns what a view says about the entries that a rewind has left.
func (v view) within(left []entry) view {
	if len(left) == 0 {
		return view{}
	}
	turns := turnsOf(left)
	gone := func(turn string) bool { return !slices.Contains(turns, turn) }
	placeGone := func(p place) bool { return gone(p.Turn) }
	v.Refused, v.Withheld, v.Fileless = slices.DeleteFunc(v.Refused, gone), slices.DeleteFunc(v.Withheld, placeGone), slices.DeleteFunc(v.Fileless, placeGone)
	if v.Summarized != nil && placeGone(*v.Summarized) {
		v.Summary, v.Summarized = "", nil
	}
	for _, last := range []**place{&v.NoFiles, &v.NoReasoning} {
		if *last != nil && placeGone(**last) {
			*last = &left[len(left)-1].place
		}
	}
	return v
}

// A viewing applies a view for one request.
type viewing struct {
	view
	provider Provider
	names    toolNames
	limit    int

	// These are of the entry at hand.
	noFiles, noReasoning bool
	losses               []model.Report
}

// show returns the entries after the summary as the model is to see them, and what the last one has lost.
func (r *run) show(entries []entry, v view) (shown []entry, losses []model.Report) {
	w := viewing{view: v, provider: r.provider, names: r.names, limit: r.resultLimit(v)}
	from, noFiles, noReasoning := through(entries, v.Summarized), through(entries, v.NoFiles), through(entries, v.NoReasoning)
	for i, e := range entries {
		// A turn that is summarized in part keeps the user's own words.
		opensRest := e.isUser() && from < len(entries) && entries[from].Turn == e.Turn
		if i < from && !opensRest || slices.Contains(v.Refused, e.Turn) {
			continue
		}
		w.noFiles, w.noReasoning, w.losses = i < noFiles || slices.Contains(v.Fileless, e.place), i < noReasoning, nil
		if e.isUser() {
			e.parts = w.user(e.parts)
		} else {
			e.parts, e.files = w.step(e)
		}
		shown = append(shown, e)
	}
	return shown, w.losses
}

func (r *run) resultLimit(v view) int {
	limit := cmp.Or(int(r.target.Settings.MaxToolResult), defaultResultLimit)
	return min(limit, cmp.Or(v.ResultLimit, limit))
}

func (w *viewing) user(parts []model.Part) (kept []model.Part) {
	for _, part := range parts {
		switch part := part.(type) {
		case model.Text:
			if !IsBlank(part.Text) {
				kept = append(kept, part)
			}
		case model.File:
			kept = append(kept, w.file(part))
		case model.Data:
			if text := strings.TrimSpace(part.Name + "\n" + string(compact(part.Value))); text != "" {
				kept = append(kept, model.Text{Text: text})
			}
		}
	}
	if kept == nil {
		return []model.Part{model.Text{Text: "(The message is empty.)"}}
	}
	return kept
}

// file makes text of a text file, and a note of one that the provider would refuse.
func (w *viewing) file(file model.File) model.Part {
	mediaType := codec.MediaType(file)
	if file.Base64 != "" && (strings.HasPrefix(mediaType, "text/") || mediaType == "application/json") {
		if text, err := base64.StdEncoding.DecodeString(file.Base64); err == nil {
			return model.Text{Text: fmt.Sprintf("The file %q:\n\n%s", file.Name, text)}
		}
	}
	switch {
	case w.noFiles:
	case w.provider.Takes(file):
		return file
	default:
		w.losses = append(w.losses, codec.Lost("a file that the provider does not take"))
	}
	return model.Text{Text: fmt.Sprintf("(The file %q, of type %s, was attached, but cannot be shown to you.)", cmp.Or(file.Name, file.URL), mediaType)}
}

// step returns the parts of a step, and apart from them the files that its tools returned.
func (w *viewing) step(e entry) (kept, files []model.Part) {
	for _, part := range e.parts {
		switch part := part.(type) {
		case model.Text:
			if w.noReasoning {
				part.Extra = nil
			}
			if !w.noReasoning || !part.Reasoning {
				kept = append(kept, part)
			}
		case model.File:
			if w.provider.TakesOwn && !w.noFiles && !w.noReasoning && w.provider.Takes(part) {
				kept = append(kept, part)
			} else {
				kept = append(kept, model.Text{Text: fmt.Sprintf("(A file of type %s was sent here.)", codec.MediaType(part))})
			}
		case model.ToolUse:
			if slices.Contains(w.Withheld, e.place) {
				part.Result = &model.ToolResult{Error: "The model's provider refused the results of this step, so they are left out. The call was not undone."}
			}
			part = w.use(part)
			kept, files = append(kept, part), append(files, w.resultFiles(part)...)
		}
	}
	return kept, files
}

func (w *viewing) use(use model.ToolUse) model.ToolUse {
	use.Call.Name, use.Call.Input = w.names.shown(use.Call.Label()), compact(use.Call.Input)
	if !jsonx.IsObject(use.Call.Input) {
		use.Call.Input = model.JSON(`{}`)
	}
	if w.noReasoning {
		use.Call.Extra = nil
	}
	result := *use.Result
	result.Output, result.Error = compact(result.Output), w.cut(result.Error)
	if len(result.Output) > w.limit {
		result.Output = jsonx.Quote(w.cut(jsonx.ToText(result.Output)))
	}
	use.Result = &result
	return use
}

func (w *viewing) resultFiles(use model.ToolUse) (parts []model.Part) {
	for _, file := range use.Result.Files {
		part := w.file(file)
		if text, ok := part.(model.Text); ok {
			part = model.Text{Text: w.cut(text.Text)}
		}
		parts = append(parts, model.Text{Text: "A file from the tool " + use.Call.Name + ":"}, part)
	}
	return parts
}

func (w *viewing) cut(text string) string {
	if len(text) > w.limit {
		w.losses = append(w.losses, loss(resultCut, "a tool's result of %d bytes was cut to %d for the model", len(text), w.limit))
	}
	return shorten(text, w.limit)
}

// shorten keeps the start and the end of a long text, and says what it left out.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head, tail := limit*3/4, len(text)-limit/4
	for head > 0 && !utf8.RuneStart(text[head]) {
		head--
	}
	for tail < len(text) && !utf8.RuneStart(text[tail]) {
		tail++
	}
	return fmt.Sprintf("%s\n\n[Truncated: this text is too long, so %d of its %d bytes were cut out here.]\n\n%s", text[:head], tail-head, len(text), text[tail:])
}

// compact writes a value as the store does. So a message reads the same in every request,
// which prompt caches and the signatures of reasoning depend on.
func compact(value model.JSON) model.JSON {
	if len(value) == 0 || value[0] == '"' || !jsonx.Valid(value) {
		return value
	}
	return jsonx.Marshal(value)
}
