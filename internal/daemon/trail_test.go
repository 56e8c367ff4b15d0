package daemon_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"agentbridge/internal/audit"
	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/internal/testkit/wait"
	"agentbridge/model"
)

// trail describes the entries that a query finds, the earliest first. It reads them in pages of two.
func (s server) trail(query string, headers ...string) (lines []string) {
	s.Helper()
	for cursor := ""; ; {
		var page struct {
			Entries []audit.Entry `json:"entries"`
			Next    string        `json:"next_cursor"`
		}
		_, body := s.expect(200, "", "GET", "/admin/audit?limit=2&cursor="+cursor+query, "", headers...)
		if err := json.Unmarshal([]byte(body), &page); err != nil {
			s.Fatal(err)
		}
		for _, e := range page.Entries {
			line := fmt.Sprintln(e.Principal, e.Action, e.Protocol, e.Operator, e.Tool, string(e.Input), e.Verdict, e.Option, e.DecidedBy, e.Rule)
			if e.Action == audit.Decision && e.Delivered != audit.Yes {
				line += "delivered:" + string(e.Delivered)
			}
			lines = slices.Insert(lines, 0, strings.Join(strings.Fields(line), " "))
		}
		if cursor = page.Next; cursor == "" {
			return lines
		}
	}
}

func (s server) expectTrail(got []string, want ...string) {
	s.Helper()
	if !slices.Equal(got, want) {
		s.Errorf("the trail has\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// behind serves a script from another bridge, and makes that the agent "far" of this one, which so has a config.
func behind(t *testing.T, script func(context.Context, model.Call, func(...model.ChatEvent)) error, settings config.Agent) func(*config.Config) {
	settings.Target = "agui:" + start(t, script, func(*config.Config) {}).url + "/agents/own/agui"
	return func(c *config.Config) {
		team(t, c)
		c.Agents = map[string]config.Agent{"far": settings}
	}
}

const farThread = "/admin/agents/far/threads/t"

func TestEveryDecisionIsOnRecordAndOutlivesItsThread(t *testing.T) {
	s := start(t, echo, behind(t, asking(approval("a", "git status"), approval("b", "rm x"), approval("c", "make"), approval("d", "make test")), config.Agent{
		Policy: []config.Rule{{Command: []string{"git status"}, Action: config.Allow}, {Command: []string{"rm *"}, Action: config.Deny}},
	}))
	s.expect(200, "interrupt", "POST", "/agents/far/agui", message("1", "hi"), alice...)
	s.expect(200, "for this call only", "GET", "/admin/asks", "", alice...)
	s.expect(200, "", "POST", farThread+"/asks/c", `{"approved":true,"option":"always"}`, alice...)
	s.expect(200, "[c granted once]", "POST", "/agents/far/agui",
		`{"threadId":"t","runId":"2","messages":[],"resume":[{"interruptId":"d","status":"resolved","payload":{"approved":false}}]}`, alice...)
	s.expect(204, "", "DELETE", farThread, "", alice...)
	want := []string{
		`alice decision agui bash {"command":"git status"} granted once rule policy[0]`,
		`alice decision agui bash {"command":"rm x"} declined no rule policy[1]`,
		`alice decision admin bash {"command":"make"} granted once person`,
		`alice decision agui bash {"command":"make test"} declined no person`,
	}
	s.expectTrail(s.trail("", alice...), want...)
	s.expectTrail(s.trail("", olga...), want...)
	s.expectTrail(s.trail("&principal=bob", olga...))
	s.expectTrail(s.trail("&until=2020-01-01", olga...))
	s.expectTrail(s.trail("", bob...))
	s.expect(403, "operator", "GET", "/admin/audit?principal=alice", "", bob...)
	s.expect(400, "since", "GET", "/admin/audit?since=today", "", bob...)
	s.expect(400, "cursor", "GET", "/admin/audit?cursor=x", "", bob...)
}

func TestAnAnswerThatTheAgentNeverGotSaysSo(t *testing.T) {
	const granted = `alice decision admin bash {"command":"ls"} granted once person`
	for name, c := range map[string]struct {
		failure error
		status  int
		want    string
	}{
		"it cannot be reached":     {&model.Error{Kind: model.Unreachable, Phase: model.PhaseConnect}, 502, granted + " delivered:no"},
		"it has lost what waited":  {codec.LostAnswer(), 503, granted + " delivered:no"},
		"its reply is cut at once": {model.Errorf(model.BadReply, "cut"), 200, granted + " delivered:unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
				if len(call.Answers) > 0 {
					return c.failure
				}
				return asking(approval("q", "ls"))(ctx, call, emit)
			}, func(c *config.Config) { team(t, c) })
			s.expect(200, "interrupt", "POST", "/agents/own/agui", message("1", "hi"), alice...)
			s.expect(c.status, "", "POST", ownThread+"/asks/q", `{"approved":true}`, alice...)
			s.expectTrail(s.trail("", alice...), c.want)
		})
	}
}

