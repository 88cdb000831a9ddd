//go:build unix

package catalog

import (
	"fmt"
	"io/fs"
	"syscall"
)

// getFileID returns the inode number, which distinguishes a file from its replacement.
func getFileID(info fs.FileInfo) string {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return fmt.Sprint(stat.Ino)
	}
	return ""
}
