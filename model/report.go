package model

// A Report says that a stream was not carried as it came. Decoders and agents
// yield theirs as events; they are logged and counted, and never reach a client.
type Report struct {
	Kind ReportKind
	Code ReportCode
	// Detail names the event or the id concerned, and holds no content.
	Detail string
}

func (r Report) String() string {
	return string(r.Kind) + " " + string(r.Code) + ": " + r.Detail
}

// ReportKind is the sort of a report.
type ReportKind string

// A repair mends the agent's fault; a loss is content that the other side cannot take.
const (
	Repair ReportKind = "repair"
	Loss   ReportKind = "loss"
)

// ReportCode is a stable name to count reports by.
type ReportCode string

// Repairs.
const (
	MissingStart          ReportCode = "missing_start"
	MissingEnd            ReportCode = "missing_end"
	MissingResult         ReportCode = "missing_result"
	DuplicateEvent        ReportCode = "duplicate_event"
	ReusedID              ReportCode = "reused_id"
	MalformedEvent        ReportCode = "malformed_event"
	EventAfterEnd         ReportCode = "event_after_end"
	RunMissingTerminal    ReportCode = "run_missing_terminal"
	SequenceGap           ReportCode = "sequence_gap"
	UnrecordedAnswer      ReportCode = "unrecorded_answer"
	QueuePromotionDropped ReportCode = "queue_promotion_dropped"
)

// Losses.
const (
	// Unrepresentable content has no form in the other protocol.
	Unrepresentable ReportCode = "unrepresentable"
	// NotReplaced content stays on the client's screen beside its replacement.
	NotReplaced ReportCode = "not_replaced"
	// SessionSeeded means that the agent got the transcript as text in a fresh session.
	SessionSeeded ReportCode = "session_seeded"
	// AskDismissed means that nobody answered an ask, so it was denied.
	AskDismissed ReportCode = "ask_dismissed"
)
