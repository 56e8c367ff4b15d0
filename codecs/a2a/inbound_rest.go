package a2a

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"agentbridge/internal/wire/jsonx"
)

// restMediaType is the binding's own. A client that does not ask for it gets application/json.
const restMediaType = "application/a2a+json"

// serveREST serves the HTTP+JSON binding of 1.0. As in JSON-RPC, the SDK has the methods that carry no run.
func (x *exchange) serveREST() error {
	if version := x.version(); !knownVersion.MatchString(version) || strings.HasPrefix(version, string(a2av0.Version)) {
		return a2a.NewError(a2a.ErrVersionNotSupported, "this A2A-Version is not supported over HTTP+JSON; use 1.0")
	}
	body, err := x.Body(x.w, x.r)
	if err != nil {
		return err
	}
	path, posts := x.r.PathValue("path"), x.r.Method == http.MethodPost
	task, ofTask := strings.CutPrefix(path, "tasks/")
	task, subscribes := strings.CutSuffix(task, ":subscribe")
	switch {
	case posts && (path == "message:send" || path == "message:stream"):
		if err := new(jsonx.Object).Parse(body); err != nil {
			return x.notJSON(err)
		}
		return x.send(body, path == "message:stream")
	case ofTask && subscribes && x.r.Method != http.MethodDelete:
		return x.subscribe(a2a.TaskID(task))
	case path == "tasks":
		if err := checkList(x.r.URL.Query().Get); err != nil {
			return err
		}
	case !ofTask && path != "extendedAgentCard":
		return a2a.NewError(a2a.ErrMethodNotFound, "the HTTP+JSON binding has no such method")
	}
	r := x.r.Clone(x.r.Context())
	r.URL.RawPath = "/" + strings.SplitN(r.URL.EscapedPath(), "/", len(restSegments))[len(restSegments)-1]
	r.URL.Path, r.Body = "/"+path, io.NopCloser(bytes.NewReader(body))
	a2asrv.NewRESTHandler(tasks{exchange: x}).ServeHTTP(x.w, r)
	return nil
}

const restRoute = "/agents/{agent}/a2a/rest/{path...}"

var restSegments = strings.Split(restRoute, "/")
