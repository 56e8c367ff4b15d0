package console_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"agentbridge/internal/daemon/console"
)

func TestTheAssetsAreCurrent(t *testing.T) {
	sums, err := os.ReadFile("sources.sum")
	if !strings.Contains(string(sums), "web/main.ts") {
		t.Fatalf("sources.sum lacks the sources (%v): run make console", err)
	}
	for line := range strings.Lines(string(sums)) {
		want, path, _ := strings.Cut(strings.TrimSpace(line), "  ")
		if source, err := os.ReadFile(path); err != nil || fmt.Sprintf("%x", sha256.Sum256(source)) != want {
			t.Errorf("%s has changed since the assets were built: run make console", path)
		}
	}
}

func TestEachFileHasItsTypeAndThePolicy(t *testing.T) {
	mux := http.NewServeMux()
	console.Mount(mux, nil)
	get := func(path, tag string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
		r.Header.Set("If-None-Match", tag)
		mux.ServeHTTP(w, r)
		return w
	}
	paths := []string{"/"}
	files, _ := os.ReadDir("assets")
	for _, file := range files {
		paths = append(paths, "/console/"+file.Name())
	}
	for _, path := range paths {
		w := get(path, "")
		policy := w.Header().Get("Content-Security-Policy")
		if w.Code != http.StatusOK || w.Header().Get("Content-Type") == "" || !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: got %d with %v", path, w.Code, w.Header())
		}
		if again := get(path, w.Header().Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s was sent again, with %d", path, again.Code)
		}
	}
	for _, path := range []string{"/other", "/console/", "/console/missing.js", "/console/..%2Fconsole.go"} {
		if w := get(path, ""); w.Code != http.StatusNotFound {
			t.Errorf("%s: got %d", path, w.Code)
		}
	}
}

func TestThePageMayCallItsIssuerAndNobodyElse(t *testing.T) {
	for endpoint, want := range map[string]string{
		"https://id.example.com:8443/oauth/token?tenant=a": "connect-src 'self' https://id.example.com:8443",
		"https://id.example.com; script-src */token":       "connect-src 'self'",
		"https://*/token": "connect-src 'self'",
		"":                "connect-src 'self'",
	} {
		mux, w := http.NewServeMux(), httptest.NewRecorder()
		console.Mount(mux, func(context.Context) string { return endpoint })
		mux.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
		if policy := w.Header().Get("Content-Security-Policy"); !strings.HasSuffix(policy, want) {
			t.Errorf("%q: got %s", endpoint, policy)
		}
	}
}
