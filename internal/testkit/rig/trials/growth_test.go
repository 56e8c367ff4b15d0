//go:build linux

package trials

import (
	"bufio"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rs/zerolog"

	"agentbridge"
	"agentbridge/internal/config"
	"agentbridge/internal/daemon"
	"agentbridge/internal/store"
	"agentbridge/internal/testkit/rig"
)

// Ten times the content may cost this many times as much.
const mostGrowth = 12

// A content is one way in which a conversation gets large.
type content struct {
	name string
	// usual is how much of it a large conversation has.
	usual int
	// reply writes an AG-UI agent's reply with n of it.
	reply func(n int, send func(format string, args ...any))
	// target, if set, starts another agent in its place.
	target func(testing.TB) string
	// prepare and work replace the usual conversation: a message with that reply, a reload and another message.
	prepare, work func(c chatter, n int)
}

var row = strings.Repeat("x", 100)

func sendSurface(send func(string, ...any), id int, messages string) {
	send(`"type":"ACTIVITY_SNAPSHOT","messageId":"s%d","activityType":"a2ui-surface","content":{"a2ui_operations":[%s]}`, id, messages)
}

func updateSurface(n int, send func(string, ...any)) {
	sendSurface(send, 0, `{"version":"v0.9","createSurface":{"surfaceId":"s","catalogId":"https://a2ui.org/specification/v0_9/catalogs/basic/catalog.json"}},`+
		`{"version":"v0.9","updateComponents":{"surfaceId":"s","components":[{"id":"root","component":"Text","text":{"path":"/title"}}]}}`)
	for i := range n {
		sendSurface(send, i+1, fmt.Sprintf(`{"version":"v0.9","updateDataModel":{"surfaceId":"s","path":"/rows/r%d","value":%q}}`, i, row))
	}
}

func patchState(rows, patches int, send func(string, ...any)) {
	send(`"type":"STATE_SNAPSHOT","snapshot":{"n":0,"rows":[%s0]}`, strings.Repeat(strconv.Quote(row)+",", rows))
	for i := range patches {
		send(`"type":"STATE_DELTA","delta":[{"op":"replace","path":"/n","value":%d}]`, i)
	}
}

var contents = []content{
	{name: "text", usual: 2000, reply: func(n int, send func(string, ...any)) {
		for i := range n {
			send(`"type":"TEXT_MESSAGE_CHUNK","messageId":"m%d","delta":" a token"`, i/50)
		}
	}},
	{name: "calls", usual: 400, reply: func(n int, send func(string, ...any)) {
		for i := range n {
			send(`"type":"TOOL_CALL_CHUNK","toolCallId":"c%d","toolCallName":"read","delta":"{}"`, i)
			send(`"type":"TOOL_CALL_RESULT","messageId":"r%d","toolCallId":"c%[1]d","content":%q`, i, row)
		}
	}},
	{name: "acp-calls", usual: 400, target: startCoder},
	{name: "files", usual: 4, work: func(c chatter, n int) {
		var files []string
		for range n {
			files = append(files, `{"type":"file","mediaType":"image/png","url":"data:image/png;base64,`+randomFile(2e5).Base64+`"}`)
		}
		c.say("t", "see", files...)
		c.reloadAndGoOn()
	}},
	{name: "state", usual: 100, reply: func(n int, send func(string, ...any)) { patchState(10*n, n, send) }, work: asAGUI},
	{name: "surfaces", usual: 150, reply: updateSurface},
	{name: "activity", usual: 100, reply: func(n int, send func(string, ...any)) {
		send(`"type":"ACTIVITY_SNAPSHOT","messageId":"a","activityType":"search","content":{"n":0,"found":[%s0]}`, strings.Repeat(strconv.Quote(row)+",", n))
		for i := range n {
			send(`"type":"ACTIVITY_DELTA","messageId":"a","activityType":"search","patch":[{"op":"replace","path":"/n","value":%d}]`, i)
		}
	}, work: asAGUI},
	{name: "sub-agents", usual: 200, reply: func(n int, send func(string, ...any)) {
		for i := range n {
			send(`"type":"SUBAGENT_STARTED","subagentRunId":"s%d","name":"scout"`, i)
			send(`"type":"TEXT_MESSAGE_CHUNK","messageId":"m%d","subagentRunId":"s%[1]d","delta":"Found."`, i)
			send(`"type":"SUBAGENT_FINISHED","subagentRunId":"s%d"`, i)
		}
	}},
	{name: "turns", usual: 40, prepare: func(c chatter, n int) {
		for range n {
			c.say("t", "hi")
		}
	}, work: func(c chatter, _ int) {
		for range 3 {
			c.reloadAndGoOn()
			c.listTasks("t")
		}
	}},
	{name: "threads", usual: 100, work: func(c chatter, n int) {
		for i := range n {
			if c.say(strconv.Itoa(i), "hi"); i%10 == 9 {
				c.expect("/admin/threads?limit=5", "", `"threads"`)
				c.completeTwice()
			}
		}
	}},
}

