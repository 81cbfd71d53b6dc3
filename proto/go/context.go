package mqsidecar

import (
	"context"
	"sync"
	"time"
)

// handlerContext is context.WithCancel, made only if the handler looks at it.
type handlerContext struct {
	mu        sync.Mutex
	context   context.Context    // the parent, until made
	stop      context.CancelFunc // nil until made
	cancelled bool
}

func (h *handlerContext) made() context.Context {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stop == nil {
		h.context, h.stop = context.WithCancel(h.context)
		if h.cancelled {
			h.stop()
		}
	}
	return h.context
}

func (h *handlerContext) cancel() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cancelled = true
	if h.stop != nil {
		h.stop()
	}
}

func (h *handlerContext) isCancelled() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.cancelled
}

func (h *handlerContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (h *handlerContext) Done() <-chan struct{}       { return h.made().Done() }
func (h *handlerContext) Err() error                  { return h.made().Err() }
func (h *handlerContext) Value(key any) any           { return h.made().Value(key) }
