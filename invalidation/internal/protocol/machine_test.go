package protocol

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/keying"
)

func TestWriteReturnsOnceAcknowledged(t *testing.T) {
	s := newScript(t, itemsTable)
	s.template.AckWait = testDelta
	w := s.prepare(1)
	require.True(t, s.isFenced(1))
	require.Empty(t, s.evicted, "memory stays in use until the commit returns")

	s.expect("SyncNow", s.step(Finish{w}))
	require.Equal(t, []string{"s.items:1"}, s.evicted)
	s.expect("beat L delete[s.items:1] -> SyncNow, SetTimer(5ms), ScheduleSync(0s)", s.sync())
	s.expect("beat report=waiting -> ScheduleSync(0s)", s.sync())
	s.template.AppliedByAll = 2
	s.expect("beat report=waiting -> CancelTimer, CountChange, Complete, ScheduleSync(200ms)", s.sync())
	require.False(t, s.isFenced(1))
	require.True(t, s.machine.IsIdle())
}

func TestUnacknowledgedWriteReturnsWhenThePollsExpire(t *testing.T) {
	s := newScript(t, itemsTable)
	s.template.AckWait = testDelta
	w := s.prepare(1)
	s.step(Finish{w})
	s.sync()
	s.expect("SetTimer(1ms)", s.fireTimer(w, 4*time.Millisecond))
	s.expect("CountChange, Complete", s.fireTimer(w, time.Millisecond))
	s.expect("beat -> ScheduleSync(200ms)", s.sync())
}

func TestWriteToAnUncachedTableNeedsOnlyAValidPoll(t *testing.T) {
	s, first, second := newScript(t), new(Write), new(Write)
	s.expect("Complete", s.step(Prepare{first, s.buildChange(1)}))
	s.expect("SyncNow", s.step(Finish{first}))
	s.expect("poll -> Complete, ScheduleSync(200ms)", s.sync())

	s.expect("Complete", s.step(Prepare{second, s.buildChange(1)}))
	s.expect("Complete", s.step(Finish{second}))
}

func TestTableRegisteredDuringTheCommitIsInvalidated(t *testing.T) {
	s, w := newScript(t), new(Write)
	s.step(Prepare{w, s.buildChange(1)})
	s.log = append(s.log, NewRegistration(itemsTable))
	s.step(Finish{w})
	s.expect("poll -> ScheduleSync(0s)", s.sync())
	s.expect("beat F L -> CountChange, Complete, ScheduleSync(200ms)", s.sync())
	require.Zero(t, s.request.OldestWriteCursor, "the write began before the registration")
}

func TestWriteAfterASchemaFenceWaitsForEarlierPolls(t *testing.T) {
	s, w := newScript(t, itemsTable), new(Write)
	s.log = append(s.log, newFence("bbbbbbbb00000001", []string{schemaScope}, func(func(string, bool) bool) {}))
	s.machine.view.poll.Request()
	s.sync()
	s.expect("Complete", s.step(Prepare{w, s.buildChange(1)}))
	s.expect("SetTimer(5ms)", s.step(Finish{w}))
	s.expect("Complete", s.fireTimer(w, testDelta))
}

func TestPrepareWaitsForTheFirstReply(t *testing.T) {
	s, w := newUnsyncedScript(t), new(Write)
	s.log = append(s.log, NewRegistration(itemsTable))
	s.expect("SyncNow", s.step(Prepare{w, s.buildChange(1)}))
	s.expect("poll -> ScheduleSync(0s)", s.sync())
	s.expect("beat F -> Complete, ScheduleSync(200ms)", s.sync())
}

func TestOnlyMemberDefersItsRelease(t *testing.T) {
	s := newScript(t, itemsTable)
	s.template.Members = s.machine.id + ":5000 "
	s.sync()
	s.expect("CountChange, Complete", s.step(Finish{s.prepare(1)}))
	s.expect("poll L delete[s.items:1] -> ScheduleSync(200ms)", s.sync())

	w := s.prepare(2)
	s.now += testDelta
	s.expect("SyncNow", s.step(Finish{w}))
}

func TestOutageIsReplayedWithTheBarrierReport(t *testing.T) {
	s, w := newScript(t, itemsTable), new(Write)
	s.step(Prepare{w, s.buildChange(1)})
	s.expect("beat F -> SuspendEntries, Complete(unpublished), LogState(down), ScheduleSync(25ms)", s.failSync())
	s.expect("SetTimer(220ms)", s.step(Finish{w}))
	s.expect("CountChange, Complete(unpublished)", s.fireTimer(w, unpublishedWriteDelay))

	s.template.Barrier = "b1"
	s.expect("down -> LogState(recovering), ScheduleSync(0s)", s.sync())
	require.False(t, s.machine.CanPoll())
	s.expect("beat F L delete[s.items:1] report=b1 -> ScheduleSync(25ms)", s.sync())
	s.template.Barrier = ""
	s.expect("beat report=b1 -> LogState(up), ScheduleSync(0s)", s.sync())
}

func TestFrozenProcessWaitsAgainBeforeReturningUnpublished(t *testing.T) {
	s, w := newScript(t, itemsTable), new(Write)
	s.failSync()
	s.now += time.Minute
	s.expect("SyncNow, SetTimer(220ms)", s.step(Publish{Write: w, Change: s.buildChange(1)}))
}

func TestLostFenceIsRestored(t *testing.T) {
	s := newScript(t, itemsTable)
	s.prepare(1)
	s.epoch, s.log = "second", nil
	s.expect("beat -> LogNewEpoch, ScheduleSync(0s)", s.sync())
	require.False(t, s.isFenced(1))
	s.expect("beat F -> ScheduleSync(200ms)", s.sync())
	require.True(t, s.isFenced(1))
}

