package model

import "testing"

func TestWhatATruthyInputIsSent(t *testing.T) {
	const newMessage, refusal = "a new message", "a refusal"
	for _, tc := range []struct{ client, question, text, want string }{
		{"", "Refund the order?", "no", refusal},
		{"", "Refund the order?", "No, thanks!", refusal},
		{"", "Which colour?", "Don’t", refusal},
		{"", "Refund the order?", "yes", `"yes"`},
		{"", "Refund the order?", "approve", `"approve"`},
		{"", "Refund the order?", `{"ok":true}`, `"{\"ok\":true}"`},
		{"", "Refund the order?", "Hold on, what is my balance?", newMessage},
		{"", "Rückerstatten?", "nein", newMessage},
		{"", `{"action":"refund"}`, "Hello", newMessage},
		{"", "Approve the mail, which goes to all?", "Hello", newMessage},
		{"", "Which colour?", "blue", `"blue"`},
		{"", "Your address:", "1 Main St", `"1 Main St"`},
		{"own", "Which colour?", "blue", newMessage},
		{"own", "Refund the order?", "yes", `"yes"`},
	} {
		ask := Ask{ID: "q", Kind: Input, Prompt: tc.question, Truthy: true, OwnForm: true, Extra: &Extra{Protocol: "own", Value: JSON(`{}`)}}
		got := newMessage
		if answers := ReadReplyFrom(tc.client, []Ask{ask}, tc.text); len(answers) > 0 && answers[0].Verdict == Granted {
			got = string(answers[0].Value)
		} else if len(answers) > 0 {
			got = refusal
		}
		if got != tc.want {
			t.Errorf("%q at %q from %q is %s, not %s", tc.text, tc.question, tc.client, got, tc.want)
		}
	}
}

func TestADecisionCountsOnlyForAnApproval(t *testing.T) {
	given := Answer{Value: JSON(`{"type":"edit"}`), Decision: &Decision{Verdict: Granted, Input: JSON(`{"n":2}`)}}
	if got := (Ask{Kind: Approval}).Settle(given); !got.Edited() || string(got.Value) != `{"n":2}` || got.Decision != nil {
		t.Errorf("an approval is settled as %+v", got)
	}
	if got := (Ask{Kind: Input}).Settle(given); string(got.Value) != `{"type":"edit"}` || got.Decision != nil {
		t.Errorf("an input is settled as %+v", got)
	}
}
