package mqsidecar;

import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;

/** The registration of a cancel callback. See {@link Delivery#onCancel}. */
public final class CancelScope implements AutoCloseable {
    /** Stops the call that the handler is blocked in. What it throws is logged. */
    @FunctionalInterface
    public interface Callback {
        void run() throws Exception;
    }

    private final Delivery delivery;
    private final Callback callback;
    private volatile CompletableFuture<Void> completion; // null until the callback is started

    CancelScope(Delivery delivery, Callback callback) {
        this.delivery = delivery;
        this.callback = callback;
    }

    /** On a thread of its own, since the callback can block: JDBC's cancel opens a connection. */
    void startCallback() {
        completion = CompletableFuture.runAsync(this::runCallback, Thread::startVirtualThread);
    }

    private void runCallback() {
        try {
            callback.run();
        } catch (Exception e) {
            Session.LOG.warn("the cancel callback of {} failed", delivery.messages.getFirst(), e);
        }
    }

    /**
     * Unregisters the callback, and waits for it if it has started, so that it cannot affect the
     * next user of a pooled connection.
     *
     * @throws CancellationException if the callback ran. A call that it stopped can return
     *     normally, as a wait for a terminated process does, and that must not become an ack.
     */
    @Override
    public void close() {
        delivery.removeCancelScope(this);
        if (completion != null) {
            completion.join(); // ignores the interrupt that came with the cancellation
            throw new CancellationException("the delivery was cancelled");
        }
    }
}
