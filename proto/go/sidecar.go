// Package mqsidecar is the Go client of mq-sidecar.
//
//	options := mqsidecar.Options{Subscription: "orders", Concurrency: 8}
//	err := mqsidecar.Run(ctx, options, func(ctx context.Context, m *mqsidecar.Message) error {
//		return store(ctx, m.Key, m.Body)
//	})
//
// Returning nil acks the message. An error or a panic retries it, unless the error comes from
// Reject or Unavailable.
//
// A handler's context is cancelled when the deadline passes, or the queue or the connection is
// lost, but not by a drain. Stop if you can, and return an error. If the work got done anyway,
// return nil, which spares it a second run.
package mqsidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// DefaultSocket is used when neither Options nor $MQ_SIDECAR_SOCKET names one.
	DefaultSocket = "/run/mq-sidecar/sidecar.sock"
	// MaxConcurrency is the sidecar's limit for one connection.
	MaxConcurrency = 4096
	// NoSpares, as Options.SpareWorkers, means that never more than Concurrency handlers run at once.
	NoSpares = -1

	leastSpares        = 16 // by default
	maxSocketPathBytes = 107
)

// Options needs only Subscription.
type Options struct {
	// Subscription is the NAME of a [subscription NAME] section.
	Subscription string
	// Concurrency is how many deliveries are worked on at once; 0 means one.
	Concurrency int
	// SpareWorkers is how many cancelled handlers that have not returned get a stand-in; 0 means
	// as many as Concurrency, and at least 16.
	SpareWorkers int
	// SocketPath defaults to $MQ_SIDECAR_SOCKET, else DefaultSocket.
	SocketPath string
	// AppName is shown by `status`, and defaults to the program's name.
	AppName string
	// DrainTimeout is the longest that a stop waits for handlers; 0 means 25 s.
	DrainTimeout time.Duration
	// NoSignals leaves SIGTERM and SIGINT alone, so that only the context stops Run.
	NoSignals bool
	// Logf is told when the connection changes or a handler panics, and defaults to log.Printf.
	Logf func(format string, args ...any)
}

// Message is one message. It may be kept after the handler returns.
type Message struct {
	ID         string // the same on every attempt, replay and sidecar
	Topic      string
	Queue      string
	Offset     int64
	Key        []byte // the whole order key; empty if there is none. Do not modify its bytes
	Tag        string
	Properties []Property // in the producer's order; a name can repeat
	Body       []byte
	Tombstone  bool // a Kafka record with a null value
	Born       time.Time
	Stored     time.Time
	Delivery   *Delivery
	// RecordKey is Kafka's record key; on RocketMQ __SHARDINGKEY, else the first of KEYS. It is
	// independent of the `key` setting, and shares its bytes with Key if the two are equal.
	RecordKey []byte
}

// Property is a user property, or a Kafka header.
type Property struct {
	Name  string
	Value []byte
}

// Property returns the value of the last property with this name. Properties has every value.
func (m *Message) Property(name string) (value []byte, found bool) {
	for _, p := range slices.Backward(m.Properties) {
		if p.Name == name {
			return p.Value, true
		}
	}
	return nil, false
}

// Delivery is one attempt at one message, or at several if the subscription sets `batch`.
type Delivery struct {
	Messages   []*Message
	Attempt    int   // 1 the first time
	Replay     bool  // comes back from the poison topic
	LeaseEpoch int64 // rises with each new owner of the queue, so a store can refuse a stale one

	deadlineMs      atomic.Int64
	firstDeadlineMs int64
	token           uint64
	encoded         []byte // the Delivery frame, since a handler can modify Messages
	unreported      bool   // from an earlier connection, and not named in a Running on this one
	client          *client
	ctx             handlerContext
}

// Extend says that the handler is still working: it restarts the deadline, up to the
// subscription's limit.
func (d *Delivery) Extend() {
	c := d.client
	c.mu.Lock()
	defer c.mu.Unlock()
	c.extend(d)
	c.flush()
}

// RefusedError means that the sidecar will not serve this app, as when the subscription's name is
// mistyped.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return "mq-sidecar refused the app: " + e.Reason }

// Run serves a subscription until ctx ends or SIGTERM or SIGINT arrives, then drains and returns
// nil. It waits for a sidecar that is not there yet, and reconnects, unless it gets a RefusedError.
// A cancelled handler that will not stop may still be running on return.
//
// Under `batch` the handler gets the messages one by one, and those before the first failure are
// acked.
func Run(ctx context.Context, options Options, handler func(context.Context, *Message) error) error {
	return run(ctx, options, func(d *Delivery, position *int) error {
		for i, m := range d.Messages {
			*position = i + 1
			if i > 0 && d.tooLate(time.Now()) {
				return errNotStarted
			}
			if err := handler(&d.ctx, m); err != nil {
				return err
			}
		}
		return nil
	})
}

// RunBatch is Run for a handler that takes a whole delivery. See FailedAt.
func RunBatch(ctx context.Context, options Options, handler func(context.Context, *Delivery) error) error {
	return run(ctx, options, func(d *Delivery, position *int) error {
		err := handler(&d.ctx, d)
		if err != nil {
			*position = positionOf(err, len(d.Messages))
		}
		return err
	})
}

func run(ctx context.Context, options Options, handle func(*Delivery, *int) error) error {
	options.fillDefaults()
	if err := options.check(); err != nil {
		return fmt.Errorf("mq-sidecar: %w", err)
	}
	c := newClient(ctx, options, handle)
	if !options.NoSignals {
		var restore func()
		ctx, restore = signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
		defer restore()
	}
	return c.supervise(ctx.Done())
}

func (o *Options) fillDefaults() {
	o.Concurrency = cmp.Or(o.Concurrency, 1)
	if o.SpareWorkers == 0 {
		o.SpareWorkers = max(o.Concurrency, leastSpares)
	} else if o.SpareWorkers == NoSpares {
		o.SpareWorkers = 0
	}
	o.SocketPath = cmp.Or(o.SocketPath, os.Getenv("MQ_SIDECAR_SOCKET"), DefaultSocket)
	if o.AppName == "" {
		o.AppName = filepath.Base(os.Args[0])
	}
	o.DrainTimeout = cmp.Or(o.DrainTimeout, 25*time.Second)
	if o.Logf == nil {
		o.Logf = log.Printf
	}
}

func (o *Options) check() error {
	switch {
	case o.Subscription == "":
		return errors.New("no subscription is named")
	case o.Concurrency < 1 || o.Concurrency > MaxConcurrency:
		return fmt.Errorf("concurrency must be 1 to %d", MaxConcurrency)
	case o.SpareWorkers < 0 || o.SpareWorkers > MaxConcurrency:
		return fmt.Errorf("spare workers must be at most %d, or NoSpares", MaxConcurrency)
	case len(o.SocketPath) > maxSocketPathBytes:
		return errors.New("the socket's path is too long")
	}
	return nil
}
