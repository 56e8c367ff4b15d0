package acp

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"

	"agentbridge/internal/codec"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A question is a request of the agent's that waits for a person.
type question struct {
	request []byte // its JSON-RPC id
	// ask has an ID once it has been emitted.
	ask  model.Ask
	call *call
	// form is set if a request for permission stands for questions, and options are then that request's.
	form    []codec.Question
	options []model.Option
	// meta is the _meta of the request, and optionMeta that of its options, by id.
	meta       []byte
	optionMeta map[string]model.JSON
	// about is the call that a form is shown with.
	about string
	// waits counts the calls of settle that it has been held back for.
	waits int
}

// inputWaits is how often a question is held back for a call whose input is still empty.
const inputWaits = 10

func (d *decoder) permission(id []byte, params *jsonx.Object) {
	q := &question{request: bytes.Clone(id), ask: model.Ask{Kind: model.Approval, Blocking: true}}
	for _, option := range params.Objects("options") {
		kind := option.String("kind")
		if meta := option.Value("_meta"); meta != nil && d.native {
			put(&q.optionMeta, option.String("optionId"), meta)
		}
		if allow := strings.HasPrefix(kind, "allow_"); allow || strings.HasPrefix(kind, "reject_") {
			q.ask.Options = append(q.ask.Options, model.Option{
				ID: option.String("optionId"), Name: option.String("name"), Allow: allow, Always: !strings.HasSuffix(kind, "_once"),
			})
		}
	}
	if d.native {
		q.meta = foreignMeta(params)
	}
	if q.form = qwenQuestions(params); q.form != nil {
		q.options, q.ask = q.ask.Options, codec.Form("", q.form)
		d.questions, d.unsettled = append(d.questions, q), true
		return
	}
	u := params.Object("toolCall")
	content := u.Value("content")
	q.ask.Prompt = readContent(content).text
	if callID := u.String("toolCallId"); callID != "" && !readNotes(params).Alone {
		if q.call = d.calls[callID]; q.call == nil || isOver(q.call.status) {
			q.call = d.begin(callID, u, false)
		}
		d.patch(q.call, u)
		d.keepRest(q.call, u, false)
		if q.call.blocked = true; readContent(content).diffs != nil {
			q.call.content, q.call.changed = content, true
		}
	} else if q.ask.Prompt == "" && !readNotes(params).Alone {
		q.ask.Prompt = u.String("title")
	}
	d.questions, d.unsettled = append(d.questions, q), true
}

func (d *decoder) elicitation(id []byte, params *jsonx.Object) {
	q := &question{request: bytes.Clone(id), ask: model.Ask{Kind: model.Input, Prompt: params.String("message"), Blocking: true}}
	if d.native {
		q.meta, q.about = foreignMeta(params), params.String("toolCallId")
	}
	if params.String("mode") == "url" {
		q.ask.Kind, q.ask.URL = model.SignIn, params.String("url")
	} else {
		q.ask.Schema = jsonx.Open(nil).String("type", "object").Merge(params.Peek("requestedSchema")).Merge([]byte(`{"properties":{}}`)).Close()
	}
	d.questions, d.unsettled = append(d.questions, q), true
}

func (d *decoder) settleQuestions(all bool) {
	for _, q := range d.questions {
		if q.ask.ID != "" {
			continue
		}
		// OpenCode asks before it has sent the input.
		if c := q.call; c != nil && c.Input != nil && !c.hasInput() && readContent(c.content).diffs == nil && q.waits < inputWaits && !all {
			q.waits, d.unsettled = q.waits+1, true
			continue
		}
		d.asked++
		q.ask.ID = "ask-" + strconv.Itoa(d.asked)
		ask := q.ask
		if q.call != nil || q.meta != nil || q.optionMeta != nil || q.about != "" {
			own := jsonx.Open(nil).String("prompt", ask.Prompt).Raw("_meta", q.meta).Optional("toolCallId", q.about)
			if q.optionMeta != nil {
				own = own.Raw("options", jsonx.Marshal(q.optionMeta))
			}
			ask.Extra = codec.Extra(protocol, own.Close())
		}
		if q.call != nil {
			ask.Call.ID, ask.Prompt = q.call.ID, q.call.reveal(ask.Prompt)
			d.input(q.call)
		}
		if d.show != nil {
			d.show(q, ask)
		} else {
			d.emit(model.Asked{Ask: ask})
		}
	}
}

// reveal sees to it that a person can tell what they would approve, in a client that
// shows only a call's input. It returns the prompt, with any diff that the input lacks.
func (c *call) reveal(prompt string) string {
	diffs := readContent(c.content).diffs
	if !c.hasInput() {
		c.Input, c.changed = jsonx.Open(nil).Optional("title", c.Title).Raw("changes", changes(diffs)).Raw("locations", c.locations).Close(), true
		return prompt
	}
	var b strings.Builder
	for _, diff := range diffs {
		o := jsonx.Parse(diff)
		b.WriteString("\n\n```diff\n+++ " + strconv.Quote(o.String("path")) + "\n")
		removed, added := changedLines(o.String("oldText"), o.String("newText"))
		for _, line := range removed {
			b.WriteString("-" + line + "\n")
		}
		for _, line := range added {
			b.WriteString("+" + line + "\n")
		}
		b.WriteString("```")
	}
	return strings.TrimPrefix(prompt+b.String(), "\n\n")
}

