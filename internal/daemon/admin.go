package daemon

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"agentbridge/bridge"
	"agentbridge/internal/codec"
	"agentbridge/internal/contain"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// The admin API is documented in docs/admin.md. A caller reads only its own threads.
func (d *Daemon) mountAdmin() {
	const thread = "/admin/agents/{agent}/threads/{thread}"
	d.OperatorRoutes = []string{"GET /admin/agents/{agent}/threads", "POST " + thread + "/stop", "DELETE " + thread}
	for pattern, handler := range map[string]func(*http.Request) (any, error){
		"GET /admin/agents":                  d.listAgents,
		"GET /admin/me":                      d.showCaller,
		"GET /admin/asks":                    d.listAsks,
		"POST " + thread + "/asks/{ask}":     d.answerAsk,
		"GET /admin/audit":                   d.listAudit,
		"GET /admin/usage":                   d.listUsage,
		"POST " + thread + "/stop":           d.stopThread,
		"GET /admin/agents/{agent}/session":  d.showSession,
		"GET " + thread + "/session":         d.showSession,
		"GET /admin/threads":                 d.listThreads,
		"GET /admin/agents/{agent}/threads":  d.listThreads,
		"GET " + thread:                      d.showThread,
		"GET " + thread + "/runs":            d.showRuns,
		"GET " + thread + "/runs/{run}":      d.showRecording,
		"PATCH " + thread:                    d.renameThread,
		"DELETE " + thread:                   d.deleteThread,
		"DELETE " + thread + "/queue/{turn}": d.withdraw,
	} {
		d.Mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			status := http.StatusOK
			result, err := handler(r)
			if err != nil {
				failure := model.AsError(err, model.Internal)
				status, result = failure.HTTPStatus(), map[string]any{"error": errorView{failure.Kind, failure.Error()}}
			}
			if result == nil {
				w.WriteHeader(http.StatusNoContent)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Cache-Control", "no-store")
			w.WriteHeader(status)
			_, _ = w.Write(append(jsonx.Marshal(result), '\n'))
		})
	}
}

type errorView struct {
	Kind    model.ErrorKind `json:"kind"`
	Message string          `json:"message"`
}

type agentView struct {
	Name         string                           `json:"name"`
	Kind         string                           `json:"kind"`
	Description  string                           `json:"description"`
	Health       capabilityView                   `json:"health"`
	URLs         map[string]string                `json:"urls"`
	Capabilities map[model.Feature]capabilityView `json:"capabilities"`
	Models       []string                         `json:"models"`
	Reports      map[model.ReportCode]int64       `json:"reports"`
}

type capabilityView struct {
	State  model.Support `json:"state"`
	Reason string        `json:"reason,omitempty"`
}

var features = []model.Feature{
	model.Streaming, model.Reasoning, model.ToolCalls, model.ClientTools, model.Approvals,
	model.Attachments, model.SharedState, model.Rewind, model.Cancel,
}

const describeTime = 10 * time.Second

func (d *Daemon) listAgents(r *http.Request) (any, error) {
	ctx, cancel := context.WithTimeout(r.Context(), describeTime)
	defer cancel()
	agents := slices.DeleteFunc(d.Bridge.Agents(), func(a bridge.Agent) bool { return !codec.MayUse(ctx, a.Name) })
	views := make([]agentView, len(agents))
	var describing sync.WaitGroup
	for i, agent := range agents {
		describing.Go(contain.Func(func() { views[i] = d.viewAgent(ctx, agent, d.BaseURL(r)) }))
	}
	describing.Wait()
	return map[string]any{"agents": views}, nil
}

func (d *Daemon) viewAgent(ctx context.Context, agent bridge.Agent, base string) agentView {
	description, err := d.Describe(ctx, agent)
	if err == nil {
		err = d.accounts.Get(agent.Name).Check(ctx)
	}
	if err == nil {
		err = d.lastSeen(ctx, agent)
	}
	view := agentView{
		Name: agent.Name, Kind: agent.Protocol, Description: description.Description, Health: capabilityView{State: model.Available},
		URLs: d.Routes(agent.Name), Capabilities: map[model.Feature]capabilityView{}, Models: description.Models, Reports: d.Bridge.Reports(agent.Name),
	}
	if err != nil {
		view.Health = capabilityView{model.Unavailable, err.Error()}
	}
	for kind, path := range view.URLs {
		view.URLs[kind] = base + path
	}
	for _, feature := range features {
		capability := description.Capabilities[feature]
		if err != nil && capability.Support != model.Unsupported {
			capability = model.Capability{Support: model.Unavailable, Reason: view.Health.Reason}
		}
		view.Capabilities[feature] = capabilityView{cmp.Or(capability.Support, "unknown"), capability.Reason}
	}
	return view
}

