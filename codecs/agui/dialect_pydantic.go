package agui

import (
	"slices"

	"agentbridge/internal/wire/jsonx"
)

// pydanticDialect is Pydantic AI's adapter. It keeps to the protocol, and is recognised only so
// that it can be named. Nothing but the ids of its interrupts tells it from another agent.
var pydanticDialect = dialect{
	name: "pydantic-ai",
	recognises: func(kind string, event *jsonx.Object) bool {
		return kind == "RUN_FINISHED" && slices.ContainsFunc(jsonx.Parse(event.Peek("outcome")).Objects("interrupts"), func(o *jsonx.Object) bool {
			return o.String("id") == "int-"+o.String("toolCallId") && namesEdits(o.Peek("responseSchema"))
		})
	},
}
