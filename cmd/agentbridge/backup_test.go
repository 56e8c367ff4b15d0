package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBackupAndRestore(t *testing.T) {
	from, to, file := t.TempDir(), filepath.Join(t.TempDir(), "new"), filepath.Join(t.TempDir(), "backup")
	if err := os.CopyFS(from, os.DirFS("../../bridge/testdata/stores/0.1.0")); err != nil {
		t.Fatal(err)
	}
	for _, step := range [][]string{
		{"no store", "backup", file, "--data", to},
		{"pg_dump", "backup", file, "--store", "postgres://db.example.com/bridge"},
		{"Threads backed up: 41.", "backup", file, "--data", from},
		{"Threads restored: 41.", "restore", file, "--data", to},
		{"hello", "threads", "list", "--data", to, "--principal", ""},
		{"--force", "restore", file, "--data", to},
		{"Threads restored: 41.", "restore", file, "--data", to, "--force"},
	} {
		said, _, err := run("", step[1:]...)
		if err != nil {
			said = err.Error()
		}
		if !strings.Contains(said, step[0]) {
			t.Errorf("%q: got %s", step[1:], said)
		}
	}
}
