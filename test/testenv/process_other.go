//go:build !linux

package testenv

import (
	"os"
	"os/exec"
)

// setParentDeathSignal does nothing: only Linux can tie a child's life to its parent's.
func setParentDeathSignal(*exec.Cmd, os.Signal) {}
