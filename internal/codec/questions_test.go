package codec

import (
	"fmt"
	"testing"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

func TestAFormAndItsAnswers(t *testing.T) {
	options := jsonx.Parse([]byte(`{"list":[{"label":"red"},{"label":"blue"}]}`)).Objects("list")
	questions := []Question{{ID: `"a"`, Text: "Which?", Options: options}, {ID: "b", Text: "And?", Options: options, Multiple: true}}
	const choices = `[{"const":"red","title":"red"},{"const":"blue","title":"blue"}]`
	want := `{"type":"object","required":["\"a\"","b"],"properties":{"\"a\"":{"title":"Which?","type":"string","oneOf":` + choices + `},
		"b":{"title":"And?","type":"array","items":{"anyOf":` + choices + `}}}}`
	if got := Form("q", questions).Schema; !jsonx.Equal(got, []byte(want)) {
		t.Errorf("the schema is %s", got)
	}
	for value, want := range map[string]string{`{"\"a\"":"red","b":["red","blue"]}`: "[[red] [red blue]]", `"red"`: "[[red] []]", `"2; 1, 2"`: "[[blue] [red blue]]", `null`: "[[] []]"} {
		if got := fmt.Sprint(Answers(questions, model.JSON(value))); got != want {
			t.Errorf("%s is read as %s", value, got)
		}
	}
}
