package a2a

import (
	"encoding/base64"
	"regexp"
	"slices"
)

// In 0.3's HTTP+JSON a file's bytes are in Base64 once, by the specification and in the
// TypeScript SDK. The Go SDK writes them in Base64 twice, and reads nothing else.
var fileBytes = regexp.MustCompile(`("fileWithBytes"\s*:\s*")([^"]*)`)

// filesInBase64Once puts a request of the Go SDK's into the specification's form.
func filesInBase64Once(body []byte) []byte {
	return changeFiles(body, func(twice []byte) []byte {
		if once, err := base64.StdEncoding.AppendDecode(nil, twice); err == nil && isBase64(once) {
			return once
		}
		return twice
	})
}

// filesInBase64Twice puts a reply of either form into the Go SDK's.
func filesInBase64Twice(body []byte) []byte {
	return changeFiles(body, func(given []byte) []byte {
		if content, err := base64.StdEncoding.AppendDecode(nil, given); err == nil && !isBase64(content) {
			return base64.StdEncoding.AppendEncode(nil, given)
		}
		return given
	})
}

func changeFiles(body []byte, change func(text []byte) []byte) []byte {
	return fileBytes.ReplaceAllFunc(body, func(member []byte) []byte {
		found := fileBytes.FindSubmatch(member)
		return slices.Concat(found[1], change(found[2]))
	})
}

func isBase64(text []byte) bool {
	_, err := base64.StdEncoding.AppendDecode(nil, text)
	return err == nil
}
