package a2a

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// errorForms has each of A2A's errors that the bridge reads or writes itself: its code in
// JSON-RPC, and its status in HTTP+JSON. The SDK keeps its own tables private.
var errorForms = map[error]struct {
	code, status int
}{
	a2a.ErrParseError:                   {codeParse, http.StatusBadRequest},
	a2a.ErrInvalidRequest:               {codeInvalidRequest, http.StatusBadRequest},
	a2a.ErrMethodNotFound:               {codeNoMethod, http.StatusNotFound},
	a2a.ErrInvalidParams:                {codeInvalidParams, http.StatusBadRequest},
	a2a.ErrInternalError:                {codeInternal, http.StatusInternalServerError},
	a2a.ErrTaskNotFound:                 {codeNoTask, http.StatusNotFound},
	a2a.ErrTaskNotCancelable:            {codeNotCancelable, http.StatusBadRequest},
	a2a.ErrPushNotificationNotSupported: {codeNoPush, http.StatusBadRequest},
	a2a.ErrUnsupportedOperation:         {codeUnsupported, http.StatusBadRequest},
	a2a.ErrUnsupportedContentType:       {codeContentType, http.StatusUnsupportedMediaType},
	a2a.ErrExtensionSupportRequired:     {codeExtensionRequired, http.StatusBadRequest},
	a2a.ErrVersionNotSupported:          {codeVersion, http.StatusBadRequest},
	a2a.ErrUnauthenticated:              {codeInternal, http.StatusUnauthorized},
	a2a.ErrUnauthorized:                 {codeInternal, http.StatusForbidden},
}

const (
	codeContentType       = -32005
	codeExtensionRequired = -32008
)

// statusNames are google.rpc's names for HTTP statuses.
var statusNames = map[int]string{
	http.StatusBadRequest:            "INVALID_ARGUMENT",
	http.StatusUnauthorized:          "UNAUTHENTICATED",
	http.StatusForbidden:             "PERMISSION_DENIED",
	http.StatusNotFound:              "NOT_FOUND",
	http.StatusRequestEntityTooLarge: "RESOURCE_EXHAUSTED",
	http.StatusUnsupportedMediaType:  "INVALID_ARGUMENT",
	http.StatusTooManyRequests:       "RESOURCE_EXHAUSTED",
	http.StatusServiceUnavailable:    "UNAVAILABLE",
}

// asA2A returns the error of A2A that err is. status is set for sign-in, limits and a
// bridge that cannot serve, which proxies and clients must be able to see in either binding.
func asA2A(err error) (refusal *a2a.Error, status int) {
	if own, ok := errors.AsType[*a2a.Error](err); ok {
		return own, 0
	}
	failure, sentinel := model.AsError(err, model.Internal), a2a.ErrInternalError
	switch failure.Kind {
	case model.Invalid:
		sentinel = a2a.ErrInvalidParams
	case model.NotFound:
		sentinel = a2a.ErrTaskNotFound
	case model.Conflict:
		sentinel = a2a.ErrUnsupportedOperation
	case model.TooLarge:
		sentinel, status = a2a.ErrInvalidRequest, failure.HTTPStatus()
	case model.Unauthenticated:
		sentinel, status = a2a.ErrUnauthenticated, failure.HTTPStatus()
	case model.Forbidden:
		sentinel, status = a2a.ErrUnauthorized, failure.HTTPStatus()
	case model.RateLimited, model.Overloaded, model.Interrupted, model.StoreFailed:
		status = failure.HTTPStatus()
	default:
	}
	return a2a.NewError(sentinel, failure.Error()), status
}

// refuse answers with an error, in the request's binding.
func (x *exchange) refuse(err error) {
	refusal, status := asA2A(err)
	if after := model.AsError(err, model.Internal).RetryAfter; after != "" {
		x.w.Header().Set("Retry-After", after)
	}
	x.writeError(refusal, status)
}

// writeError uses the binding's own status for the error if status is zero. That of JSON-RPC is 200.
func (x *exchange) writeError(refusal *a2a.Error, status int) {
	form := errorForms[refusal.Err]
	details := [][]byte{jsonx.Marshal(refusal.ErrorInfo())}
	if !x.rest {
		problem := jsonx.Open(nil).Int("code", int64(form.code)).String("message", refusal.Message)
		if !x.legacy {
			problem = problem.Array("data", details)
		}
		x.writeJSON(cmp.Or(status, http.StatusOK), x.open(nil).Raw("error", problem.Close()).Close())
		return
	}
	status = cmp.Or(status, form.status)
	name := cmp.Or(statusNames[status], "INTERNAL")
	if status == http.StatusBadRequest && form.code > codeInvalidRequest { // A2A's own errors
		name = "FAILED_PRECONDITION"
	}
	problem := jsonx.Open(nil).Int("code", int64(status)).String("status", name).String("message", refusal.Message).Array("details", details)
	x.writeJSON(status, jsonx.Open(nil).Raw("error", problem.Close()).Close())
}
