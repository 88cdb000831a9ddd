package protocol

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

const testDelta = 5 * time.Millisecond

var itemsTable = &keying.Table{Schema: "s", Name: "items", Key: keying.Index{{Name: "id", Kind: keying.Integer}}}

// A script steps a Machine by hand, against a control state that is only a log.
type script struct {
	*testing.T
	machine *Machine
	now     time.Duration
	evicted []string

	epoch   string
	log     []Record
	request *Request
	// template has the fields of the next replies that do not come from the log.
	template Reply
}

// newScript returns a machine that is Up beside one other member, and knows the tables.
func newScript(t *testing.T, tables ...*keying.Table) *script {
	s := newUnsyncedScript(t)
	for _, table := range tables {
		s.log = append(s.log, NewRegistration(table))
	}
	s.sync()
	return s
}

func newUnsyncedScript(t *testing.T) *script {
	s := &script{T: t, now: time.Second, epoch: "first"}
	s.machine = New(Config{Delta: testDelta, DeletesInSync: true, Evict: func(key string) { s.evicted = append(s.evicted, key) }})
	s.template.Members = s.machine.id + ":5000 bbbbbbbb:5000 "
	s.expect("StartSyncing", s.step(Open{}))
	return s
}

func (s *script) expect(expected, actual string) {
	s.Helper()
	require.Equal(s, expected, actual)
}

// step returns the actions as text, with times relative to now.
func (s *script) step(event Event) string {
	var texts []string
	for _, action := range s.machine.Step(event, s.now) {
		text := strings.TrimPrefix(fmt.Sprintf("%T", action), "protocol.")
		switch a := action.(type) {
		case SendSync:
			s.request, text = a.Request, string(a.Request.Mode)
			for _, record := range a.Request.Records {
				text += " " + string(record[:1])
			}
			if len(a.Request.DeleteKeys) > 0 {
				text += fmt.Sprint(" delete", a.Request.DeleteKeys)
			}
			if a.Request.Report != "" {
				text += " report=" + a.Request.Report
			}
		case ScheduleSync:
			text += fmt.Sprintf("(%v)", a.Delay)
		case SetTimer:
			text += fmt.Sprintf("(%v)", a.At-s.now)
		case LogState:
			text += fmt.Sprintf("(%v)", a.State)
		case Complete:
			if a.Err == ErrUnpublished {
				text += "(unpublished)"
			}
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, ", ")
}

// sync returns the request and the actions for its reply, as "request -> actions".
func (s *script) sync() string {
	request := s.step(SyncDue{AreEntriesReachable: true})
	reply := s.template
	for _, record := range s.request.Records {
		s.log = append(s.log, record)
		reply.RecordNumbers = append(reply.RecordNumbers, int64(len(s.log)))
	}
	reply.Epoch, reply.Cursor, reply.IsSnapshot = s.epoch, int64(len(s.log)), s.request.Epoch != s.epoch
	if reply.Records = s.log; !reply.IsSnapshot {
		reply.Records = s.log[s.request.Cursor:]
	}
	return request + " -> " + s.step(SyncFinished{Reply: &reply, StartedAt: s.now, SentAt: s.now, AreEntriesReachable: true})
}

// failSync is sync for a call that times out.
func (s *script) failSync() string {
	request, startedAt := s.step(SyncDue{}), s.now
	s.now += s.request.Timeout
	return request + " -> " + s.step(SyncFinished{Err: fmt.Errorf("timeout"), StartedAt: startedAt})
}

func (s *script) fireTimer(w *Write, delay time.Duration) string {
	s.now += delay
	return s.step(TimerFired{w})
}

func (s *script) buildChange(id int) *keying.Change {
	change := new(keying.Change)
	require.NoError(s, change.AddKeys(s.machine.view.GetRegistry(), sqltext.Name{Table: "items"}, [][]any{{id}}))
	return change
}

// prepare returns a write to one row, with its fence in the log.
func (s *script) prepare(id int) *Write {
	s.Helper()
	w := new(Write)
	s.expect("SyncNow", s.step(Prepare{w, s.buildChange(id)}))
	require.Contains(s, s.sync(), "F -> Complete")
	return w
}

func (s *script) isFenced(id int) bool {
	return s.machine.view.IsFenced(fmt.Append(nil, "s.items:", id))
}
