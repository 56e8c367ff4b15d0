package main

import (
	"context"
	"iter"
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/store"
	"agentbridge/model"
)

// busy says a word, and works on until it is stopped.
type busy struct{ model.Agent }

func (busy) Run(ctx context.Context, _ model.Call) iter.Seq2[model.ChatEvent, error] {
	return func(yield func(model.ChatEvent, error) bool) {
		if yield(model.TextDelta{Text: "Working"}, nil) {
			<-ctx.Done()
		}
	}
}

func TestThreadsBesideARunningBridge(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	threads := func(want string, args ...string) {
		t.Helper()
		stdout, _, err := run("", append([]string{"threads", "--data", dir}, args...)...)
		if err != nil {
			stdout += err.Error()
		}
		if !strings.Contains(strings.Join(strings.Fields(stdout), " "), want) {
			t.Errorf("%v: want %q, got %q", args, want, stdout)
		}
	}
	threads("there is no store", "list")

	kept, err := store.Open(dir, false)
	if err != nil {
		t.Fatal(err)
	}
	b, _ := bridge.New(bridge.Options{Store: kept, Agents: []bridge.Agent{{Agent: busy{}, Name: "cook"}}})
	now, stop := context.WithCancel(t.Context())
	stop()
	defer func() { _ = b.Shutdown(now) }()
	runs := map[string]*bridge.Run{}
	for _, principal := range []string{"", "chef"} {
		req := bridge.Request{Agent: "cook", Principal: principal, Messages: []model.Message{{Role: model.User, Parts: []model.Part{model.Text{Text: "Soup\x1b!"}}}}}
		req.ThreadID = "t"
		if runs[principal], err = b.Start(t.Context(), req); err != nil {
			t.Fatal(err)
		}
	}
	threads("t cook chef", "list")
	threads("t cook -", "list")
	threads(`"principal":"chef"`, "list", "--json", "--principal", "chef")
	if stdout, _, err := run("", "threads", "list", "--json", "--limit", "1", "--data", dir); err != nil || strings.Count(stdout, "\n") != 1 {
		t.Errorf("a list of one is %q, %v", stdout, err)
	}
	threads("2 threads have the id", "delete", "t")
	threads("user> Soup\uFFFD!", "show", "t", "--principal", "chef")
	threads("Deleted t", "delete", "t", "--principal", "chef")
	threads("no thread", "show", "t", "--principal", "chef")
	threads("[running]", "show", "t")

	var end model.End
	for event := range runs["chef"].Events(t.Context(), 0) {
		end, _ = event.(model.End)
	}
	other, err := b.Latest(t.Context(), bridge.ThreadKey{Agent: "cook", ID: "t"})
	if err != nil || end.Outcome != model.Cancelled || other.Status != bridge.Running {
		t.Errorf("the deleted run is %s, and the other %+v, %v", end.Outcome, other, err)
	}
}

func TestThreadsLeavesTheRunOfADeadBridgeToTheNext(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	kept, err := store.Open(dir, false)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = kept.Close() }()
	key, written := store.Key{Agent: "cook", ID: "t"}, make(chan error)
	kept.Write(store.Change{Thread: store.Thread{
		Key: key, Ref: 1, Owner: "DEAD", Head: []byte("{}"), Turns: []store.Turn{{ID: "u", Status: "running", Head: []byte("{}")}},
	}, Records: []store.Record{{Data: []byte(`[["RunStart",{}]]`)}}}, func(err error) { go func() { written <- err }() })
	if err := <-written; err != nil {
		t.Fatal(err)
	}
	stdout, _, err := run("", "threads", "show", "t", "--data", dir)
	if row, _ := kept.Thread(t.Context(), key); err != nil || !strings.Contains(stdout, "[running]") || row.Epoch != 1 {
		t.Errorf("got %q and %v, and the thread is %+v", stdout, err, row)
	}
	_, _, err = run("", "threads", "delete", "t", "--data", dir)
	if row, _ := kept.Thread(t.Context(), key); err != nil || row.Epoch != 0 {
		t.Errorf("got %v, and the thread is %+v", err, row)
	}
}
