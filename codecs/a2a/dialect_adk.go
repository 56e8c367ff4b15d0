package a2a

import (
	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// adkDialect is Google's Agent Development Kit itself. Its convention for calls and
// approvals, which other agents and the bridge use too, is in adk.go.
var adkDialect = dialect{
	name: "adk",
	recognises: func(metadata map[string]any, _ model.JSON) bool {
		return metadata["adk_app_name"] != nil || metadata["adk_session_id"] != nil
	},
	unreported:     adkIgnoredApproval,
	outlastsCancel: true,
}

// adkIgnoredApproval tells of a server that did not act on an approval. The call stays
// open in its session, and models refuse such a history.
func adkIgnoredApproval(d *decoder, id string, end model.End) {
	if len(d.asks) > 0 {
		return
	}
	d.emit(model.ToolResult{ID: id, Error: "ADK did not run this call. " +
		"Its A2A server ignores approvals unless its run config has allowRemoteToolConfirmation."})
	if end.Outcome == model.Failed {
		d.loseContext()
	}
}

// isDraft reports whether a part is a chunk of something that comes again as a whole.
func isDraft(part *a2a.Part) bool { return flag(part.Metadata, adkPartial) }

// markDrafts is for the parts of an event that is marked as a whole.
func markDrafts(parts a2a.ContentParts) {
	for _, part := range parts {
		part.Metadata = with(part.Metadata, adkPartial, jsonx.Marshal(true))
	}
}
