package coding

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"agentbridge/internal/codec"
	"agentbridge/internal/config"
	"agentbridge/model"
)

func TestACallChoosesFromWhatItIsOffered(t *testing.T) {
	target := codec.Target{Settings: config.Agent{Mode: "ask", Modes: []string{"plan"}}}
	offer := func(_ context.Context, call model.Call) (model.Session, error) {
		efforts := map[string][]string{"": {"low", "high"}, "small": {"low", "high"}}[codec.Picks(call)[model.ModelSetting]]
		return Limit(target, call, model.Session{Commands: []model.Command{{Name: "review"}}, Settings: []model.Setting{
			codec.NewSetting(model.ModeSetting, []string{"never", "ask", "plan"}),
			codec.NewSetting(model.ModelSetting, []string{"small", "large"}),
			Effort(efforts),
		}}), nil
	}
	for _, tc := range []struct {
		text, properties string
		local            bool
		want             string
	}{
		{"/review the fix", ``, false, `map[] "review" "the fix"`},
		{"/etc is full", ``, false, `map[] "" ""`},
		{"hi", `{"mode":"plan","options":{"effort":"high"}}`, false, "map[effort:high mode:plan]"},
		{"hi", `{"options":{"mode":"ask","model":"small","effort":"low"}}`, false, "map[]"},
		{"hi", `{"options":{"model":"large","effort":"high"}}`, false, "map[model:large]"},
		{"hi", `{"mode":"never"}`, false, "may not use it"},
		{"hi", `{"mode":"never"}`, true, "map[mode:never]"},
		{"hi", `{"options":{"efort":"high"}}`, false, `did you mean "effort"`},
	} {
		call := model.Call{New: []model.Message{{Role: model.User, Parts: []model.Part{model.Text{Text: tc.text}}}}}
		call.Properties, call.Peer = model.JSON(tc.properties), &model.Peer{Local: tc.local}
		choice, err := Choose(t.Context(), call, false, offer)
		got := fmt.Sprintf("%v %q %q", choice.Picks, choice.Command, choice.Argument)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%s with %s: got %s, want %s", tc.text, tc.properties, got, tc.want)
		}
	}
}
