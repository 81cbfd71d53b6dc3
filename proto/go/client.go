package mqsidecar

// The goroutines. Any worker reads the socket or runs a handler, whichever is needed. Ordinarily,
// one that takes a delivery first starts others to read and to take the remaining deliveries. That
// hand-off costs more than a very quick handler does, so after a streak of those the worker starts
// nobody: it runs all that it has read, and answers half of the slots at a time, so that the sidecar
// refills one half while the other runs. The supervisor then watches, and starts the others if a
// handler is not back within a watchInterval or two.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"sync"
	"time"
)

const (
	quick         = 20 * time.Microsecond
	quickStreak   = 64
	maxStreak     = 3 * quickStreak // a slow handler takes quickStreak off: it may just have been pre-empted
	leastHeld     = 16              // fewer answers are not worth a write of their own
	startedAtOnce = 2               // each starts more when it takes a delivery
	watchInterval = time.Millisecond
	lateAnswer    = 2 * time.Second // how long a stop waits for handlers that are already cancelled
	forever       = time.Hour
)

var errGoexit = errors.New("the handler ended its goroutine")

type client struct {
	mu sync.Mutex // held throughout, but for reads, handlers and sleeps
	session
	handle func(d *Delivery, position *int) error

	socket   *socket
	in       []byte // the reader's
	reading  bool
	giveUpAt time.Time
	finished bool

	coming     int // workers started, and yet to look for work
	streak     int
	starts     int
	startsSeen int
	held       int       // unwritten answers
	heldSince  time.Time // when the oldest was ready
	watched    bool
}

func newClient(ctx context.Context, options Options, handle func(*Delivery, *int) error) *client {
	return &client{handle: handle,
		options:   options,
		values:    context.WithoutCancel(ctx),
		news:      make(chan struct{}, 1),
		live:      map[uint64]*Delivery{},
		cancelled: map[*Delivery]struct{}{}}
}

func (c *client) supervise(stop <-chan struct{}) error {
	stopAsked := false
	for {
		pause, done := c.step(stopAsked)
		if done {
			return c.shutDown()
		}
		select {
		case <-stop:
			stop, stopAsked = nil, true
		case <-c.news:
		case <-time.After(pause):
		}
	}
}

// step does what is due, and returns how long the supervisor may sleep.
func (c *client) step(stopAsked bool) (pause time.Duration, done bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if (stopAsked || c.refusal != nil) && !c.draining {
		c.giveUpAt = time.Now().Add(c.options.DrainTimeout)
		c.drain()
		c.flush()
	}
	if c.draining {
		pause = c.drainTimeLeft()
		done = pause <= 0
	} else {
		pause = c.keepConnected()
	}
	if c.watched {
		c.watch()
	}
	if c.watched {
		pause = watchInterval
	}
	return pause, done
}

func (c *client) drainTimeLeft() time.Duration {
	if c.drained || !c.connected {
		if c.running == 0 {
			return 0
		}
		if time.Until(c.giveUpAt) > lateAnswer {
			c.giveUpAt = time.Now().Add(lateAnswer)
		}
	}
	return time.Until(c.giveUpAt)
}

func (c *client) keepConnected() (pause time.Duration) {
	if c.connected {
		return forever
	}
	if time.Until(c.connectAt) <= 0 {
		socket, err := dial(c.options.SocketPath)
		if err == nil {
			c.socket = socket
			c.open()
			c.rouse()
			return forever
		}
		c.complain(fmt.Sprintf("waiting for the sidecar at %s: %v", c.options.SocketPath, err))
		c.backOff()
	}
	return time.Until(c.connectAt)
}

func (c *client) shutDown() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finished = true
	c.flush()
	c.disconnect()
	if c.running > 0 {
		c.log(fmt.Sprintf("leaving %d handlers that did not stop", c.running))
	}
	return c.refusal
}

func (c *client) disconnect() {
	if c.connected {
		c.socket.shutDown()
		_ = c.socket.Close()
		c.close()
	}
}

func (c *client) watch() {
	if c.starts != c.startsSeen {
		c.startsSeen = c.starts
		return
	}
	c.watched = false
	if c.running > 0 && (len(c.waiting) > 0 || !c.reading) {
		c.streak = 0
	}
	c.flush()
	c.rouse()
}

// rouse starts workers to take the waiting deliveries, and to read.
func (c *client) rouse() {
	wanted := len(c.waiting)
	if c.connected && !c.reading {
		wanted++
	}
	for ; c.coming < min(wanted, startedAtOnce); c.coming++ {
		go c.work()
	}
}

func (c *client) work() {
	c.mu.Lock()
	c.coming--
	for !c.finished {
		if d := c.start(); d != nil {
			c.runDelivery(d)
			continue
		}
		c.flush()
		if !c.connected || c.reading {
			break
		}
		c.read()
	}
	c.mu.Unlock()
}

func (c *client) read() {
	socket := c.socket
	c.reading = true
	c.mu.Unlock()
	if cap(c.in)-len(c.in) < smallFrameBytes/2 {
		c.in = append(make([]byte, 0, 2*len(c.in)+smallFrameBytes), c.in...)
	}
	size, err := socket.Read(c.in[len(c.in):cap(c.in)])
	c.mu.Lock()
	c.reading = false
	if c.finished {
		return
	}
	var rest []byte
	if err == nil {
		c.in = c.in[:len(c.in)+size]
		rest, err = c.receive(c.in)
	}
	if len(rest) < len(c.in) {
		c.in = append(c.in[:0], rest...)
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("lost the connection")
	}
	if err != nil {
		if !c.draining && c.refusal == nil {
			c.complain(err.Error())
		}
		c.disconnect()
	}
}

func (c *client) runDelivery(d *Delivery) {
	d.client = c
	c.starts++
	if c.streak < quickStreak {
		c.flush()
		c.rouse()
	} else if !c.watched {
		c.watched = true
		c.wake()
	}
	c.mu.Unlock()

	started := time.Now()
	err, position := errGoexit, 0
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			c.log(fmt.Sprintf("%v\n%s", err, debug.Stack()))
		}
		took := time.Since(started)
		c.mu.Lock()
		c.answer(d, err, position, started.Add(took), took)
		if err == errGoexit { // as in testing's Fatal: this worker is not coming back
			c.flush()
			c.rouse()
			c.mu.Unlock()
		}
	}()
	if d.tooLate(started) {
		err = errNotStarted
	} else {
		err = c.handle(d, &position)
	}
}

func (c *client) answer(d *Delivery, err error, position int, ended time.Time, took time.Duration) {
	if took > quick {
		c.streak -= min(c.streak, quickStreak)
	} else {
		c.streak = min(c.streak+1, maxStreak)
	}
	if len(c.out) == 0 {
		c.held, c.heldSince = 0, ended
	}
	c.held++
	c.finish(d, err, position)
	half := c.held >= leastHeld && 2*c.held >= c.options.Concurrency
	if half || ended.Sub(c.heldSince) > watchInterval {
		c.flush()
	}
}

// flush writes the answers. A failure shuts the socket down, for the reader to find.
func (c *client) flush() {
	if len(c.out) == 0 {
		return
	}
	if _, err := c.socket.Write(c.out); err != nil {
		c.socket.shutDown()
	}
	c.out = c.out[:0]
}
