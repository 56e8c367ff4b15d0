package gemini

import (
	"bytes"
	"io"
	"net/http"

	"agentbridge/internal/wire/frame"
)

const longestLine = 256 << 20 // the SDK's own limit

// withoutComments takes out of a stream the comments that gateways send as pings, at which the SDK fails.
type withoutComments struct{ next http.RoundTripper }

func (w withoutComments) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	lines := frame.NewLines(resp.Body, longestLine)
	blank := true
	kept := frame.Reader(func() ([]byte, error) {
		for {
			line, err := lines.Next()
			if err != nil || !bytes.HasPrefix(line, []byte(":")) && (len(line) > 0 || !blank) {
				blank = len(line) == 0
				return line, err
			}
		}
	})
	resp.Body = struct {
		io.Reader
		io.Closer
	}{kept, resp.Body}
	return resp, nil
}
