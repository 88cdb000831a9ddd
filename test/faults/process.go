//go:build unix

package faults

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gormcache/gormcache/test/faults/history"
)

// process is one child process. An instance gets a new one each time it is restarted.
type process struct {
	*processState
	number int32
	cmd    *exec.Cmd
	exited chan struct{}
	// suspensions lists the intervals during which it was stopped.
	suspensions []interval
}

type interval struct{ from, to time.Duration }

// spawn starts instance i, in place of any earlier process.
func (h *harness) spawn(i int) {
	path := filepath.Join(h.dir, fmt.Sprintf("life%d", len(h.allProcesses)))
	shared, err := history.Share[processState](path)
	h.must(err)
	h.owner.Cleanup(func() { _ = shared.Close() })
	p := &process{processState: shared.Value, number: int32(i + 1), cmd: exec.Command(h.Program), exited: make(chan struct{})}
	text, err := json.Marshal(instanceConfig{
		Number: p.number, Instances: int32(h.Instances), Seed: h.random.Uint64(), OwnRows: h.ownRows,
		ReadsPerSecond: max(1, h.ReadsPerSecond/h.Instances),
		Database:       *h.database, Redis: h.redis.Endpoint(), SharedStatePath: filepath.Join(h.dir, "board"), ProcessStatePath: path,
	})
	h.must(err)
	p.cmd.Env = append(os.Environ(), instanceVariable+"="+string(text), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	p.cmd.Stdout, p.cmd.Stderr = h.log, h.log
	_, err = p.cmd.StdinPipe()
	h.must(err)
	h.must(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // the status is in ProcessState
		close(p.exited)
	}()
	h.owner.Cleanup(p.kill)
	h.running[i], h.allProcesses = p, append(h.allProcesses, p)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.exited
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// killAndResolveWrites kills instance i and resolves its pending writes: one that is found in the database
// must be visible to every later read.
func (h *harness) killAndResolveWrites(i int) {
	p := h.running[i]
	p.kill()
	h.running[i] = nil
	// Wait for an in-flight COMMIT to complete, and for Δ to pass since its fence.
	time.Sleep(4 * delta)
	records := p.journal.Records()
	for j := range records {
		r := &records[j]
		if r.Outcome != history.Pending {
			continue
		}
		h.resolveGeneratedKey(r)
		uncached, err := readRegister(h.plainDB, r.Key)
		h.must(err)
		// Only existing rows are deleted.
		if uncached == r.Value() || uncached.Absent && r.Absent && r.Method == asDelete {
			r.Return, r.Outcome = history.Now(), history.Settled
		}
	}
}

// resolveGeneratedKey finds the key of a ticket whose insert did not return.
func (h *harness) resolveGeneratedKey(r *history.Record) {
	if r.Method != asGeneratedInsert || r.Key.ID != 0 {
		return
	}
	var ticket Ticket
	h.must(h.plainDB.Find(&ticket, "version = ?", r.Version).Error)
	r.Key.ID = ticket.ID // still 0, which nobody reads, if it did not commit
}

// blockAtCommit returns when a write of instance i has committed and is held in
// the driver, before the plugin can invalidate anything.
func (h *harness) blockAtCommit(i int) {
	h.running[i].blockNextCommit.Store(true)
	h.waitUntil("a COMMIT", h.running[i].isCommitBlocked.Load)
}

// suspendInstance stops instance i, at once or at its next COMMIT, while during runs.
func (h *harness) suspendInstance(i int, atCommit bool, during func()) {
	p, from := h.running[i], history.Now()
	if atCommit {
		h.blockAtCommit(i)
	}
	h.must(p.cmd.Process.Signal(syscall.SIGSTOP))
	during()
	p.isCommitBlocked.Store(false)
	h.must(p.cmd.Process.Signal(syscall.SIGCONT))
	p.suspensions = append(p.suspensions, interval{from, history.Now()})
}