func TestWritesWaitForThePollsOfALostControlState(t *testing.T) {
	for name, buildEvent := range map[string]func(*Write) Event{
		"finish":   func(w *Write) Event { return Finish{w} },
		"in doubt": func(w *Write) Event { return MarkInDoubt{w} },
	} {
		t.Run(name, func(t *testing.T) {
			s, w := newScript(t), new(Write)
			s.epoch, s.template.PreviousEpochPollWait = "second", 50*time.Millisecond
			s.sync()
			s.step(Prepare{w, s.buildChange(1)})
			s.step(buildEvent(w))
			s.expect("poll -> SetTimer(50ms), ScheduleSync(200ms)", s.sync())
			s.expect("Complete", s.fireTimer(w, 50*time.Millisecond))
		})
	}
}

func TestInDoubtWriteKeepsItsFenceUntilItsReleaseTime(t *testing.T) {
	s := newScript(t, itemsTable)
	w := s.prepare(1)
	s.expect("Complete", s.step(MarkInDoubt{w}))
	require.True(t, s.machine.view.IsFencedInMemory("s.items:1"))
	s.expect("SetTimer(1s)", s.step(ScheduleRelease{w, time.Second}))
	s.expect("CancelTimer, SyncNow", s.fireTimer(w, time.Second))
	s.expect("beat L delete[s.items:1] -> CountChange, ScheduleSync(200ms)", s.sync())
}

func TestEachEventOfAnInDoubtWriteCompletes(t *testing.T) {
	s := newScript(t, itemsTable)
	w := s.prepare(1)
	s.expect("Complete", s.step(MarkInDoubt{w}))
	s.expect("Complete", s.step(MarkInDoubt{w}))
	s.expect("SyncNow", s.step(Finish{w}))
	s.expect("beat L delete[s.items:1] -> CountChange, Complete, ScheduleSync(200ms)", s.sync())
}

func TestOverflowFencePrecedesTheReleaseThatItReplaces(t *testing.T) {
	for _, isClosed := range []bool{false, true} {
		s := newScript(t, itemsTable)
		for id := range maxScheduledReleases + 1 {
			w := s.prepare(id)
			s.step(MarkInDoubt{w})
			s.step(ScheduleRelease{w, time.Second})
		}
		if isClosed {
			s.step(Close{})
		}
		require.Contains(t, s.sync(), "beat F L delete[s.items:1024] ->")
		require.Zero(t, s.machine.view.GetTable("s.items").GetStamps().Rows)
	}
}

func TestOrphanedFenceIsReleasedAfterItsTimeout(t *testing.T) {
	s := newScript(t, itemsTable)
	s.log = append(s.log, newFence("cccccccc00000001", nil, func(yield func(string, bool) bool) { yield("s.items:1", false) }))
	s.sync()
	for _, delay := range []time.Duration{repairInterval, orphanTimeout} {
		s.now += delay
		s.expect("beat -> ScheduleSync(200ms)", s.sync())
	}
	s.now += repairInterval
	s.expect("beat L delete[s.items:1] -> ScheduleSync(200ms)", s.sync())
}

func TestClosedMachineRejoinsForEachWrite(t *testing.T) {
	s, w := newScript(t, itemsTable), new(Write)
	s.expect("SyncNow", s.step(Close{}))
	s.expect("leave -> StopSyncing", s.sync())
	s.expect("StartSyncing, SyncNow", s.step(Publish{Write: w, Change: s.buildChange(1)}))
	s.expect("beat F L delete[s.items:1] -> CountChange, Complete, SyncNow, ScheduleSync(0s)", s.sync())
	s.expect("leave -> StopSyncing", s.sync())
}

// After Redis has lost the fences of the writes in progress, they may not fit in one request.
func TestTruncatedRequestNeitherReportsNorPolls(t *testing.T) {
	s := newScript(t)
	for table := range 2 {
		keys := map[string]bool{}
		for key := range maxRequestBytes / 8 {
			keys[fmt.Sprintf("items%d:%d", table, key)] = false
		}
		s.step(Prepare{new(Write), &keying.Change{Tables: map[string]*keying.TableChange{fmt.Sprint("items", table): {Keys: keys}}}})
		s.sync()
	}
	s.epoch, s.log, s.template.Barrier = "second", nil, "b1"
	s.sync()
	s.machine.view.poll.Request()
	s.expect("beat F -> ScheduleSync(0s)", s.sync())
	s.expect("poll F report=b1 -> ScheduleSync(25ms)", s.sync())
}

func TestFenceOnManyTablesNamesOneScope(t *testing.T) {
	s, w := newScript(t), new(Write)
	change := &keying.Change{Tables: map[string]*keying.TableChange{}}
	for i := range 5_000 {
		change.Tables[fmt.Sprint("s.items", i)] = &keying.TableChange{Scopes: allScopes}
	}
	table, schemaStamp := s.machine.view.GetTable("s.items7"), s.machine.view.GetSchemaStamp()
	before := *table.GetStamps()

	s.step(Prepare{w, change})
	s.sync()
	require.Equal(t, []string{allEntriesScope}, slices.Collect(s.request.Records[0].listScopes()))
	require.Equal(t, Stamps{Salt: before.Salt}, *table.GetStamps())
	s.step(Finish{w})
	s.sync()
	require.NotContains(t, []uint64{0, before.Rows}, table.GetStamps().Rows)
	require.NotContains(t, []uint64{0, before.Queries}, table.GetStamps().Queries)
	require.Equal(t, schemaStamp, s.machine.view.GetSchemaStamp(), "tables need not be described again")
}