// changedLines returns both texts, less the lines that they begin and end with alike.
func changedLines(before, after string) (removed, added []string) {
	split := func(text string) (lines []string) {
		for line := range strings.Lines(text) {
			lines = append(lines, strings.Split(strings.TrimRight(line, "\r\n"), "\r")...)
		}
		return lines
	}
	removed, added = split(before), split(after)
	for len(removed) > 0 && len(added) > 0 && removed[0] == added[0] {
		removed, added = removed[1:], added[1:]
	}
	for len(removed) > 0 && len(added) > 0 && removed[len(removed)-1] == added[len(added)-1] {
		removed, added = removed[:len(removed)-1], added[:len(added)-1]
	}
	return removed, added
}

// askAgain follows a change to a call's input: an answer to what was shown must not count for it.
func (d *decoder) askAgain(c *call) {
	for _, q := range d.questions {
		if q.call == c && q.ask.ID != "" {
			d.emit(model.Withdrawn{ID: q.ask.ID})
			q.ask.ID = ""
			d.settleQuestions(true)
		}
	}
}

func (d *decoder) withdraw(fits func(*question) bool) {
	d.questions = slices.DeleteFunc(d.questions, func(q *question) bool {
		if !fits(q) {
			return false
		}
		if q.ask.ID != "" {
			d.emit(model.Withdrawn{ID: q.ask.ID})
		}
		if d.drop != nil {
			d.drop(q)
		}
		return true
	})
}

// answer closes the question that an answer is for, and returns the id and the result to reply with.
func (d *decoder) answer(key string, answer model.Answer) (request, result []byte) {
	i := slices.IndexFunc(d.questions, func(q *question) bool { return q.ask.ID == key })
	if i < 0 {
		return nil, nil
	}
	q := d.questions[i]
	d.questions = slices.Delete(d.questions, i, i+1)
	switch {
	case answer.Verdict == model.Dismissed:
		d.refused, result = true, q.cancelled()
	case q.form != nil:
		d.refused, result = d.refused || answer.Verdict != model.Granted, qwenReply(q, answer)
	case q.ask.Kind != model.Approval:
		result = d.elicited(q, answer)
	default:
		result = d.permitted(q, answer)
	}
	var noted notes
	if answer.Verdict != model.Granted && answer.Reason != "" {
		if noted.Reason = answer.Reason; d.agent != self().Name { // ACP has no place for it, so only a bridge finds it
			d.emit(codec.LostReason)
		}
	}
	return q.request, jsonx.Open(nil).Merge(result).Raw("_meta", noted.onto(answer.Extra)).Close()
}

func (d *decoder) permitted(q *question, answer model.Answer) []byte {
	if answer.Verdict == model.Granted && answer.Value != nil && !jsonx.Equal(answer.Value, answer.Ask.Call.Input) {
		d.emit(codec.Lost("edited input, so the call was refused: ACP can allow only the call as it is"))
		answer.Verdict, answer.Option = model.Declined, ""
	}
	granted := answer.Verdict == model.Granted
	if d.refused = d.refused || !granted; q.call != nil {
		q.call.blocked = !granted
	}
	for _, always := range []bool{false, true} { // a no for always is still better than a cancel
		if i := slices.IndexFunc(q.ask.Options, func(o model.Option) bool { return !o.Allow && o.Always == always }); i >= 0 && !granted && answer.Option == "" {
			answer.Option = q.ask.Options[i].ID
		}
	}
	if answer.Option == "" {
		return q.cancelled()
	}
	return selected(answer.Option, answer.Extra).Close()
}

// selected begins the result of a request for permission.
func selected(option string, own *model.Extra) jsonx.Builder {
	outcome := jsonx.Open(nil).String("outcome", "selected").String("optionId", option)
	return jsonx.Open(nil).Raw("outcome", outcome.Raw("_meta", jsonx.Parse(own.For(protocol)).Peek("outcomeMeta")).Close())
}

func (d *decoder) elicited(q *question, answer model.Answer) []byte {
	var content []byte
	if codec.Declines(q.ask, answer) {
		answer.Verdict = model.Declined
	}
	if answer.Verdict == model.Granted && q.ask.Kind == model.Input {
		if content = fill(q.ask, answer.Value); content == nil {
			d.emit(codec.Lost("an answer that does not fit the agent's form"))
			answer.Verdict = model.Declined
		}
	}
	if answer.Verdict != model.Granted {
		d.refused = true
		return []byte(`{"action":"decline"}`)
	}
	return jsonx.Open(nil).String("action", "accept").Raw("content", content).Close()
}

// fill makes a form's content of a value, which may be that of its one field.
func fill(ask model.Ask, value model.JSON) []byte {
	fields := codec.FormFields(ask.Schema)
	if len(fields) == 0 {
		return emptyObject
	}
	if jsonx.IsObject(value) {
		return value
	}
	if read := model.ReadReply([]model.Ask{ask}, jsonx.ToText(value)); len(read) == 1 && jsonx.IsObject(read[0].Value) {
		return read[0].Value
	}
	if names := slices.Collect(maps.Keys(fields)); len(names) == 1 && !jsonx.IsNull(value) {
		return jsonx.Marshal(map[string]model.JSON{names[0]: value})
	}
	return nil
}

func (q *question) cancelled() []byte {
	if q.ask.Kind == model.Approval || q.form != nil {
		return cancelledResult(methodPermission)
	}
	return cancelledResult(methodElicit)
}

// cancelledResult is the reply to a question that nobody answers.
func cancelledResult(method string) []byte {
	if method == methodPermission {
		return []byte(`{"outcome":{"outcome":"cancelled"}}`)
	}
	return []byte(`{"action":"cancel"}`)
}
