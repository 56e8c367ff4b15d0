package isolate

import (
	"context"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

func FuzzSafeNames(f *testing.F) {
	names := []string{
		"", "alice", "Alice", "../alice", "..", ".", "a/b", `a\b`, "a b", "-rf", "$(x)", "{thread}", "nul", "é", "\x00", "no--name", "auth0|1", "a@b.c",
		strings.Repeat("a", 300), strings.Repeat("a", 301), safeName("Alice"),
	}
	for _, a := range names {
		for _, b := range names {
			f.Add(a, b)
		}
	}
	safe := regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if name := safeName(a); !safe.MatchString(name) || deviceName.MatchString(name) || a != b && name == safeName(b) {
			t.Errorf("%q becomes %q, and %q becomes %q", a, name, b, safeName(b))
		}
	})
}

// A machine counts the processes of its kind of agent.
type machine struct {
	mu            sync.Mutex
	running, most int
}

// A process says where it works, and then waits if its call is named so.
type process struct {
	*machine
	target  codec.Target
	started bool
}

func (*process) Describe(context.Context) (model.Description, error) { return model.Description{}, nil }

func (p *process) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		p.mu.Lock()
		if !p.started {
			p.started, p.running, p.most = true, p.running+1, max(p.most, p.running+1)
		}
		p.mu.Unlock()
		yield(model.TextDelta{Text: p.target.Address + " " + p.target.Settings.Env["WHO"]}, nil)
		if call.RunID == "wait" {
			<-ctx.Done()
		}
	}
}

func (p *process) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.started {
		p.running--
	}
	return nil
}

func (m *machine) dial(address string, settings config.Agent) (model.Agent, error) {
	settings.Target = "fake:" + address
	kind := codec.Codec{Keys: codec.ProcessKeys, Dial: func(target codec.Target) (model.Agent, error) { return &process{machine: m, target: target}, nil }}
	return Dial(kind, codec.Target{Address: address, Settings: settings})
}

// begin returns the first thing that a call yields, and lets it go on until ctx is done.
func begin(ctx context.Context, a model.Agent, principal, thread, run string) string {
	first, over := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(over)
		for event, err := range a.Run(ctx, model.Call{Principal: principal, Request: model.Request{ThreadID: thread, RunID: run}}) {
			if err != nil {
				first <- string(model.AsError(err, "").Kind)
			} else {
				first <- event.(model.TextDelta).Text
			}
		}
	}()
	if run != "wait" {
		<-over
	}
	return <-first
}

func TestEachOwnerGetsItsNamesAndItsFolder(t *testing.T) {
	root, m := t.TempDir(), new(machine)
	a, err := m.dial("run {thread}", config.Agent{
		Isolate: config.ByThread, Cwd: config.Path(filepath.Join(root, "{principal}", "{thread}")), Env: map[string]string{"WHO": "{principal}"},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, o := range []owner{{"alice", "t"}, {"alice", "t"}, {"alice", "../../t"}, {"../alice", "t"}} {
		principal, thread := safeName(o.principal), safeName(o.thread)
		if got := begin(t.Context(), a, o.principal, o.thread, ""); got != "run "+thread+" "+principal {
			t.Errorf("%v: got %q", o, got)
		}
		if _, err := os.Stat(filepath.Join(root, principal, thread)); err != nil {
			t.Error(err)
		}
	}
	if _ = a.(*agent).Close(); m.most != 3 || m.running != 0 {
		t.Errorf("there were %d processes, and %d are left", m.most, m.running)
	}
}

func TestThoseThatWaitKeepTheirPlacesAndIdleOnesMakeRoom(t *testing.T) {
	m := new(machine)
	a, _ := m.dial("ok", config.Agent{Isolate: config.ByThread, MaxProcesses: 3, MaxProcessesPerPrincipal: 2})
	answered, answer := context.WithCancel(t.Context())
	defer answer()
	for _, step := range [][4]string{
		{"alice", "1", "", "ok"}, {"alice", "2", "wait", "ok"}, {"alice", "3", "", "ok"}, {"alice", "4", "wait", "ok"}, {"alice", "5", "", "rate_limited"},
		{"bob", "1", "", "ok"}, {"carol", "1", "wait", "ok"}, {"bob", "1", "", "overloaded"},
	} {
		if got := strings.TrimSpace(begin(answered, a, step[0], step[1], step[2])); got != step[3] {
			t.Errorf("%v: got %s", step, got)
		}
	}
	answer()
	wait.Until(t, "there is room", func() bool { return begin(t.Context(), a, "alice", "5", "") == "ok " })
	if _ = a.(*agent).Close(); m.most != 3 || m.running != 0 {
		t.Errorf("there were %d processes, and %d are left", m.most, m.running)
	}
}

func TestSettingsThatWouldIsolateNothingAreRefused(t *testing.T) {
	for address, want := range map[string]string{"ws://127.0.0.1:1/acp": "same server", "run {thread}": "needs isolate: thread"} {
		if _, err := new(machine).dial(address, config.Agent{Isolate: config.ByPrincipal}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", address, err)
		}
	}
	if _, err := Dial(codec.Codec{Kind: "agui"}, codec.Target{Settings: config.Agent{Isolate: config.ByThread}}); err == nil {
		t.Error("a kind with no process was isolated")
	}
}
