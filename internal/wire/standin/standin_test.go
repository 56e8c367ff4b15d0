package standin_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

func messagesWith(contents ...string) (messages []model.Message) {
	for _, content := range contents {
		messages = append(messages, model.Message{Parts: []model.Part{model.Text{Text: "See:"}, model.File{Base64: content}}})
	}
	return messages
}

var a, b = strings.Repeat("n", 1<<20), strings.Repeat("b/+9", 1<<18) + "AA=="

func TestFilledJSONIsThatOfTheWholeFiles(t *testing.T) {
	for name, c := range map[string]struct {
		contents []string
		pieces   int
	}{
		"small":            {[]string{"AAAA"}, 1},
		"large":            {[]string{a, "AAAA", b, a}, 7},
		"broken into rows": {[]string{a + "\r\n" + a}, 1},
		"unpadded":         {[]string{a + "AA"}, 1},
		"with a quote":     {[]string{a + `","more":"`, b}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			var files standin.Files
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
			var files standin.Files
			light := files.Request([]byte(c.body), messagesWith(a, b))
			pieces := files.Fill(light)
			if !jsonx.Valid(light) || string(bytes.Join(pieces, nil)) != c.body || len(pieces) != c.pieces {
				t.Errorf("%d pieces of %.200q", len(pieces), light)
			}
		})
	}
}

func TestAStandInOutlastsDecoding(t *testing.T) {
	var files standin.Files
	decoded, err := base64.StdEncoding.DecodeString(files.File(model.File{Base64: b}).Base64)
	if pieces := files.Fill(base64.StdEncoding.AppendEncode(nil, decoded)); err != nil || len(decoded) > 100 || string(bytes.Join(pieces, nil)) != b {
		t.Errorf("%d bytes, %v", len(decoded), err)
	}
}

// readParts takes an array of texts and files, and adds the size of what it was given to seen.
func readParts(seen *int) func([]byte) ([]model.Message, error) {
	return func(data []byte) ([]model.Message, error) {
		*seen += len(data)
		var parts []struct{ Text, File string }
		err := jsonx.Unmarshal(data, &parts)
		var message model.Message
		for _, part := range parts {
			message.Parts = append(message.Parts, model.Text{Text: part.Text}, model.File{Base64: part.File})
		}
		return []model.Message{message}, err
	}
}

func TestReadGivesWhatTheWholeJSONGives(t *testing.T) {
	for name, c := range map[string]struct {
		body  string
		light bool
	}{
		"files":               {`[{"File":"` + a + `"},{"File":"AAAA"},{"Text":"\"","File":"` + b + `"}]`, true},
		"a text like a file":  {`[{"File":"` + a + `"},{"Text":"` + b + `"}]`, false},
		"quoted in a text":    {`[{"Text":"\"` + a + `"}]`, false},
		"in an unknown field": {`[{"Other":"` + a + `","File":"` + b + `"}]`, false},
		"escaped slashes":     {`[{"File":"` + strings.ReplaceAll(b, "/", `\/`) + `"}]`, false},
		"broken after a file": {`[{"File":"` + a + `"},]`, false},
	} {
		t.Run(name, func(t *testing.T) {
			var seen int
			got, err := standin.Read([]byte(c.body), readParts(&seen))
			want, wantErr := readParts(new(int))([]byte(c.body))
			if !reflect.DeepEqual(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) || c.light != (seen < 1000) {
				t.Errorf("after reading %d bytes: %.200s, %v", seen, jsonx.Marshal(got), err)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	f.Add(`[{"File":"`, `"},{"Text":"`, `"}]`)
	f.Add(`[{"File":"x","File":"`, `","File":"`, `=="}]`)
	f.Fuzz(func(t *testing.T, before, between, after string) {
		body := []byte(before + a[:1<<18] + between + b[:1<<18] + after)
		got, err := standin.Read(body, readParts(new(int)))
		want, wantErr := readParts(new(int))(body)
		if !reflect.DeepEqual(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) {
			t.Errorf("got %.200s, %v", jsonx.Marshal(got), err)
		}
	})
}