// asAGUI is for patches, since a client of any other protocol is sent the whole as often as they arrive.
func asAGUI(c chatter, n int) {
	c.expect(agui.route, agui.message("t", strconv.Itoa(n)), agui.finished)
	c.reloadAndGoOn()
}

// serve runs an agent that replies with as much of the content as the message says.
func (k content) serve(t testing.TB) (target string) {
	if k.target != nil {
		return k.target(t)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in struct{ Messages []struct{ Content any } }
		_ = json.NewDecoder(r.Body).Decode(&in)
		w.Header().Set("Content-Type", "text/event-stream")
		out := bufio.NewWriterSize(w, 32<<10)
		send := func(format string, args ...any) { _, _ = fmt.Fprintf(out, "data: {"+format+"}\n\n", args...) }
		send(`"type":"RUN_STARTED"`)
		cue, _ := in.Messages[len(in.Messages)-1].Content.(string)
		if n, err := strconv.Atoi(cue); err == nil && n > 0 {
			k.reply(n, send)
		}
		send(`"type":"TEXT_MESSAGE_CHUNK","messageId":%q,"delta":"Done."`, rand.Text())
		send(`"type":"RUN_FINISHED"`)
		_ = out.Flush()
	}))
	t.Cleanup(server.Close)
	return "agui:" + server.URL
}

func (k content) config(t testing.TB) string { return "agents: {a: '" + k.serve(t) + "'}\n" }

// play calls measure around the work.
func (k content) play(c chatter, n int, measure func(work func())) {
	if k.prepare != nil {
		k.prepare(c, n)
	}
	measure(func() {
		if k.work != nil {
			k.work(c, n)
			return
		}
		c.say("t", strconv.Itoa(n))
		c.reloadAndGoOn()
	})
}

// A chatter is the clients of a bridge.
type chatter struct {
	testing.TB
	url string
}

// expect makes a request, which is a GET if it has no body, and looks for a text near the reply's start or end.
func (c chatter) expect(path, body, want string) {
	c.Helper()
	resp := must(rig.Open(c.Context(), map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""], c.url+path, body)) //nolint:bodyclose // it is closed below
	defer func() { _ = resp.Body.Close() }()
	var seen ends
	if _, err := io.Copy(&seen, resp.Body); err != nil || resp.StatusCode != http.StatusOK || !strings.Contains(string(seen.first)+string(seen.last), want) {
		c.Fatalf("%s: got %d …%s (%v), want %q", path, resp.StatusCode, seen.last, err, want)
	}
}

// ends keeps the first and the last bytes that it is given.
type ends struct{ first, last []byte }

func (e *ends) Write(p []byte) (int, error) {
	const kept = 600
	e.first = append(e.first, p[:min(len(p), kept-len(e.first))]...)
	e.last = append(e.last, p[max(0, len(p)-kept):]...)
	e.last = e.last[:copy(e.last, e.last[max(0, len(e.last)-kept):])]
	return len(p), nil
}

func message(thread, text string, parts ...string) string {
	parts = append(parts, fmt.Sprintf(`{"type":"text","text":%q}`, text))
	return fmt.Sprintf(`{"id":%q,"messages":[{"id":%q,"role":"user","parts":[%s]}]}`, thread, rand.Text(), strings.Join(parts, ","))
}

// finished ends the reply of a run that has not failed.
const finished = `{"type":"finish"}`

func (c chatter) say(thread, text string, parts ...string) {
	c.Helper()
	c.expect(aisdk.route, message(thread, text, parts...), finished)
}

func (c chatter) reload(thread string) {
	c.Helper()
	c.expect(agui.route, fmt.Sprintf(`{"threadId":%q,"runId":"reload","protocolVersion":"1.0","messages":[]}`, thread), agui.finished)
}

func (c chatter) reloadAndGoOn() {
	c.Helper()
	const thread = "t"
	c.reload(thread)
	c.expect(aisdk.route+"/"+thread+"/messages", "", `"role"`)
	c.say(thread, "hi")
}

