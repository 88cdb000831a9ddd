package protocol

import (
	"time"

	"github.com/gormcache/gormcache/keying"
)

// An Event is an input of a Machine.
type Event interface{ applyTo(*Machine) }

// Events of the instance and its driver.
type (
	// Open is the first event. CheckErr is set if Redis did not answer at start-up.
	Open struct{ CheckErr error }
	// Close ends caching. Later writes are still published.
	Close struct{}
	// SyncDue asks for the next request, which SendSync carries.
	SyncDue struct{ AreEntriesReachable bool }
	// SyncFinished reports the outcome of the last SendSync. ScheduleSync or StopSyncing answers it.
	SyncFinished struct {
		Reply *Reply // nil if Err is set
		Err   error
		// IsClientClosed is set if Err says that the Redis client or its connection is closed.
		IsClientClosed bool
		// StartedAt is when the driver began, and SentAt when it called the script.
		StartedAt, SentAt   time.Duration
		AreEntriesReachable bool
	}
	// TimerFired follows a SetTimer. One that comes early or twice is harmless.
	TimerFired struct{ Write *Write }
)

// Events of a write. Complete answers each of them except ScheduleRelease.
type (
	// Prepare starts a write before its commit, and completes once its fence is in the
	// log or Redis is down. The machine takes ownership of Change.
	Prepare struct {
		Write  *Write
		Change *keying.Change
	}
	// Extend adds Change to a prepared or in-doubt write, and completes like Prepare.
	Extend struct {
		Write  *Write
		Change *keying.Change
	}
	// Finish follows a commit or a rollback. It completes once no read on any instance
	// can get what the write replaced.
	Finish struct{ Write *Write }
	// MarkInDoubt replaces Finish if the write may commit after its caller has returned.
	// It completes once every instance knows of the fence, which stays.
	MarkInDoubt struct{ Write *Write }
	// ScheduleRelease finishes an in-doubt write after Delay, in place of any earlier schedule.
	ScheduleRelease struct {
		Write *Write
		Delay time.Duration
	}
	// Publish is Prepare and Finish in one sync, for a change that has already happened.
	Publish struct {
		Write  *Write
		Change *keying.Change
		// IsSignal is set if Change only carries a message for watchers, and is not counted.
		IsSignal bool
	}
	// Register adds a table to the registry, and completes once every writer knows of it.
	Register struct {
		Write  *Write
		Record Record
	}
)

func (e Open) applyTo(m *Machine)            { m.open(e.CheckErr) }
func (Close) applyTo(m *Machine)             { m.close() }
func (e SyncDue) applyTo(m *Machine)         { m.beginSync(e.AreEntriesReachable) }
func (e SyncFinished) applyTo(m *Machine)    { m.finishSync(e) }
func (e TimerFired) applyTo(m *Machine)      { m.handleTimer(e.Write) }
func (e Prepare) applyTo(m *Machine)         { m.prepare(e.Write, e.Change) }
func (e Extend) applyTo(m *Machine)          { m.extend(m.resume(e.Write), e.Change) }
func (e Finish) applyTo(m *Machine)          { m.finish(m.resume(e.Write)) }
func (e MarkInDoubt) applyTo(m *Machine)     { m.markInDoubt(m.resume(e.Write)) }
func (e ScheduleRelease) applyTo(m *Machine) { m.scheduleRelease(e.Write, e.Delay) }
func (e Publish) applyTo(m *Machine)         { m.publish(e.Write, e.Change, e.IsSignal) }
func (e Register) applyTo(m *Machine)        { m.register(e.Write, e.Record) }

// An Action is an output of a Machine.
type Action interface{ isAction() }

// Actions on the sync loop, which alternates SyncDue and SyncFinished.
type (
	// StartSyncing starts the loop.
	StartSyncing struct{}
	// SendSync has the loop run Script with Request.
	SendSync struct{ Request *Request }
	// ScheduleSync has the loop wait before the next SyncDue. SyncNow ends the wait
	// unless IsBackoff is set.
	ScheduleSync struct {
		Delay     time.Duration
		IsBackoff bool
	}
	// SyncNow ends the loop's present or next wait.
	SyncNow struct{}
	// StopSyncing ends the loop.
	StopSyncing struct{}
	// SuspendEntries fails the calls for entries in Redis, until a probe succeeds.
	SuspendEntries struct{}
)

// Actions on a write.
type (
	// Complete resumes the caller that waits for the write's last event.
	Complete struct {
		Write *Write
		// Err is ErrUnpublished, ErrRegistryFull or nil.
		Err error
		// HasChange is set if the write affects a cached table.
		HasChange bool
	}
	// SetTimer asks for TimerFired at a time, in place of the write's previous timer.
	SetTimer struct {
		Write *Write
		At    time.Duration
	}
	// CancelTimer withdraws the write's timer, if it has one.
	CancelTimer struct{ Write *Write }
)

// Actions for logs and metrics.
type (
	// CountChange reports what a write invalidated. Change is valid until the next Step.
	CountChange struct{ Change *keying.Change }
	// LogState reports a new value of Status.State.
	LogState struct {
		State State
		Cause error
	}
	// LogNewEpoch reports that every entry has become invalid.
	LogNewEpoch struct{}
	// LogPause reports that a version with an older Redis format is running.
	LogPause struct{}
)

func (StartSyncing) isAction()   {}
func (SendSync) isAction()       {}
func (ScheduleSync) isAction()   {}
func (SyncNow) isAction()        {}
func (StopSyncing) isAction()    {}
func (SuspendEntries) isAction() {}
func (Complete) isAction()       {}
func (SetTimer) isAction()       {}
func (CancelTimer) isAction()    {}
func (CountChange) isAction()    {}
func (LogState) isAction()       {}
func (LogNewEpoch) isAction()    {}
func (LogPause) isAction()       {}
