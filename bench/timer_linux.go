package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// preciseTimer sleeps for microseconds. On Linux an idle Go program rounds
// time.Sleep up to a millisecond, but wakes at once for a file that is ready.
type preciseTimer struct {
	fd   int
	file *os.File
}

func newPreciseTimer() preciseTimer {
	fd := must(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC))
	return preciseTimer{fd, os.NewFile(uintptr(fd), "timer")}
}

func (t preciseTimer) sleep(d time.Duration) {
	if d > 0 {
		check(unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil))
		var expirations [8]byte
		must(t.file.Read(expirations[:]))
	}
}

func (t preciseTimer) close() { _ = t.file.Close() }
