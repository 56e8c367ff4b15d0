package model

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// AskKind is what an agent wants from the client.
type AskKind string

// The kinds of ask.
const (
	Approval   AskKind = "approval"
	Input      AskKind = "input"
	ClientTool AskKind = "client_tool"
	SignIn     AskKind = "sign_in"
)

// An Ask is a question that pauses a turn.
type Ask struct {
	// ID is what the client answers by. For a client tool it is the call's.
	ID string
	// Key is the agent's own id, set by the normalizer. It differs from ID only
	// if the agent used it before, so that an old answer cannot fit a new ask.
	Key  string
	Kind AskKind
	// Call is the call concerned, if its ID is set. The normalizer merges it with
	// all that the agent said of that call, and announces the call if need be.
	Call   ToolCallContext
	Prompt string
	// Caveat is what the bridge has to say of an approval. Prompt ends with it.
	Caveat string
	// Schema is a JSON Schema for the value of an input. Without one, any text will do.
	Schema JSON
	// Options are the agent's own ways to answer an approval.
	Options []Option
	// Consent is the agent's own value for a yes to an approval, if it has one. A client may answer with it.
	Consent JSON
	// URL is where to sign in.
	URL     string
	Expires time.Time
	// Blocking says that the agent stays inside Run and takes the answer from
	// [Call.Wait]. Otherwise it ends its run, and finds the answer in the next Call.
	Blocking bool
	// Truthy says that the agent may take any value of this input for a yes, so
	// [ReadReply] and [Ask.Settle] are careful with what they count as an answer.
	Truthy bool
	// OwnForm says that clients of Extra's protocol answer in a form of the agent's
	// own. What their users type is an answer only if it is a yes or a no.
	OwnForm  bool
	Subagent string
	Extra    *Extra
}

// Option is one way to answer an approval.
type Option struct {
	ID, Name string
	Allow    bool
	// Always says that the choice also holds for later calls.
	Always bool
}

// Verdict is the gist of an answer.
type Verdict string

// Only Granted lets a guarded action run.
const (
	// Granted approves, or supplies the input or the tool's result.
	Granted Verdict = "granted"
	// Declined is a person's, or a policy's, "no".
	Declined Verdict = "declined"
	// Dismissed means that the ask was cancelled, ignored or left to expire.
	Dismissed Verdict = "dismissed"
)

// An Answer settles an ask.
type Answer struct {
	// Ask needs only its ID in what a client sends. The bridge fills in the rest.
	Ask Ask
	// Verdict may be left empty by a client's codec, to have it read from Value.
	Verdict Verdict
	// Option is the id of the chosen option of an approval.
	Option string
	// Value is the input, the tool's output, or, for an approval, edited input for its call.
	Value JSON
	Files []File
	// Reason explains a refusal. For a client tool it is the error.
	Reason string
	// Decision is how a client's codec reads Value if the ask turns out to be an
	// approval. [Ask.Settle] clears it.
	Decision *Decision
	Extra    *Extra
}

// A Decision is the answer to an approval.
type Decision struct {
	Verdict Verdict
	// Input is the edited input of the call, if any.
	Input  JSON
	Reason string
}

// Settle completes a client's answer to this ask. An approval is granted only by
// an unmistakable yes, and an option that holds for always only by its id.
func (a Ask) Settle(answer Answer) Answer {
	decision := answer.Decision
	answer.Ask, answer.Decision = a, nil
	if a.Kind != Approval {
		answer.Verdict = cmp.Or(answer.Verdict, Granted)
		if a.Truthy && answer.Verdict == Granted && a.withholds(answer) {
			answer.Verdict, answer.Value = Declined, nil
		}
		return answer
	}
	if answer.Verdict == "" && decision != nil {
		answer.Verdict, answer.Value, answer.Reason = decision.Verdict, decision.Input, decision.Reason
	}
	if answer.Verdict == "" {
		answer = readApproval(answer)
	}
	if answer.Verdict == Dismissed || len(a.Options) == 0 {
		answer.Option = ""
		return answer
	}
	if slices.ContainsFunc(a.Options, func(o Option) bool { return !o.Allow && o.ID == answer.Option && o.ID != "" }) {
		answer.Verdict, answer.Value = Declined, nil // a yes beside an option that refuses is no clear yes
	}
	allow := answer.Verdict == Granted
	find := func(fits func(Option) bool) bool {
		i := slices.IndexFunc(a.Options, func(o Option) bool { return o.Allow == allow && fits(o) })
		if i >= 0 {
			answer.Option = a.Options[i].ID
		}
		return i >= 0
	}
	if find(func(o Option) bool { return o.ID == answer.Option }) || find(func(o Option) bool { return !o.Always }) {
		return answer
	}
	answer.Option = ""
	if allow {
		answer.Verdict, answer.Reason = Declined, "the agent offers no way to allow this only once"
		return a.Settle(answer)
	}
	return answer
}

// readApproval takes the verdict from a value: true, "yes", {"approved": true}
// or the id of an option that allows.
func readApproval(answer Answer) Answer {
	var (
		yes    bool
		word   string
		object map[string]JSON
	)
	switch {
	case answer.Ask.Consent != nil && sameJSON(answer.Value, answer.Ask.Consent):
		yes = true
	case json.Unmarshal(answer.Value, &yes) == nil:
	case json.Unmarshal(answer.Value, &word) == nil:
		yes, _ = readYesNo(word)
	case json.Unmarshal(answer.Value, &object) == nil:
		yes = string(object["approved"]) == "true"
	}
	// A member of the wrong type counts as absent.
	_ = json.Unmarshal(object["reason"], &answer.Reason)
	_ = json.Unmarshal(object["optionId"], &answer.Option)
	if object["approved"] == nil {
		yes = yes || slices.ContainsFunc(answer.Ask.Options, func(o Option) bool { return o.Allow && o.ID == answer.Option })
	}
	answer.Verdict, answer.Value = Declined, nil
	if yes {
		answer.Verdict = Granted
		if edited := object["editedArgs"]; string(edited) != "null" {
			answer.Value = edited
		}
	}
	return answer
}

// Edited reports whether the answer approves its call only with other input.
func (a Answer) Edited() bool {
	return a.Ask.Kind == Approval && a.Verdict == Granted && a.Value != nil && !sameJSON(a.Value, a.Ask.Call.Input)
}

// Result is what an answer makes of its call without the agent running it: a
// client tool's result, or a denial. It is nil if the call is still to be run.
func (a Answer) Result() *ToolResult {
	id := a.Ask.Call.ID
	switch {
	case id == "":
		return nil
	case a.Ask.Kind == ClientTool && a.Verdict == Granted:
		return &ToolResult{ID: id, Output: a.Value, Files: a.Files, Error: a.Reason, Extra: a.Extra}
	case a.Ask.Kind == ClientTool:
		return &ToolResult{ID: id, Error: cmp.Or(a.Reason, "The client did not run this tool.")}
	case a.Ask.Kind == Approval && a.Verdict != Granted:
		return &ToolResult{ID: id, Denied: true, Error: cmp.Or(a.Reason, "The user did not approve this call.")}
	default:
		return nil
	}
}
