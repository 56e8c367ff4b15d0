package bridge

import (
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"agentbridge/internal/store"
	"agentbridge/model"
)

// A storedLog is a thread with one turn, which counts the bytes that the store has of it.
type storedLog struct {
	*testing.T
	store store.Store
	epoch int64
	bases bases
	blobs map[string]bool
	size  int
}

func newStoredLog(t *testing.T) *storedLog {
	kept, err := store.Memory()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = kept.Close() })
	return &storedLog{T: t, store: kept, blobs: map[string]bool{}}
}

func (l *storedLog) add(events ...model.ChatEvent) {
	change, result := store.Change{Thread: store.Thread{Ref: 1, Epoch: l.epoch}}, make(chan error, 1)
	addRecord(&change, 0, events, &l.bases)
	l.store.Write(change, func(err error) { result <- err })
	if err := <-result; err != nil {
		l.Fatal(err)
	}
	l.epoch++
	for _, record := range change.Records {
		l.size += len(record.Data)
	}
	for _, blob := range change.Blobs {
		if !l.blobs[blob.Key] {
			l.blobs[blob.Key], l.size = true, l.size+len(blob.Data())
		}
	}
}

func (l *storedLog) read(how loading) []model.ChatEvent {
	how.bridge, how.ref = &Bridge{store: l.store}, 1
	logs, err := how.logs(l.Context(), 1)
	if err != nil {
		l.Fatal(err)
	}
	return logs[0]
}

func (l *storedLog) expect(how loading, want []model.ChatEvent, most int) {
	l.Helper()
	if got := l.read(how); !reflect.DeepEqual(got, want) {
		l.Errorf("got %.60q\nwant %.60q", got, want)
	}
	if l.size > most {
		l.Errorf("%d bytes are stored, want at most %d", l.size, most)
	}
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func lines(from, to int) model.JSON {
	var b strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&b, "[%d] compiling module_%d.c\n", i, i*i)
	}
	return model.JSON(strconv.Quote(b.String()))
}

func TestAFileIsStoredOnceAtItsOwnSize(t *testing.T) {
	const size = 500_001
	log, file := newStoredLog(t), model.File{Name: "a.png", Base64: noise(size)}
	events := []model.ChatEvent{
		model.RunStart{Input: []model.Message{{Parts: []model.Part{file}}}}, file, model.ToolResult{Files: []model.File{file, file}},
	}
	for _, event := range events {
		log.add(event)
	}
	log.expect(loading{}, events, size+2000)

	var open func() io.Reader
	deferred := log.read(loading{standIn: func(size int, read func() io.Reader) string {
		open = read
		return strconv.Itoa(size)
	}})
	content, err := io.ReadAll(open())
	if err != nil || string(content) != file.Base64 || deferred[1].(model.File).Base64 != strconv.Itoa(len(content)) {
		t.Errorf("a file that was left in the store has %d bytes, %v", len(content), err)
	}
}

func TestOddLargeValuesComeBackAsTheyWere(t *testing.T) {
	plain := noise(9001)
	events := []model.ChatEvent{
		model.File{Base64: strings.TrimRight(plain, "=")}, model.File{Base64: plain[:76] + "\r\n\r\n" + plain[76:]},
		model.File{Base64: plain[:len(plain)-4] + "AB=="}, model.File{Base64: "\xff" + plain},
		model.Data{Value: model.JSON(`7`)}, model.Data{Value: model.JSON(`[7]`)}, model.Data{Value: model.JSON(`null`)},
	}
	log := newStoredLog(t)
	log.add(append(events, model.ToolProgress{Output: lines(0, 900)[1:]})...)
	log.expect(loading{}, append(events, model.ToolProgress{Output: encode(string(lines(0, 900)[1:]))}), 1<<20)
}

func TestStateIsStoredAsItsChanges(t *testing.T) {
	log, rows := newStoredLog(t), lines(0, 15_000)
	var events, withoutState []model.ChatEvent
	for turn := range 100 {
		state := model.JSON(fmt.Sprintf(`{"turn":%d,"rows":%s}`, turn/10, rows))
		added := []model.ChatEvent{model.RunStart{State: state}, model.StateSnapshot{Value: state}}
		log.add(added...)
		events, withoutState = append(events, added...), append(withoutState, model.RunStart{}, model.StateSnapshot{})
	}
	log.expect(loading{}, events, 2*len(rows))
	log.expect(loading{depth: conversation}, withoutState, 2*len(rows))
}

func TestAnAgentGetsOnlyItsLastLargeCopy(t *testing.T) {
	log, last := newStoredLog(t), model.Raw{Protocol: "p", Name: "history", Redundant: true}
	for turn := range 20 {
		last.Value = lines(0, 1000*(turn+1))
		log.add(last)
	}
	log.expect(loading{depth: conversation}, []model.ChatEvent{last}, 2*len(last.Value))
}

func TestProgressIsHeldAndStoredOnce(t *testing.T) {
	const steps = 1000
	var (
		log       = newStoredLog(t)
		compactor compactor
		events    []model.ChatEvent
	)
	for i := range steps {
		events, _ = compactor.append(events, model.ToolProgress{ID: "c", Output: lines(i, i+500)})
		if i%20 == 19 {
			log.add(events[i-19:]...)
		}
	}
	held := map[*byte]int{}
	for _, event := range events {
		output := event.(model.ToolProgress).Output
		held[&output[0]] = len(output)
	}
	if len(events) != steps || len(held) > 100 {
		t.Errorf("%d events hold %d outputs", len(events), len(held))
	}
	read := log.read(loading{})
	if len(read) != 2 || !reflect.DeepEqual(read[1], events[steps-1]) || log.size > 2*len(lines(0, steps+500)) {
		t.Errorf("%d bytes are stored of %d, and read as %d events", log.size, len(lines(0, steps+500)), len(read))
	}
}

func TestThinningKeepsEveryChangeInOrder(t *testing.T) {
	surface := func(id string, n int, changes string) model.ChatEvent {
		return model.Surface{ID: id, Whole: lines(0, 100+n), Change: model.JSON("[" + changes + "]")}
	}
	text, deleted := model.TextDelta{Text: "x"}, model.Surface{ID: "a", Change: model.JSON(`["gone"]`)}
	events := []model.ChatEvent{
		surface("a", 1, "1"), surface("a", 2, "2"), text, surface("b", 1, "1"), surface("a", 3, "3,4"), surface("a", 5, "5"), deleted,
		surface("a", 6, "6"), surface("a", 7, `"callRendererFunction"`), surface("a", 8, "8"), surface("a", 9, "9"), model.End{}, surface("a", 10, "10"),
	}
	want := slices.Concat([]model.ChatEvent{events[0], text, events[3], surface("a", 5, "2,3,4,5")}, events[6:])
	if diff := cmp.Diff(want, thin(events)); diff != "" {
		t.Error(diff)
	}
	log := newStoredLog(t)
	for _, event := range events {
		log.add(event)
	}
	log.expect(loading{}, want, 3*len(lines(0, 110))+2000)
}
