package invalidation

import (
	"errors"
	"time"

	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation/internal/protocol"
)

// An instance is one process. It drives its Client's machine with simulated events, in place of driver.go.
type instance struct {
	*simulation
	id     string
	client *Client
	table  *Table

	isDead, diesAfterCommit, isClosing bool
	frozenUntil                        time.Duration
	// registeredStamp is the schema stamp under which table was registered.
	registeredStamp uint64
	isRegistering   bool

	completions map[*protocol.Write]func(protocol.Complete)
	syncWaiters []func()
	// endSleep is set while the sync loop is in a wait that SyncNow ends.
	endSleep func()
	isWoken  bool
}

// standaloneRedis makes a Client behave as with Redis. No other method is called.
type standaloneRedis struct{ store.Redis }

func (standaloneRedis) IsCluster() bool { return false }

func (s *simulation) startInstance() {
	memory := store.NewMemory(1 << 20)
	s.t.Cleanup(memory.Close)
	in := &instance{simulation: s, completions: map[*protocol.Write]func(protocol.Complete){}}
	in.client = newClient(Options{Redis: standaloneRedis{}, Memory: memory, Delta: simulatedDelta}, s.random.Uint64())
	in.id, in.table = in.client.machine.GetInstanceID(), in.client.OpenTable(simulatedTable.ID(), 1)
	s.instances = append(s.instances, in)
	in.step(protocol.Open{})
	in.repeat(30*time.Millisecond, in.read)
	in.repeat(250*time.Millisecond, in.write)
}

// runAfter runs code of the instance, which a freeze delays and a kill prevents.
func (in *instance) runAfter(delay time.Duration, run func()) {
	in.schedule(delay, func() {
		if in.now < in.frozenUntil {
			in.runAfter(in.frozenUntil-in.now+in.drawDuration(time.Millisecond), run)
		} else if !in.isDead {
			run()
		}
	})
}

func (in *instance) repeat(maxInterval time.Duration, run func()) {
	in.runAfter(in.drawDuration(maxInterval), func() {
		if !in.isClosing {
			run()
			in.repeat(maxInterval, run)
		}
	})
}

var errNetwork = errors.New("simulated network error")

// callRedis runs command on the server, and then onReply once, with an error if the call
// failed or timed out. A call that timed out may still run.
func (in *instance) callRedis(timeout time.Duration, command func(), onReply func(error)) {
	hasReturned := false
	finish := func(err error) {
		if !hasReturned {
			hasReturned = true
			onReply(err)
		}
	}
	in.runAfter(timeout, func() { finish(errNetwork) })
	in.transmit(func() {
		var err error
		if !in.network.isRefusing {
			command()
		}
		if in.network.isRefusing || in.network.dropsReplies && in.random.IntN(5) == 0 {
			err = errNetwork
		}
		in.transmit(func() { in.runAfter(0, func() { finish(err) }) })
	})
}

func (in *instance) step(event protocol.Event) {
	for _, action := range in.client.machine.Step(event, in.now) {
		switch a := action.(type) {
		case protocol.Complete:
			onComplete := in.completions[a.Write]
			delete(in.completions, a.Write)
			in.runAfter(0, func() { onComplete(a) })
		case protocol.SetTimer: // CancelTimer is ignored, since a surplus TimerFired must be harmless
			in.runAfter(a.At-in.now, func() { in.step(protocol.TimerFired{Write: a.Write}) })
		case protocol.SyncNow:
			in.wakeSyncLoop()
		case protocol.StartSyncing:
			in.sleep(protocol.ScheduleSync{})
		case protocol.ScheduleSync:
			in.sleep(a)
		case protocol.SendSync:
			in.sendSync(a.Request)
		case protocol.LogState:
			in.logf("%s is %s", in.id, a.State)
		}
	}
}

func (in *instance) wakeSyncLoop() {
	if in.isWoken = true; in.endSleep != nil {
		in.runAfter(0, in.endSleep)
	}
}

func (in *instance) sleep(next protocol.ScheduleSync) {
	hasEnded := false
	end := func() {
		if !hasEnded {
			hasEnded, in.isWoken, in.endSleep = true, false, nil
			in.step(protocol.SyncDue{AreEntriesReachable: true})
		}
	}
	if in.runAfter(next.Delay, end); !next.IsBackoff {
		if in.endSleep = end; in.isWoken {
			in.wakeSyncLoop()
		}
	}
}

func (in *instance) sendSync(request *protocol.Request) {
	outcome := protocol.SyncFinished{StartedAt: in.now, SentAt: in.now, AreEntriesReachable: true}
	in.callRedis(request.Timeout, func() {
		outcome.Reply, outcome.Err = in.redis.runSync(request)
		in.logf("%s %s report=%q %.17q -> %.17q", in.id, request.Mode, request.Report, request.Records, []string{in.redis.control["epoch"], in.redis.control["last"], in.redis.control["barrier"]})
	}, func(err error) {
		if err != nil {
			outcome.Reply, outcome.Err = nil, err
		}
		in.step(outcome)
		for _, waiter := range in.syncWaiters {
			in.runAfter(0, waiter)
		}
		in.syncWaiters = nil
	})
}

func (in *instance) receiveMessage(message string) {
	in.transmit(func() {
		if protocol.ShouldWake(message, in.id, in.client.view.GetPoll().Covers(in.now)) {
			in.wakeSyncLoop()
		}
	})
}

// stepWrite calls onComplete when the machine completes the event.
func (in *instance) stepWrite(w *protocol.Write, event protocol.Event, onComplete func(protocol.Complete)) {
	in.completions[w] = onComplete
	in.step(event)
}

// waitForPoll is Client.waitForWritesBefore.
func (in *instance) waitForPoll(began time.Duration, onPoll func(isCovered bool)) {
	machine, poll := in.client.machine, in.client.view.GetPoll()
	isCovered, needsSync := poll.Check(began, simulatedDelta)
	if needsSync || !isCovered && machine.CanPoll() && poll.Request() {
		in.wakeSyncLoop()
	}
	if isCovered || in.now > began+MaxReadWait || !machine.CanPoll() && !machine.IsInShortBarrier(in.now) {
		onPoll(isCovered)
	} else {
		in.syncWaiters = append(in.syncWaiters, func() { in.waitForPoll(began, onPoll) })
	}
}
