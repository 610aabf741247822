//go:build unix

package testserver

import "syscall"

// freezeBackends signals each process, since every backend leads a process group of its own.
func freezeBackends(pids []int, stop bool) {
	signal := syscall.SIGCONT
	if stop {
		signal = syscall.SIGSTOP
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // it may have just ended
	}
}
