package check

import (
	"cmp"
	"net/http"
	"regexp"

	"agentbridge/internal/wire/capture"
	"agentbridge/internal/wire/jsonx"
)

var restPath = regexp.MustCompile(`/(?:message|tasks/([^/:]+))(:send|:stream|:cancel|:subscribe)?$`)

var restMethods = map[string]string{
	":send": "SendMessage", ":stream": "SendStreamingMessage", ":cancel": "CancelTask", ":subscribe": "SubscribeToTask", "": "GetTask",
}

// restCodes are the codes that the judge looks for, by the reason that HTTP+JSON gives.
var restCodes = map[string]int64{"TASK_NOT_CANCELABLE": a2aNotCancelable, "UNSUPPORTED_OPERATION": a2aUnsupported}

// legacyREST matches a path of 0.3's HTTP+JSON, whose shapes have no judge.
var legacyREST = regexp.MustCompile(`/v1/(message|tasks/[^/]+)(:\w+)?$`)

// asJSONRPC rewrites an exchange of HTTP+JSON as the same one in JSON-RPC, so that one
// judge serves both bindings. It reports false if the exchange cannot be judged.
func asJSONRPC(x capture.Exchange) (capture.Exchange, bool) {
	match := restPath.FindStringSubmatch(x.Path)
	if match == nil || methodOf(x) != "" || match[1]+match[2] == "" {
		return x, true
	}
	envelope := func() jsonx.Builder { return jsonx.Open(nil).String("jsonrpc", "2.0").Int("id", 1) }
	var got []byte
	for _, data := range framesOf(x) {
		problem := jsonx.Parse(data).Object("error")
		reply := envelope().Raw("result", data)
		if !jsonx.IsObject(data) || !jsonx.Valid(data) {
			return x, true
		}
		if code := problem.Int("code"); code != 0 {
			for _, detail := range problem.Objects("details") {
				code = cmp.Or(restCodes[detail.String("reason")], code)
			}
			reply = envelope().Raw("error", jsonx.Open(nil).Int("code", code).Members(problem).Close())
		}
		got = append(append(append(got, "data: "...), reply.Close()...), "\n\n"...)
		if !succeeded(x) {
			got = reply.Close()
		}
	}
	params := jsonx.Open(nil).Optional("id", match[1]).Merge(x.Sent).Close()
	x.Verb, x.Got, x.Sent = http.MethodPost, got, envelope().String("method", restMethods[match[2]]).Raw("params", params).Close()
	return x, !legacyREST.MatchString(x.Path)
}
