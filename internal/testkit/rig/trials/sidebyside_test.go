//go:build linux

package trials

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"agentbridge/internal/testkit/rig"
)

// A subject stands between the clients and an AG-UI agent.
type subject struct {
	name string
	// translates says that its clients speak the AI SDK's protocol, and not AG-UI.
	translates bool
	command    func(address, agent, dir string) *exec.Cmd
}

func bridgeSubject(name, binary string) subject {
	return subject{name, true, func(address, agent, dir string) *exec.Cmd {
		return exec.Command(binary, "serve", "--listen", address, "--data", dir, "--agent", "a=agui:"+agent)
	}}
}

var baselines = []subject{
	{"node", true, func(address, agent, _ string) *exec.Cmd {
		return exec.Command("node", "../../../../interop/baseline.ts", address, agent)
	}},
	{"relay", false, func(address, agent, _ string) *exec.Cmd {
		cmd := exec.Command(os.Args[0], address, agent)
		cmd.Env = append(os.Environ(), relayVariable+"=bytes")
		return cmd
	}},
	{"nginx", false, func(address, agent, dir string) *exec.Cmd {
		config := filepath.Join(dir, "nginx.conf")
		must(0, os.WriteFile(config, fmt.Appendf(nil, nginxAlone, strings.TrimPrefix(agent, "http://"), address), 0o600))
		return exec.Command("nginx", "-p", dir, "-e", "stderr", "-c", config)
	}},
}

// nginxAlone has one process, whose CPU and memory are then the whole cost.
const nginxAlone = `daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 8192; }
http {
	access_log off; keepalive_requests 1000000;
	client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
	upstream agent { server %s; keepalive 256; keepalive_requests 1000000; }
	server {
		listen %s backlog=4096;
		location = /healthz { return 200; }
		location / { proxy_pass http://agent; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; }
	}
}`

type proxyBuffers struct{ sync.Pool }

func (p *proxyBuffers) Get() []byte       { return p.Pool.Get().(*[32 << 10]byte)[:] }
func (p *proxyBuffers) Put(buffer []byte) { p.Pool.Put((*[32 << 10]byte)(buffer)) }

// relayBytes is the standard library's proxy.
func relayBytes(_, agent string) {
	target := must(url.Parse(agent))
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, FlushInterval: -1,
		Transport:  &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true},
		BufferPool: &proxyBuffers{sync.Pool{New: func() any { return new([32 << 10]byte) }}},
	}
	http.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // or the first flush closes a body that is still being read
		proxy.ServeHTTP(w, r)
	})
}

// A started subject.
type started struct {
	subject
	b       *testing.B
	url     string
	client  *http.Client
	process *os.Process
	// took is the time until it was ready.
	took time.Duration
}

// with starts the subject afresh for one use.
func (s subject) with(b *testing.B, agent string, use func(*started)) {
	address, dir := rig.Reserve(b), b.TempDir()
	cmd, log := s.command(address, agent, dir), must(os.Create(filepath.Join(dir, "log")))
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	p, began := &started{subject: s, b: b, url: "http://" + address, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}}, time.Now()
	must(0, cmd.Start())
	defer func() {
		p.client.CloseIdleConnections()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	for ready := false; !ready; time.Sleep(time.Millisecond) {
		if resp, err := p.client.Get(p.url + "/healthz"); err == nil {
			ready = resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
		}
		if p.took = time.Since(began); p.took > 20*time.Second {
			b.Fatalf("%s did not start:\n%s", s.name, must(os.ReadFile(log.Name())))
		}
	}
	p.process = cmd.Process
	use(p)
}

var sideBySideFigures = []string{"burst", "paced", "p50", "p99", "short", "long", "growth", "idle", "start", "rss"}

// BenchmarkSideBySide prints the medians of ROUNDS rounds. OTHER_BUILD may name another binary to compare with.
func BenchmarkSideBySide(b *testing.B) {
	agent := httptest.NewServer(http.HandlerFunc(playScript))
	defer agent.Close()
	subjects := []subject{bridgeSubject("agentbridge", rig.Binary())}
	if other := os.Getenv("OTHER_BUILD"); other != "" {
		subjects = append(subjects, bridgeSubject("other", other))
	}
	for _, s := range baselines {
		if err := s.command("", "", b.TempDir()).Err; err != nil {
			b.Logf("%s is left out: %v", s.name, err)
		} else {
			subjects = append(subjects, s)
		}
	}

	samples := map[[2]string][]float64{}
	for range rig.Size("ROUNDS", 3) {
		for _, s := range subjects {
			note := func(figure string, value float64) {
				samples[[2]string{s.name, figure}] = append(samples[[2]string{s.name, figure}], value)
			}
			s.with(b, agent.URL, func(p *started) { p.measureWarm(note) })
			s.with(b, agent.URL, func(p *started) { p.measureCold(note) })
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintf(table, "\n\t%s\t\n", strings.Join(sideBySideFigures, "\t"))
	for _, s := range subjects {
		_, _ = fmt.Fprint(table, s.name)
		for _, figure := range sideBySideFigures {
			_, _ = fmt.Fprintf(table, "\t%.2f", median(samples[[2]string{s.name, figure}]))
		}
		_, _ = fmt.Fprintln(table, "\t")
	}
	_ = table.Flush()
	report(b, nil)
}
