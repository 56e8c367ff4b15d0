package main

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"agentbridge/bridge"
	"agentbridge/internal/store"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

func TestAUsersDataIsExportedAndErased(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	kept, err := store.Open(dir, false)
	if err != nil {
		t.Fatal(err)
	}
	asking := codectest.Script(func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
		emit(model.Asked{Ask: model.Ask{ID: "q", Kind: model.Approval, Prompt: "May I?"}}, model.End{Usage: []model.Usage{{Total: 5}}})
		return nil
	})
	b, _ := bridge.New(bridge.Options{Store: kept, Agents: []bridge.Agent{{Agent: asking, Name: "cook"}}})
	defer func() { _ = b.Shutdown(t.Context()) }()
	for _, principal := range []string{"alice", "bob"} {
		for _, text := range []string{"soup for " + principal, "no"} {
			req := bridge.Request{Agent: "cook", Principal: principal, Messages: []model.Message{{Role: model.User, Parts: []model.Part{model.Text{Text: text}}}}}
			req.ThreadID = "t"
			started, err := b.Start(t.Context(), req)
			if err != nil {
				t.Fatal(err)
			}
			for range started.Events(t.Context(), 0) { //nolint:revive // it only waits for the end
			}
		}
	}
	export := func(want int, args ...string) string {
		t.Helper()
		stdout, _, err := run("", append([]string{"threads", "export", "--data", dir}, args...)...)
		var got struct{ Threads, Audit, Usage []any }
		if err != nil || json.Unmarshal([]byte(stdout), &got) != nil || len(got.Threads) != want || len(got.Audit) != want || len(got.Usage) != want {
			t.Errorf("%v: want %d of each, got %v and %s", args, want, err, stdout)
		}
		return stdout
	}
	export(2)
	if own := export(1, "--principal", "alice"); !strings.Contains(own, "soup for alice") || strings.Contains(own, "bob") {
		t.Errorf("alice got %s", own)
	}
	for _, args := range [][]string{{"--all"}, {"--principal", "alice"}, {"--principal", "alice", "--all", "t"}} {
		if _, _, err := run("", append([]string{"threads", "delete", "--data", dir}, args...)...); err == nil {
			t.Errorf("%v was taken", args)
		}
	}
	if _, _, err := run("", "threads", "delete", "--data", dir, "--principal", "alice", "--all"); err != nil {
		t.Fatal(err)
	}
	export(0, "--principal", "alice")
	export(1, "--principal", "bob")
}
