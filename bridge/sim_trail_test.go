package bridge_test

import (
	"encoding/json"
	"slices"

	"agentbridge/internal/audit"
	"agentbridge/internal/store"
	"agentbridge/model"
)

// recordEntries keeps each question's part of the audit trail.
func (w *world) recordEntries(change store.Change) {
	for _, row := range change.Audit {
		var entry audit.Entry
		if err := json.Unmarshal(row.Body, &entry); err != nil {
			w.t.Error(err)
		}
		if entry.Kind != string(model.Approval) {
			continue
		}
		q := w.questions[entry.Prompt]
		q.trail = append(slices.DeleteFunc(q.trail, func(e audit.Entry) bool { return e.ID == entry.ID }), entry)
	}
}

// An answer that the agent gets is on record by then, and not as one that was never delivered.
func (w *world) checkOnRecord(q *question, answer model.Answer) {
	sent := func(e audit.Entry) bool { return e.Verdict == string(answer.Verdict) && e.Delivered != audit.No }
	if q.signedIn && !slices.ContainsFunc(q.trail, sent) {
		w.breaks("the agent heard that %s is %s, which the trail does not show", answer.Ask.Prompt, answer.Verdict)
	}
}

// A grant reads as delivered only if the agent has had it.
func (w *world) checkDeliveries() {
	for prompt, q := range w.questions {
		for _, e := range q.trail {
			if e.Delivered == audit.Yes && e.Verdict == string(model.Granted) && !q.granted {
				w.breaks("the trail says that the agent was granted %s, which it never heard", prompt)
			}
		}
	}
}
