package mqsidecar

import (
	"errors"
	"time"
)

// Reject marks a message that can never be handled, which is poisoned at once. Like the other
// marks, it survives wrapping with %w.
func Reject(err error) error { return rejected{mark{err}} }

// Unavailable marks a failure of something that the app needs. It spends no retry, and opens the
// breaker.
func Unavailable(err error) error { return unavailable{mark{err}} }

// RetryAfter asks for this pause before the retry, instead of the subscription's retry_delay.
func RetryAfter(delay time.Duration, err error) error { return delayed{mark{err}, delay} }

// FailedAt tells, from a batch handler, that Messages[index] failed and those before it are done.
// Without it the sidecar finds the bad message by splitting the batch.
func FailedAt(index int, err error) error { return located{mark{err}, index} }

var errNotStarted = errors.New("not started")

type mark struct{ err error }

func (m mark) Unwrap() error { return m.err }

func (m mark) Error() string {
	if m.err == nil {
		return "the handler failed"
	}
	return m.err.Error()
}

type rejected struct{ mark }

type unavailable struct{ mark }

type delayed struct {
	mark
	delay time.Duration
}

type located struct {
	mark
	index int
}

// positionOf counts from 1, and is 0 if the error names no message of the batch.
func positionOf(err error, count int) int {
	if at, ok := errors.AsType[located](err); ok && at.index >= 0 && at.index < count {
		return at.index + 1
	}
	return 0
}
