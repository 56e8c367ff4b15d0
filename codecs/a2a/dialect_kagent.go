package a2a

import (
	"maps"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

const (
	// kagentPrefix stands where ADK's keys have "adk_".
	kagentPrefix = "kagent_"
	// kagentDecision is the member of a data part by which kagent's own UI answers.
	kagentDecision = "decision_type"
)

// kagentDialect is kagent, which runs ADK behind an A2A server of its own.
var kagentDialect = dialect{
	name: "kagent",
	recognises: func(metadata map[string]any, _ model.JSON) bool {
		for key := range metadata {
			if strings.HasPrefix(key, kagentPrefix) {
				return true
			}
		}
		return false
	},
	rename:         kagentRename,
	answer:         kagentAnswer,
	outlastsCancel: true,
}

func kagentRename(metadata map[string]any) {
	for _, key := range slices.Collect(maps.Keys(metadata)) {
		if name, ok := strings.CutPrefix(key, kagentPrefix); ok {
			metadata["adk_"+strings.TrimPrefix(name, "adk_")] = metadata[key]
			delete(metadata, key)
		}
	}
}

// kagentAnswer writes both forms that kagent's releases read: ADK's responses, and a decision.
func kagentAnswer(answers []model.Answer) (parts []*a2a.Part) {
	decisions := map[string]string{}
	for _, answer := range answers {
		part := answerPart(answer.Ask.Key, answer)
		part.SetMeta(kagentPrefix+"type", adkResponse)
		parts = append(parts, part)
		if answer.Ask.Kind != model.Approval {
			continue
		}
		decisions[answer.Ask.Call.Key] = "reject"
		if isGranted(answer) {
			decisions[answer.Ask.Call.Key] = "approve"
		}
	}
	decision := jsonx.Open(nil)
	switch kinds := slices.Compact(slices.Sorted(maps.Values(decisions))); len(kinds) {
	case 0:
		return parts
	case 1:
		decision = decision.String(kagentDecision, kinds[0])
	default:
		decision = decision.String(kagentDecision, "batch").Raw("decisions", jsonx.Marshal(decisions))
	}
	return append(parts, dataPart(decision.Close(), nil))
}
