// Package opencode calls OpenCode Server. A thread of the bridge is a session there,
// which the server keeps on disk.
package opencode

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"agentbridge/internal/agents/coding"
	"agentbridge/internal/codec"
	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Codec is OpenCode's row in the table of codecs.
var Codec = codec.Codec{
	Kind: "opencode",
	Keys: slices.Concat(codec.EndpointKeys, codec.ChoiceKeys),
	Read: func(r io.Reader, limit int) iter.Seq2[model.ChatEvent, error] {
		return codec.Decode(frame.NewEvents(r, limit).Next, newDecoder(""))
	},
	Dial: func(target codec.Target) (model.Agent, error) {
		endpoint, err := target.Endpoint(target.Address)
		return project{target: target, endpoint: endpoint}, cmp.Or(err, coding.Check(target))
	},
}

// A project is the server, for one folder. With none it is the folder that the server was started in.
type project struct {
	coding.Sessions
	target   codec.Target
	endpoint codec.Endpoint
	folder   string
}

var _ codec.ModelLister = project{}

// Describe does not contact the server.
func (p project) Describe(context.Context) (model.Description, error) {
	return coding.Describe(p.target), nil
}

// Models names each as PROVIDER/MODEL.
func (p project) Models(ctx context.Context) ([]string, error) {
	if len(p.target.Settings.Models) > 0 {
		return p.target.Allowed(nil), nil
	}
	p.folder = cmp.Or(p.folder, string(p.target.Settings.Cwd))
	c, err := p.catalogue(ctx)
	return p.target.Allowed(c.names), err
}

// Run sends one prompt, and stays until its session is idle.
func (p project) Run(ctx context.Context, call model.Call) iter.Seq2[model.ChatEvent, error] {
	return coding.Run(codec.WithCaller(ctx, call), call, func(ctx context.Context, call model.Call, emit func(model.ChatEvent)) error {
		p, at, err := p.in(call)
		if err != nil {
			return err
		}
		choice, err := coding.Choose(ctx, call, at.Session == "", p.Session)
		if err != nil {
			return err
		}
		picked := cmp.Or(choice.Picks[model.ModelSetting], p.target.Settings.Model)
		if i := codec.FindSetting(choice.Session.Settings, model.ModelSetting); i >= 0 && picked != "" { // a session stays with the last model that it used
			at.Model = cmp.Or(at.Model, choice.Session.Settings[i].Value)
		}
		fresh, err := p.open(ctx, &at)
		if err != nil {
			return err
		}
		preface, err := choice.Preface(call, &at, fresh)
		if err != nil {
			return err
		}
		parts, reports := coding.Prompt(call, preface, filePart)
		t := &turn{project: p, session: at.Session, wait: call.Wait, decoder: newDecoder(at.Session), emit: emit, command: choice.Command != ""}
		var opening []model.ChatEvent
		if fresh {
			opening = choice.Opening(p.target, call, at.Cwd)
		}
		return t.run(ctx, p.promptBody(choice, parts, cmp.Or(picked, at.Model)), func() {
			emit(model.Checkpoint{Value: jsonx.Marshal(at)})
			for _, report := range reports {
				emit(report)
			}
			for _, event := range opening {
				emit(event)
			}
		})
	})
}

// open finds the checkpoint's session, or else makes one.
func (p project) open(ctx context.Context, at *coding.Checkpoint) (fresh bool, err error) {
	if at.Session != "" {
		// A turn that the bridge lost may still be running there, and would hold the next one up.
		if _, err = p.call(ctx, http.MethodGet, nil, "session", at.Session); err == nil {
			_, err = p.call(ctx, http.MethodPost, nil, "session", at.Session, "abort")
		}
		if !codec.RefusedWith(err, http.StatusNotFound) {
			return false, err
		}
	}
	session, err := p.call(ctx, http.MethodPost, []byte(`{}`), "session")
	if err != nil {
		return false, err
	}
	if at.Session = session.String("id"); at.Session == "" {
		return false, model.Errorf(model.BadReply, "it gave no id for a new session; is it `opencode serve`?")
	}
	return true, nil
}

// filePart passes on no file: URL, which would have the server read its own disk for a client.
func filePart(file model.File) []byte {
	if file.Base64 == "" || !strings.HasPrefix(file.MediaType, "image/") && file.MediaType != "application/pdf" {
		return nil
	}
	return jsonx.Open(nil).String("type", "file").String("mime", file.MediaType).Optional("filename", file.Name).String("url", codec.FileURL(file)).Close()
}

// request returns the body of a reply that is a success.
func (p project) request(ctx context.Context, method string, body []byte, path ...string) (io.ReadCloser, error) {
	address := p.endpoint.URL
	for _, segment := range path {
		address = address.JoinPath(url.PathEscape(segment))
	}
	if query := address.Query(); p.folder != "" {
		query.Set("directory", p.folder)
		address.RawQuery = query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := p.endpoint.Client.Do(req)
	if err != nil {
		return nil, codec.Unreached(err)
	}
	if resp.StatusCode/100 != 2 {
		return nil, codec.Refusal(resp)
	}
	return resp.Body, nil
}

func (p project) call(ctx context.Context, method string, body []byte, path ...string) (*jsonx.Object, error) {
	data, err := p.read(ctx, method, body, path...)
	return jsonx.Parse(data), err
}

func (p project) read(ctx context.Context, method string, body []byte, path ...string) ([]byte, error) {
	reply, err := p.request(ctx, method, body, path...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Close() }()
	data, err := io.ReadAll(io.LimitReader(reply, int64(p.target.EventSize)))
	if err != nil {
		return nil, codec.Unreached(err)
	}
	return data, nil
}
