//go:build linux

package trials

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"agentbridge/internal/testkit/rig"
	"agentbridge/internal/wire/jsonx"
)

// A conversation is a message, an approval, and what its client has been told of them.
type conversation struct {
	thread                    string
	accepted, asked, finished bool
	// messageFailed and answerFailed are the replies that lacked the question, and the ending.
	messageFailed, answerFailed string
}

// load holds conversations from several clients, each of which repeats a request
// until it gets a whole reply.
type load struct {
	stop    context.CancelFunc
	clients sync.WaitGroup
	mu      sync.Mutex
	all     []*conversation
}

func startLoad(t *testing.T, url string) *load {
	ctx, stop := context.WithCancel(t.Context())
	l := &load{stop: stop}
	for client := range 9 {
		l.clients.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				c := &conversation{thread: fmt.Sprintf("t-%d-%d", client, n)}
				c.hold(t, url, dialects[client%len(dialects)])
				l.mu.Lock()
				l.all = append(l.all, c)
				l.mu.Unlock()
			}
		})
	}
	return l
}

func (c *conversation) hold(t *testing.T, url string, d dialect) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	insist := func(body string, hear func(reply string)) string {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			status, reply, err := rig.Do(ctx, http.MethodPost, url+d.route, body)
			if status == http.StatusOK {
				hear(reply)
			}
			if err == nil && status < http.StatusInternalServerError && !strings.Contains(reply, "store failed") {
				return reply
			}
		}
		t.Errorf("%s never got a reply", c.thread)
		return ""
	}
	reply := insist(d.message(c.thread, "ask"), func(reply string) {
		c.accepted, c.asked = c.accepted || strings.Contains(reply, d.accepted), c.asked || strings.Contains(reply, d.asked)
	})
	if !c.asked {
		c.messageFailed = reply
		return
	}
	reply = insist(d.approval(c.thread), func(reply string) { c.finished = c.finished || strings.Contains(reply, d.finished) })
	if !c.finished {
		c.answerFailed = reply
	}
}

// verify stops the load, and checks the store and the agent against what the clients were told.
func (l *load) verify(t *testing.T, url string, a *agent) (cut int) {
	l.stop()
	l.clients.Wait()
	finished := 0
	for _, c := range l.all {
		status, reply, err := rig.Do(t.Context(), http.MethodGet, url+"/admin/agents/a/threads/"+c.thread, "")
		turns := jsonx.Parse([]byte(reply)).Objects("turns")
		if !c.accepted || len(turns) != 1 {
			t.Errorf("%+v is stored as %d %s (%v)", c, status, reply, err)
			continue
		}
		stored, starts, actions := turns[0].String("status"), a.count("starts", c.thread, 0), a.count("actions", c.thread, 0)
		switch {
		case starts > 1 || actions > 1:
			t.Errorf("%+v: the agent started %d times and acted %d times", c, starts, actions)
		case c.asked && !strings.Contains(reply, "May I do it?"):
			t.Errorf("%+v: the question is lost: %s", c, reply)
		case c.finished && (stored != "finished" || actions != 1 || !strings.Contains(reply, "May I do it? It is done.")):
			t.Errorf("%+v: after %d actions it is stored as %s", c, actions, reply)
		case c.finished:
			finished++
		case stored != "failed" || !strings.Contains(reply, `"interrupted"`) || c.asked && !strings.Contains(c.answerFailed, "the bridge stopped"):
			t.Errorf("%+v was cut short, but is stored as %s", c, reply)
		default:
			cut++
		}
	}
	if finished == 0 {
		t.Error("no conversation finished")
	}
	t.Logf("%d conversations: %d finished, and %d were cut short and read as failed", len(l.all), finished, cut)
	return cut
}
