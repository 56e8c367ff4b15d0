package notify

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"agentbridge/internal/config"
	"agentbridge/internal/contain"
	"agentbridge/internal/store"
)

const (
	pollPeriod = 250 * time.Millisecond
	batchSize  = 32
	// sendTime is how long a recipient may take. A notice whose sender has died is free again after claimTime.
	sendTime  = 15 * time.Second
	claimTime = sendTime + 5*time.Second
	// The wait between tries doubles from firstWait to longestWait, until the notice is older than noticeLife.
	firstWait   = time.Second
	longestWait = time.Hour
	noticeLife  = 3 * 24 * time.Hour
)

// A Sender delivers stored notices, each at least once. Any number may share a store.
type Sender struct {
	config func() *config.Config
	store  store.Ledgers
	log    zerolog.Logger

	stop    context.CancelFunc
	workers sync.WaitGroup
	busy    sync.Map // the ids of the recipients that are being sent to
}

// Start sends to those that the config names at each moment, until [Sender.Stop].
func Start(current func() *config.Config, kept store.Ledgers, log zerolog.Logger) *Sender {
	ctx, stop := context.WithCancel(context.Background())
	s := &Sender{config: current, store: kept, log: log, stop: stop}
	s.workers.Go(contain.Func(func() { s.poll(ctx) }))
	return s
}

// Stop leaves what is not sent in the store.
func (s *Sender) Stop() {
	s.stop()
	s.workers.Wait()
}

// poll gives each recipient a goroutine of its own, so that a slow one holds up no other.
func (s *Sender) poll(ctx context.Context) {
	for ticks := time.Tick(pollPeriod); ; {
		for id, to := range recipients(s.config()) {
			if _, busy := s.busy.LoadOrStore(id, true); !busy {
				s.workers.Go(contain.Func(func() {
					defer s.busy.Delete(id)
					s.sendDue(ctx, id, to)
				}))
			}
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// sendDue leaves it to the next poll to try again if the store fails, which the bridge reports.
func (s *Sender) sendDue(ctx context.Context, id string, to recipient) {
	due, _ := s.store.DueNotices(ctx, id, time.Now(), batchSize)
	for _, notice := range due {
		if s.store.ClaimNotice(ctx, notice, time.Now().Add(claimTime)) == nil {
			s.deliver(ctx, notice, to)
		}
	}
}

func (s *Sender) deliver(ctx context.Context, notice store.Notice, to recipient) {
	status, retryAfter, err := post(ctx, notice, to)
	stopping := ctx.Err() != nil
	// If the outcome cannot be stored, the claim lapses and the notice is sent again.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	failure := func(level zerolog.Level) *zerolog.Event {
		address, _ := url.Parse(to.url) // the config has checked it
		return s.log.WithLevel(level).Str("host", address.Host).Str("notice", notice.ID).Int("status", status).Err(err)
	}
	switch {
	case status/100 == 2:
		_ = s.store.DeleteNotice(ctx, notice)
	case stopping:
		_ = s.store.PostponeNotice(ctx, notice, time.Now())
	case status == http.StatusGone || time.Since(notice.Time) > noticeLife:
		failure(zerolog.ErrorLevel).Msg("a notice was not delivered, and is given up")
		_ = s.store.DeleteNotice(ctx, notice)
	default:
		wait := min(max(firstWait<<min(notice.Tries, 16), retryAfter), longestWait)
		failure(zerolog.WarnLevel).Msgf("a notice was not delivered, and will be sent again in %s", wait)
		_ = s.store.PostponeNotice(ctx, notice, time.Now().Add(wait))
	}
}

// client follows no redirect, since only the config says where notices go.
var client = &http.Client{Timeout: sendTime, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// post signs each try anew, since receivers refuse an old timestamp.
func post(ctx context.Context, notice store.Notice, to recipient) (status int, retryAfter time.Duration, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url, bytes.NewReader(notice.Body))
	if err != nil {
		return 0, 0, withoutURL(err)
	}
	now := time.Now()
	signatures := make([]string, len(to.secrets))
	for i, secret := range to.secrets {
		signer, err := webhooks.NewWebhookRaw(secret.Key())
		if err != nil {
			return 0, 0, err
		}
		if signatures[i], err = signer.Sign(notice.ID, now, notice.Body); err != nil {
			return 0, 0, err
		}
	}
	req.Header.Set("Content-Type", "application/cloudevents+json")
	req.Header.Set(webhooks.HeaderWebhookID, notice.ID)
	req.Header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(webhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	resp, err := client.Do(req)
	if err != nil {
		return 0, 0, withoutURL(err)
	}
	_, _ = io.CopyN(io.Discard, resp.Body, 4096) // so that the connection can be used again
	_ = resp.Body.Close()
	seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
	return resp.StatusCode, time.Duration(seconds) * time.Second, nil
}

func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
