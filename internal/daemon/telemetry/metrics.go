// Package telemetry turns what a bridge does into Prometheus metrics and
// OpenTelemetry traces. Neither holds a message or a credential.
package telemetry

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"agentbridge/bridge"
	"agentbridge/model"
)

// Metrics are those of one bridge.
type Metrics struct {
	runs, reports, tokens, cost *prometheus.CounterVec
	firstEvent                  *prometheus.HistogramVec
}

// NewMetrics sets the hooks that feed them.
func NewMetrics(hooks *bridge.Hooks) *Metrics {
	m := &Metrics{
		runs: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "agentbridge_runs_total", Help: "Runs that have ended, by the client's protocol and the outcome.",
		}, []string{"agent", "protocol", "outcome"}),
		reports: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "agentbridge_reports_total", Help: "Repairs and losses.",
		}, []string{"agent", "kind", "code"}),
		tokens: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "agentbridge_tokens_total", Help: "Tokens that agents have reported, as input, output or other.",
		}, []string{"agent", "type"}),
		cost: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "agentbridge_cost_total", Help: "The cost that agents have reported.",
		}, []string{"agent", "currency"}),
		firstEvent: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "agentbridge_first_event_seconds", Help: "Time from calling an agent to its first event.",
			Buckets: prometheus.ExponentialBuckets(0.005, 2, 15),
		}, []string{"agent"}),
	}
	hooks.Ended = func(agent, protocol string, outcome model.Outcome) {
		m.runs.WithLabelValues(agent, protocol, string(outcome)).Inc()
	}
	hooks.Used = func(agent string, tokens model.Usage, cost model.Cost) {
		m.tokens.WithLabelValues(agent, "input").Add(float64(tokens.Input))
		m.tokens.WithLabelValues(agent, "output").Add(float64(tokens.Output))
		if rest := tokens.Total - tokens.Input - tokens.Output; rest > 0 {
			m.tokens.WithLabelValues(agent, "other").Add(float64(rest))
		}
		if cost.Amount > 0 {
			m.cost.WithLabelValues(agent, cost.Currency).Add(cost.Amount)
		}
	}
	hooks.Reported = func(agent string, report model.Report) {
		m.reports.WithLabelValues(agent, string(report.Kind), string(report.Code)).Inc()
	}
	hooks.FirstEvent = func(agent string, after time.Duration) { m.firstEvent.WithLabelValues(agent).Observe(after.Seconds()) }
	return m
}

// Handler serves the metrics, with what is open in b at the time.
func (m *Metrics) Handler(b *bridge.Bridge) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.runs, m.reports, m.tokens, m.cost, m.firstEvent, open{b},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

var (
	openRuns    = prometheus.NewDesc("agentbridge_open_runs", "Runs that are running or queued in this process.", nil, nil)
	openStreams = prometheus.NewDesc("agentbridge_open_streams", "Clients that follow a run through this process.", nil, nil)
	openAsks    = prometheus.NewDesc("agentbridge_open_asks", "Asks that wait for an answer, in the whole store.", []string{"agent"}, nil)
)

type open struct{ bridge *bridge.Bridge }

func (open) Describe(to chan<- *prometheus.Desc) {
	to <- openRuns
	to <- openStreams
	to <- openAsks
}

func (o open) Collect(to chan<- prometheus.Metric) {
	load, err := o.bridge.Load(context.Background())
	to <- prometheus.MustNewConstMetric(openRuns, prometheus.GaugeValue, float64(load.Runs))
	to <- prometheus.MustNewConstMetric(openStreams, prometheus.GaugeValue, float64(load.Streams))
	if err != nil {
		return // the rest is wanted most while the store is away
	}
	for _, agent := range o.bridge.Agents() {
		to <- prometheus.MustNewConstMetric(openAsks, prometheus.GaugeValue, float64(load.Asks[agent.Name]), agent.Name)
	}
}
