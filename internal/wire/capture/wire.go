package capture

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"agentbridge/internal/contain"
)

// maxWire bounds what a [Wire] holds until it is taken.
const maxWire = 256 << 20

// A Wire keeps all that passes between the bridge and one agent, byte for byte, for
// the commands that have that agent to themselves. Where a [Tap] has one thread's share
// of the frames, this also has those that belong to none. A nil wire does nothing.
type Wire struct {
	mu        sync.Mutex
	exchanges []*Exchange
	size      int
	linger    time.Duration
	filter    filter
}

// An Exchange is an HTTP request with its reply, or else one message of a connection.
type Exchange struct {
	At time.Time
	// Verb is the request's method. It is empty for a message, which has either Sent or Got.
	Verb      string
	Path      string
	Sent, Got []byte
	Status    int
	Header    http.Header
	// Ended says that the agent ended its reply, cleanly or not.
	Ended bool

	reading bool
}

// NewWire returns a wire that knows these secrets, and learns those of requests.
func NewWire(secrets Secrets) *Wire {
	w := new(Wire)
	w.filter.add(secrets)
	return w
}

// Linger sets how long a reply is still read when the bridge has had enough of it.
func (w *Wire) Linger(d time.Duration) { w.locked(func() { w.linger = d }) }

// Redact takes the secrets out of a text. What [Wire.Take] returns still has them.
func (w *Wire) Redact(text string) string {
	var b strings.Builder
	w.locked(func() {
		for line := range strings.Lines(text) { // so that a stray quote in one hides nothing in the next
			b.WriteString(w.filter.apply(line))
		}
	})
	return b.String()
}

// Take returns what has passed since the last call, once replies have had their time to
// end, and whether that is all of it. A stream that stays open goes on in the next call.
func (w *Wire) Take() (taken []Exchange, whole bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	replying := func(x *Exchange) bool { return x.reading && x.Verb == http.MethodPost }
	for until := time.Now().Add(w.linger); slices.ContainsFunc(w.exchanges, replying) && time.Now().Before(until); {
		w.mu.Unlock()
		time.Sleep(5 * time.Millisecond)
		w.mu.Lock()
	}
	for _, x := range w.exchanges {
		taken, x.Got = append(taken, *x), nil
	}
	w.exchanges = slices.DeleteFunc(w.exchanges, func(x *Exchange) bool { return !x.reading || replying(x) })
	whole, w.size = w.size <= maxWire, 0
	return taken, whole
}

// Sent keeps a message to the agent.
func (w *Wire) Sent(message []byte) {
	if w != nil {
		w.add(&Exchange{Sent: bytes.Clone(message)})
	}
}

// Got keeps a message from the agent, or a line that should have been one.
func (w *Wire) Got(message []byte) {
	if w != nil && len(bytes.TrimSpace(message)) > 0 {
		w.add(&Exchange{Got: bytes.Clone(message)})
	}
}

func (w *Wire) add(x *Exchange) {
	w.locked(func() {
		if w.size += len(x.Got) + overhead; w.size <= maxWire {
			x.At, w.exchanges = time.Now(), append(w.exchanges, x)
		}
	})
}

func (w *Wire) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// Transport keeps the exchanges that pass through next.
func (w *Wire) Transport(next http.RoundTripper) http.RoundTripper {
	if w == nil {
		return next
	}
	return wireTransport{w, next}
}

type wireTransport struct {
	*Wire
	next http.RoundTripper
}

func (w wireTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	w.locked(func() { w.filter.add(secretsOf(req)) })
	if req.Header.Get("Upgrade") != "" { // its messages are kept one by one
		return w.next.RoundTrip(req)
	}
	x := &Exchange{Verb: req.Method, Path: req.URL.Path}
	if req.GetBody != nil {
		body, _ := req.GetBody() // it is in memory
		x.Sent, _ = io.ReadAll(body)
	}
	w.add(x)

	// The request outlives its caller's interest, so that what follows an ending is seen.
	ctx, hangUp := context.WithCancel(context.WithoutCancel(req.Context()))
	in, out := io.Pipe()
	leave := sync.OnceFunc(func() {
		_ = out.CloseWithError(context.Canceled) // it never fails
		w.locked(func() { time.AfterFunc(w.linger, hangUp) })
	})
	stop := context.AfterFunc(req.Context(), leave)
	resp, err := w.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		stop()
		hangUp()
		return nil, err
	}
	w.locked(func() { x.Status, x.Header, x.reading = resp.StatusCode, resp.Header.Clone(), true })
	body := resp.Body
	contain.Go(func() {
		defer hangUp()
		_, err := io.Copy(keeper{w.Wire, x, out}, body)
		w.locked(func() { x.reading, x.Ended = false, ctx.Err() == nil })
		_, _ = out.CloseWithError(err), body.Close()
		stop()
	})
	resp.Body = leaver{in, leave}
	return resp, nil
}

// A keeper adds to an exchange what it passes on.
type keeper struct {
	*Wire
	exchange *Exchange
	next     io.Writer
}

func (k keeper) Write(p []byte) (int, error) {
	k.locked(func() {
		if k.size += len(p); k.size <= maxWire {
			k.exchange.Got = append(k.exchange.Got, p...)
		}
	})
	_, _ = k.next.Write(p) // its reader may have left
	return len(p), nil
}

type leaver struct {
	io.Reader
	leave func()
}

func (l leaver) Close() error {
	l.leave()
	return nil
}
