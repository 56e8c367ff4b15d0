package bridge_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"agentbridge/bridge"
	"agentbridge/internal/store"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

// Each folder here is a store that a release wrote, with what its threads said. None ever changes.
const releasedStores = "testdata/stores"

// stockedThreads have random events, and the last has one of each type.
const stockedThreads = 40

func stockedKey(n int) bridge.ThreadKey {
	return bridge.ThreadKey{Principal: "p", Agent: "random", ID: fmt.Sprint(n)}
}

func (r rig) stocked() string {
	var b strings.Builder
	for n := range stockedThreads {
		turns, err := r.History(r.Context(), stockedKey(n))
		if err != nil {
			r.Fatal(err)
		}
		for _, turn := range turns {
			fmt.Fprintln(&b, n, turn.ID, turn.Status)
			for _, event := range turn.Events {
				fmt.Fprintln(&b, "\t"+codectest.Show(event))
			}
		}
	}
	return b.String()
}

func TestReleasedStoresOpenWhole(t *testing.T) {
	if dir := os.Getenv("WRITE_STORE"); dir != "" {
		writeStore(t, filepath.Join(releasedStores, dir))
	}
	releases, _ := filepath.Glob(filepath.Join(releasedStores, "*"))
	if len(releases) == 0 {
		t.Fatal("there is no store")
	}
	for _, release := range releases {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(release)); err != nil {
			t.Fatal(err)
		}
		expectWhole(t, release, onDisk(t, dir))
	}
}

// expectWhole reads what a release stored, and goes on with its conversations.
func expectWhole(t *testing.T, release string, open func(*bridge.Options)) {
	r := startRig(t, newScripted(), open)
	if r.stocked() != string(codectest.Load(t, filepath.Join(release, "threads.txt"))) {
		t.Errorf("%s now reads:\n%s", release, r.stocked())
	}
	r.expect(r.send(answering(chat(), "x")), model.Finished, "done")
	r.expectAgent(1, "x")
	if call := r.lastCall(); string(call.Checkpoint) != `"session"` || string(call.State) != `{"n":1}` {
		t.Errorf("%s: the agent got %s and %s", release, call.Checkpoint, call.State)
	}
	r.expect(r.send(chat("1:hello")), model.Finished, "re: hello") // a retry
	r.expectStored("hello|re: hello (finished); ask x|done[x granted] (finished)")

	old, next := stockedKey(0), chat("9:more")
	r.SetAgents([]bridge.Agent{{Name: old.Agent, Agent: codectest.Script(r.agent.run)}})
	next.Principal, next.Agent, next.ThreadID = old.Principal, old.Agent, old.ID
	r.send(next)
	if id := r.lastCall().ThreadID; id != releasedThreadID(old) {
		t.Errorf("%s: the agent now knows a thread as %s", release, id)
	}
}

func writeStore(t *testing.T, dir string) {
	var seed uint64
	random := bridge.Agent{Name: "random", Agent: codectest.Script(func(_ context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
		emit(codectest.RandomEvents(seed)...)
		return nil
	})}
	work := t.TempDir()
	r := startRig(t, newScripted(), onDisk(t, work), func(o *bridge.Options) { o.Agents = append(o.Agents, random) })
	for n := range stockedThreads - 1 {
		req := chat("1:first")
		req.Principal, req.Agent, req.ThreadID, seed = "p", random.Name, stockedKey(n).ID, uint64(n)
		req.Messages[0].Parts = append(req.Messages[0].Parts, model.File{Name: "a.png", MediaType: "image/png", Base64: "AAAA"})
		r.send(req)
		time.Sleep(10 * time.Millisecond) // for the agent to return
	}
	r.SetAgents([]bridge.Agent{{Name: "a", Agent: codectest.Script(r.agent.run)}, everyEventAgent()})
	whole := everyPartRequest()
	whole.Principal, whole.Agent, whole.ThreadID = "p", random.Name, stockedKey(stockedThreads-1).ID
	r.send(whole)
	r.send(chat("1:hello"))
	asking := chat("1:hello", "=re: hello", "2:ask x")
	asking.State = model.JSON(`{"n":1}`)
	r.send(asking)
	r.stop()

	r = startRig(t, newScripted(), onDisk(t, work))
	said := r.stocked()
	r.stop()
	err := os.Mkdir(dir, 0o700) // which refuses to replace a release
	for name, data := range map[string][]byte{store.File: codectest.Load(t, filepath.Join(work, store.File)), "threads.txt": []byte(said)} {
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), data, 0o600)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}