func TestAnAnswerThatWaitsForItsSiblingIsDeliveredWithItOrNever(t *testing.T) {
	var down atomic.Bool
	s := start(t, func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if down.Load() {
			return &model.Error{Kind: model.Unreachable, Phase: model.PhaseConnect}
		}
		return asking(approval("a", "ls"), approval("b", "pwd"))(ctx, call, emit)
	}, func(c *config.Config) { team(t, c) })
	const a, b = `alice decision admin bash {"command":"ls"} `, `alice decision admin bash {"command":"pwd"} `
	const granted, declined, no = "granted once person", "declined no person", " delivered:no"
	s.expect(200, "interrupt", "POST", "/agents/own/agui", message("1", "hi"), alice...)
	s.expect(200, "", "POST", ownThread+"/asks/a", `{"approved":true}`, alice...)
	s.expectTrail(s.trail("", alice...), a+granted+no)
	down.Store(true)
	s.expect(502, "", "POST", ownThread+"/asks/b", `{"approved":true}`, alice...)
	down.Store(false)
	s.expect(200, "", "POST", ownThread+"/asks/b", `{"approved":false}`, alice...)
	s.expectTrail(s.trail("", alice...), a+granted, b+granted+no, b+declined)

	s.expect(200, "interrupt", "POST", "/agents/own/agui", message("1", "hi"), bob...)
	s.expect(200, "", "POST", ownThread+"/asks/a", `{"approved":true}`, bob...)
	s.expect(204, "", "DELETE", ownThread, "", bob...)
	s.expectTrail(s.trail("", bob...)[:1], strings.Replace(a, "alice", "bob", 1)+granted+no)
}

func TestAnAgentThatWaitsHasAnAnswerOnceItGoesOnOrStops(t *testing.T) {
	goOn := make(chan struct{})
	s := start(t, func(ctx context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		for _, id := range []string{"a", "b"} {
			asked := approval(id, "ls")
			asked.Ask.Blocking = true
			emit(asked)
			if _, err := call.Wait(ctx, id); err != nil {
				return err
			}
			<-goOn
		}
		return ctx.Err()
	}, func(c *config.Config) { team(t, c) })
	const entry = `alice decision admin bash {"command":"ls"} `
	s.expect(200, "interrupt", "POST", "/agents/own/agui", message("1", "hi"), alice...)
	s.expect(200, "", "POST", ownThread+"/asks/a", `{"approved":true}`, alice...)
	s.expectTrail(s.trail("", alice...), entry+"granted once person delivered:unknown")
	close(goOn)
	s.eventually(`"id":"b"`, "/admin/asks", alice...)
	s.expect(204, "", "POST", ownThread+"/stop", "", alice...)
	want := []string{entry + "granted once person", entry + "dismissed person"}
	wait.Until(t, "both are delivered", func() bool { return slices.Equal(s.trail("", alice...), want) })
}

func TestAlwaysHoldsWhereTheConfigSaysSo(t *testing.T) {
	s := start(t, echo, behind(t, asking(approval("q", "make")), config.Agent{ShareAlways: true}))
	s.expect(200, "interrupt", "POST", "/agents/far/agui", message("1", "hi"), alice...)
	s.expect(200, "", "POST", farThread+"/asks/q", `{"option":"always"}`, alice...)
	s.eventually("[q granted always]", farThread, alice...)
}

