//go:build linux

package trials

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"syscall"
	"testing"

	"agentbridge/internal/testkit/rig"
	"agentbridge/model"
)

func randomFile(size int) model.File {
	content := make([]byte, size)
	_, _ = rand.Read(content)
	return model.File{MediaType: "image/png", Base64: base64.StdEncoding.EncodeToString(content)}
}

func digest(file model.File) string { return fmt.Sprintf("%x ", sha256.Sum256([]byte(file.Base64))) }

// listFiles replies with a digest of each file and each very long text in the thread.
func listFiles(_ context.Context, call model.Call, emit func(...model.ChatEvent)) error {
	messages, err := call.History()
	for _, message := range messages {
		for _, part := range message.Parts {
			switch p := part.(type) {
			case model.File:
				emit(model.TextDelta{Text: digest(p)})
			case model.Text:
				if len(p.Text) > 1e5 {
					emit(model.TextDelta{Text: digest(model.File{Base64: p.Text})})
				}
			}
		}
	}
	emit(model.End{})
	return err
}

func TestLargeFilesCrossAndAreStoredWhole(t *testing.T) {
	first, second := randomFile(1e6), randomFile(1e6)
	for client, other := range map[string]string{"agui": "aisdk", "aisdk": "agui"} {
		t.Run(client, func(t *testing.T) {
			d := rig.Start(t, configFor(client, publish(t, listFiles)))
			if reply := connect(t, client, d.URL+"/agents/a")("t", first, second); reply != digest(first)+digest(second) {
				t.Errorf("as sent, the agent got %s", reply)
			}
			d.Stop(syscall.SIGKILL)
			d.Restart()
			if reply := connect(t, other, d.URL+"/agents/a")("t", second); reply != digest(first)+digest(second)+digest(second) {
				t.Errorf("from the store, the agent got %s", reply)
			}
		})
	}
}

// An MCP tool that stands for an agent takes no files.
var kindsWithFiles = kinds[:4]

func TestLargeFilesCrossEveryPair(t *testing.T) {
	first, second := randomFile(3e5), randomFile(3e5+1)
	second.MediaType = "application/pdf"
	text := model.File{MediaType: "text/plain", Base64: base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("a line\n"), 5e4))}
	likeAFile := model.Text{Text: first.Base64}
	for _, agent := range kindsWithFiles {
		d := rig.Start(t, configFor(agent, publish(t, listFiles)))
		for _, client := range kindsWithFiles {
			send := connect(t, client, d.URL+"/agents/a")
			if reply := send(client+"-files", first, text, second); reply != digest(first)+digest(text)+digest(second) {
				t.Errorf("%s to %s: the agent got %s", client, agent, reply)
			}
			if reply := send(client+"-text", likeAFile, second); reply != digest(first)+digest(second) {
				t.Errorf("%s to %s, with a text like a file: the agent got %s", client, agent, reply)
			}
		}
	}
}

func BenchmarkAttachment(b *testing.B) {
	const size = 20e6
	small, large := randomFile(10), randomFile(size)
	for _, client := range kindsWithFiles {
		for _, agent := range kindsWithFiles {
			b.Run(fmt.Sprint(client, "-to-", agent), func(b *testing.B) {
				d := rig.Start(b, configFor(agent, publish(b, listFiles)))
				send := connect(b, client, d.URL+"/agents/a")
				send("first", small)
				atRest := d.Memory("VmRSS")
				if reply := send("t", large); reply != digest(large) {
					b.Fatalf("the agent got %s", reply)
				}
				more := d.Memory("VmHWM") - atRest
				report(b, map[string]float64{"MiB-more": more, "times-its-size": more * (1 << 20) / size})
			})
		}
	}
}
