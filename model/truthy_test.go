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
		{"", "Refund the order?", "No, don't.", refusal},
		{"", "Refund the order?", "Yes, go ahead", `"Yes, go ahead"`},
		{"", "Refund the order?", "Yes, but only half", newMessage},
		{"", "Refund the order?", `{"approved": false}`, refusal},
		{"", "Refund order 7, which costs $50?", "Hello", newMessage},
		{"", "Shall I give a refund?", "How much?", newMessage},
		{"", "Give a refund?", "How much?", newMessage},
		{"", "How about I delete it?", "Hello", newMessage},
		{"", "Why is it flagged? Delete it?", "Hello", newMessage},
		{"", "Send it?\n\n" + `{"body":"Tell me when"}`, "Hello", newMessage},
		{"", `{"action":"mail","body":"What time?"}`, "I would rather not", newMessage},
		{"", "About to delete these files:", "please do not", newMessage},
		{"", "Which colour?", "No, forget the order", newMessage},
		{"", "What's your name?", "Bob", `"Bob"`},
		{"", "Hi Bob, what is your age?", "7", `"7"`},
		{"", "I found two. Which version, 1.2 or 1.3?", "1.2", `"1.2"`},
		{"", "Which colour? Red or blue?", "not red", `"not red"`},
		{"", "Can you tell me the city?", "Bern", `"Bern"`},
		{"", "That is no number. Please enter your age.", "7", `"7"`},
		{"", `{"query":"Where do you live?"}`, "Bern", `"Bern"`},
		{"", `{"text_to_revise":"Helo"}`, "Hello", `"Hello"`},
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

func TestAValueThatMayBeANoDoesNotReachATruthyInput(t *testing.T) {
	own := &Extra{Protocol: "own", Value: JSON(`{}`)}
	for _, tc := range []struct {
		question, value string
		from            *Extra
		want            Verdict
	}{
		{"Refund?", `{"approved":false,"reason":"Too much."}`, nil, Declined},
		{"Refund?", `{"decision":"reject"}`, nil, Declined},
		{"Refund?", `{"decisions":[{"type":"reject"}]}`, nil, Declined},
		{"Refund?", `{"is_approved":false}`, nil, Declined},
		{"Refund?", `{"rejected":true}`, nil, Declined},
		{"Refund?", `"I would rather not"`, nil, Declined},
		{"Rückerstatten?", `"nein"`, nil, Declined},
		{"Refund?", `"No, it is too much"`, own, Declined},
		{"Refund?", `true`, nil, Granted},
		{"Refund?", `"OK, do it"`, nil, Granted},
		{"Refund?", `{"approved":true,"notify":false}`, nil, Granted},
		{"Which colour?", `"blue"`, nil, Granted},
		{"Refund?", `"REFUND_HALF"`, own, Granted},
		{"Refund?", `{"decision":"reject"}`, own, Granted},
	} {
		ask := Ask{Kind: Input, Prompt: tc.question, Truthy: true, Extra: own}
		if got := ask.Settle(Answer{Value: JSON(tc.value), Extra: tc.from}); got.Verdict != tc.want || (got.Value == nil) != (tc.want == Declined) {
			t.Errorf("%s at %q is %s, with the value %s", tc.value, tc.question, got.Verdict, got.Value)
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
