//go:build linux

package trials

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"agentbridge/internal/wire/jsonx"
)

// A script is one reply of the agent. A client files it under its prompt, and so it reaches the
// agent through any subject. They share this process, and with it a clock.
type script struct {
	events int
	// bulk flushes only when the buffer is full, so that the subject always has a backlog.
	bulk bool
	// gate, if set, is waited for after the first token.
	gate <-chan struct{}
	// every paces the tokens from phase on, and each then holds the time when it was sent.
	every, phase time.Duration
	// sent gets the whole text.
	sent chan []byte
}

var (
	scripts sync.Map
	epoch   = time.Now()
)

// Some tokens need escapes or are not ASCII. None has the marks that stand around a time.
var scriptTokens = strings.Split("The| quick| brown| fox|,| said| \"|hello|\"| to| the| café| owner|.|\n\n|It| was| a| <b>|long| day| —| and| then| some| 🙂| more| words| stream|ed| in|. ", "|")

var escapedTokens = func() (escaped [][]byte) {
	for _, token := range scriptTokens {
		quoted := jsonx.Quote(token)
		escaped = append(escaped, quoted[1:len(quoted)-1])
	}
	return escaped
}()

func playScript(w http.ResponseWriter, r *http.Request) {
	var in struct {
		ThreadID, RunID string
		Messages        []struct{ Content string }
	}
	if json.NewDecoder(r.Body).Decode(&in) != nil || len(in.Messages) == 0 {
		http.Error(w, "this is no RunAgentInput", http.StatusBadRequest)
		return
	}
	filed, ok := scripts.LoadAndDelete(in.Messages[len(in.Messages)-1].Content)
	if !ok {
		http.Error(w, "the prompt is unknown, or was sent twice", http.StatusBadRequest)
		return
	}
	s, id := filed.(script), uuid.NewString()
	w.Header().Set("Content-Type", "text/event-stream")
	var out, text []byte
	send := func(format string, args ...any) {
		if out = fmt.Appendf(out, format, args...); !s.bulk || len(out) >= 32<<10 {
			_, _ = w.Write(out) // the client reports what is missing
			_ = http.NewResponseController(w).Flush()
			out = out[:0]
		}
	}
	send(`data: {"type":"RUN_STARTED","threadId":%q,"runId":%q}`+"\n\n", in.ThreadID, in.RunID)
	send(`data: {"type":"TEXT_MESSAGE_START","messageId":%q,"role":"assistant"}`+"\n\n", id)
	head := `data: {"type":"TEXT_MESSAGE_CONTENT","messageId":"` + id + `","delta":"`
	var next time.Time
	for i := range s.events {
		if i == 1 && s.gate != nil {
			<-s.gate
			next = time.Now().Add(s.phase)
		}
		var stamp string
		if i > 0 && s.every > 0 {
			time.Sleep(time.Until(next))
			next, stamp = next.Add(s.every), fmt.Sprintf("~%d;", time.Since(epoch))
		}
		text = append(append(text, scriptTokens[i%len(scriptTokens)]...), stamp...)
		out = append(append(append(out, head...), escapedTokens[i%len(scriptTokens)]...), stamp...)
		send("\"}\n\n")
	}
	s.sent <- text
	send(`data: {"type":"TEXT_MESSAGE_END","messageId":%q}`+"\n\n", id)
	send(`data: {"type":"RUN_FINISHED","threadId":%q,"runId":%q}`+"\n\n", in.ThreadID, in.RunID)
	_, _ = w.Write(out)
}

// play has a script played in a new chat, and checks every byte of its text. It calls
// opened, if that is set, at each token, and returns the delays of those that hold a time.
func (p *started) play(s script, opened func()) (delays []time.Duration) {
	thread := uuid.NewString()
	s.sent = make(chan []byte, 1)
	scripts.Store(thread, s)
	d, deltaType, endType := agui, "TEXT_MESSAGE_CONTENT", "RUN_FINISHED"
	if p.translates {
		d, deltaType, endType = aisdk, "text-delta", "finish"
	}
	resp, err := p.client.Post(p.url+d.route, "application/json", strings.NewReader(d.message(thread, thread)))
	if err != nil {
		p.b.Error(p.name, err)
		return nil
	}
	defer func() { _ = resp.Body.Close() }()

	var (
		text    []byte
		scanned int
		ended   bool
	)
	lines := bufio.NewScanner(resp.Body)
	for lines.Buffer(nil, 16<<20); lines.Scan(); {
		var event struct{ Type, Delta string }
		if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); !ok || json.Unmarshal(data, &event) != nil {
			continue
		}
		if ended = ended || event.Type == endType; event.Type != deltaType {
			continue
		}
		if opened != nil {
			opened()
		}
		for text = append(text, event.Delta...); s.every > 0; {
			before, _, whole := bytes.Cut(text[scanned:], []byte(";"))
			if !whole {
				break
			}
			_, stamp, _ := bytes.Cut(before, []byte("~"))
			delays, scanned = append(delays, time.Since(epoch)-time.Duration(must(strconv.Atoi(string(stamp))))), scanned+len(before)+1
		}
	}
	if !ended || len(s.sent) == 0 || !bytes.Equal(text, <-s.sent) {
		p.b.Errorf("%s: the reply is not what the agent sent: %s, %d bytes of text, %v", p.name, resp.Status, len(text), lines.Err())
	}
	return delays
}
