//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package idembolt

import (
	"os"
	"syscall"
)

// abandon releases a file that is still mapped. The mapping would keep the lock alive after
// Close, and the file would pass for locked when it is damaged.
func abandon(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	_ = file.Close()
}
