package check

import (
	"net/http"
	"strings"
	"testing"
	"unicode"

	"agentbridge/internal/wire/capture"
)

// Whatever an agent sends, the report on it is safe to print.
func FuzzJudges(f *testing.F) {
	f.Add(`{"id":1,"method":"message/stream"}`, "data: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"kind\":\"task\",\"id\":\"\\u001b\"}}\n\n")
	f.Add(`{"id":1,"method":"session/new"}`, `{"jsonrpc":"2.0","id":1,"result":null}`)
	f.Add("", "data: {\"type\":\"\\u009b\"}\n\ndata: {\"type\":\"RAW\"}\n\n")
	f.Add("", "0:\n9:{}\n\x1b")
	f.Fuzz(func(t *testing.T, sent, got string) {
		for _, kind := range Checkable() {
			report := &Report{redact: strings.Clone}
			judge := protocols[kind].newJudge(report)
			for _, verb := range []string{"", http.MethodGet, http.MethodPost} {
				judge.see(capture.Exchange{Verb: verb, Sent: []byte(sent), Got: []byte(got), Status: http.StatusOK, Ended: true}, new(turn))
			}
			if text := report.String(); strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
				t.Errorf("%s: %q", kind, text)
			}
		}
	})
}
