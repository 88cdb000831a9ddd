// Package simulation runs several whole caches, the real Lua and a database under
// testing/synctest, where time is simulated. That reaches interleavings which real
// processes rarely do, and makes minutes cost milliseconds. It holds only tests.
//
// Goroutines are scheduled by the Go runtime, so a seed here fixes only the faults and the
// workload. The simulation in package invalidation is fully deterministic.
package simulation
