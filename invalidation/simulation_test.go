package invalidation

// The simulation runs several state machines, their tokens and the real sync script on one
// goroutine, with simulated time, network and database. A seed determines every event:
//
//	go test ./invalidation -run Simulation -seeds 1000
//	go test ./invalidation -run SimulationFindsNoStaleRead -seed 17 -seeds 1 -trace-events -v

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/invalidation/internal/protocol"
)

var (
	firstSeed   = flag.Uint64("seed", 1, "the first seed to simulate")
	seedCount   = flag.Uint64("seeds", 100, "how many seeds to simulate")
	printsTrace = flag.Bool("trace-events", false, "print every simulated event")
)

const (
	rowCount        = 4
	faultsPerSeed   = 3
	simulatedDelta  = 40 * time.Millisecond
	recoveryTimeout = 5 * time.Second
)

type simulation struct {
	t      *testing.T
	random *rand.Rand
	now    time.Duration
	// events is sorted by time, and then by order of scheduling.
	events []event
	trace  strings.Builder

	redis     *simulatedRedis
	network   networkFaults
	instances []*instance
	// committed has each row's version in the database, and returned the greatest whose write has returned.
	committed, returned [rowCount]int
	hitCount            int
}

type event struct {
	at  time.Duration
	run func()
}

// networkFaults affect all instances alike. The zero value is a healthy network.
type networkFaults struct {
	isRefusing   bool
	stalledUntil time.Duration
	latency      time.Duration
	// dropsReplies makes one call in five fail after it has run.
	dropsReplies bool
}

func (s *simulation) schedule(delay time.Duration, run func()) {
	at := s.now + delay
	index, _ := slices.BinarySearchFunc(s.events, at+1, func(e event, at time.Duration) int { return cmp.Compare(e.at, at) })
	s.events = slices.Insert(s.events, index, event{at, run})
}

func (s *simulation) runFor(duration time.Duration) {
	end := s.now + duration
	for len(s.events) > 0 && s.events[0].at <= end {
		next := s.events[0]
		s.now, s.events = next.at, s.events[1:]
		next.run()
	}
	s.now = end
}

func (s *simulation) logf(format string, args ...any) {
	fmt.Fprintf(&s.trace, "%v %s\n", s.now, fmt.Sprintf(format, args...))
}

func (s *simulation) drawDuration(limit time.Duration) time.Duration {
	return time.Duration(1+s.random.Int64N(int64(limit/time.Microsecond))) * time.Microsecond
}

// drawDelay is mostly short, and sometimes long enough to reorder messages.
func (s *simulation) drawDelay(usual, rare time.Duration) time.Duration {
	if s.random.IntN(10) == 0 {
		return s.drawDuration(rare)
	}
	return s.drawDuration(usual)
}

// transmit runs deliver after one trip over the network.
func (s *simulation) transmit(deliver func()) {
	s.schedule(s.drawDelay(500*time.Microsecond, 10*time.Millisecond)+s.network.latency, func() {
		s.schedule(max(0, s.network.stalledUntil-s.now), deliver)
	})
}

func (s *simulation) pickInstance() *instance { return s.instances[s.random.IntN(len(s.instances))] }

func (s *simulation) applyNetworkFaults(faults networkFaults, duration time.Duration) {
	s.network = faults
	s.runFor(duration)
	s.network = networkFaults{}
}

// replaceInstance removes in, which has been killed or closed.
func (s *simulation) replaceInstance(in *instance) {
	s.instances = slices.DeleteFunc(s.instances, func(other *instance) bool { return other == in })
	s.startInstance()
}

var simulatedFaults = []struct {
	name   string
	inject func(*simulation)
}{
	{"stall", func(s *simulation) {
		duration := s.drawDuration(1200 * time.Millisecond)
		s.applyNetworkFaults(networkFaults{stalledUntil: s.now + duration}, duration)
	}},
	{"refused connections", func(s *simulation) {
		s.applyNetworkFaults(networkFaults{isRefusing: true}, s.drawDuration(time.Second))
	}},
	{"latency", func(s *simulation) {
		s.applyNetworkFaults(networkFaults{latency: s.drawDuration(200 * time.Millisecond)}, time.Second)
	}},
	{"dropped replies", func(s *simulation) { s.applyNetworkFaults(networkFaults{dropsReplies: true}, 300*time.Millisecond) }},
	{"flushes", func(s *simulation) {
		for range 3 {
			s.redis.flush()
			s.runFor(s.drawDuration(100 * time.Millisecond))
		}
	}},
	{"restart from a snapshot", func(s *simulation) {
		snapshot := s.redis.takeSnapshot()
		s.runFor(s.drawDuration(300 * time.Millisecond))
		s.applyNetworkFaults(networkFaults{isRefusing: true}, s.drawDuration(100*time.Millisecond))
		s.redis.restart(snapshot)
	}},
	{"frozen instance", func(s *simulation) {
		duration := s.drawDelay(time.Second, 7*time.Second)
		s.pickInstance().frozenUntil = s.now + duration
		s.runFor(duration)
	}},
	{"kill after COMMIT", func(s *simulation) {
		in := s.pickInstance()
		for in.diesAfterCommit = true; !in.isDead; {
			s.runFor(10 * time.Millisecond)
		}
		s.replaceInstance(in)
	}},
	{"kill during an outage", func(s *simulation) {
		in := s.pickInstance()
		s.applyNetworkFaults(networkFaults{isRefusing: true}, 700*time.Millisecond+s.drawDuration(500*time.Millisecond))
		in.isDead = true
		s.replaceInstance(in)
	}},
	{"rolling restart", func(s *simulation) {
		in := s.pickInstance()
		in.isClosing = true
		in.step(protocol.Close{})
		s.replaceInstance(in)
	}},
}

func runSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Second}
	s.redis = newSimulatedRedis(s)
	defer func() {
		if *printsTrace {
			t.Log(s.trace.String())
		}
	}()
	for range 1 + s.random.IntN(3) {
		s.startInstance()
	}
	for range faultsPerSeed {
		s.runFor(300 * time.Millisecond)
		fault := simulatedFaults[s.random.IntN(len(simulatedFaults))]
		s.logf("fault: %s", fault.name)
		fault.inject(s)
		s.runFor(100 * time.Millisecond)
		isRecovering := func(in *instance) bool { return !in.client.machine.CanPoll() }
		for deadline := s.now + recoveryTimeout; slices.ContainsFunc(s.instances, isRecovering); s.runFor(10 * time.Millisecond) {
			require.Less(t, s.now, deadline, "no recovery after %s", fault.name)
		}
	}
	s.runFor(300 * time.Millisecond)
	return s
}

func TestSimulationFindsNoStaleRead(t *testing.T) {
	hitCount := 0
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { hitCount += runSimulation(t, seed).hitCount })
	}
	t.Logf("%d hits were checked", hitCount)
	require.Greater(t, hitCount, 10*int(*seedCount), "too few hits to prove anything")
}

func TestSimulationSeedGivesTheSameTrace(t *testing.T) {
	previous := ""
	for seed := *firstSeed; seed < *firstSeed+max(*seedCount/20, 1); seed++ {
		trace := runSimulation(t, seed).trace.String()
		require.Equal(t, trace, runSimulation(t, seed).trace.String(), "seed %d", seed)
		require.NotEqual(t, previous, trace)
		previous = trace
	}
}