func TestTheUserIsToldWhatCouldNotBeChecked(t *testing.T) {
	unnamed := model.Asked{Ask: model.Ask{ID: "q", Kind: model.Approval, Prompt: "Go on?"}}
	s := start(t, echo, behind(t, asking(unnamed), config.Agent{Policy: []config.Rule{{Tool: "Bash(rm *)", Action: config.Deny}}}))
	for _, route := range []string{"agui", "aisdk"} {
		body := `{"id":"c","threadId":"t","runId":"1","messages":[{"id":"1","role":"user","content":"hi","parts":[{"type":"text","text":"hi"}]}]}`
		s.expect(200, "could not be checked", "POST", "/agents/far/"+route, body, alice...)
	}
	s.expect(200, "could not be checked", "GET", "/admin/asks", "", alice...)
	s.stop()
	if !strings.Contains(s.log.String(), "policy[0] can never match") {
		t.Errorf("the log has no warning:\n%s", s.log)
	}
}

func TestAMistypedPrincipalGetsAWarning(t *testing.T) {
	s := start(t, echo, behind(t, echo, config.Agent{Policy: []config.Rule{{Principals: []string{"alice", "Bob"}, Action: config.Deny}}}))
	s.stop()
	if log := s.log.String(); !strings.Contains(log, `policy[0] names \"Bob\"`) || strings.Count(log, "has no token") != 1 {
		t.Errorf("the log has:\n%s", log)
	}
}

func TestAnExpiryIsOnRecordThoughNobodyLooks(t *testing.T) {
	s := start(t, asking(approval("q", "ls")), func(c *config.Config) {
		team(t, c)
		c.Limits.AskLife = config.Duration(time.Millisecond)
	})
	s.expect(200, "interrupt", "POST", "/agents/own/agui", message("1", "hi"), alice...)
	wait.Until(t, "the trail has it", func() bool { return s.trail("", alice...) != nil })
	s.expectTrail(s.trail("", alice...), `alice decision bash {"command":"ls"} dismissed expiry delivered:no`)
	s.expect(409, "", "POST", ownThread+"/asks/q", `{"approved":true}`, alice...)
}

func TestAnOperatorStopsAndErasesOnRecord(t *testing.T) {
	s := start(t, echo, behind(t, asking(approval("q", "ls")), config.Agent{Allow: &config.Access{Principals: []string{"alice", "bob"}}}))
	s.expect(200, "interrupt", "POST", "/agents/far/agui", message("1", "private"), alice...)
	for _, route := range []string{"POST " + farThread + "/stop", "DELETE " + farThread, "GET /admin/threads"} {
		method, path, _ := strings.Cut(route, " ")
		s.expect(403, "operator", method, path+"?principal=alice", "", bob...)
	}
	s.expect(200, `"id":"t","title":"","status":"paused"`, "GET", "/admin/threads?principal=alice", "", olga...)
	s.expect(403, "", "GET", "/admin/threads?principal=alice&q=private", "", olga...)
	s.expect(403, "", "GET", farThread+"?principal=alice", "", olga...)
	s.expect(204, "", "POST", farThread+"/stop?principal=alice", "", olga...)
	s.expect(409, "", "POST", farThread+"/stop?principal=alice", "", olga...)
	s.expect(204, "", "DELETE", farThread+"?principal=alice", "", olga...)
	s.expect(404, "", "GET", farThread, "", alice...)
	s.expectTrail(s.trail("", alice...),
		"alice stop admin olga", `alice decision admin olga bash {"command":"ls"} dismissed person delivered:no`, "alice erase admin olga")
}

