//go:build linux && packages

package trials

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"agentbridge/internal/testkit/rig"
)

// installAll builds the packages from a clone, removes it, and installs each into a folder of its own.
const installAll = `
	git clone --quiet "file://$ROOT" clone
	mkdir archive installed app root
	GOBIN=$PWD/installed go -C clone install ./cmd/agentbridge
	make -C clone dist PLATFORMS=$PLATFORM
	mv clone/dist . && rm -rf clone
	(cd dist && sha256sum --check SHA256SUMS)

	tar -C archive --strip-components 1 -xzf dist/*.tar.gz
	echo '{}' >app/package.json
	(cd app && npm install --offline --ignore-scripts ../dist/*.tgz)
	dpkg --root "$PWD/root" --log /dev/null --force-not-root --force-script-chrootless -i dist/*.deb`

func TestPackagesWorkWithoutTheirSource(t *testing.T) {
	root, err := filepath.Abs("../../../..")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	install := exec.Command("sh", "-exc", installAll)
	install.Env = append(os.Environ(), "ROOT="+root, "PLATFORM=linux/"+runtime.GOARCH)
	output(t, install, "")

	for source, binary := range map[string]string{
		"archive":    "archive/agentbridge",
		"go install": "installed/agentbridge",
		"npm":        "app/node_modules/.bin/agentbridge",
		"deb":        "root/usr/bin/agentbridge",
	} {
		t.Run(source, func(t *testing.T) { serveAndChat(t, binary) })
	}

	t.Run("npm, on a Node that cannot replace its process", func(t *testing.T) {
		t.Setenv("NODE_OPTIONS", "--import=data:text/javascript,process.execve=undefined")
		serveAndChat(t, "app/node_modules/.bin/agentbridge")
	})

	t.Run("an editor starts it with npx", func(t *testing.T) {
		editor := exec.Command("sh", "-c", `(cat; sleep 2) | npx --offline agentbridge stdio --as acp --agent demo=demo: --data data`)
		editor.Dir = "app"
		if out := output(t, editor, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}`+"\n"); !strings.Contains(out, "agentCapabilities") {
			t.Error(out)
		}
	})

	t.Run("the unit", func(t *testing.T) {
		output(t, exec.Command("install", "-D", "/bin/true", "root/bin/kill"), "") // a whole system has it
		if out := output(t, exec.Command("systemd-analyze", "verify", "--root", "root", "--recursive-errors", "no", "agentbridge.service"), ""); out != "" {
			t.Error(out)
		}
		config, err := os.ReadFile("root/etc/agentbridge/config.yaml")
		if err != nil {
			t.Fatal(err)
		}
		if d := rig.StartOther(t, "root/usr/bin/agentbridge", string(config)); !strings.Contains(d.Log(), "demo") {
			t.Error(d.Log())
		}
	})
}

func serveAndChat(t *testing.T, binary string) {
	d := rig.StartOther(t, binary, "")
	if status, script, err := rig.Do(t.Context(), http.MethodGet, d.URL+"/console/main.js", ""); status != http.StatusOK || script == "" {
		t.Errorf("the console's script: got %d with %d bytes (%v)", status, len(script), err)
	}
	chat := exec.Command(binary, "chat", "--logins", t.TempDir(), "a2a:"+d.URL+"/agents/demo/")
	if out := output(t, chat, "Hello\nyes\n"); !strings.Contains(out, "You approved") {
		t.Error(out)
	}
	if status := d.Stop(syscall.SIGTERM); status != 0 {
		t.Errorf("SIGTERM ended it with status %d", status)
	}
	if _, _, err := rig.Do(t.Context(), http.MethodGet, d.URL+"/healthz", ""); err == nil {
		t.Error("it still serves after SIGTERM")
	}
}

func output(t *testing.T, cmd *exec.Cmd, input string) string {
	t.Helper()
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}
