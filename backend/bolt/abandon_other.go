//go:build !(linux || darwin || dragonfly || freebsd || netbsd || openbsd)

package idembolt

import "os"

// abandon releases a file that is still mapped.
func abandon(file *os.File) { _ = file.Close() }
