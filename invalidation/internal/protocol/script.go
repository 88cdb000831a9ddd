package protocol

import (
	_ "embed"
	"errors"
	"fmt"
	"time"
)

// format is the version of the Redis layout.
const format = 2

//go:embed sync.lua
var syncSource string

// Script is the Lua that maintains the control state. It needs the functions of
// internal/store/lua/prelude.lua. Its keys are the control hash and Request.DeleteKeys.
var Script = fmt.Sprintf(`local FORMAT, MAX_SCOPES = %d, %d
local MAX_DELTA, UPGRADE_PAUSE, MEMBER_TIMEOUT = %d, %d, %d
local INACTIVITY_TIMEOUT, OUTAGE_INACTIVITY_THRESHOLD, MIN_BARRIER_TIME, BARRIER_TIMEOUT = %d, %d, %d, %d
`,
	format, maxFencedScopes,
	MaxDelta.Microseconds(), upgradePause.Microseconds(), memberTimeout.Microseconds(),
	inactivityTimeout.Microseconds(), outageInactivityThreshold.Microseconds(), minBarrierTime.Microseconds(), barrierTimeout.Microseconds(),
) + syncSource

// Mode is what a sync means for the instance's membership.
type Mode string

// The modes of a sync.
const (
	ModeHeartbeat Mode = "beat"  // the instance is alive
	ModePoll      Mode = "poll"  // it will also use its View for Delta
	ModeDown      Mode = "down"  // it may have unpublished writes, so a barrier must open
	ModeLeave     Mode = "leave" // it has published everything and is stopping
)

// reportAwaitingAcks asks for Reply.AckWait and Reply.AppliedByAll in a sync without records.
const reportAwaitingAcks = "waiting"

// Arguments is what an instance tells the control state.
type Arguments struct {
	InstanceID string
	Mode       Mode
	Delta      time.Duration
	// Epoch, Cursor, Members and PausedUntil are those of the last Reply.
	Epoch       string
	Cursor      int64
	Members     string
	PausedUntil int64
	// OldestWriteCursor is the Cursor at which the oldest active write began, or Cursor.
	OldestWriteCursor int64
	// Report names the barrier that the instance reports to, or is reportAwaitingAcks.
	Report string
	// SequenceNumber orders an instance's calls, so that a delayed one does nothing.
	SequenceNumber int64
	// Nonce names the epoch or the barrier that the call may start.
	Nonce   string
	Records []Record
}

// Encode returns the script's ARGV.
func (a *Arguments) Encode() []any {
	args := append(make([]any, 0, 11+len(a.Records)),
		a.InstanceID, a.Epoch, a.Cursor, a.Delta.Microseconds(), string(a.Mode), a.Report, a.Nonce, a.Members, a.SequenceNumber, a.PausedUntil, a.OldestWriteCursor)
	for _, record := range a.Records {
		args = append(args, string(record))
	}
	return args
}

// A Reply is the control state's answer.
type Reply struct {
	Epoch string
	// Cursor is the number of the log's last record.
	Cursor int64
	// Records follow the request's cursor. If that was not in the log, IsSnapshot is set
	// and they are the whole state, in no order.
	Records    []Record
	IsSnapshot bool
	// Barrier names the open recovery barrier, if any.
	Barrier string
	// Members lists the instances, as "id:delta " each.
	Members string
	// RecordNumbers holds the number of each record sent; 0 if it had no effect.
	RecordNumbers []int64
	// AckWait is how long the other members' polls stay valid, and AppliedByAll the last
	// record that all of those have applied. Both are 0 unless asked for.
	AckWait      time.Duration
	AppliedByAll int64
	// PreviousEpochPollWait is how long polls of a lost or replaced control state may stay valid.
	PreviousEpochPollWait time.Duration
	// PausedUntil is the Redis time, in microseconds, until which caching is paused because
	// a version with an older format is running; otherwise 0.
	PausedUntil int64
}

var errMalformedReply = errors.New("malformed reply from the sync script")

// DecodeReply parses the script's result for these arguments.
func (a *Arguments) DecodeReply(fields []any) (*Reply, error) {
	if len(fields) != 11 {
		return nil, errMalformedReply
	}
	isValid := true
	reply := &Reply{
		Epoch:                 assertType[string](fields[0], &isValid),
		Cursor:                assertType[int64](fields[1], &isValid),
		IsSnapshot:            assertType[int64](fields[2], &isValid) == 1,
		Barrier:               assertType[string](fields[3], &isValid),
		Members:               assertType[string](fields[4], &isValid),
		AckWait:               time.Duration(assertType[int64](fields[5], &isValid)) * time.Microsecond,
		AppliedByAll:          assertType[int64](fields[6], &isValid),
		PreviousEpochPollWait: time.Duration(assertType[int64](fields[9], &isValid)) * time.Microsecond,
		PausedUntil:           assertType[int64](fields[10], &isValid),
	}
	for _, number := range assertType[[]any](fields[7], &isValid) {
		reply.RecordNumbers = append(reply.RecordNumbers, assertType[int64](number, &isValid))
	}
	for _, record := range assertType[[]any](fields[8], &isValid) {
		reply.Records = append(reply.Records, Record(assertType[string](record, &isValid)))
	}
	if !isValid || len(reply.RecordNumbers) != len(a.Records) {
		return nil, errMalformedReply
	}
	if reply.Members == "=" {
		reply.Members = a.Members
	}
	return reply, nil
}

func assertType[T any](value any, isValid *bool) T {
	typed, ok := value.(T)
	*isValid = *isValid && ok
	return typed
}

// ShouldWake reports whether a message that Script published asks the instance with this
// ID to sync. hasValidPoll says whether writers are waiting for its acknowledgement.
func ShouldWake(message, instanceID string, hasValidPoll bool) bool {
	return message != "" && message[1:] != instanceID && (message[0] == 'A' || hasValidPoll)
}
