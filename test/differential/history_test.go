package differential

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"gorm.io/gorm/logger"
)

const historyLength = 60

type entry struct {
	number, instance int
	name, table      string
	seed             uint64
	sql              []string
}

// history keeps the last operations for a failure's report. It is GORM's logger
// too, to learn the SQL of those that need it.
type history struct {
	entries     []entry
	isRecording atomic.Bool
}

func (h *history) add(e entry) {
	h.entries = append(h.entries[max(0, len(h.entries)-historyLength+1):], e)
}

// withSQL adds the statements that f runs to the last entry.
func (h *history) withSQL(f func()) {
	h.isRecording.Store(true)
	defer h.isRecording.Store(false)
	f()
}

func (h *history) String() string {
	var b strings.Builder
	for _, e := range h.entries {
		fmt.Fprintf(&b, "%d: instance %d, %s on %s (%04x)\n", e.number, e.instance, e.name, e.table, e.seed>>48)
		for _, text := range e.sql {
			fmt.Fprintf(&b, "\t%.400q\n", text)
		}
	}
	return b.String()
}

func (h *history) Trace(_ context.Context, _ time.Time, statement func() (string, int64), err error) {
	if h.isRecording.Load() {
		text, rows := statement()
		last := &h.entries[len(h.entries)-1]
		last.sql = append(last.sql, fmt.Sprintf("[%d rows, error %t] %s", rows, err != nil, text))
	}
}

func (h *history) LogMode(logger.LogLevel) logger.Interface { return h }
func (*history) Info(context.Context, string, ...any)       {}
func (*history) Warn(context.Context, string, ...any)       {}
func (*history) Error(context.Context, string, ...any)      {}
