//go:build linux && postgres

package trials

import (
	"bufio"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"agentbridge/internal/testkit/rig"
	"agentbridge/internal/testkit/wait"
)

// A cluster is two replicas behind plain round robin.
type cluster struct {
	database *rig.Postgres
	agent    *agent
	a, b     *rig.Daemon
	url      string
}

// inBothModes runs a trial with each value of on_disconnect.
func inBothModes(t *testing.T, trial func(*testing.T, cluster)) {
	t.Parallel()
	for _, mode := range []string{"cancel", "continue"} {
		t.Run(mode, func(t *testing.T) { trial(t, startCluster(t, mode)) })
	}
}

func startCluster(t *testing.T, onDisconnect string) cluster {
	t.Parallel()
	c := cluster{database: rig.StartPostgres(t), agent: newAgent(t)}
	config := c.agent.config() + "on_disconnect: " + onDisconnect + "\nstore: '" + c.database.URL + "'"
	c.a, c.b = rig.Start(t, config), rig.Start(t, config)
	var n atomic.Int64
	balancer := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			target, _ := url.Parse([]string{c.a.URL, c.b.URL}[n.Add(1)%2])
			r.SetURL(target)
		},
		ErrorLog: log.New(io.Discard, "", 0),
	})
	t.Cleanup(balancer.Close)
	c.url = balancer.URL
	return c
}

// awaitText reads a stream up to a text.
func awaitText(t testing.TB, stream io.Reader, text string) {
	t.Helper()
	for lines := bufio.NewScanner(stream); lines.Scan(); {
		if strings.Contains(lines.Text(), text) {
			return
		}
	}
	t.Fatalf("the stream ended without %q", text)
}

func TestReplicasUnderLoad(t *testing.T) {
	for name, upset := range map[string]func(*testing.T, cluster){
		"a replica is killed": func(_ *testing.T, c cluster) {
			c.a.Stop(syscall.SIGKILL)
			c.a.Restart()
		},
		"a replica is paused past its lease": func(_ *testing.T, c cluster) {
			c.a.Signal(syscall.SIGSTOP)
			time.Sleep(13 * time.Second)
			c.a.Signal(syscall.SIGCONT)
		},
		"PostgreSQL crashes": func(t *testing.T, c cluster) {
			c.database.Crash()
			awaitHealth(t, c.a, http.StatusServiceUnavailable)
			expect(t, c.a.URL+"/healthz", "", http.StatusServiceUnavailable, "PostgreSQL is unavailable")
			expect(t, c.a.URL+agui.route, agui.message("new", "hi"), http.StatusServiceUnavailable, "PostgreSQL is unavailable")
			c.database.Start()
			awaitHealth(t, c.a, http.StatusOK)
			awaitHealth(t, c.b, http.StatusOK)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, c cluster) {
				l := startLoad(t, c.url)
				for range rig.Size("UPSETS", 1) {
					time.Sleep(500 * time.Millisecond)
					upset(t, c)
				}
				time.Sleep(500 * time.Millisecond)
				l.verify(t, c.url, c.agent)
			})
		})
	}
}

func TestARollingRestartLosesNoRun(t *testing.T) { inBothModes(t, restartInTurn) }

func restartInTurn(t *testing.T, c cluster) {
	l := startLoad(t, c.url)
	for _, d := range []*rig.Daemon{c.a, c.b} {
		time.Sleep(300 * time.Millisecond)
		d.Stop(syscall.SIGTERM)
		d.Restart()
	}
	if cut := l.verify(t, c.url, c.agent); cut > 0 {
		t.Errorf("%d runs were cut short", cut)
	}
}

func TestAPausedReplicaLosesItsRuns(t *testing.T) { inBothModes(t, pauseTheOwner) }

