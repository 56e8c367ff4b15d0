package llm

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"agentbridge/model"
)

// The codes of the losses that a model-backed agent reports.
const (
	turnRefused      model.ReportCode = "turn_refused"
	contentRefused   model.ReportCode = "content_refused"
	toolRefused      model.ReportCode = "tool_refused"
	reasoningDropped model.ReportCode = "reasoning_dropped"
	historyCompacted model.ReportCode = "history_compacted"
	resultCut        model.ReportCode = "result_cut"
)

func loss(code model.ReportCode, format string, args ...any) model.Report {
	return model.Report{Kind: model.Loss, Code: code, Detail: fmt.Sprintf(format, args...)}
}

const (
	retries   = 2
	firstWait = 500 * time.Millisecond
	// mostRequests bounds the tries of one step, whatever is changed between them.
	mostRequests = 24
)

// A trial gets one reply from the model. While the provider refuses, it changes the request
// and tries again. The changes are kept only once the provider has taken the request, so an
// error that has nothing to do with the conversation costs the thread nothing.
type trial struct {
	*run
	req     Request
	entries []entry
	view    view
	// reports say how view and req differ from what the step began with.
	reports []model.Report
	waits   int
}

func (r *run) step(ctx context.Context, req Request) (model.Message, *model.Error) {
	t := &trial{run: r, req: req, entries: split(r.history), view: r.memory.View}
	current := turnsOf(t.entries[t.current():]) // whoever goes on with a refused turn means to try it again
	t.view.Refused = slices.DeleteFunc(slices.Clone(t.view.Refused), func(turn string) bool { return slices.Contains(current, turn) })
	if known, ok := r.quirks.Load(req.Model); ok {
		t.req.Quirks = known.([]*Quirk)
	}
	if err := t.keepWithinContext(ctx); err != nil {
		return model.Message{}, err
	}
	for requests := 1; ; requests++ {
		shown, losses := r.show(t.entries, t.view)
		t.req.Messages = messagesOf(t.summary(), shown)
		s := &step{run: r, accepted: func() { t.keep(losses) }}
		f := r.stream(ctx, t.req, s.take)
		s.closeText()
		if f == nil {
			return s.complete()
		}
		if s.begun || requests == mostRequests {
			return model.Message{}, t.giveUp(f)
		}
		changed, err := t.mend(ctx, f)
		if err != nil {
			return model.Message{}, err
		}
		if !changed {
			return model.Message{}, t.giveUp(f)
		}
	}
}

// keep makes the trial's changes last, and reports them.
func (t *trial) keep(losses []model.Report) {
	if len(t.req.Quirks) > 0 {
		t.quirks.Store(t.req.Model, t.req.Quirks)
	}
	if len(t.reports) > 0 || len(t.view.Refused) != len(t.memory.View.Refused) {
		t.memory.setView(t.run, t.view)
	}
	for _, report := range slices.Concat(t.reports, losses) {
		t.emit(report)
	}
}

// giveUp leaves the turn out of later requests if the provider would refuse it again.
func (t *trial) giveUp(f *failure) *model.Error {
	if !f.blamesContent() || f.err.Kind == model.Truncated || len(t.entries) == 0 {
		return f.err
	}
	v := t.memory.View
	v.Refused = slices.Concat(v.Refused, turnsOf(t.entries[t.current():]))
	t.memory.setView(t.run, v)
	t.emit(loss(turnRefused, "the provider refused a turn, which is left out of later requests"))
	f.err.Detail += ", so this turn is left out of later requests"
	return f.err
}

// mend changes the request, or waits, so that it may succeed. It reports whether it could.
func (t *trial) mend(ctx context.Context, f *failure) (bool, *model.Error) {
	switch {
	case ctx.Err() != nil:
		return false, nil
	case f.transient():
		return t.wait(ctx), nil
	case f.rejected() && t.learn(f):
		return true, nil
	case f.overflow():
		return t.shrink(ctx)
	case !f.rejected() || f.blamesSetUp():
		return false, nil
	case t.dropTool(f.tool()), saysStaleReasoning.MatchString(f.body) && t.dropReasoning(), t.leaveOut():
		return true, nil
	case f.status == http.StatusRequestEntityTooLarge:
		return t.shrink(ctx)
	default:
		return false, nil
	}
}

func (t *trial) wait(ctx context.Context) bool {
	if t.waits == retries {
		return false
	}
	select {
	case <-time.After(firstWait << t.waits):
		t.waits++
		return true
	case <-ctx.Done():
		return false
	}
}

