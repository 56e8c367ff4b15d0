package bridge_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"agentbridge/internal/testkit/codectest"
)

// Each of these is a fault that the simulator must find, with words from the promise that it breaks.
var plantedFaults = map[string]struct{ file, right, wrong, broken string }{
	"an answer stays in the outbox": {
		"outbox.go", "answers := *o\n\t*o = nil", "answers := *o", "the agent was granted",
	},
	"a retry is taken for a new request": {
		"classify.go", "if u, n := c.retried(); u != nil {", "if u, n := c.retried(); u != nil && len(c.answers) == 0 {", "no answer of the user's",
	},
	"clients are told before the store has it": {
		"commit.go", "stored := t.pending\n", "stored := t.pending\nfor _, u := range stored.turns {\nu.publish()\n}\n", "is not stored",
	},
	"the clients of other processes do not count": {
		"clients.go", "return alive || err != nil", "return !alive && err != nil", "cancelled while a client followed it",
	},
	"a stop does not reach the agent": {
		"call.go", "t.afterStore(func() { c.cancel(cause) })", "", "nobody has stopped",
	},
	"a rewind destroys turns": {
		"rewind.go", "u.head.Withdrawn = true, false", "u.head.Withdrawn = true, true", "can no longer be read",
	},
	"an answer counts as delivered once it is decided": {
		"trail.go", "Delivered: audit.No", "Delivered: audit.Yes", "which it never heard",
	},
	"the agent begins a turn beside another": {
		"session.go", " || slices.ContainsFunc(t.turns, (*turn).active):", ":", "nobody has stopped",
	},
	"a yes answers a question that its client never saw": {
		"classify.go", " || !req.hasSeen(c.current)", "", "no answer of the user's",
	},
	"a withdrawn request stays parked": {
		"recover.go", "b.protect(b.sweepParked)", "", "parked requests",
	},
}

// It compiles the core once for each fault, so only make trials runs it.
func TestTheSimulatorFindsPlantedFaults(t *testing.T) {
	if os.Getenv("PLANT_FAULTS") == "" {
		t.Skip("make trials sets PLANT_FAULTS")
	}
	for name, fault := range plantedFaults {
		t.Run(name, func(t *testing.T) {
			source := string(codectest.Load(t, fault.file))
			if strings.Count(source, fault.right) != 1 {
				t.Fatalf("%s no longer has one %q", fault.file, fault.right)
			}
			dir := t.TempDir()
			planted, overlay := filepath.Join(dir, fault.file), filepath.Join(dir, "overlay.json")
			replace, _ := json.Marshal(map[string]any{"Replace": map[string]string{fault.file: planted}})
			for path, text := range map[string]string{planted: strings.Replace(source, fault.right, fault.wrong, 1), overlay: string(replace)} {
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			cmd := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-run", "TestSimulation", ".")
			cmd.Env = append(os.Environ(), "SEED=0", "SEQUENCES=10000")
			out, err := cmd.CombinedOutput()
			if err == nil || !strings.Contains(string(out), fault.broken) {
				t.Errorf("it was not found:\n%s", out)
			}
			t.Logf("%s", out)
		})
	}
}
