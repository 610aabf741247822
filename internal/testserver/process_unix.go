//go:build unix

package testserver

import "syscall"

func (p *Process) freeze(stop bool) {
	p.tb.Helper()
	signal := syscall.SIGCONT
	if stop {
		signal = syscall.SIGSTOP
	}
	proc, _ := p.current()
	if err := proc.Signal(signal); err != nil {
		p.tb.Errorf("signalling %s: %v", p.path, err)
	}
}
