package codec

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"agentbridge/internal/config"
	"agentbridge/model"
)

func TestARenewedTokenIsSent(t *testing.T) {
	sent := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { sent <- r.Header.Get("Authorization") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "token")
	endpoint, err := Target{Settings: config.Agent{TokenFile: file, Headers: map[string]string{"Authorization": "Bearer first"}}}.Endpoint(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	for content, want := range map[string]string{"first\n": "Bearer first", "alice second\r\n": "Bearer second", "": "Bearer first"} {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		resp, err := endpoint.Post(t.Context(), new(model.Call), nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		if got := <-sent; got != want {
			t.Errorf("with %q in the file, the agent got %q", content, got)
		}
	}
}
