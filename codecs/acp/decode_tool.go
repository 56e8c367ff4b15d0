package acp

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A call is all that the agent has said of one tool call.
type call struct {
	model.ToolCallContext
	id, status string // the agent's
	// content and locations are as they were last sent, and raw is rawOutput.
	content, locations, raw []byte
	terminal                strings.Builder
	exit                    []byte

	// changed and printed say that the input and the terminal's output are newer than what was emitted.
	changed, printed bool
	progress         []byte
	// blocked says that it waits for permission, or was refused it.
	blocked bool

	number int
	// shown says that it has been emitted with its input.
	shown bool
	// rest has the members that only a client of ACP can use, and that it has not been sent.
	rest []byte
}

func isOver(status string) bool { return status == "completed" || status == "failed" }

func (c *call) isRunning() bool { return c.status == "in_progress" && !c.blocked }

func (c *call) hasInput() bool { return c.Input != nil && !jsonx.Equal(c.Input, emptyObject) }

func (d *decoder) toolUpdate(u *jsonx.Object, data []byte, first bool) {
	id := u.String("toolCallId")
	c := d.calls[id]
	switch {
	case id == "":
		d.emit(codec.Malformed("a tool call has no id"))
		return
	case c == nil && !first && d.stale[id]:
		d.passRaw(bytes.Clone(data))
		return
	case c == nil || isOver(c.status) && first && !isOver(u.String("status")):
		c = d.begin(id, u, first)
	case isOver(c.status):
		d.passRaw(bytes.Clone(data))
		return
	}
	before := c.Input
	d.patch(c, u)
	if u.Peek("content") != nil || u.Peek("rawOutput") != nil {
		c.raw = u.Value("rawOutput")
	}
	if content := u.Value("content"); content != nil {
		c.content = content
	}
	d.readTerminal(c, u.Object("_meta"))
	started := u.String("status") == "in_progress" && c.status != "in_progress"
	c.status = cmp.Or(u.String("status"), c.status)
	if !isOver(c.status) {
		progresses := !first && !c.blocked && u.Value("rawOutput") != nil && !d.hasTerminal(c) // which says itself that it has started
		d.keepRest(c, u, started && !progresses)
	}
	switch {
	case isOver(c.status):
		d.withdraw(func(q *question) bool { return q.call == c })
		d.input(c)
		result := c.result()
		result.Denied = readNotes(u).Denied
		if d.native {
			result.Extra = d.ownResult(c, u)
		}
		d.open = slices.DeleteFunc(d.open, func(other *call) bool { return other == c })
		d.emit(result)
		c.content, c.raw, c.progress, c.printed = nil, nil, nil, false
		c.terminal.Reset()
	case c.blocked:
		if !jsonx.Equal(before, c.Input) {
			d.askAgain(c)
		}
	case !first && (u.Peek("content") != nil || u.Peek("rawOutput") != nil):
		d.progress(c)
	}
}

// begin announces a call. One that takes the id of a finished call gets an id of its own.
func (d *decoder) begin(id string, u *jsonx.Object, first bool) *call {
	d.endText()
	d.settleCalls(false)
	d.begun++
	c := &call{id: id, changed: true, number: d.begun}
	c.ID, c.Executor, c.Subagent = id, model.ByAgent, readNotes(u).By
	if d.calls[id] != nil {
		c.ID += "-" + strconv.Itoa(d.begun)
	}
	c.Name, c.Title, c.Kind = cmp.Or(u.String("name"), d.impliedName(id, u, first)), u.String("title"), u.String("kind")
	if d.calls == nil {
		d.calls = map[string]*call{}
	}
	d.calls[id], d.open = c, append(d.open, c)
	delete(d.stale, id)
	d.emit(model.ToolStart{Call: c.ToolCallContext})
	return c
}

var toolName = regexp.MustCompile(`^[\w.-]+$`)

// impliedName finds the name that an agent keeps elsewhere. Policy trusts a name, so
// a title counts only where it cannot come from the input, which a model writes.
func (d *decoder) impliedName(id string, u *jsonx.Object, first bool) string {
	agent, title := strings.ToLower(d.agent), u.String("title")
	if name := cmp.Or(claudeToolName(u), qwenToolName(u)); name != "" {
		return name
	}
	if isGemini(agent) {
		if found := geminiID.FindStringSubmatch(id); found != nil {
			return found[1]
		}
	}
	if first && toolName.MatchString(title) && (agent == "opencode" || jsonx.Equal(u.Peek("rawInput"), emptyObject)) {
		return title
	}
	return ""
}

// patch takes what an update or a question says of the call itself.
func (d *decoder) patch(c *call, u *jsonx.Object) {
	before := c.ToolCallContext
	c.Name, c.Title, c.Kind = cmp.Or(u.String("name"), qwenToolName(u), c.Name), cmp.Or(u.String("title"), c.Title), cmp.Or(u.String("kind"), c.Kind)
	switch input := u.Value("rawInput"); {
	case input == nil:
	case jsonx.IsObject(input) && jsonx.IsObject(c.Input) && !readNotes(u).Revised:
		c.Input = jsonx.Open(nil).Merge(input).Merge(c.Input).Close()
	default:
		c.Input = input
	}
	if locations := u.Value("locations"); locations != nil {
		c.locations = locations
	}
	c.changed = c.changed || before.Name != c.Name || before.Title != c.Title || before.Kind != c.Kind || !jsonx.Equal(before.Input, c.Input)
	d.unsettled = true
}

