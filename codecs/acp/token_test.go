package acp

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"agentbridge/internal/wire/rpc"
)

// A line that is taken without parsing must come out as if it had been parsed.
func TestTokensThatLookAlikeKeepTheirSessionKindAndMessage(t *testing.T) {
	t.Parallel()
	type chunk struct{ Session, Kind, More, Text string }
	const answer, thought = "agent_message_chunk", "agent_thought_chunk"
	chunks := []chunk{
		{"a", answer, "", `"one"`}, {"a", answer, "", `"t\"wo\ud83d"`}, {"a", answer, "", `""`}, {"a", answer, "", `"three"`},
		{"b", answer, "", `"four"`}, {"a", answer, "", `"a"`}, {"b", answer, "", `"a"`}, {"a", answer, "", `"text"`},
		{"a", thought, "", `"five"`}, {"a", thought, `,"messageId":"m"`, `"six"`}, {"a", thought, `,"messageId":"m"`, `"m"`},
		{"a", thought, `,"messageId":"n"`, `"m"`}, {"a", answer, `,"_meta":{}`, `"seven"`}, {"a", answer, `,"_meta":{}`, `"eight"`},
	}
	type read struct {
		Kind, Message, Text, Params string
		IsToken                     bool
	}
	var lines strings.Builder
	want := map[string][]read{}
	for _, c := range chunks {
		params := `{"sessionId":"` + c.Session + `","update":{"sessionUpdate":"` + c.Kind + `","content":{"type":"text","text":` + c.Text + `}` + c.More + `}}`
		lines.WriteString(`{"jsonrpc":"2.0","method":"session/update","params":` + params + "}\n")
		r := read{Kind: c.Kind, Text: c.Text, Params: params, IsToken: c.Text != `""` && !strings.Contains(c.More, "_meta")}
		if id, ok := strings.CutPrefix(c.More, `,"messageId":`); ok {
			r.Message = strings.Trim(id, `"`)
		}
		want[c.Session] = append(want[c.Session], r)
	}

	l := new(agent).speak(nil)
	l.making = 1 // so it keeps what comes for sessions that it does not know
	<-rpc.Open(rpc.Lines(strings.NewReader(lines.String()), io.Discard, testLimit), l.Peer()).Done()

	got, unparsed := map[string][]read{}, 0
	for session, messages := range l.early {
		for _, m := range messages {
			r := read{Kind: m.kind, Text: string(m.text), Params: string(m.sentParams()), IsToken: m.token != nil}
			if r.IsToken {
				r.Message = m.token.message
			}
			if m.update == nil {
				unparsed++
			}
			got[session] = append(got[session], r)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if unparsed != 2 {
		t.Errorf("%d lines were taken without parsing, want 2", unparsed)
	}
}
