package acp

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/rpc"
)

// With FAKE_AGENT set to its capabilities, the test binary is an agent on stdio.
func TestMain(m *testing.M) {
	can := os.Getenv("FAKE_AGENT")
	if can == "" {
		os.Exit(m.Run())
	}
	fmt.Println("Starting the fake agent...")
	f := &fake{can: can, cancels: map[string]chan struct{}{}}
	<-rpc.Open(rpc.Lines(os.Stdin, os.Stdout, 1<<20), rpc.Peer{Handle: f.handle, Skipped: func(*rpc.Conn, []byte, error) {}}).Done()
	os.Exit(0)
}

// A fake agent does what the last block of a prompt says, one step to a line:
//
//	{…}       sends that update
//	ask {…}   asks for permission with that call, and says the answer before it stops
//	form      asks for a colour, or by the schema that follows, likewise
//	heard     says the requests that it has had, and forgets them
//	env NAME  says a variable
//	call M {…} calls a method of the client's, and says the result
//	pid, long, crash, hang, withdraw, wait (for a cancel), answered, sleep DURATION, stop REASON
//
// A command is skipped, and a prompt that tells of a restart stands for the steps in FAKE_RESUME.
type fake struct {
	can      string
	mu       sync.Mutex
	heard    []string
	sessions int
	signedIn bool
	cancels  map[string]chan struct{}
}

const fakeOptions = `"modes":{"currentModeId":"auto","availableModes":[{"id":"auto"},{"id":"ask"}]},` +
	`"configOptions":[{"id":"m","category":"model","currentValue":"small","options":[{"group":"g","options":[{"value":"large"},{"value":"small"}]}]}]`

const fakeCommands = `{"sessionUpdate":"available_commands_update","availableCommands":[{"name":"review","description":"Reviews","input":{"hint":"a branch"}}],"_meta":{"skills":[]}}`

func sendUpdate(conn *rpc.Conn, session, update string) {
	conn.Notify(methodUpdate, about(session).Raw("update", []byte(update)).Close())
}

func (f *fake) handle(conn *rpc.Conn, m *rpc.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	id, params := bytes.Clone(m.ID), jsonx.Parse(bytes.Clone(m.Params))
	session := params.String("sessionId")
	f.heard = append(f.heard, m.Method+" "+string(m.Params))
	switch m.Method {
	case methodInitialize:
		conn.Reply(id, []byte(`{"protocolVersion":1,"agentCapabilities":`+f.can+`,"authMethods":[{"id":"browser"},{"id":"api-key"}]}`))
	case methodAuthenticate:
		f.signedIn = params.String("methodId") == "api-key"
		conn.Reply(id, emptyObject)
	case methodNew, methodFork:
		if f.sessions++; !f.signedIn && os.Getenv("FAKE_SIGN_IN") != "" {
			conn.Fail(id, &rpc.Error{Code: codeSignIn, Message: "Authentication required"})
		} else {
			conn.Reply(id, fmt.Appendf(nil, `{"sessionId":"s%d",%s}`, f.sessions, fakeOptions))
			sendUpdate(conn, fmt.Sprint("s", f.sessions), fakeCommands)
		}
	case methodLoad:
		sendUpdate(conn, session, say("replayed"))
		conn.Reply(id, []byte("{"+fakeOptions+"}"))
		sendUpdate(conn, session, say("replayed late"))
	case methodSetMode:
		if params.String("modeId") == os.Getenv("FAKE_LOST_MODE") {
			conn.Fail(id, &rpc.Error{Code: rpc.CodeInternal, Message: "no way back"})
		} else {
			conn.Reply(id, metaOf(params))
		}
	case methodSetOption:
		if params.String("configId") != os.Getenv("FAKE_SLOW_OPTION") {
			conn.Reply(id, metaOf(params))
		}
	case "_fake/echo":
		conn.Reply(id, m.Params)
	case methodCancel:
		close(f.cancels[session])
	case methodPrompt:
		blocks := params.Objects("prompt")
		f.cancels[session] = make(chan struct{})
		go f.perform(conn, id, session, blocks[len(blocks)-1].String("text"), f.cancels[session])
	default:
		conn.Reply(id, emptyObject)
	}
}

// metaOf is a result that has the _meta of its request.
func metaOf(params *jsonx.Object) []byte {
	return jsonx.Open(nil).Raw("_meta", params.Peek("_meta")).Close()
}

func say(text string) string {
	return `{"sessionUpdate":"agent_message_chunk","content":` + string(textBlock(text)) + `}`
}

const fakeChoices = `[{"optionId":"always","name":"Always","kind":"allow_always"},{"optionId":"once","name":"Once","kind":"allow_once"},{"optionId":"cancel","name":"No","kind":"reject_once"}]`

func (f *fake) perform(conn *rpc.Conn, id []byte, session, script string, cancelled <-chan struct{}) {
	send := func(step string) { sendUpdate(conn, session, step) }
	if strings.HasPrefix(script, "You were restarted") {
		script = os.Getenv("FAKE_RESUME")
	}
	var asked []rpc.Pending
	collect := func() {
		for _, pending := range asked {
			result, _ := pending.Wait(context.Background())
			send(say(string(result)))
		}
		asked = nil
	}
	for line := range strings.SplitSeq(script, "\n") {
		switch verb, rest, _ := strings.Cut(line, " "); verb {
		case "ask":
			asked = append(asked, conn.Start(methodPermission, about(session).Raw("toolCall", []byte(rest)).Raw("options", []byte(fakeChoices)).Close()))
		case "form":
			schema := []byte(cmp.Or(rest, `{"properties":{"colour":{"type":"string"}}}`))
			asked = append(asked, conn.Start(methodElicit, about(session).String("mode", "form").String("message", "Which?").Raw("requestedSchema", schema).Close()))
		case "call":
			method, params, _ := strings.Cut(rest, " ")
			result, err := conn.Call(context.Background(), method, about(session).Merge([]byte(params)).Close())
			send(say(fmt.Sprintf("%s%v", result, err)))
		case "answered":
			collect()
		case "sleep":
			pause, _ := time.ParseDuration(rest)
			time.Sleep(pause)
		case "hang":
			f.mu.Lock() // nothing more is read
			time.Sleep(time.Hour)
		case "/review":
		case "withdraw":
			conn.Notify(methodWithdraw, jsonx.Open(nil).Raw("requestId", asked[0].ID).Close())
		case "heard":
			f.mu.Lock()
			send(say(strings.Join(f.heard, "\n")))
			f.heard = nil
			f.mu.Unlock()
		case "env":
			send(say(rest + "=" + os.Getenv(rest) + ";"))
		case "pid":
			send(say(fmt.Sprint(os.Getpid())))
		case "long":
			send(say(strings.Repeat("x", testLimit)))
		case "crash":
			os.Exit(7)
		case "wait":
			<-cancelled
		case "stop":
			collect()
			conn.Reply(id, []byte(`{"stopReason":"`+rest+`"}`))
			id = nil
		default:
			send(line)
		}
	}
	if collect(); id != nil {
		conn.Reply(id, []byte(`{"stopReason":"end_turn"}`))
	}
}
