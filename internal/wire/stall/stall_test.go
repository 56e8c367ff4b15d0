package stall_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"agentbridge/internal/wire/stall"
)

const patience = 400 * time.Millisecond

// eachVersion serves a handler over HTTP/1.1 and HTTP/2. ended gets what the handler returns.
func eachVersion(t *testing.T, handle func(http.ResponseWriter, *http.Request) error, test func(t *testing.T, server *httptest.Server, ended chan error)) {
	t.Parallel()
	for name, second := range map[string]bool{"HTTP/1.1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ended := make(chan error, 1)
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ended <- handle(stall.Guard(w, r, patience, patience))
			}))
			server.Listener, server.EnableHTTP2 = stall.Listen(server.Listener, patience), second
			server.StartTLS()
			defer server.Close()
			test(t, server, ended)
		})
	}
}

func TestAClientThatDoesNotReadIsCutOff(t *testing.T) {
	eachVersion(t, func(w http.ResponseWriter, _ *http.Request) (err error) {
		for data := make([]byte, 1<<20); err == nil; {
			_, err = w.Write(data)
		}
		return err
	}, func(t *testing.T, server *httptest.Server, ended chan error) {
		resp, err := server.Client().Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = resp.Body.Close() }()
		<-ended
		if _, err := io.Copy(io.Discard, resp.Body); err == nil {
			t.Error("the reply looks whole")
		}
	})
}

func TestABodyThatStopsIsCutOff(t *testing.T) {
	eachVersion(t, func(_ http.ResponseWriter, r *http.Request) error {
		_, err := io.ReadAll(r.Body)
		return err
	}, func(t *testing.T, server *httptest.Server, ended chan error) {
		body, sender := io.Pipe()
		defer func() { _ = sender.Close() }()
		go func() {
			if resp, err := server.Client().Post(server.URL, "", io.MultiReader(strings.NewReader("a"), body)); err == nil {
				_ = resp.Body.Close()
			}
		}()
		if err := <-ended; !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAQuietReplyGoesOn(t *testing.T) {
	eachVersion(t, func(w http.ResponseWriter, r *http.Request) error {
		for range 2 {
			_, _ = io.ReadAll(r.Body)
			_, _ = io.WriteString(w, "word ")
			_ = http.NewResponseController(w).Flush()
			time.Sleep(patience + patience/4)
		}
		return r.Context().Err()
	}, func(t *testing.T, server *httptest.Server, ended chan error) {
		resp, err := server.Client().Post(server.URL, "", strings.NewReader(strings.Repeat("x", 32<<10)))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = resp.Body.Close() }()
		if reply, err := io.ReadAll(resp.Body); string(reply) != "word word " || errors.Join(err, <-ended) != nil {
			t.Errorf("got %q, %v", reply, err)
		}
	})
}
