package a2ui_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"agentbridge/codecs/a2ui"
	"agentbridge/internal/testkit/codectest"
	"agentbridge/model"
)

func apply(s *a2ui.Surfaces, messages string) (drawn []model.Surface, reports string) {
	for _, event := range s.Apply(model.Data{Value: model.JSON(messages)}, "") {
		if surface, ok := event.(model.Surface); ok {
			drawn = append(drawn, surface)
		} else {
			reports += fmt.Sprintln(event)
		}
	}
	return drawn, reports
}

// Each line of a fixture is one reply. What is written in either version must pass that version's schemas.
func TestRecordedSurfaces(t *testing.T) {
	for _, path := range codectest.Fixtures(t, "a2ui", "*/*.jsonl") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			var b strings.Builder
			var last model.Surface
			for line := range bytes.Lines(codectest.Load(t, path)) {
				var s a2ui.Surfaces
				s.Restore(last)
				drawn, reports := apply(&s, string(line))
				if len(drawn) != 1 || reports != "" {
					t.Fatal(len(drawn), reports)
				}
				last = drawn[0]
				for _, last.For = range []model.UIVersion{model.UI10, model.UI09} {
					if _, reports := apply(new(a2ui.Surfaces), string(a2ui.Messages(last, true))); reports != "" {
						t.Errorf("as %s: %s", last.For, reports)
					}
					fmt.Fprintf(&b, "-- as %s --\n%s\n", last.For, a2ui.Messages(last, false))
				}
				ask, _ := a2ui.Form(last)
				action, err := s.ForAgent(model.JSON(`{"version":"1.0","action":{"name":"book","surfaceId":"booking",` +
					`"sourceComponentId":"book_x2d_button","timestamp":"2026-01-01T00:00:00Z","context":{},"userMessage":"Book"}}`))
				fmt.Fprintf(&b, "-- as Markdown --\n%s\n-- as a form --\n%s\n-- an action (error %v) --\n%s\n\n", a2ui.Markdown(last), ask.Schema, err, action)
			}
			codectest.Golden(t, path, b.String())
		})
	}
}

const created = `{"version":"1.0","createSurface":{"surfaceId":"s","components":[{"id":"root","component":"Text","text":{"@path":"/t"}}]}}`

func update(components string) string {
	return `{"version":"v1.0","updateComponents":{"surfaceId":"s","components":[` + components + `]}}`
}

func setData(path, value string) string {
	return `{"version":"1.0","updateDataModel":{"surfaceId":"s","path":"` + path + `","value":` + value + `}}`
}

// series numbers a component's template; [1] is its number, and [2] the next.
func series(n int, template string) string {
	var list []string
	for i := range n {
		list = append(list, fmt.Sprintf(template, i, i+1))
	}
	return update(strings.Join(list, ","))
}

func TestABadMessageIsReportedAndTheRestGoOn(t *testing.T) {
	for want, message := range map[string]string{
		"contains itself":        update(`{"id":"root","component":"Card","child":"a"},{"id":"a","component":"List","children":{"componentId":"root","path":"/"}}`),
		"deeper than the limit":  series(65, `{"id":"c%d","component":"Card","child":"c%d"}`),
		"more often than":        series(20, `{"id":"c%d","component":"Row","children":["c%[2]d","c%[2]d"]}`),
		"more components than":   series(2000, `{"id":"c%d","component":"Own","n":%d}`),
		"larger than the limit":  setData("/big", `"`+strings.Repeat("x", 1<<20)+`"`),
		"does not fit the data":  setData("/list/999999999", "1"),
		"the schema of Button":   update(`{"id":"b","component":"Button","child":"root"}`),
		"the schema of Text":     update(`{"id":"b","component":"Text","text":"x","variant":"h1"}`),
		"the schema of regex":    update(`{"id":"b","component":"Text","text":{"@call":"regex","args":{}}}`),
		"the schema of 1.0":      `{"version":"1.0","deleteSurface":{}}`,
		"has not been created":   `{"version":"v0.9","deleteSurface":{"surfaceId":"other"}}`,
		"not an object in versi": `{"version":"2.0"}`,
	} {
		drawn, reports := apply(new(a2ui.Surfaces), "["+created+","+message+","+setData("/t", `"fine"`)+"]")
		if !strings.Contains(reports, want) || strings.Count(reports, "\n") != 1 || len(drawn) != 1 || a2ui.Markdown(drawn[0]) != "fine" {
			t.Errorf("%s: %d surfaces, and reports: %s", want, len(drawn), reports)
		}
	}
}

func TestASurfaceThatIsSentAgainIsOnlyAChange(t *testing.T) {
	var s a2ui.Surfaces
	apply(&s, created)
	if drawn, reports := apply(&s, created); drawn != nil || reports != "" {
		t.Errorf("the same again: %v %s", drawn, reports)
	}
	drawn, _ := apply(&s, "["+created+","+setData("/t", "1")+"]")
	if want := `[{"updateDataModel":{"path":"/","surfaceId":"s","value":{"t":1}},"version":"1.0"}]`; string(drawn[0].Change) != want {
		t.Errorf("got %s", drawn[0].Change)
	}
	drawn, _ = apply(&s, `{"version":"1.0","deleteSurface":{"surfaceId":"s"}}`)
	if drawn[0].Whole != nil || !strings.Contains(string(a2ui.Messages(drawn[0], true)), "deleteSurface") {
		t.Errorf("deleted: %s", codectest.Show(drawn))
	}
}

func TestMarkdownRepeatsATemplateAndHidesWhatIsUnsafe(t *testing.T) {
	drawn, reports := apply(new(a2ui.Surfaces), "["+created+","+setData("/", `{"rows":[{"n":"a"},{"n":"b"}],"pin":"1234"}`)+","+update(`
		{"id":"root","component":"Column","children":["list","pin","image"]},
		{"id":"list","component":"List","children":{"componentId":"row","path":"/rows"}},
		{"id":"row","component":"Text","text":{"@call":"formatString","args":{"value":"Row ${n}"}}},
		{"id":"pin","component":"TextField","label":"PIN","variant":"obscured","value":{"@path":"/pin"}},
		{"id":"image","component":"Image","url":"javascript:0","description":"x"}`)+"]")
	if got, want := a2ui.Markdown(drawn[0]), "Row a\n\nRow b\n\n**PIN:** \\_\\_\\_\n\n!\\[x\\]"; got != want || reports != "" {
		t.Errorf("got %q, and %s", got, reports)
	}
}

func FuzzApply(f *testing.F) {
	for _, path := range codectest.Fixtures(f, "a2ui", "*/*.jsonl") {
		first, second, _ := strings.Cut(string(codectest.Load(f, path)), "\n")
		f.Add(first, second)
	}
	f.Fuzz(func(_ *testing.T, first, second string) {
		var s a2ui.Surfaces
		apply(&s, first)
		drawn, _ := apply(&s, second)
		for _, surface := range drawn {
			surface.For = model.UI09
			a2ui.Messages(surface, true)
			a2ui.Markdown(surface)
			ask, _ := a2ui.Form(surface)
			a2ui.Filled(model.Answer{Ask: ask, Verdict: model.Granted, Value: model.JSON(first)})
		}
		_, _ = s.ForAgent(model.JSON(second))
	})
}
