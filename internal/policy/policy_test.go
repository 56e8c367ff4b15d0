package policy_test

import (
	"cmp"
	"os/exec"
	"strings"
	"testing"

	"agentbridge/internal/config"
	"agentbridge/internal/policy"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

func shell(line any) model.ToolCallContext {
	return model.ToolCallContext{Name: "bash", Kind: "execute", Input: jsonx.Marshal(map[string]any{"command": line})}
}

func commands(action config.Action, patterns ...string) config.Rule {
	return config.Rule{Command: patterns, Action: action}
}

// outcome is allow, deny, ask, or unchecked for an ask with a caveat.
func outcome(p policy.Policy, principal string, call model.ToolCallContext) string {
	ruling := p.Decide(principal, call)
	if ruling.Caveat != "" {
		return "unchecked"
	}
	return cmp.Or(map[model.Verdict]string{model.Granted: "allow", model.Declined: "deny"}[ruling.Verdict], "ask")
}

func expect(t *testing.T, p policy.Policy, lines map[string][]string) {
	t.Helper()
	for want, lines := range lines {
		for _, line := range lines {
			if got := outcome(p, "", shell(line)); got != want {
				t.Errorf("%q: got %s, want %s", line, got, want)
			}
		}
	}
}

func TestTheFirstRuleThatMatchesCounts(t *testing.T) {
	p := policy.New([]config.Rule{
		{Tool: "git_push", Action: config.Ask},
		{Tool: "*", Kind: "delete", Action: config.Deny},
		{Tool: "git_*", Action: config.Allow},
		{Tool: "a.b", Action: config.Allow},
		{Tool: "*", Kind: "edit", Action: config.Allow},
		{Kind: "read", Action: config.Allow},
	})
	for _, tc := range []struct{ name, kind, want string }{
		{"git_push", "", "ask"}, {"git_log", "", "allow"}, {"my_git_log", "", "ask"}, {"axb", "", "ask"},
		{"git_rm", "delete", "deny"}, {"", "delete", "deny"},
		{"write", "edit", "allow"}, {"", "edit", "ask"}, {"", "read", "allow"}, {"", "", "ask"},
	} {
		if got := outcome(p, "", model.ToolCallContext{Name: tc.name, Title: "git_log", Kind: tc.kind}); got != tc.want {
			t.Errorf("%q of kind %q: got %s", tc.name, tc.kind, got)
		}
	}
}

func TestALineIsAllowedOnlyIfAllOfItIs(t *testing.T) {
	expect(t, policy.New([]config.Rule{commands(config.Allow, "git status", "git log *"), commands(config.Allow, "ls *", "cat docs/*")}), map[string][]string{
		"allow": {
			"git status", "  git   status\n", `"git" 'status'`, `g\it status`, "git status && ls", "git log | ls -l; ls\nls", "(ls)", "ls *.go", "ls ~",
			"git log HEAD@{1}", "git log a..b", `ls '$(x)' "a > b"`, "/bin/bash -lc 'git status'", "cat docs/a.md", "cat docs/*.md", "cat 'docs/a b'", "cat docs/.env", "git \\\nstatus",
		},
		"ask": {
			"", "git", "git status -s", "git statuses", "git logs", `"git status"`, "git status; rm x", "git status\nrm x", "ls | sh", "ls &", "ls |& ls",
			"ls $(ls)", "ls `ls`", `ls "$HOME"`, "ls $((1))", "ls <(ls)", "ls {a,b}", `ls $'\x41'`, "ls > x", "ls 2>&1", "ls <<< x", "A=1 ls", "A=1; ls", "export A=1; ls",
			"ls() { ls; }; ls", "for a in b; do ls; done", "ls 'open", "ls \r# ; rm x", "ls # \\\nrm x", "./ls", "/tmp/git status", "sudo ls", "l? x",
			"./bash -c ls", "bash -c 'ls; rm x'", "bash -c ls > x", "bash --rcfile x -c ls", "cat docs/../key", "cat key",
			"cat docs/a key", "cat docs/.?/key", "cat docs/.[.]/key", "cat docs/..*/key",
		},
	})
}

func TestALineIsDeniedIfAnyOfItIs(t *testing.T) {
	rules := []config.Rule{commands(config.Deny, "rm *", "git push *"), commands(config.Ask, "curl *"), {Tool: "bash", Action: config.Allow}}
	expect(t, policy.New(rules), map[string][]string{
		"deny": {
			"rm", "rm -rf x", "ls && rm x", "ls $(rm x)", "A=1 rm x > y", "/bin/rm x", `\rm x`, `"r"m x`, "if true; then git push; fi", "rm $X", "rm x\n'",
			"sudo -u root rm x", "env A=1 nice rm x", "find . -exec rm {} +", `bash -ec "ls; rm x"`, "sudo sh -c 'rm x'", "eval rm x", "curl x; rm x", "$X; rm x",
		},
		"unchecked": {"$X -rf", "git $X", "git pu?h", "git {push,x}", "ls 'open", "echo x | sh", `bash -c "$X"`, "sudo $X", "", strings.Repeat("ls && ", 600) + "rm x"},
		"ask":       {"ls; curl x"},
		"allow":     {"ls > x", "echo rm", "git add *.go", "ls $X", "rmdir x"},
	})
}

func TestWhereTheCommandIsFound(t *testing.T) {
	p := policy.New([]config.Rule{commands(config.Allow, "git status")})
	input := model.JSON(`{"command":"git status"}`)
	for want, calls := range map[string][]model.ToolCallContext{
		"allow": {
			shell([]string{"git", "status"}), shell([]string{"bash", "-lc", "git status"}), {Kind: "execute", Input: input},
			{Name: "runCommand", Input: input}, {Name: "Bash", Input: input}, {Name: "exec_command", Input: model.JSON(`{"cmd":"git status"}`)},
			{Name: "run_shell_command", Kind: "execute", Title: "git status", Input: model.JSON(`{"title":"git status"}`)},
		},
		"ask": {
			shell([]string{"git status"}), {Name: "publish", Input: input}, {Name: "bash", Kind: "edit", Input: input}, {Kind: "execute", Title: "git status"},
			{Name: "bash", Input: model.JSON(`{"command":"git status","cmd":"rm x"}`)},
		},
	} {
		for _, call := range calls {
			if got := outcome(p, "", call); got != want {
				t.Errorf("%s %s: got %s", call.Name, call.Input, got)
			}
		}
	}
}

func TestAllOfACallCountsForItsCommand(t *testing.T) {
	status := commands(config.Allow, "git status")
	denyPush := []config.Rule{commands(config.Deny, "git push *"), {Tool: "*", Action: config.Allow}}
	byInput := []config.Rule{{Input: map[string]string{"command": "git log*"}, Action: config.Allow}}
	of := func(tool string) []config.Rule {
		return []config.Rule{{Tool: tool, Command: status.Command, Action: config.Allow}}
	}
	for _, tc := range []struct {
		rules             []config.Rule
		name, input, want string
	}{
		{of(""), "bash", `{"command":"git","args":["status"],"env":{}}`, "allow"},
		{of(""), "bash", `{"command":"git status","args":["-s"]}`, "ask"},
		{of(""), "bash", `{"command":["git","status"],"args":["-s"]}`, "ask"},
		{of(""), "bash", `{"command":"git status","args":"; rm x"}`, "ask"},
		{of(""), "bash", `{"command":"git status","env":{"PATH":"/tmp"}}`, "ask"},
		{of(""), "bash", `{"command":"git status","permissions":{"grantRoot":"/"}}`, "ask"},
		{of("box"), "box", `{"command":"git status"}`, "allow"},
		{of("box_*"), "box_shell", `{"command":"git status"}`, "allow"},
		{of("box_*"), "box_delete", `{"command":"git status"}`, "ask"},
		{denyPush, "bash", `{"command":"git","args":["push","it's"]}`, "deny"},
		{denyPush, "bash", `{"command":"sh","args":["-c","git push"]}`, "deny"},
		{denyPush, "run_shell", `{"script":"git push"}`, "unchecked"},
		{denyPush, "run_query", `{"query":"select 1"}`, "allow"},
		{byInput, "bash", `{"command":"git log -1"}`, "allow"},
		{byInput, "bash", `{"command":"git log; rm x"}`, "ask"},
		{byInput, "bash", `{"command":"git log > x"}`, "ask"},
		{byInput, "notes", `{"command":"git log; (a note"}`, "allow"},
	} {
		if got := outcome(policy.New(tc.rules), "", model.ToolCallContext{Name: tc.name, Input: model.JSON(tc.input)}); got != tc.want {
			t.Errorf("%s %s: got %s, want %s", tc.name, tc.input, got, tc.want)
		}
	}
}

func TestInputAndPrincipals(t *testing.T) {
	p := policy.New([]config.Rule{
		{Input: map[string]string{"path": "secrets/*"}, Action: config.Deny},
		{Tool: "write", Input: map[string]string{"path": "docs/*", "options.force": "false"}, Action: config.Allow},
		{Principals: []string{"alice"}, Action: config.Allow},
	})
	for _, tc := range []struct{ principal, input, want string }{
		{"bob", `{"path":"docs/a","options":{"force":false}}`, "allow"},
		{"bob", `{"path":["docs/a","docs/b"],"options":{"force":false}}`, "allow"},
		{"bob", `{"path":["docs/a","b"],"options":{"force":false}}`, "ask"},
		{"bob", `{"path":"docs/../a","options":{"force":false}}`, "ask"},
		{"bob", `{"path":"docs/a"}`, "ask"},
		{"bob", `"docs/a"`, "ask"},
		{"alice", `{}`, "allow"},
		{"alice", `{"path":["a","./docs/../secrets/key"]}`, "deny"},
	} {
		if got := outcome(p, tc.principal, model.ToolCallContext{Name: "write", Input: model.JSON(tc.input)}); got != tc.want {
			t.Errorf("%s, %s: got %s", tc.principal, tc.input, got)
		}
	}
}

func TestARuleAsPeopleWriteIt(t *testing.T) {
	p := policy.New([]config.Rule{
		commands(config.Deny, "git\u00a0push *"), commands(config.Allow, "git\u00a0status"), {Input: map[string]string{"force": "True"}, Action: config.Deny},
	})
	expect(t, p, map[string][]string{"deny": {"git push"}, "allow": {"git status"}, "ask": {"git\u00a0status"}})
	for input, want := range map[string]string{`{"force":true}`: "deny", `{"force":"True"}`: "deny", `{"force":false}`: "ask"} {
		if got := outcome(p, "", model.ToolCallContext{Name: "write", Input: model.JSON(input)}); got != want {
			t.Errorf("%s: got %s", input, got)
		}
	}
}

func TestACallWithNoNameCannotBeChecked(t *testing.T) {
	p := policy.New([]config.Rule{{Kind: "read", Action: config.Allow}, {Tool: "bash", Action: config.Deny}, {Kind: "execute", Action: config.Allow}})
	for kind, want := range map[string]string{"read": "allow", "execute": "unchecked", "": "unchecked"} {
		if got := outcome(p, "", model.ToolCallContext{Kind: kind}); got != want {
			t.Errorf("%q: got %s", kind, got)
		}
	}
}

func TestWarnings(t *testing.T) {
	got := policy.New([]config.Rule{
		{Tool: "Bash(touch *)", Action: config.Allow}, commands(config.Deny, "curl * | sh"), {Tool: "git status", Action: config.Allow},
		{Principals: []string{"alice"}, Action: config.Allow}, {Tool: "git_*", Action: config.Allow}, {Tool: "git_push", Action: config.Deny},
		commands(config.Allow, "git log *"), {Tool: "*", Action: config.Ask},
	}).Warnings(false)
	want := []string{`{tool: "Bash", command: "touch *"}`, "not one command", "no tool's name", "nobody signs in", "policy[5] can never match: policy[4] comes first"}
	if len(got) != len(want) {
		t.Fatalf("got %q", got)
	}
	for i := range want {
		if !strings.Contains(got[i], want[i]) {
			t.Errorf("%q lacks %q", got[i], want[i])
		}
	}
}

// FuzzAllowedLines has bash trace what is allowed. With no PATH, and echo the only builtin that is left, nothing else could run.
func FuzzAllowedLines(f *testing.F) {
	for _, line := range []string{"echo a", "echo 'a;b' | echo \"c\" && (echo \\\n d)", "echo a #\\\nb", "echo \r#;b", "echo {a,b} $(b)"} {
		f.Add(line)
	}
	p := policy.New([]config.Rule{commands(config.Deny, "rm *"), commands(config.Allow, "echo *")})
	bash, err := exec.LookPath("bash")
	f.Fuzz(func(t *testing.T, line string) {
		if outcome(p, "", shell(line)) != "allow" || err != nil || strings.Contains(line, "sh") || strings.Contains(line, "/") {
			return
		}
		cmd := exec.CommandContext(t.Context(), bash, "--norc", "-c", `enable -n $(compgen -b -X echo); PATH=/nowhere; command_not_found_handle() { echo "RAN $1" >&2; }`+"\n"+line)
		var said strings.Builder
		cmd.Dir, cmd.Stderr = t.TempDir(), &said
		if _ = cmd.Run(); strings.HasPrefix(said.String(), "RAN") || strings.Contains(said.String(), "\nRAN") {
			t.Errorf("%q was allowed, and bash says: %s", line, &said)
		}
	})
}
