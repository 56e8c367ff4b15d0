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
	// current is where the turn at hand begins among the entries.
	current int
	view    view
	// reports say how view and req differ from what the step began with.
	reports []model.Report
	waits   int
	// dropped counts the answered turns that are left out.
	dropped int
}

func (r *run) step(ctx context.Context, req Request) (model.Message, *model.Error) {
	t := &trial{run: r, req: req, entries: split(r.history), view: r.memory.View}
	t.current = r.currentTurn(t.entries)
	current := turnsOf(t.entries[t.current:]) // whoever goes on with a refused turn means to try it again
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
	v.Refused = slices.Concat(v.Refused, turnsOf(t.entries[t.current:]))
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
	case t.dropTool(f.tool()), saysStaleReasoning().MatchString(f.body) && t.dropReasoning(), t.leaveOut():
		return true, nil
	case f.status == http.StatusRequestEntityTooLarge:
		return t.shrink(ctx)
	case f.blamesContent():
		return t.dropAnswered(), nil
	case t.mayBeFull():
		return t.shrink(ctx)
	default:
		return false, nil
	}
}

// followsFailure reports whether the user's message comes after one that got no reply.
func (t *trial) followsFailure() bool {
	return t.current > 0 && t.entries[t.current-1].isUser() && t.entries[len(t.entries)-1].isUser()
}

// mayBeFull is for a server that says so in words of its own: it refuses a long thread for the second time in a row.
func (t *trial) mayBeFull() bool {
	shown, _ := t.show(t.entries, t.view)
	return t.followsFailure() && sizeOf(shown) > smallestContext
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
		if !t.req.Has(quirk) && quirk.Refusal().MatchString(f.body) {
			t.req.Quirks, learned = append(slices.Clip(t.req.Quirks), quirk), true
		}
	}
	return learned
}

func (t *trial) report(code model.ReportCode, format string, args ...any) {
	t.reports = append(t.reports, loss(code, format, args...))
}
