package agui

import (
	"cmp"
	"strings"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// mastraDialect is Mastra's adapter. It may hold back a call that waits, and then names
// the tool and its arguments only in the interrupt's metadata.
var mastraDialect = dialect{name: "mastra", recognises: isMastra, asks: mastraAsks, keepsHistory: true}

const mastraApproval = "mastra_tool_approval"

func isMastra(kind string, event *jsonx.Object) bool {
	switch kind {
	case "RUN_FINISHED":
		for _, interrupt := range jsonx.Parse(event.Peek("outcome")).Objects("interrupts") {
			if interrupt.Object("metadata").Peek("mastra") != nil {
				return true
			}
		}
		return jsonx.Parse(event.Peek("metadata")).Peek("mastra") != nil
	case "CUSTOM":
		return jsonx.ToText(event.Peek("name")) == legacyInterrupt && strings.HasPrefix(jsonx.Parse(legacyValue(event)).String("type"), "mastra_")
	default:
		return false
	}
}

func mastraAsks(d *decoder, interrupts []*jsonx.Object, legacy [][]byte) []model.Ask {
	if len(interrupts) == 0 && len(legacy) > 0 {
		return []model.Ask{mastraLegacyAsk(legacy)}
	}
	asks := d.plainAsks(interrupts, legacy)
	for i := range asks {
		about := jsonx.Parse(interrupts[i].Peek("metadata")).Object("mastra")
		describeMastraCall(&asks[i], about)
		how := readAsked(asks[i])
		how.Fixed = true
		asks[i].Extra = how.extra()
		// A tool that suspends itself may take any data for consent. A cancel does not resume it.
		if about.String("type") == "mastra_suspend" && interrupts[i].Peek("responseSchema") == nil && d.approveWith == nil {
			asks[i].Kind, asks[i].Truthy = model.Input, true
		}
	}
	return asks
}

// mastraLegacyAsk reads the form of adapters before AG-UI 1.0, which take false for a refusal.
func mastraLegacyAsk(legacy [][]byte) model.Ask {
	about := jsonx.Parse(legacyValue(jsonx.Parse(legacy[0])))
	ask := model.Ask{ID: legacyInterrupt, Kind: model.Input, Truthy: true, Call: model.ToolCallContext{ID: about.String("toolCallId")}}
	p := &pause{}
	if schema := []byte(jsonx.ToText(about.Peek("resumeSchema"))); jsonx.IsObject(schema) && jsonx.Valid(schema) {
		ask.Schema = schema
	}
	if field, isYesNo := yesNoField(ask.Schema); isYesNo || about.String("type") == mastraApproval {
		ask.Kind, ask.Truthy, ask.Schema = model.Approval, false, nil
		p.Yes = jsonx.Marshal(map[string]bool{cmp.Or(field, approvedField): true})
	}
	describeMastraCall(&ask, about)
	ask.Extra = asked{Custom: asJSON(legacy), Pause: p}.extra()
	return ask
}

func describeMastraCall(ask *model.Ask, about *jsonx.Object) {
	if payload := about.Value("suspendPayload"); ask.Prompt == "" && payload != nil {
		ask.Prompt = questionIn(payload)
	}
	if ask.Call.ID != "" {
		ask.Call.Name, ask.Call.Input, ask.Call.Executor = about.String("toolName"), about.Value("args"), model.ByAgent
	}
}
