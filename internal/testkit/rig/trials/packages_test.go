//go:build linux && packages

package trials

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"agentbridge/internal/testkit/rig"
)

func TestPackagesWorkWithoutTheirSource(t *testing.T) {
	root, err := filepath.Abs("../../../..")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	build := exec.Command("sh", "-exc", `
		git clone --quiet "file://$ROOT" clone
		mkdir archive installed
		GOBIN=$PWD/installed go -C clone install ./cmd/agentbridge
		make -C clone dist PLATFORMS=$PLATFORM
		(cd clone/dist && shasum --check SHA256SUMS)
		tar -C archive --strip-components 1 -xzf clone/dist/*.tar.gz
		rm -rf clone`)
	build.Env = append(os.Environ(), "ROOT="+root, "PLATFORM=linux/"+runtime.GOARCH)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	for _, source := range []string{"archive", "installed"} {
		t.Run(source, func(t *testing.T) {
			binary := filepath.Join(source, "agentbridge")
			d := rig.StartOther(t, binary, "")
			if status, script, err := rig.Do(t.Context(), http.MethodGet, d.URL+"/console/main.js", ""); status != http.StatusOK || script == "" {
				t.Errorf("the console's script: got %d with %d bytes (%v)", status, len(script), err)
			}

			chat := exec.Command(binary, "chat", "--logins", t.TempDir(), "a2a:"+d.URL+"/agents/demo/")
			chat.Stdin = strings.NewReader("Hello\nyes\n")
			if out, err := chat.CombinedOutput(); err != nil || !strings.Contains(string(out), "You approved") {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}
