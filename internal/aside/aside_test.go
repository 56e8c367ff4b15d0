package aside_test

import (
	"bytes"
	"strings"
	"testing"

	"agentbridge/internal/aside"
	"agentbridge/internal/jsonx"
	"agentbridge/model"
)

func messagesWith(contents ...string) (messages []model.Message) {
	for _, content := range contents {
		messages = append(messages, model.Message{Parts: []model.Part{model.Text{Text: "See:"}, model.File{Base64: content}}})
	}
	return messages
}

var a, b = strings.Repeat("n", 1<<20), strings.Repeat("b/+=", 1<<18)

func TestFilledJSONIsThatOfTheWholeFiles(t *testing.T) {
	for name, c := range map[string]struct {
		contents []string
		pieces   int
	}{
		"small":            {[]string{"AAAA"}, 1},
		"large":            {[]string{a, "AAAA", b, a}, 7},
		"broken into rows": {[]string{a + "\r\n" + a}, 1},
		"with a quote":     {[]string{a + `","more":"`, b}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			var files aside.Files
			messages := messagesWith(c.contents...)
			pieces := files.Fill(jsonx.Marshal(files.Messages(messages)))
			if !bytes.Equal(bytes.Join(pieces, nil), jsonx.Marshal(messages)) || len(pieces) != c.pieces {
				t.Errorf("%d pieces, which begin %.200q", len(pieces), pieces[0])
			}
		})
	}
}

func TestARequestStaysValidAndComesBackAsSent(t *testing.T) {
	for name, c := range map[string]struct {
		body   string
		pieces int
	}{
		"both forms":      {`{"url":"data:image/png;base64,` + a + `","data":"` + b + `"}`, 5},
		"escaped slashes": {`{"one":"` + a + `","two":"` + strings.ReplaceAll(b, "/", `\/`) + `"}`, 3},
		"after an escape": {`{"text":"\` + a + `"}`, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var files aside.Files
			light := files.Request([]byte(c.body), messagesWith(a, b))
			pieces := files.Fill(light)
			if !jsonx.Valid(light) || string(bytes.Join(pieces, nil)) != c.body || len(pieces) != c.pieces {
				t.Errorf("%d pieces of %.200q", len(pieces), light)
			}
		})
	}
}
