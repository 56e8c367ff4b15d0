package codec

import (
	"context"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"agentbridge/internal/wire/jsonx"
)

// TraceContext returns the W3C fields that make an agent's spans children of the
// call's, for headers or for _meta. It is nil unless the call is traced.
func TraceContext(ctx context.Context) map[string]string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return nil
	}
	fields := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, fields)
	return fields
}

// Traced lays the [TraceContext] over an object. It is nil if there is neither.
func Traced(ctx context.Context, object []byte) []byte {
	fields := TraceContext(ctx)
	if fields == nil && !jsonx.IsObject(object) {
		return nil
	} else if fields == nil {
		return object
	}
	rest := jsonx.Parse(object)
	rest.Skip("traceparent", "tracestate")
	return jsonx.Open(nil).Merge(jsonx.Marshal(fields)).Members(rest).Close()
}