func TestUseIsCountedAndCapped(t *testing.T) {
	spent := 0.0
	s := start(t, func(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
		if spent += 0.25; len(call.New) > 0 {
			emit(model.Checkpoint{Value: model.JSON(`1`)}, approval("q", "ls"))
		}
		emit(model.End{Usage: []model.Usage{{Input: 7, Output: 3}}, Cost: model.Cost{Amount: spent, Currency: "USD", Cumulative: true}})
		return nil
	}, func(c *config.Config) {
		team(t, c)
		c.Limits.TokensPerPrincipalPerDay = 20
	})
	s.expect(200, "", "POST", "/agents/own/agui", message("1", "hi"), alice...)
	s.expect(200, "", "POST", "/agents/own/agui", message("2", "again"), alice...)
	if header, _ := s.expect(429, "20 tokens", "POST", "/agents/own/agui", message("3", "more"), alice...); header.Get("Retry-After") == "" {
		t.Error("there is no Retry-After")
	}
	s.expect(200, "", "POST", "/agents/own/agui", message("2", "again"), alice...) // a retry costs nothing
	want := `{"usage":[{"principal":"alice","agent":"own","day":"` + time.Now().UTC().Format(time.DateOnly) +
		`","input_tokens":14,"output_tokens":6,"total_tokens":20,"cost":{"USD":0.5}}]}`
	s.expect(200, want, "GET", "/admin/usage", "", alice...)
	s.expect(200, want, "GET", "/admin/usage", "", olga...)
	s.expect(200, `{"usage":[]}`, "GET", "/admin/usage", "", bob...)
	s.expect(200, `"tokens_today":20,"tokens_per_day":20`, "GET", "/admin/me", "", alice...)
	s.expect(200, `agentbridge_tokens_total{agent="own",type="input"} 14`, "GET", "/metrics", "", bob...)
	s.expect(200, "", "POST", "/agents/own/agui", message("1", "hi"), bob...)

	s.expect(429, "", "POST", ownThread+"/asks/q-2", `{"approved":true}`, alice...)
	s.expect(200, "", "POST", ownThread+"/asks/q-2", `{"approved":false}`, alice...)
	s.stop()
	if !strings.Contains(s.log.String(), `"input_tokens":7,"output_tokens":3,"total_tokens":10,"cost":0.25,"currency":"USD"`) {
		t.Errorf("the log has no usage:\n%s", s.log)
	}
}

func TestARunThatIsStoppedStillCounts(t *testing.T) {
	s := start(t, func(ctx context.Context, _ model.Call, emit func(...model.ChatEvent)) error {
		emit(model.TextDelta{Text: "So far"})
		<-ctx.Done()
		emit(model.End{Outcome: model.Cancelled, Usage: []model.Usage{{Total: 9}}})
		return nil
	}, func(*config.Config) {})
	s.open("POST", "/agents/own/agui", message("1", "hi"))
	s.expect(204, "", "POST", ownThread+"/stop", "")
	s.eventually(`"total_tokens":9`, "/admin/usage")
}

func TestTheCapHoldsAcrossBridgesAndTheTrailHasItsOwnRetention(t *testing.T) {
	data := t.TempDir()
	shared := func(retention time.Duration) func(*config.Config) {
		return func(c *config.Config) {
			team(t, c)
			c.Store, c.Data, c.Limits.TokensPerPrincipalPerDay, c.AuditRetention = "", config.Path(data), 10, config.Duration(retention)
		}
	}
	a, b := start(t, asking(approval("q", "ls")), shared(time.Hour)), start(t, asking(), shared(time.Hour))
	a.expect(200, "interrupt", "POST", "/agents/own/agui", message("1", "hi"), alice...)
	b.expect(429, "10 tokens", "POST", "/agents/own/agui", message("2", "more"), alice...)
	b.expect(200, "", "POST", ownThread+"/asks/q", `{"approved":false}`, alice...)
	a.expectTrail(a.trail("", alice...), `alice decision admin bash {"command":"ls"} declined no person`)

	start(t, echo, shared(time.Nanosecond))
	wait.Until(t, "the trail is pruned", func() bool { return a.trail("", alice...) == nil })
	a.expect(200, "hi", "GET", ownThread, "", alice...)
	a.expect(429, "10 tokens", "POST", "/agents/own/agui", message("2", "more"), alice...)
}