type threadView struct {
	Agent   string        `json:"agent"`
	ID      string        `json:"id"`
	Title   string        `json:"title"`
	Status  bridge.Status `json:"status"`
	Updated time.Time     `json:"updated"`
}

func viewThread(thread bridge.ThreadInfo) threadView {
	return threadView{thread.Agent, thread.ID, thread.Title, thread.Status, thread.Updated.UTC()}
}

type threadPage struct {
	Threads []threadView `json:"threads"`
	Next    string       `json:"next_cursor,omitempty"`
}

const (
	usualPage = 100
	maxPage   = 1000
)

func pageSize(given url.Values) (int, error) {
	limit, err := readCount(given, "limit")
	return min(cmp.Or(limit, usualPage), maxPage), err
}

func readCount(given url.Values, name string) (int, error) {
	count, err := strconv.Atoi(cmp.Or(given.Get(name), "0"))
	if err != nil || count < 0 {
		return 0, model.Errorf(model.Invalid, "%s must be a number that is not negative", name)
	}
	return count, nil
}

func (d *Daemon) listThreads(r *http.Request) (any, error) {
	if err := d.MayList(); err != nil {
		return nil, err
	}
	given := r.URL.Query()
	principal, err := d.subject(r)
	if err != nil {
		return nil, err
	}
	query := bridge.Query{Principal: principal, Agent: r.PathValue("agent"), Search: strings.TrimSpace(given.Get("q")), After: given.Get("cursor")}
	own := principal == codec.Principal(r.Context())
	if !own && query.Search != "" {
		return nil, model.Errorf(model.Forbidden, "an operator cannot search what another principal has said")
	}
	size, err := pageSize(given)
	if err != nil {
		return nil, err
	}
	if query.Offset, err = readCount(given, "offset"); err != nil {
		return nil, err
	}
	query.Limit = size + 1 // the last one shows whether there is a next page
	threads, err := d.Bridge.Threads(r.Context(), query)
	var page threadPage
	if len(threads) > size {
		threads, page.Next = threads[:size], threads[size-1].Cursor
	}
	for _, thread := range threads {
		if !own {
			thread.Title = ""
		}
		if !own || codec.MayUse(r.Context(), thread.Agent) {
			page.Threads = append(page.Threads, viewThread(thread))
		}
	}
	return page, err
}

type turnView struct {
	ID       string        `json:"id"`
	Status   bridge.Status `json:"status"`
	Messages []messageView `json:"messages"`
	Asks     []askView     `json:"asks,omitempty"`
	Error    *errorView    `json:"error,omitempty"`
}

type messageView struct {
	ID    string     `json:"id"`
	Role  model.Role `json:"role"`
	Text  string     `json:"text"`
	Parts []partView `json:"parts"`
}

func (d *Daemon) showThread(r *http.Request) (any, error) {
	key := codec.Key(r, r.PathValue("thread"))
	turns, err := d.Bridge.History(r.Context(), key)
	if err != nil {
		return nil, err
	}
	replaced, err := d.Bridge.Replaced(r.Context(), key)
	return map[string]any{"agent": key.Agent, "id": key.ID, "turns": viewTurns(turns), "replaced": viewTurns(replaced)}, err
}

func viewTurns(turns []bridge.TurnLog) (views []turnView) {
	for _, turn := range turns {
		view := turnView{ID: turn.ID, Status: turn.Status}
		for _, message := range model.Transcript(turn.Events) {
			view.Messages = append(view.Messages, messageView{message.ID, message.Role, message.Text(), viewParts(message)})
		}
		end, _ := turn.Events[len(turn.Events)-1].(model.End)
		for _, ask := range end.Asks {
			view.Asks = append(view.Asks, viewAsk(ask))
		}
		if end.Err != nil {
			view.Error = &errorView{end.Err.Kind, end.Err.Error()}
		}
		views = append(views, view)
	}
	return views
}

const longestTitle = 500

func (d *Daemon) renameThread(r *http.Request) (any, error) {
	body, err := d.Body(nil, r)
	if err != nil {
		return nil, err
	}
	var change struct {
		Title string `json:"title"`
	}
	if err := jsonx.Unmarshal(body, &change); err != nil {
		return nil, model.Errorf(model.Invalid, "%v", err)
	}
	title := strings.Join(strings.Fields(change.Title), " ")
	if title == "" || utf8.RuneCountInString(title) > longestTitle {
		return nil, model.Errorf(model.Invalid, "title must have from 1 to %d characters", longestTitle)
	}
	return nil, d.Bridge.Rename(r.Context(), codec.Key(r, r.PathValue("thread")), title)
}

func (d *Daemon) withdraw(r *http.Request) (any, error) {
	return nil, d.Bridge.Withdraw(r.Context(), codec.Key(r, r.PathValue("thread")), r.PathValue("turn"))
}