func (c chatter) listTasks(thread string) {
	c.Helper()
	c.expect(a2a.route, fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"ListTasks","params":{"contextId":%q,"pageSize":100}}`, thread), "TASK_STATE_COMPLETED")
}

// completeTwice holds two turns as an OpenAI client, whose thread has to be found by its history.
func (c chatter) completeTwice() {
	c.Helper()
	opening := fmt.Sprintf(`{"model":"a","messages":[{"role":"user","content":"hi %s"}`, rand.Text())
	c.expect("/v1/chat/completions", opening+"]}", "Done.")
	c.expect("/v1/chat/completions", opening+`,{"role":"assistant","content":"Done."},{"role":"user","content":"more"}]}`, "Done.")
}

// storedQuery counts the bytes and the rows of threads. PostgreSQL's tables have a prefix.
const storedQuery = `SELECT sum(length(data)), count(*) FROM
	(SELECT data FROM %srecords UNION ALL SELECT data FROM %[1]sblobs UNION ALL SELECT head FROM %[1]sturns) everything`

func storedIn(t testing.TB, driver, address, prefix string) (bytes, rows float64) {
	db := must(sql.Open(driver, address))
	defer func() { _ = db.Close() }()
	must(0, db.QueryRowContext(t.Context(), fmt.Sprintf(storedQuery, prefix)).Scan(&bytes, &rows))
	return bytes, rows
}

func expectGrowth(t testing.TB, usual, tenfold map[string]float64) map[string]float64 {
	growth := map[string]float64{}
	for unit, figure := range usual {
		if growth[unit] = tenfold[unit] / figure; growth[unit] > mostGrowth {
			t.Errorf("%s: %.0f, and %.0f for ten times the content", unit, figure, tenfold[unit])
		}
	}
	return growth
}

// The bridge runs in this process, so that its allocations can be counted.
func TestCostFollowsContent(t *testing.T) {
	for _, k := range contents {
		t.Run(k.name, func(t *testing.T) {
			count := func(n int) map[string]float64 {
				cfg, dir := config.Default(), t.TempDir()
				cfg.Data, cfg.Agents = config.Path(dir), map[string]config.Agent{"a": {Target: k.serve(t)}}
				d := must(daemon.New(cfg, agentbridge.Codecs(), zerolog.Nop(), nil))
				server := httptest.NewServer(d)
				defer server.Close()
				var before, after runtime.MemStats
				k.play(chatter{t, server.URL}, n, func(work func()) {
					runtime.ReadMemStats(&before)
					work()
					runtime.ReadMemStats(&after)
				})
				must(0, d.Shutdown(t.Context()))
				bytes, rows := storedIn(t, "sqlite", filepath.Join(dir, store.File), "")
				// A slow machine stores a reply in more pieces.
				const piecesOfAReply = 10
				return map[string]float64{
					"allocations": float64(after.Mallocs - before.Mallocs), "allocated bytes": float64(after.TotalAlloc - before.TotalAlloc),
					"stored bytes": bytes, "rows": rows + piecesOfAReply,
				}
			}
			n := max(k.usual/2, 2)
			if k.name == "threads" || k.name == "turns" {
				n = 10
			}
			count(1) // what is made on first use is not counted
			t.Log(expectGrowth(t, count(n), count(10*n)))
		})
	}
}

// A keptStore has a daemon's settings for it, and the ways to open it and to count its bytes.
type keptStore struct {
	settings string
	open     func() store.Store
	bytes    func() float64
}

// stores make empty ones. There is PostgreSQL too, under that build tag.
var stores = map[string]func(*testing.B) keptStore{"sqlite": func(b *testing.B) keptStore {
	dir := b.TempDir()
	return keptStore{"data: " + dir, func() store.Store { return must(store.Open(dir, false)) }, func() float64 {
		bytes, _ := storedIn(b, "sqlite", filepath.Join(dir, store.File), "")
		return bytes
	}}
}}

// medians returns each figure's median over the rounds.
func medians(rounds []map[string]float64) map[string]float64 {
	figures := map[string]float64{}
	for unit := range rounds[0] {
		var samples []float64
		for _, round := range rounds {
			samples = append(samples, round[unit])
		}
		figures[unit] = median(samples)
	}
	return figures
}

// BenchmarkGrowth fails if ten times a content costs the bridge's process more than twelve times as much,
// by the medians of ROUNDS rounds.
func BenchmarkGrowth(b *testing.B) {
	for name, newStore := range stores {
		for _, k := range contents {
			b.Run(name+"/"+k.name, func(b *testing.B) {
				measure := func(n int) (figures map[string]float64) {
					kept := newStore(b)
					d := rig.Start(b, k.config(b)+kept.settings)
					c := chatter{b, d.URL}
					c.say("warm", "hi")
					k.play(c, n, func(work func()) {
						figures = map[string]float64{"CPU-ms": cost(d.CPU, 1, work) / 1e3, "peak-MiB": d.Memory("VmHWM")}
					})
					d.Stop(syscall.SIGTERM)
					figures["stored-KiB"] = kept.bytes() / 1024
					return figures
				}
				var usualRounds, tenfoldRounds []map[string]float64
				for range rig.Size("ROUNDS", 3) {
					usualRounds = append(usualRounds, measure(k.usual))
					tenfoldRounds = append(tenfoldRounds, measure(10*k.usual))
				}
				usual, tenfold := medians(usualRounds), medians(tenfoldRounds)
				for unit, growth := range expectGrowth(b, usual, tenfold) {
					tenfold[unit+"-growth"] = growth
				}
				report(b, tenfold)
			})
		}
	}
}
