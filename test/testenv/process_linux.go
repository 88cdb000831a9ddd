package testenv

import (
	"os"
	"os/exec"
	"syscall"
)

// setParentDeathSignal has the kernel end the server even if this process is killed.
func setParentDeathSignal(cmd *exec.Cmd, killSignal os.Signal) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = killSignal.(syscall.Signal)
}
