//go:build !unix

package catalog

import "io/fs"

// getFileID returns "" on systems whose FileInfo has no inode number.
func fileID(fs.FileInfo) string { return "" }
