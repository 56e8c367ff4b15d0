package child

import (
	"strings"
	"testing"
)

func TestABatchFileGetsItsArgumentsAsText(t *testing.T) {
	const start = `cmd.exe /d /e:ON /v:OFF /s /c ""C:\Program Files\nodejs\npx.cmd" `
	for arg, want := range map[string]string{
		`-y`:                 `-y`,
		`@scope/agent@1.2`:   `@scope/agent@1.2`,
		``:                   `""`,
		`two words`:          `"two words"`,
		`a&calc`:             `"a&calc"`,
		`agent@^1|x>y`:       `"agent@^1|x>y"`,
		`--mode=a,b`:         `"--mode=a,b"`,
		`{"k":"v & w"}`:      `"{""k"":""v & w""}"`,
		`C:\my folder\`:      `"C:\my folder\\"`,
		`C:\folder\`:         `"C:\folder\\"`,
		`a\"&calc`:           `"a\\""&calc"`,
		`%PATH% and !PATH! `: `"%%cd:~,%PATH%%cd:~,% and !PATH! "`,
	} {
		if got, err := batchCommandLine(`C:\Program Files\nodejs\npx.cmd`, []string{arg}); err != nil || got != start+want+`"` {
			t.Errorf("%s: got %s and %v, want %s", arg, strings.TrimPrefix(got, start), err, want)
		}
	}
	if _, err := batchCommandLine(`npx.cmd`, []string{"a\ncalc"}); err == nil {
		t.Error("a line break, which ends the command, was passed on")
	}
	for path, want := range map[string]bool{`C:\npx.CMD`: true, `run.bat. `: true, `C:\x.cmd\node.exe`: false} { //nolint:gocritic // Windows drops the dot and the space
		if isBatchFile(path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}

func TestWindowsSpellsPathInAnyCase(t *testing.T) {
	env := map[string]string{"Path": `C:\tools`, "PATHEXT": ".CMD"}
	if got := searchPath(env, "windows"); got != `C:\tools` {
		t.Errorf("on Windows: got %q", got)
	}
	if got := searchPath(env, "linux"); got != "" {
		t.Errorf("on Linux: got %q", got)
	}
}
