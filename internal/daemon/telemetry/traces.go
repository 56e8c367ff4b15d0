package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"os"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"agentbridge/bridge"
	"agentbridge/internal/wire/jsonx"
	"agentbridge/model"
)

// Trace sets the hook that traces calls, if the standard variables ask for that.
// stop sends the spans that are left.
func Trace(ctx context.Context, hooks *bridge.Hooks) (stop func(context.Context) error, err error) {
	exporter, err := newExporter(ctx)
	if exporter == nil || err != nil {
		return func(context.Context) error { return nil }, err
	}
	about, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "agentbridge")), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(about))
	hooks.Call = tracer{provider.Tracer("agentbridge")}.call
	return provider.Shutdown, nil
}

func newExporter(ctx context.Context) (sdk.SpanExporter, error) {
	otlp := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch exporter, protocol := os.Getenv("OTEL_TRACES_EXPORTER"), otlp("PROTOCOL"); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none", exporter == "" && otlp("ENDPOINT") == "":
		return nil, nil
	case exporter != "" && exporter != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; the choices are otlp and none", exporter)
	case protocol == "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return otlptracehttp.New(ctx)
	}
}

type tracer struct{ trace.Tracer }

type reply = iter.Seq2[model.ChatEvent, error]

// call makes a span of one stay with an agent, as the GenAI conventions name it.
func (t tracer) call(ctx context.Context, agent bridge.Agent, call model.Call, run func(context.Context) reply) reply {
	// The reply may wait for days, so it keeps no more of the call than this.
	ctx, thread := callersContext(ctx, call), strings.ToValidUTF8(call.ThreadID, "\uFFFD")
	return func(yield func(model.ChatEvent, error) bool) {
		ctx, span := t.Start(ctx, "invoke_agent "+agent.Name, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(
			attribute.String("gen_ai.operation.name", "invoke_agent"),
			attribute.String("gen_ai.provider.name", cmp.Or(agent.Protocol, "agentbridge")),
			attribute.String("gen_ai.agent.name", agent.Name),
			attribute.String("gen_ai.conversation.id", thread),
		))
		s := &spans{tracer: t, agent: span, tools: map[string]trace.Span{}}
		defer s.close(ctx)
		for event, err := range run(ctx) {
			if err != nil {
				event = model.End{Outcome: model.Failed, Err: model.AsError(err, model.AgentFailed)}
			}
			if s.note(ctx, event); !yield(event, err) {
				return
			}
		}
	}
}

// callersContext finds the parent in the headers, or where ACP and MCP put it: in _meta.
func callersContext(ctx context.Context, call model.Call) context.Context {
	properties := jsonx.Parse(call.Properties)
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(call.Header))
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{
		"traceparent": properties.String("traceparent"), "tracestate": properties.String("tracestate"),
	})
}

// spans are those of one call.
type spans struct {
	tracer
	agent trace.Span
	tools map[string]trace.Span // that are open, by call id
	ended bool
}

func (s *spans) note(ctx context.Context, event model.ChatEvent) {
	switch e := event.(type) {
	case model.ToolStart:
		if s.tools[e.Call.ID] == nil {
			_, s.tools[e.Call.ID] = s.Start(ctx, strings.TrimSpace("execute_tool "+e.Call.Name), trace.WithAttributes(
				attribute.String("gen_ai.operation.name", "execute_tool"),
				attribute.String("gen_ai.tool.name", e.Call.Name),
				attribute.String("gen_ai.tool.call.id", e.Call.ID),
			))
		}
	case model.ToolResult:
		if span := s.tools[e.ID]; span != nil {
			if delete(s.tools, e.ID); e.Error != "" {
				fail(span, "tool_error")
			}
			span.End()
		}
	case model.End:
		if s.ended = true; e.Err != nil {
			fail(s.agent, string(e.Err.Kind))
		}
		var input, output int64
		for _, usage := range e.Usage {
			input, output = input+usage.Input, output+usage.Output
		}
		if len(e.Usage) > 0 {
			s.agent.SetAttributes(attribute.Int64("gen_ai.usage.input_tokens", input), attribute.Int64("gen_ai.usage.output_tokens", output))
		}
	}
}

func (s *spans) close(ctx context.Context) {
	for _, span := range s.tools {
		span.End()
	}
	if !s.ended && ctx.Err() == nil {
		fail(s.agent, string(model.BadReply))
	}
	s.agent.End()
}

// fail leaves out the error's words, which may quote the conversation.
func fail(span trace.Span, kind string) {
	span.SetAttributes(attribute.String("error.type", kind))
	span.SetStatus(codes.Error, "")
}
