package main

import (
	"errors"
	"fmt"

	"github.com/idemkit/idemkit/idem"
)

// An exitCode is a promise to scripts, so the numbers never change.
type exitCode int

const (
	exitOK exitCode = iota
	exitStore
	exitUsage
	exitNotFound
	exitRunning
	exitChanged
	exitSettled
	exitUnconfirmed
	exitUnreadable
	exitUnhealthy
)

var exitMeanings = [...]string{
	exitOK:          "success",
	exitStore:       "the store could not be opened, or a call to it or the output failed",
	exitUsage:       "bad arguments, or a result that is refused",
	exitNotFound:    "the key has no record",
	exitRunning:     "an attempt holds a live lease",
	exitChanged:     "the record is no longer the one that was looked at",
	exitSettled:     "the outcome is not unknown, so there is nothing to resolve",
	exitUnconfirmed: "not confirmed",
	exitUnreadable:  "a record or its result cannot be read",
	exitUnhealthy:   "doctor found an error, or with --strict a warning",
}

// A failure is an error that has chosen its exit code.
type failure struct {
	error
	code exitCode
}

func fail(code exitCode, format string, args ...any) error {
	return failure{fmt.Errorf(format, args...), code}
}

func exitCodeOf(err error) exitCode {
	switch f, chosen := errors.AsType[failure](err); {
	case err == nil:
		return exitOK
	case chosen:
		return f.code
	case errors.Is(err, idem.ErrChanged):
		return exitChanged
	}
	return exitStore
}
