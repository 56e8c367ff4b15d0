package check

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"sync"
	"time"

	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/wire/capture"
	"agentbridge/model"
)

const (
	// lingerTime is how long an agent is listened to after its ending.
	lingerTime = 500 * time.Millisecond
	// stopTime is a little more than codecs give an agent to take a cancel.
	stopTime = 7 * time.Second
)

// A probe calls an agent as any client of a bridge would, and has the wire to it.
type probe struct {
	bridge *bridge.Bridge
	agent  bridge.Agent
	wire   *capture.Wire

	mu         sync.Mutex
	calls      int
	checkpoint model.JSON // the agent's latest
	dialect    string
}

func newProbe(agent bridge.Agent, wire *capture.Wire) (p *probe, err error) {
	agent.Policy, agent.Rules = nil, nil // it could approve
	wire.Linger(lingerTime)
	p = &probe{agent: agent, wire: wire}
	p.bridge, err = bridge.New(bridge.Options{
		Agents: []bridge.Agent{agent}, Hooks: bridge.Hooks{Call: p.watch}, Limits: bridge.Limits{RunSize: int(config.Default().Limits.RunSize)},
	})
	return p, err
}

type reply = iter.Seq2[model.ChatEvent, error]

func (p *probe) watch(ctx context.Context, _ bridge.Agent, _ model.Call, run func(context.Context) reply) reply {
	return func(yield func(model.ChatEvent, error) bool) {
		p.locked(func() { p.calls++ })
		defer p.locked(func() { p.calls-- })
		for event, err := range run(ctx) {
			if checkpoint, ok := event.(model.Checkpoint); ok {
				p.locked(func() {
					p.checkpoint, p.dialect = checkpoint.Value, cmp.Or(codec.DialectAt(checkpoint.Value), p.dialect)
				})
			}
			if !yield(event, err) {
				return
			}
		}
	}
}

func (p *probe) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *probe) say(ctx context.Context, thread, text string) (*bridge.Run, error) {
	return p.start(ctx, thread, bridge.Request{Messages: []model.Message{{ID: uuid.NewString(), Role: model.User, Parts: []model.Part{model.Text{Text: text}}}}})
}

func (p *probe) start(ctx context.Context, thread string, req bridge.Request) (*bridge.Run, error) {
	req.Agent, req.ThreadID = p.agent.Name, thread
	return p.bridge.Start(ctx, req)
}

// stop cancels what a thread is doing, and waits until the agent has been told.
func (p *probe) stop(ctx context.Context, thread string) {
	_ = p.bridge.Cancel(context.WithoutCancel(ctx), bridge.ThreadKey{Agent: p.agent.Name, ID: thread}, "") // it may be over
	for until, busy := time.Now().Add(stopTime), true; time.Now().Before(until); time.Sleep(5 * time.Millisecond) {
		if p.locked(func() { busy = p.calls > 0 }); !busy {
			return
		}
	}
}

func (p *probe) close(ctx context.Context) error {
	p.wire.Linger(0)
	now, stop := context.WithCancel(context.WithoutCancel(ctx))
	stop()
	err := p.bridge.Shutdown(now)
	if closer, ok := p.agent.Agent.(io.Closer); ok {
		err = errors.Join(err, closer.Close())
	}
	return err
}

// follow returns a run's ending, which has no outcome if ctx was done first.
func follow(ctx context.Context, run *bridge.Run, each func(model.ChatEvent)) (end model.End) {
	_, start := run.Log()
	for event := range run.Events(ctx, start) {
		each(event)
		end, _ = event.(model.End)
	}
	return end
}
