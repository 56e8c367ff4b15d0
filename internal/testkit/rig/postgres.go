//go:build linux

package rig

import (
	"cmp"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// Postgres is a PostgreSQL server of a test's own.
type Postgres struct {
	URL string

	t              testing.TB
	bin, dir, port string
}

// StartPostgres runs a new server until the test ends. Its programs must be on
// PATH, or where Debian puts them.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	return startPostgres(t, "initdb", "--username=bridge", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8")
}

// StartStandby runs a server that follows this one.
func (p *Postgres) StartStandby() *Postgres {
	p.t.Helper()
	return startPostgres(p.t, "pg_basebackup", "--dbname="+p.URL, "--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
}

// Promote makes a standby a primary.
func (p *Postgres) Promote() { p.run("pg_ctl", "promote", "--wait") }

// startPostgres has a program make the server's data.
func startPostgres(t testing.TB, program string, args ...string) *Postgres {
	t.Helper()
	onPath, _ := exec.LookPath("initdb")
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	initdb := cmp.Or(append([]string{onPath}, debian...)...)
	if initdb == "" {
		t.Fatal("PostgreSQL's initdb is not on PATH")
	}
	if linked, err := filepath.EvalSymlinks(initdb); err == nil { // the other programs are beside the real one
		initdb = linked
	}
	// Another user may have to reach it, which t.TempDir does not allow.
	dir, err := os.MkdirTemp("", "agentbridge-postgres-") //nolint:usetesting // see above
	if err == nil && os.Geteuid() == 0 {
		err = os.Chown(dir, nobody, nobody)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	address := Reserve(t)
	p := &Postgres{URL: "postgres://bridge@" + address + "/postgres?sslmode=disable", t: t, bin: filepath.Dir(initdb), dir: dir}
	_, p.port, _ = net.SplitHostPort(address)
	p.run(program, args...)
	p.Start()
	t.Cleanup(p.Crash)
	return p
}

// nobody runs the server for root, whom PostgreSQL refuses.
const nobody = 65534

// Start starts a stopped server, and waits until it is ready.
func (p *Postgres) Start() {
	p.t.Helper()
	p.run("pg_ctl", "start", "--wait", "--log=log", "--options=-h 127.0.0.1 -k '' -p "+p.port)
}

// Crash stops the server with no checkpoint and no goodbye.
func (p *Postgres) Crash() { p.run("pg_ctl", "stop", "--mode=immediate") }

func (p *Postgres) run(program string, args ...string) {
	p.t.Helper()
	cmd := exec.Command(filepath.Join(p.bin, program), args...)
	cmd.Dir, cmd.Env = p.dir, append(os.Environ(), "PGDATA="+filepath.Join(p.dir, "data"))
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(p.dir, "log")) // there is none before the first start
		p.t.Fatalf("%s: %v\n%s%s", program, err, out, log)
	}
}