// readTerminal takes the output of a command, which codex-acp sends only in _meta.
func (d *decoder) readTerminal(c *call, meta *jsonx.Object) {
	for _, name := range []string{"terminal_output_delta", "terminal_output"} {
		if data := d.deltas.Member(meta.Object(name), "data", c.ID); data != "" {
			c.terminal.WriteString(data)
			c.printed = true
		}
	}
	if code := meta.Object("terminal_exit").Value("exit_code"); code != nil {
		c.exit = code
	}
}

// settleCalls emits the input and the output that no question holds back.
func (d *decoder) settleCalls(all bool) {
	for _, c := range d.open {
		if !all && c.blocked {
			continue
		}
		// An empty input is about to be filled in, but an agent need give none at all, and an editor shows the call by its title.
		if all || c.hasInput() || c.status == "in_progress" || d.native && c.Input == nil {
			d.input(c)
		}
		if c.printed {
			d.progress(c)
		}
	}
}

func (d *decoder) input(c *call) {
	if !c.changed {
		return
	}
	c.changed = false
	context := c.ToolCallContext
	if context.Input == nil {
		context.Input = emptyObject
	}
	kept := jsonx.Open(nil).Raw("locations", c.locations)
	if diffs := readContent(c.content).diffs; diffs != nil {
		kept = kept.Array("content", diffs)
	}
	if !c.shown {
		kept, c.rest = jsonx.Open(nil).Merge(c.rest).Merge(kept.Close()), nil
	}
	if extra := kept.Close(); len(extra) > len(emptyObject) {
		context.Extra = codec.Extra(protocol, extra)
	}
	c.shown = true
	d.emit(model.ToolInput{Call: context})
}

// progressTail is how much of a running command's output is shown. Progress is sent whole
// each time, so all of it would cost the square of its length.
const progressTail = 16 << 10

func (d *decoder) progress(c *call) {
	c.printed = false
	output := c.raw
	if text := cmp.Or(c.terminal.String(), readContent(c.content).text); text != "" && (output == nil || d.native) {
		output = jsonx.Quote(strings.ToValidUTF8(text[max(0, len(text)-progressTail):], ""))
	}
	if output != nil && (c.raw != nil || !bytes.Equal(output, c.progress)) {
		c.progress = output
		d.input(c)
		progress := model.ToolProgress{ID: c.ID, Output: output}
		if d.hasTerminal(c) {
			progress.Extra = codec.Extra(protocol, emptyObject) // the client has it in the terminal
		}
		d.emit(progress)
	}
}

// content is a call's list of content, by sort.
type content struct {
	text  string
	files []model.File
	// diffs are the items as they were sent, and shown is all that a client can show.
	diffs, shown [][]byte
	// terminal says that it has one, which only some clients can show.
	terminal bool
}

func readContent(list []byte) (c content) {
	var items []model.JSON
	if list == nil || jsonx.Unmarshal(list, &items) != nil {
		return c
	}
	var texts []string
	for _, item := range items {
		switch o := jsonx.Parse(item); o.String("type") {
		case "diff":
			c.diffs, c.shown = append(c.diffs, item), append(c.shown, item)
		case "terminal":
			c.terminal = true
		case "content":
			switch part := readBlock(o.Object("content")).(type) {
			case model.Text:
				texts = append(texts, part.Text)
			case model.File:
				c.files = append(c.files, part)
			case model.Source:
				texts = append(texts, part.URL)
			}
			c.shown = append(c.shown, item)
		}
	}
	c.text = strings.Join(texts, "\n")
	return c
}

// changes returns diffs as the list that other protocols get.
func changes(diffs [][]byte) []byte {
	if diffs == nil {
		return nil
	}
	var list [][]byte
	for _, diff := range diffs {
		o := jsonx.Parse(diff)
		list = append(list, jsonx.Open(nil).String("path", o.String("path")).Raw("oldText", o.Value("oldText")).String("newText", o.String("newText")).Close())
	}
	return jsonx.Array(list)
}

// result is rawOutput, or else the text. Where that would leave out a diff, or a
// command's output or exit code, it is an object that has those too.
func (c *call) result() model.ToolResult {
	content := readContent(c.content)
	result := model.ToolResult{ID: c.ID, Files: content.files}
	text := cmp.Or(c.terminal.String(), content.text)
	if c.terminal.Len() > 0 {
		content.shown = append(content.shown, contentItem(textBlock(text)))
	}
	if content.diffs != nil || c.raw != nil && text != "" && text != jsonx.ToText(c.raw) || c.terminal.Len() > 0 {
		result.Extra = codec.Extra(protocol, jsonx.Open(nil).Array("content", content.shown).Raw("rawOutput", c.raw).Close())
	}
	if c.status == "failed" {
		result.Error = cmp.Or(text, jsonx.Parse(c.raw).String("error"), jsonx.ToText(c.raw), "The tool failed.")
		if c.exit != nil {
			result.Error = strings.TrimRight(result.Error, "\n") + "\n(exit code " + string(c.exit) + ")"
		}
		return result
	}
	quoted := jsonx.Quote(strings.TrimSpace(text))
	if c.raw != nil && (text == jsonx.ToText(c.raw) || c.Kind != "execute" && c.terminal.Len() == 0 || bytes.Contains(c.raw, quoted[1:len(quoted)-1])) {
		text = ""
	}
	switch {
	case content.diffs != nil || c.exit != nil || c.raw != nil && text != "":
		b := jsonx.Open(nil).Optional("output", text).Raw("exitCode", c.exit).Raw("changes", changes(content.diffs))
		if jsonx.IsObject(c.raw) {
			result.Output = b.Merge(c.raw).Close()
		} else {
			result.Output = b.Raw("result", c.raw).Close()
		}
	case text != "":
		result.Output = jsonx.Quote(text)
	default:
		result.Output = c.raw
	}
	return result
}

// unfinished returns the calls that have no result.
func (d *decoder) unfinished() []*call {
	return d.open
}
