package daemon

import (
	"testing"

	"agentbridge/internal/config"
	"agentbridge/model"
)

func TestTheFirstRuleThatMatchesCounts(t *testing.T) {
	decide := policy([]config.Rule{
		{Tool: "git_push", Action: "ask"},
		{Tool: "*", Kind: "delete", Action: config.Deny},
		{Tool: "git_*", Action: config.Allow},
		{Tool: "a.b", Action: config.Allow},
		{Tool: "*", Kind: "edit", Action: config.Allow},
		{Kind: "read", Action: config.Allow},
	})
	for _, tc := range []struct {
		name, kind string
		want       model.Verdict
	}{
		{"git_push", "", ""}, {"git_log", "", model.Granted}, {"my_git_log", "", ""}, {"axb", "", ""},
		{"git_rm", "delete", model.Declined}, {"", "delete", model.Declined},
		{"write", "edit", model.Granted}, {"", "edit", ""}, {"", "read", model.Granted}, {"", "", ""},
	} {
		if got := decide(model.ToolCallContext{Name: tc.name, Title: "git_log", Kind: tc.kind}); got != tc.want {
			t.Errorf("%q of kind %q: got %q", tc.name, tc.kind, got)
		}
	}
}
