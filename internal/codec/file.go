package codec

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"strings"

	"agentbridge/internal/wire/standin"
	"agentbridge/model"
)

// FileAt returns the file at an address. A data: URL becomes a file by value.
func FileAt(address, mediaType string) model.File {
	rest, isData := strings.CutPrefix(address, "data:")
	header, payload, complete := strings.Cut(rest, ",")
	if !isData || !complete || payload == "" {
		return model.File{URL: address, MediaType: mediaType}
	}
	header, encoded := strings.CutSuffix(header, ";base64")
	if !encoded {
		text, err := url.PathUnescape(payload)
		if err != nil {
			text = payload // browsers keep a stray percent sign too
		}
		payload = base64.StdEncoding.EncodeToString([]byte(text))
	}
	return model.File{Base64: payload, MediaType: cmp.Or(mediaType, header)}
}

// FileURL is the address of a file: a data: URL if it is held by value.
func FileURL(file model.File) string {
	if file.URL != "" {
		return file.URL
	}
	return "data:" + MediaType(file) + ";base64," + file.Base64
}

// SetFilesAside gives a call stand-ins for its large files. The body that is written
// from it must go through [standin.Files.Open]. Those of earlier turns stay in the store until then.
func SetFilesAside(call *model.Call) *standin.Files {
	files, history, deferFiles := new(standin.Files), call.History, call.DeferFiles
	call.History = func() ([]model.Message, error) {
		if deferFiles != nil {
			defer deferFiles(files.Defer)()
		}
		messages, err := history()
		return files.Messages(messages), err
	}
	if native := call.Native; native != nil {
		call.Native = Extra(native.Protocol, files.Request(native.Value, call.New))
	}
	call.New = files.Messages(call.New)
	return files
}

// MediaType is a file's type, for protocols that require one.
func MediaType(file model.File) string {
	return cmp.Or(file.MediaType, "application/octet-stream")
}
