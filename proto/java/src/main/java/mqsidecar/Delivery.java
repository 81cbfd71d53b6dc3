package mqsidecar;

import org.slf4j.MDC;

import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CancellationException;

/** One attempt at one message, or at several if the subscription sets {@code batch}. */
public final class Delivery {
    final List<Message> messages = new ArrayList<>(1);
    long token;
    int attempt;
    boolean replay;
    long leaseEpoch;
    long firstDeadlineUnixMs;
    volatile long deadlineUnixMs;

    Workers workers;
    Thread thread;
    volatile boolean cancelled;
    private List<CancelScope> cancelScopes = List.of(); // guarded by messages

    /** The answer; with neither of the first two, an Ack. */
    boolean notStarted;

    Failure failure;
    int position;

    Delivery() {}

    /** 1 the first time. */
    public int attempt() {
        return attempt;
    }

    /** Whether it comes back from the poison topic. */
    public boolean replay() {
        return replay;
    }

    /** Rises with each new owner of the queue, so that a store can refuse a stale one. */
    public long leaseEpoch() {
        return leaseEpoch;
    }

    public Instant deadline() {
        return Instant.ofEpochMilli(deadlineUnixMs);
    }

    /** Whether the handler has been told to stop. Unlike the interrupt flag, it stays set. */
    public boolean cancelled() {
        return cancelled;
    }

    /**
     * Runs {@code callback} on another thread if the delivery is cancelled before the scope is
     * closed. An interrupt does not end a blocking socket read, as in JDBC, so this is how such a
     * call is stopped:
     *
     * <pre>{@code
     * try (var _ = delivery.onCancel(statement::cancel)) {
     *     statement.executeUpdate();
     * }
     * }</pre>
     *
     * @throws CancellationException if the delivery is cancelled already
     */
    public CancelScope onCancel(CancelScope.Callback callback) {
        var scope = new CancelScope(this, Objects.requireNonNull(callback, "callback"));
        synchronized (messages) {
            if (cancelled) {
                throw new CancellationException("the delivery was cancelled");
            }
            if (cancelScopes.isEmpty()) {
                cancelScopes = new ArrayList<>();
            }
            cancelScopes.add(scope);
        }
        return scope;
    }

    /** Still working: restarts the deadline, up to the subscription's limit. */
    public void extend() {
        workers.extend(this);
    }

    /**
     * For a batch handler, before it throws: the message at this index failed, and those before it
     * are done. Without this the sidecar finds the bad message by splitting the batch.
     */
    public void failedAt(int index) {
        position = index >= 0 && index < messages.size() ? index + 1 : 0;
    }

    void removeCancelScope(CancelScope scope) {
        synchronized (messages) {
            cancelScopes.remove(scope);
        }
    }

    void cancel() {
        synchronized (messages) {
            cancelled = true;
            cancelScopes.forEach(CancelScope::startCallback);
        }
        thread.interrupt();
    }

    void runEach(Consumer.Handler handler) throws Exception {
        for (int i = 0; i < messages.size(); i++) {
            failedAt(i);
            if (!mayStart(messages.get(i))) {
                return;
            }
            handler.handle(messages.get(i));
        }
    }

    void runAll(Consumer.BatchHandler handler) throws Exception {
        if (mayStart(messages.getFirst())) {
            handler.handle(Collections.unmodifiableList(messages));
        }
    }

    private boolean mayStart(Message message) {
        notStarted = cancelled || System.currentTimeMillis() > deadlineUnixMs;
        MDC.clear();
        MDC.put("mq.id", message.id);
        MDC.put("mq.key", message.keyText());
        MDC.put("mq.attempt", Integer.toString(attempt));
        byte[] trace = message.properties.get("traceparent");
        if (trace != null) {
            MDC.put("traceparent", new String(trace, StandardCharsets.UTF_8));
        }
        return !notStarted;
    }
}
