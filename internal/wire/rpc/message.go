package rpc

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/sourcegraph/jsonrpc2"

	"agentbridge/internal/wire/frame"
	"agentbridge/internal/wire/jsonx"
)

// Error is the error member of a response.
type Error = jsonrpc2.Error

// JSON-RPC's own codes.
const (
	CodeParse          = jsonrpc2.CodeParseError
	CodeInvalidRequest = jsonrpc2.CodeInvalidRequest
	CodeNoMethod       = jsonrpc2.CodeMethodNotFound
	CodeInvalidParams  = jsonrpc2.CodeInvalidParams
	CodeInternal       = jsonrpc2.CodeInternalError
)

// A Message is a request, a notification or a response. Its values refer to the data
// that it was parsed from. Reuse it to parse without allocating.
type Message struct {
	// Method is empty in a response, and ID is nil in a notification.
	Method             string
	ID, Params, Result []byte
	Err                *Error
	// Data is the whole message.
	Data []byte

	object     jsonx.Object
	lastMethod string
}

// ErrNotMessage is the error for an object that is no JSON-RPC message, such as a line of a JSON log.
var ErrNotMessage = errors.New("not a JSON-RPC 2.0 message")

// Parse reads one message. With bare, it need not have the member "jsonrpc".
func (m *Message) Parse(data []byte, bare bool) error {
	o := &m.object
	m.Data, m.Method, m.ID, m.Params, m.Result, m.Err = data, "", nil, nil, nil, nil
	if err := o.Parse(data); err != nil {
		return err
	}
	m.Method, m.ID, m.Params, m.Result = o.Intern("method", &m.lastMethod), o.Peek("id"), o.Peek("params"), o.Peek("result")
	if m.Method == "" && !jsonx.IsNull(o.Peek("error")) {
		m.Err = readError(o)
	}
	isResponse := m.ID != nil && (m.Result != nil || m.Err != nil)
	if m.Method == "" && !isResponse || !bare && string(o.Peek("jsonrpc")) != `"2.0"` {
		return ErrNotMessage
	}
	return nil
}

// readError also takes an error that is only a string.
func readError(response *jsonx.Object) *Error {
	o := response.Object("error")
	err := &Error{Code: o.Int("code"), Message: o.String("message") + response.String("error")}
	if data := o.Value("data"); data != nil {
		err.Data = new(json.RawMessage(data))
	}
	return err
}

// Begin starts a message at the end of dst. id is nil for a notification.
func Begin(dst, id []byte) jsonx.Builder {
	return jsonx.Open(dst).Raw("jsonrpc", version).Raw("id", id)
}

var version = []byte(`"2.0"`)

// End closes a message, and its line.
func End(b jsonx.Builder) []byte { return append(b.Close(), '\n') }

// AppendError appends the line that fails a request.
func AppendError(dst, id []byte, err *Error) []byte {
	return End(Begin(dst, id).Object("error", func(b jsonx.Builder) jsonx.Builder {
		b = b.Raw("code", fmt.Append(nil, err.Code)).String("message", err.Message)
		if err.Data != nil {
			b = b.Raw("data", *err.Data)
		}
		return b
	}))
}

// TooLong is the error for a message past the limit. The stream goes on after it.
type TooLong struct {
	Limit int
	// Head is how the message began.
	Head []byte
	// NoRoom is set if it was the budget of memory that refused the message.
	NoRoom error
}

// headSize is enough for the ids that come before a message's bulk.
const headSize = 1 << 10

func (e *TooLong) Error() string {
	if e.NoRoom != nil {
		return e.NoRoom.Error()
	}
	return fmt.Sprintf("a message %v of %d bytes", frame.ErrTooLong, e.Limit)
}

var leadingID = regexp.MustCompile(`^\s*\{(?:\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*,)*\s*"id"\s*:\s*(0|-?[1-9]\d*|"[\w .:-]*")\s*,`)

// ID returns the message's id, if that came before its bulk.
func (e *TooLong) ID() []byte {
	if found := leadingID.FindSubmatch(e.Head); found != nil {
		return found[1]
	}
	return nil
}

var methodMember = regexp.MustCompile(`^[^{]*\{[^{]*"method"\s*:`)

// IsResponse reports whether the message was a response, as far as its head shows.
func (e *TooLong) IsResponse() bool { return e.ID() != nil && !methodMember.Match(e.Head) }
