//go:build !linux

package main

import "time"

// preciseTimer has the resolution of time.Sleep. The report shows the measured delay.
type fineTimer struct{}

func newFineTimer() fineTimer { return fineTimer{} }

func (fineTimer) sleep(d time.Duration) { time.Sleep(d) }
func (fineTimer) close()                {}
