//go:build unix

// Package history records the reads and writes of several processes and checks
// that no read was stale. It is test support, not public API.
//
// Every key is a register whose versions only grow: a writer draws a number
// from one counter and the row keeps the greatest. So the order of two
// concurrent writes needs no guessing.
package history

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Now reads CLOCK_MONOTONIC, which all processes of one machine share. The
// monotonic part of a time.Time counts from the start of its own process.
func Now() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		panic(fmt.Errorf("history: no monotonic clock: %w", err))
	}
	return time.Duration(now.Nano())
}

// Key names a register.
type Key struct {
	Space uint32
	ID    int32
}

// Value is what a register holds.
type Value struct {
	// Version orders the writes. A read of a missing row cannot tell it.
	Version int32
	Absent  bool
}

func (v Value) String() string {
	if v.Absent {
		return "no row"
	}
	return fmt.Sprintf("version %d", v.Version)
}

// Outcome says what a call was and how it ended.
type Outcome uint8

// The outcomes. The zero one marks the end of a journal.
const (
	// Read returned its Value.
	Read Outcome = iota + 1
	// ReadFailed returned an error.
	ReadFailed
	// Pending is a write that has not returned. It may be seen, but need not be.
	Pending
	// Committed is a write that every read after Return must see.
	Committed
	// RolledBack is a write that nobody may see.
	RolledBack
	// WriteFailed returned an error, and counts as Pending for ever.
	WriteFailed
	// Settled is a write that was found in the database at Return, after its
	// process had died. It counts as Committed.
	Settled
)

// Record is the part of one call that concerns one key. It holds no pointers,
// because it lives in a mapped file.
type Record struct {
	Call, Return time.Duration
	Key          Key
	Version      int32
	Absent       bool
	Outcome      Outcome
	// IsContinuation is set on each record of a call but its first.
	IsContinuation bool
	// Method identifies how the workload made the call.
	Method uint8
}

// Value is what the call read or wrote.
func (r *Record) Value() Value { return Value{Version: r.Version, Absent: r.Absent} }

// Wrote reports whether the call was a write.
func (r *Record) Wrote() bool { return r.Outcome >= Pending }

func (r *Record) isVisible() bool { return r.Outcome == Committed || r.Outcome == Settled }
