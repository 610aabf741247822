package testserver

func freezeBackends([]int, bool) {}
