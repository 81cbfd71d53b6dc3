package mqsidecar

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	smallFrameBytes = 64 * 1024
	firstRetry      = 25 * time.Millisecond
	lastRetry       = time.Second
)

// session is the protocol's state: bytes in, deliveries and bytes out. It outlives its connections,
// and does no I/O.
type session struct {
	options Options
	values  context.Context // the parent of handlers' contexts
	news    chan struct{}   // wakes the supervisor
	out     []byte
	names   names

	connected    bool
	subscribed   bool
	limits       limits
	toldCapacity int
	retry        time.Duration
	connectAt    time.Time
	complaint    string
	draining     bool
	drained      bool
	refusal      error

	waiting         []*Delivery
	live            map[uint64]*Delivery   // running, and not cancelled
	cancelled       map[*Delivery]struct{} // still running, from any connection
	running         int                    // handlers, cancelled or not
	unreportedCount int                    // 0 once subscribed, unless the sidecar is of revision 1
}

func (d *Delivery) tooLate(now time.Time) bool {
	return now.UnixMilli() > d.deadlineMs.Load() || d.ctx.isCancelled()
}

func (s *session) wake() {
	select {
	case s.news <- struct{}{}:
	default:
	}
}

func (s *session) log(text string) {
	s.options.Logf("mq-sidecar: %s: %s", s.options.Subscription, text)
}

func (s *session) complain(text string) {
	if text != s.complaint {
		s.complaint = text
		s.log(text)
	}
}

func (s *session) backOff() {
	s.retry = min(max(2*s.retry, firstRetry), lastRetry)
	s.connectAt = time.Now().Add(s.retry)
}

func (s *session) maxRunning() int { return s.options.Concurrency + s.options.SpareWorkers }

// computeCapacity adds a slot for each cancelled handler that has a spare worker, since such a handler
// occupies one. The sidecar does not count unreported handlers, so their slots are withheld here.
func (s *session) computeCapacity() int {
	spares := min(len(s.cancelled), s.options.SpareWorkers)
	return min(s.options.Concurrency+spares-s.unreportedCount, MaxConcurrency)
}

// updateCapacity sends nothing before Subscribed: the first Capacity ends the list of Running frames.
func (s *session) updateCapacity() {
	if capacity := s.computeCapacity(); s.subscribed && capacity != s.toldCapacity {
		s.toldCapacity = capacity
		s.out = appendNumberFrame(s.out, frameCapacity, uint64(capacity))
	}
}

func (s *session) open() {
	s.connected = true
	s.limits = limits{maxFrameBytes: smallFrameBytes}
	s.toldCapacity = -1
	s.out = appendSubscribe(s.out, &s.options, s.computeCapacity())
}

func (s *session) close() {
	s.connected, s.subscribed = false, false
	s.out, s.waiting = nil, nil
	for token := range s.live {
		s.onCancel(token)
	}
	for d := range s.cancelled {
		d.unreported = true
	}
	s.unreportedCount = len(s.cancelled)
	s.backOff()
	s.wake()
}

func (s *session) drain() {
	s.draining = true
	if s.connected {
		s.out = appendFrame(s.out, frameDrain, nil)
		for _, d := range s.waiting {
			s.handBack(d)
		}
		s.waiting = nil
	}
}

func (s *session) handBack(d *Delivery) { s.out = appendAnswer(s.out, d.token, errNotStarted, 0) }

// receive acts on every whole frame and returns the remaining bytes. An error ends the connection.
func (s *session) receive(in []byte) (rest []byte, err error) {
	malformed := false
	for len(in) >= prefixBytes {
		size := int64(binary.BigEndian.Uint32(in))
		if size > s.limits.maxFrameBytes {
			return nil, fmt.Errorf("the sidecar sent an oversized frame (%d bytes)", size)
		}
		if int64(len(in)) < prefixBytes+size {
			break
		}
		frame := scanner{data: in[prefixBytes : prefixBytes+size], malformed: &malformed}
		for err == nil && frame.next() {
			err = s.onFrame(int(frame.field), frame.inner())
		}
		if malformed {
			return nil, errors.New("the sidecar sent a malformed frame")
		}
		if err != nil {
			return nil, err
		}
		in = in[prefixBytes+size:]
	}
	return in, nil
}

func (s *session) onFrame(kind int, body scanner) error {
	switch kind {
	case frameDelivery:
		body.data = append([]byte(nil), body.data...) // the read buffer is reused
		if d := decodeDelivery(body, &s.names); s.draining {
			s.handBack(d)
		} else {
			s.waiting = append(s.waiting, d)
		}
	case frameCancel:
		s.onCancel(decodeCancel(body))
	case frameSubscribed:
		s.onSubscribed(decodeSubscribed(body))
	case frameDrained:
		s.drained = true
		s.wake()
	case frameError:
		message, retryable := decodeError(body)
		if !retryable && !*body.malformed {
			s.refusal = &RefusedError{message}
		}
		return errors.New("the sidecar says: " + message)
	}
	return nil
}

func (s *session) onSubscribed(l limits) {
	s.subscribed, s.limits, s.retry, s.complaint = true, l, 0, ""
	if l.revision >= runningRevision {
		for d := range s.cancelled {
			s.out = appendRunning(s.out, d, &s.names)
			d.unreported = false
		}
		s.unreportedCount = 0
	}
	s.updateCapacity()
	s.log("subscribed")
}

func (s *session) onCancel(token uint64) {
	if d := s.live[token]; d != nil {
		delete(s.live, token)
		s.cancelled[d] = struct{}{}
		d.ctx.cancel()
		s.updateCapacity()
		return
	}
	for i, d := range s.waiting {
		if d.token == token {
			s.waiting = slices.Delete(s.waiting, i, i+1)
			s.handBack(d)
			return
		}
	}
}

// start returns the next delivery to run, or nil. It must come back through finish.
func (s *session) start() *Delivery {
	if len(s.waiting) == 0 || s.running >= s.maxRunning() {
		return nil
	}
	d := s.waiting[0]
	s.waiting[0], s.waiting = nil, s.waiting[1:]
	d.ctx.context = s.values
	s.live[d.token] = d
	s.running++
	return d
}

func (s *session) finish(d *Delivery, err error, position int) {
	d.ctx.cancel()
	s.running--
	if s.live[d.token] == d {
		delete(s.live, d.token)
	} else {
		delete(s.cancelled, d)
		if d.unreported {
			s.unreportedCount--
		}
		// Before the answer, or the sidecar would fill the slot that is about to go.
		s.updateCapacity()
	}
	if !d.unreported {
		s.out = appendAnswer(s.out, d.token, err, position)
	}
	if s.draining || !s.connected {
		s.wake()
	}
}

func (s *session) extend(d *Delivery) {
	if s.live[d.token] != d {
		return
	}
	deadlineMs := time.Now().UnixMilli() + s.limits.ackDeadlineMs
	d.deadlineMs.Store(min(deadlineMs, d.firstDeadlineMs+s.limits.maxExtensionMs))
	s.out = appendNumberFrame(s.out, frameExtend, d.token)
}