// learn takes on the quirks that an error speaks of.
func (t *trial) learn(f *failure) (learned bool) {
	for _, quirk := range t.provider.Quirks {
		if !t.req.Has(quirk) && quirk.Refusal.MatchString(f.body) {
			t.req.Quirks, learned = append(slices.Clip(t.req.Quirks), quirk), true
		}
	}
	return learned
}

// dropTool keeps one tool that the provider cannot take from failing every message.
func (t *trial) dropTool(i int) bool {
	if i < 0 || i >= len(t.req.Tools) {
		return false
	}
	t.report(toolRefused, "the provider refused the tool %q, so the model was not offered it", t.req.Tools[i].Name)
	t.req.Tools = slices.Delete(slices.Clone(t.req.Tools), i, i+1)
	return true
}

// dropReasoning is for signatures that were made for another prompt, model or account.
func (t *trial) dropReasoning() bool {
	if through(t.entries, t.view.NoReasoning) == len(t.entries) {
		return false
	}
	t.view.NoReasoning = &t.entries[len(t.entries)-1].place
	t.report(reasoningDropped, "the provider refused earlier reasoning, which is left out of later requests")
	return true
}

// leaveOut removes the next suspect from the request, beginning with what the provider has never accepted.
func (t *trial) leaveOut() bool {
	shown, _ := t.show(t.entries, t.view)
	if len(shown) == 0 {
		return false
	}
	last := shown[len(shown)-1]
	if last.isUser() {
		return t.dropUnanswered(shown) || t.dropEarlierFiles(shown)
	}
	switch {
	case hasFiles(last):
		t.view.Fileless = append(slices.Clip(t.view.Fileless), last.place)
		t.report(contentRefused, "the provider refused a file that a tool returned")
	case !slices.Contains(t.view.Withheld, last.place):
		t.view.Withheld = append(slices.Clip(t.view.Withheld), last.place)
		t.report(contentRefused, "the provider refused what a tool returned")
	default:
		return false
	}
	return true
}

// dropUnanswered leaves out earlier turns that never got to their answer: first those
// since the last that did, and then, as after a rewind has cleared the view, the others.
func (t *trial) dropUnanswered(shown []entry) bool {
	current := turnsOf(t.entries[t.current():])
	var recent, older []string
	answered := false
	for i, e := range slices.Backward(shown) {
		endsTurn := i == len(shown)-1 || shown[i+1].isUser()
		switch {
		case !endsTurn || slices.Contains(current, e.Turn):
		case !e.isUser() && len(e.results()) == 0:
			answered = true
		case answered:
			older = append(older, e.Turn)
		default:
			recent = append(recent, e.Turn)
		}
	}
	if recent == nil {
		recent = older
	}
	if recent == nil {
		return false
	}
	t.view.Refused = slices.Concat(t.view.Refused, recent)
	t.report(turnRefused, "the provider refused %d earlier turns that had no answer, which are left out of later requests", len(recent))
	return true
}

// dropEarlierFiles is for a link that has expired, too many images, or a model that reads none.
func (t *trial) dropEarlierFiles(shown []entry) bool {
	current := t.current()
	if current == 0 {
		return false
	}
	last := &t.entries[current-1].place
	turns := turnsOf(t.entries[current:])
	if !slices.ContainsFunc(shown, func(e entry) bool { return hasFiles(e) && !slices.Contains(turns, e.Turn) }) {
		return false
	}
	t.view.NoFiles = last
	t.report(contentRefused, "the provider refused the files of earlier turns, which are left out of later requests")
	return true
}

func (t *trial) report(code model.ReportCode, format string, args ...any) {
	t.reports = append(t.reports, loss(code, format, args...))
}

// current returns where the turn at hand begins. It may have several messages of the user's.
func (t *trial) current() (start int) {
	for i, e := range slices.Backward(t.entries) {
		if !e.isUser() {
			continue
		}
		start = i
		if i == 0 || !slices.ContainsFunc(t.call.New, func(m model.Message) bool { return m.ID == t.entries[i-1].Turn }) {
			break
		}
	}
	return start
}

func turnsOf(entries []entry) (turns []string) {
	for _, e := range entries {
		turns = append(turns, e.Turn)
	}
	return slices.Compact(turns)
}

func hasFiles(e entry) bool {
	return slices.ContainsFunc(slices.Concat(e.parts, e.files), func(part model.Part) bool {
		_, ok := part.(model.File)
		return ok
	})
}
