package codec

import (
	"context"
	"fmt"
	"hash/fnv"
	"net/http"

	"agentbridge/bridge"
)

// Unchanged gives the reply an ETag that changes whenever a run of the thread begins or goes on, and
// answers 304 if the client has that one. It reads one turn, so a page can watch a long thread.
func (s *Server) Unchanged(w http.ResponseWriter, r *http.Request, key bridge.ThreadKey) bool {
	ctx, done := context.WithCancel(r.Context())
	defer done() // which gives back the memory that the turn was granted
	run, err := s.Bridge.Peek(ctx, key)
	if err != nil {
		return false // reading the thread tells why
	}
	log, _ := run.Log()
	sum := fnv.New64a()
	_, _ = fmt.Fprintln(sum, run.TurnID, run.ID, run.Status, len(log))
	tag := fmt.Sprintf(`W/"%x"`, sum.Sum64())
	w.Header().Set("ETag", tag)
	if r.Header.Get("If-None-Match") != tag {
		return false
	}
	w.WriteHeader(http.StatusNotModified)
	return true
}
