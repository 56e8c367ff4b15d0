package contain

import (
	"bytes"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAPanicBecomesAnErrorAndALogLine(t *testing.T) {
	var logged bytes.Buffer
	usual := log
	log = log.Output(&logged)
	defer func() { log = usual }()

	if err := Call(func() error { return io.EOF }); !errors.Is(err, io.EOF) || logged.Len() > 0 {
		t.Errorf("an error became %v, and the log has %q", err, &logged)
	}
	if err := Call(func() error { panic("odd data") }); !errors.Is(err, ErrPanicked) {
		t.Errorf("a panic became %v", err)
	}
	if line := logged.String(); !strings.Contains(line, "odd data") || !strings.Contains(line, "contain_test.go") {
		t.Errorf("the log lacks the panic or its stack: %s", line)
	}
}

// exempt are the core, and what is no part of a daemon.
var exempt = []string{"bridge", "internal/contain", "internal/cli", "internal/testkit", "interop"}

func TestEveryGoroutineBeginsHere(t *testing.T) {
	t.Chdir("../..")
	files, contained := token.NewFileSet(), 0
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == "node_modules" || slices.Contains(exempt, filepath.ToSlash(path))) {
			return filepath.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.GoStmt:
				t.Errorf("%v: use contain.Go", files.Position(node.Pos()))
			case *ast.CallExpr:
				if types.ExprString(node.Fun) == "contain.Go" {
					contained++
				} else if startsBareWork(node) {
					t.Errorf("%v: wrap the work in contain.Func", files.Position(node.Pos()))
				}
			}
		}
		return nil
	})
	if err != nil || contained == 0 {
		t.Errorf("found %d goroutines (%v)", contained, err)
	}
}

// startsBareWork reports whether a call gives a wait group or a timer work that is not contained.
func startsBareWork(call *ast.CallExpr) bool {
	name := types.ExprString(call.Fun)
	timer := strings.HasSuffix(name, ".AfterFunc")
	if !timer && !strings.HasSuffix(name, ".Go") {
		return false
	}
	work := call.Args[len(call.Args)-1]
	if _, cancels := work.(*ast.Ident); timer && cancels {
		return false // a context's cancel function, which cannot panic
	}
	return !strings.HasPrefix(types.ExprString(work), "contain.Func(")
}
