package testserver

func (p *Process) freeze(bool) { p.tb.Skip("Windows cannot pause a process") }
