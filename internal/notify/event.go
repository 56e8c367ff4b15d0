// Package notify tells webhooks of asks and of unattended runs. A notice is stored in the
// commit that causes it, and sent from the store, so it survives a restart and holds up no run.
package notify

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/google/uuid"

	"agentbridge/bridge"
	"agentbridge/internal/config"
	"agentbridge/internal/store"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// A cloudEvent is in the structured JSON form of CloudEvents 1.0.
type cloudEvent struct {
	SpecVersion string    `json:"specversion"`
	ID          string    `json:"id"`
	Source      string    `json:"source"`
	Type        string    `json:"type"`
	Subject     string    `json:"subject"`
	Time        time.Time `json:"time"`
	ContentType string    `json:"datacontenttype"`
	Data        eventData `json:"data"`
}

type eventData struct {
	Principal string        `json:"principal"`
	Agent     string        `json:"agent"`
	Thread    string        `json:"thread"`
	Turn      string        `json:"turn"`
	Run       string        `json:"run"`
	Ask       string        `json:"ask,omitzero"`
	Kind      model.AskKind `json:"kind,omitzero"`
	Outcome   model.Outcome `json:"outcome,omitzero"`
	Link      string        `json:"link"`
}

// Address returns a notice as it is stored for each of the config's recipients.
func Address(cfg *config.Config, notice bridge.Notice) (stored []store.Notice) {
	if len(cfg.Notify) == 0 {
		return nil
	}
	base := cmp.Or(strings.TrimRight(string(cfg.PublicURL), "/"), cfg.Scheme()+"://"+string(cfg.Listen))
	event := cloudEvent{
		SpecVersion: "1.0", ID: uuid.NewString(), Source: base + "/agents/" + notice.Agent, Type: "agentbridge.run.ended",
		Subject: notice.TurnID, Time: time.Now().UTC(), ContentType: "application/json",
		Data: eventData{
			Principal: notice.Principal, Agent: notice.Agent, Thread: notice.ID, Turn: notice.TurnID, Run: notice.RunID,
			Ask: notice.AskID, Kind: notice.AskKind, Outcome: notice.Outcome, Link: base + "/#view=inbox",
		},
	}
	if notice.AskID != "" {
		event.Type = "agentbridge.ask.opened"
	}
	body := jsonx.Marshal(event)
	for id := range recipients(cfg) {
		stored = append(stored, store.Notice{ID: event.ID, Recipient: id, Time: event.Time, Body: body})
	}
	return stored
}

// A recipient has several secrets while they are being rotated.
type recipient struct {
	url     string
	secrets []config.WebhookSecret
}

// recipients names each by a digest of its URL, which may hold a key.
func recipients(cfg *config.Config) map[string]recipient {
	all := map[string]recipient{}
	for _, given := range cfg.Notify {
		digest := sha256.Sum256([]byte(given.URL))
		id := hex.EncodeToString(digest[:12])
		all[id] = recipient{string(given.URL), append(all[id].secrets, given.Secret)}
	}
	return all
}
