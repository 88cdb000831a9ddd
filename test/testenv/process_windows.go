package testenv

import (
	"os"
	"os/exec"
	"syscall"
)

const terminal = "CONOUT$"

// Windows cannot freeze a process: sending these reports that.
var freezeSignal, thawSignal os.Signal = syscall.Signal(-1), syscall.Signal(-1)

func unprivileged(*exec.Cmd, string) error { return nil }
