// Package console serves the web console. Its sources are in web,
// and `make console` builds them into assets.
package console

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"
	"time"
)

//go:embed assets
var assets embed.FS

// policy lets the page load nothing but the bridge's files, and lets only its template library make markup.
// It ends with the origins that the page may call.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src data:; base-uri 'none'; " +
	"form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types lit-html; connect-src 'self'"

// types does not rely on the system's table, in which Windows may have a script as plain text.
var types = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8",
	".txt": "text/plain; charset=utf-8", ".svg": "image/svg+xml",
}

// Mount adds the page and its files. They hold no data, and name each other by relative paths, so they
// work below any prefix. The page may also call the address that tokenEndpoint returns, if that is not nil.
func Mount(mux *http.ServeMux, tokenEndpoint func(context.Context) string) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		issuer := ""
		if tokenEndpoint != nil {
			issuer = originOf(tokenEndpoint(r.Context()))
		}
		serve(w, r, strings.TrimSpace(policy+" "+issuer))
	})
	mux.HandleFunc("GET /console/{file}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, policy) })
}

// plainOrigin matches an origin that holds nothing which a policy would read as more than one source.
var plainOrigin = regexp.MustCompile(`^(https?://[\w.:\[\]-]+)(/|$)`)

func originOf(address string) string {
	if match := plainOrigin.FindStringSubmatch(address); match != nil {
		return match[1]
	}
	return ""
}

func serve(w http.ResponseWriter, r *http.Request, policy string) {
	name := cmp.Or(r.PathValue("file"), "index.html")
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Type", types[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
