package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// This file is for clients that show only text.

// Gap returns what must stand between the end of one text and the start of another, so
// that they do not read as one. Some models send a sentence as several texts, to mark
// what it cites; those have a space or punctuation where they meet, and get nothing.
func Gap(before, after string) string {
	if before == "" || after == "" || strings.HasSuffix(before, " ") && !strings.HasPrefix(after, "#") || strings.ContainsAny(after[:1], " .,;:!?)") {
		return ""
	}
	breaks := len(before) - len(strings.TrimRight(before, "\n")) + len(after) - len(strings.TrimLeft(after, "\n"))
	return strings.Repeat("\n", max(0, 2-breaks))
}

// A DataAnswer follows a run, to find an answer that is data with no words.
type DataAnswer struct {
	data   []model.Data
	places map[[2]string]int // by name and id
	// worded says that there is text since the last result of a tool.
	worded bool
	// aside has the ids of sub-agents' texts, which are not the answer.
	aside []string
}

// Take reads the run's next event. At a successful End that has such an answer, it
// returns that as Markdown.
func (a *DataAnswer) Take(event model.ChatEvent) string {
	switch e := event.(type) {
	case model.RunStart:
		*a = DataAnswer{}
	case model.TextStart:
		if e.Subagent != "" {
			a.aside = append(a.aside, e.ID)
		}
	case model.TextDelta:
		a.worded = a.worded || !e.Reasoning && strings.TrimSpace(e.Text) != "" && !slices.Contains(a.aside, e.ID)
	case model.ToolResult:
		if a.worded {
			*a = DataAnswer{aside: a.aside}
		}
	case model.Data:
		if e.Transient || e.Subagent != "" {
			break
		}
		place := [2]string{e.Name, e.ID}
		if i, known := a.places[place]; known {
			a.data[i] = e
			break
		}
		if a.places == nil {
			a.places = map[[2]string]int{}
		}
		if e.ID != "" {
			a.places[place] = len(a.data)
		}
		a.data = append(a.data, e)
	case model.End:
		if e.Outcome == model.Finished && !a.worded {
			return a.markdown(e.Result)
		}
	}
	return ""
}

func (a *DataAnswer) markdown(result model.JSON) string {
	var blocks []string
	for _, data := range append(a.data, model.Data{Value: result}) {
		if jsonx.IsNull(data.Value) {
			continue
		}
		block, isText := jsonx.Unquote(data.Value)
		if !isText {
			// No line of indented JSON starts with a backtick, so it cannot close the fence.
			var indented bytes.Buffer
			_ = json.Indent(&indented, data.Value, "", "  ") // a normalized value is valid
			block = "```json\n" + indented.String() + "\n```"
		}
		blocks = append(blocks, block)
	}
	return strings.Join(slices.Compact(blocks), "\n\n")
}

// Progress follows the activities of a run, to say in words what the agent is doing.
type Progress struct {
	contents map[string]model.JSON
	last     string
}

// Take reads the run's next event, and returns a line if it has news.
func (p *Progress) Take(event model.ChatEvent) string {
	switch e := event.(type) {
	case model.Activity:
		return p.update(e.ID, e.Content)
	case model.ActivityDelta:
		if patched, err := model.Patch(p.contents[e.ID], e.Patch); err == nil {
			return p.update(e.ID, patched)
		}
	}
	return ""
}

func (p *Progress) update(id string, content model.JSON) string {
	if p.contents == nil {
		p.contents = map[string]model.JSON{}
	}
	p.contents[id] = content
	line := ActivityText(content)
	if line == "" || line == p.last {
		return ""
	}
	p.last = line
	return line
}

// ActivityText returns the words in an activity's content, if it has any. Those of a
// plan are its step in progress.
func ActivityText(content model.JSON) string {
	o := jsonx.Parse(content)
	for _, entry := range o.Objects("entries") {
		if entry.String("status") == "in_progress" {
			return entry.String("content")
		}
	}
	return cmp.Or(o.String("text"), o.String("message"), o.String("title"))
}
