package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func load(t *testing.T, text string) (Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("c.yaml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load("c.yaml")
}

const sample = `retention: 7d
data: kept
allow_origins: http://localhost:3000
limits: {request_size: 1MiB, runs: "${UNSET:-5}"}
x-common: &common
  forward_headers: [X-User]
agents:
  short: agui:http://127.0.0.1:1/
  long:
    <<: *common
    target: aisdk:http://127.0.0.1:2/
    headers:
      Authorization: Bearer ${TOKEN}
      X-Literal: $${TOKEN}
`

func TestLoad(t *testing.T) {
	t.Setenv("TOKEN", "a: #b ${C}")
	want := Default()
	want.Retention, want.Data, want.AllowOrigins = Duration(7*24*time.Hour), Path(filepath.Clean("kept")), []Origin{"http://localhost:3000"}
	want.Limits.RequestSize, want.Limits.Runs = 1<<20, 5
	want.Secrets = []string{"UNSET", "TOKEN"}
	want.Agents = map[string]Agent{
		"short": {Where: "c.yaml: line 8", Target: "agui:http://127.0.0.1:1/"},
		"long": {
			Where: "c.yaml: line 10", Target: "aisdk:http://127.0.0.1:2/", ForwardHeaders: []string{"X-User"},
			Headers: map[string]string{"Authorization": "Bearer a: #b ${C}", "X-Literal": "${TOKEN}"},
		},
	}
	for name, text := range map[string]string{"clean": sample, "from Windows": "\uFEFF" + strings.ReplaceAll(sample, "\n", "\r\n") + "\r\n---\r\n"} {
		got, err := load(t, text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
	if got, err := load(t, "# nothing yet\n"); err != nil || !cmp.Equal(got, Default()) {
		t.Errorf("an empty file: %+v, %v", got, err)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	t.Setenv("SECRET", "hunter2\n")
	for text, want := range map[string]string{
		"\nlisen: x":     `c.yaml: line 2: unknown key "lisen"; did you mean "listen"?`,
		"allowOrigin: x": `did you mean "allow_origins"?`,
		"agents:\n  a:\n    target: demo:x\n    header: {}": `line 4: agents.a: unknown key "header"; did you mean "headers"?`,
		"agents:\n  a:\n    description: x":                 `line 3: agents.a: needs a target`,
		"agents:\n  - a":                                    `line 2: agents: must be a mapping`,
		"listen: 8787":                                      `line 1: listen: "8787" is not HOST:PORT`,
		"on_disconnect: stop":                               `"stop" is not one of: cancel, continue`,
		"retention: 30":                                     `"30" is not a duration`,
		"limits:\n  runs: -1":                               `line 2: limits.runs: "-1" is not a number above 0`,
		"data: a\ndata: b":                                  `line 2: "data" is given twice`,
		"data: ${NOT_SET_ANYWHERE}":                         `line 1: data: the environment variable NOT_SET_ANYWHERE is not set`,
		"agents:\n\ta: x":                                   `line 2 is indented with a tab`,
		"```yaml\ndata: a\n```":                             `line 1 is a fence`,
		"data:\u00A0a\nsync: true":                          `line 1 has a no-break space`,
		"data: a\n---\ndata: b":                             `line 3: a second YAML document`,
		"agents: {a: {target: 'demo:', headers: {K: '${SECRET}'}}}": `the header "K" has a character that HTTP does not allow`,
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(sample)
	f.Add("agents: &a\n  b: &b\n    <<: *b\n    policy: [*b]\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := load(t, text); err != nil && !strings.Contains(err.Error(), "c.yaml") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
