package agentbridge_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// npm locks an optional package with no version if its registry lacks that package.
// `npm ci` then fails with any registry that has it.
func TestEveryLockedPackageHasAVersion(t *testing.T) {
	var locks []string
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		switch filepath.Base(path) {
		case "node_modules":
			return filepath.SkipDir
		case "package-lock.json":
			locks = append(locks, path)
		}
		return err
	})
	if err != nil || len(locks) == 0 {
		t.Fatalf("found %d lock files: %v", len(locks), err)
	}
	for _, path := range locks {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var lock struct {
			Packages map[string]struct {
				Version string `json:"version"`
				Link    bool   `json:"link"`
			} `json:"packages"`
		}
		if err := json.Unmarshal(data, &lock); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		for name, locked := range lock.Packages {
			if strings.Contains(name, "node_modules/") && locked.Version == "" && !locked.Link {
				t.Errorf("%s: %s has no version", path, name)
			}
		}
	}
}