//nolint:bodyclose // hold does
func pauseTheOwner(t *testing.T, c cluster) {
	request := agui.message("t", "wait")
	own, follower := hold(t, c.a.URL+agui.route, request), hold(t, c.b.URL+agui.route, request)
	awaitText(t, follower.Body, "Waiting.")
	c.a.Signal(syscall.SIGSTOP)
	paused := time.Now()
	awaitText(t, follower.Body, "the bridge stopped")
	t.Logf("the run ended as failed after %s", time.Since(paused))

	close(c.agent.release)
	c.a.Signal(syscall.SIGCONT)
	awaitText(t, own.Body, "RUN_ERROR")
	for _, d := range []*rig.Daemon{c.a, c.b} {
		_, stored, _ := rig.Do(t.Context(), http.MethodGet, d.URL+"/admin/agents/a/threads/t", "")
		if !strings.Contains(stored, `"failed"`) || strings.Contains(stored, "Released.") {
			t.Errorf("stored: %s", stored)
		}
	}
	wait.Long(t, "it takes runs again", func() bool {
		_, reply, _ := rig.Do(t.Context(), http.MethodPost, c.a.URL+agui.route, agui.message("t", "hi"))
		return strings.Contains(reply, "Heard.")
	})
}

//nolint:bodyclose // hold does
func TestAReplicaTakesOverAnA2ATask(t *testing.T) {
	t.Parallel()
	agent := newAgent(t)
	config := configFor("a2a", rig.Start(t, agent.config()).URL+"/agents/a") + "store: '" + rig.StartPostgres(t).URL + "'"
	a, b, request := rig.Start(t, config), rig.Start(t, config), agui.message("t", "wait")
	hold(t, a.URL+agui.route, request)
	follower := hold(t, b.URL+agui.route, request)
	awaitText(t, follower.Body, "Waiting.")
	a.Stop(syscall.SIGKILL)
	close(agent.release)
	if rest, _ := io.ReadAll(follower.Body); strings.Contains(string(rest), "Waiting.") || !strings.Contains(string(rest), "Released.") || !strings.Contains(string(rest), agui.finished) {
		t.Errorf("the follower went on with %s", rest)
	}
}

// BenchmarkFollowerDelay is the time from the agent's writing to a follower on the other replica.
//
//nolint:bodyclose // hold does
func BenchmarkFollowerDelay(b *testing.B) {
	agent := newAgent(b)
	config := agent.config() + "store: '" + rig.StartPostgres(b).URL + "'"
	owner, other := rig.Start(b, config), rig.Start(b, config)
	hold(b, owner.URL+agui.route, agui.message("t", "tick"))
	stream := hold(b, other.URL+agui.route, agui.message("t", "tick")).Body
	var sum, worst time.Duration
	for b.Loop() {
		time.Sleep(sum % (50 * time.Millisecond)) // out of step with every poll
		sent := time.Now()
		agent.release <- struct{}{}
		awaitText(b, stream, "Tick.")
		sum, worst = sum+time.Since(sent), max(worst, time.Since(sent))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(sum.Seconds()*1e3/float64(b.N), "mean-ms")
	b.ReportMetric(worst.Seconds()*1e3, "worst-ms")
}

func TestInteropThroughNginx(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "node", "--test", "--test-reporter=dot", "test/matrix.test.ts")
	cmd.Dir, cmd.Env = "../../../../interop", append(os.Environ(), "AGENTBRIDGE="+rig.Binary(), "REPLICAS="+rig.StartPostgres(t).URL)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func BenchmarkStores(b *testing.B) {
	config, database := configFor("agui", startSource(b)), rig.StartPostgres(b).URL
	for name, store := range map[string]string{"sqlite": "", "postgres": database} {
		b.Run(name, func(b *testing.B) {
			d := rig.Start(b, config+"store: '"+store+"'")
			report(b, map[string]float64{"µs/run": shortRuns(b, d)})
			if store != "" {
				var writes, commits float64
				conn := must(pgx.Connect(b.Context(), store))
				must(0, conn.QueryRow(b.Context(), `SELECT avg(epoch), (SELECT count(DISTINCT xmin::text) FROM agentbridge_records)::float / count(*)
					FROM agentbridge_threads`).Scan(&writes, &commits))
				must(0, conn.Close(b.Context()))
				report(b, map[string]float64{"writes/run": writes, "commits/run": commits})
			}
			perEvent(b, d.CPU, newClient(b, "aisdk", d.URL+"/agents/a"))
		})
	}
}
