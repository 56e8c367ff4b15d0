package bridge

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// Hooks tell an observer what the bridge does. Any may be nil. They are called
// from many goroutines, and must not block or call the bridge.
type Hooks struct {
	// Call wraps each call to an agent, as middleware does. It begins the call with run.
	Call func(ctx context.Context, agent Agent, call model.Call, run func(context.Context) iter.Seq2[model.ChatEvent, error]) iter.Seq2[model.ChatEvent, error]
	// FirstEvent says how long an agent took to begin its reply.
	FirstEvent func(agent string, after time.Duration)
	// Ended follows the storing of a run's ending. protocol is the client's.
	Ended func(agent, protocol string, outcome model.Outcome)
	// Used follows the storing of what a run has used.
	Used func(agent string, tokens model.Usage, cost model.Cost)
	// Notice returns what is to be stored for each of a notice's recipients.
	Notice func(Notice) []store.Notice
	// Reported gets each repair and loss.
	Reported func(agent string, report model.Report)
	// Witness is told of single runs.
	Witness Witness
}

// A Witness is told which run each request, frame and report belongs to.
//
// Deprecated: this is the bridge's own plumbing. It serves the console's inspector.
type Witness interface {
	// Began tells of a run, its client's protocol, and a request that it serves. It may tell of one run twice.
	Began(key ThreadKey, run, protocol string, req model.Request)
	// Calling says that what the agent sends from now on is this run's. It returns the context to call the agent with.
	Calling(ctx context.Context, key ThreadKey, run string) context.Context
	// Sent gets what was passed to [Run.Sent], and must not keep it.
	Sent(key ThreadKey, run string, frames []byte)
	Reported(key ThreadKey, run string, report model.Report)
	Deleted(key ThreadKey)
}

// Load is what is open in a bridge.
type Load struct {
	// Runs are running or queued, and Streams are their followers, in this process.
	Runs, Streams int
	// Asks counts by agent, in the whole store.
	Asks map[string]int
}

// Load returns all but Asks even if the store fails.
func (b *Bridge) Load(ctx context.Context) (load Load, err error) {
	b.mu.Lock()
	load.Runs, load.Streams = b.runs, int(b.streams.Load())
	b.mu.Unlock()
	if load.Asks, err = b.store.OpenAsks(ctx, time.Now()); err != nil {
		return load, storeFailed(err)
	}
	return load, nil
}

// Reports counts an agent's repairs and losses since the bridge started.
func (b *Bridge) Reports(agent string) map[model.ReportCode]int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.reports[agent])
}

// reporter counts every report of one run, and logs the first of each code.
type reporter struct {
	bridge *Bridge
	key    *ThreadKey
	run    string
	logged []model.ReportCode // guarded by bridge.mu
}

func (t *thread) newReporter(run string) *reporter {
	return &reporter{bridge: t.bridge, key: &t.key, run: run}
}

func (r *reporter) report(report model.Report) {
	b := r.bridge
	b.mu.Lock()
	if b.reports[r.key.Agent] == nil {
		b.reports[r.key.Agent] = map[model.ReportCode]int64{}
	}
	b.reports[r.key.Agent][report.Code]++
	level := zerolog.DebugLevel
	if !slices.Contains(r.logged, report.Code) {
		level, r.logged = zerolog.WarnLevel, append(r.logged, report.Code)
	}
	b.mu.Unlock()
	if b.hooks.Reported != nil {
		b.hooks.Reported(r.key.Agent, report)
	}
	if b.hooks.Witness != nil {
		b.hooks.Witness.Reported(*r.key, r.run, report)
	}
	b.log.WithLevel(level).Str("agent", r.key.Agent).Str("run", r.run).
		Str("code", string(report.Code)).Str("detail", report.Detail).Msg(string(report.Kind))
}
