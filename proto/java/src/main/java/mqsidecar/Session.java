package mqsidecar;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/**
 * The protocol's state: bytes in, deliveries and bytes out. It outlives its connections, does no
 * I/O, and is called by one thread at a time.
 */
final class Session {
    static final Logger LOG = LoggerFactory.getLogger(Consumer.class);

    private static final Frame.Subscribed NOT_SUBSCRIBED = new Frame.Subscribed(0, 0, 64 * 1024, 0);
    private static final int RUNNING_REVISION =
            2; // the first protocol revision that accepts Running
    private static final long FIRST_RETRY_NS = TimeUnit.MILLISECONDS.toNanos(25);
    private static final long LAST_RETRY_NS = TimeUnit.SECONDS.toNanos(1);

    /** How long a stop waits for handlers that are already cancelled. */
    private static final long LATE_ANSWER_NS = TimeUnit.SECONDS.toNanos(2);

    final FrameWriter out = new FrameWriter();
    private final Options options;
    private final Runnable wake;

    private final ArrayDeque<Delivery> waiting = new ArrayDeque<>();
    private final Map<Long, Delivery> live = new HashMap<>(); // running, and not cancelled
    private int running; // handlers, cancelled or not
    private final Set<Delivery> cancelled = new HashSet<>(); // still running, from any connection

    /** Those of them that the sidecar does not know: none once subscribed, except on revision 1. */
    private final Set<Delivery> unreported = new HashSet<>();

    private boolean connected;
    private Frame.Subscribed limits = NOT_SUBSCRIBED;
    private int toldCapacity;
    private long retryNs;
    private long connectAt = System.nanoTime();
    private String complaint;
    private boolean draining;
    private boolean drained;
    private long giveUpAt;
    private volatile String refusal;

    /** Calls wake when {@link #nanosToConnect} or {@link #nanosToEnd} may have a new answer. */
    Session(Options options, Runnable wake) {
        this.options = options;
        this.wake = wake;
    }

    int waiting() {
        return waiting.size();
    }

    int running() {
        return running;
    }

    String refusal() {
        return refusal;
    }

    long nanosToConnect() {
        return connected || draining ? Long.MAX_VALUE : connectAt - System.nanoTime();
    }

    long nanosToEnd() {
        if (!draining) {
            return Long.MAX_VALUE;
        }
        long now = System.nanoTime();
        if (drained || !connected) {
            giveUpAt = now + Math.min(giveUpAt - now, running > 0 ? LATE_ANSWER_NS : 0);
        }
        return giveUpAt - now;
    }

    void connectFailed(IOException cause) {
        complain("waiting for the sidecar at " + options.socketPath() + ": " + cause.getMessage());
        backOff();
    }

    void open() {
        connected = true;
        toldCapacity = -1;
        out.subscribe(options, computeCapacity());
    }

    void close(String why) {
        if (!draining) {
            complain("lost the connection: " + why);
        }
        connected = false;
        limits = NOT_SUBSCRIBED;
        out.clear();
        waiting.clear();
        List.copyOf(live.keySet()).forEach(this::onCancel);
        unreported.addAll(cancelled);
        backOff();
        wake.run();
    }

    void drain() {
        if (draining) {
            return;
        }
        draining = true;
        giveUpAt = System.nanoTime() + options.drainTimeout().toNanos();
        if (connected) {
            out.drain();
            waiting.forEach(this::handBack);
            waiting.clear();
        }
    }

    /** Acts on the whole frames before the buffer's position, and removes them. */
    void receive(ByteBuffer in) throws IOException {
        in.flip();
        while (in.remaining() >= Integer.BYTES) {
            int size = in.getInt(in.position());
            if (size < 0 || size > limits.maxFrameBytes()) {
                throw new IOException("the sidecar sent an oversized frame");
            }
            if (in.remaining() - Integer.BYTES < size) {
                break;
            }
            int start = in.position() + Integer.BYTES;
            onFrame(Frame.decode(in.array(), start, size));
            in.position(start + size);
        }
        if (in.position() > 0) {
            in.compact();
        } else {
            in.position(in.limit());
        }
    }

    /** The next delivery for this thread to run, or null. It must come back through finish. */
    Delivery start() {
        Delivery delivery = running < options.maxRunning() ? waiting.poll() : null;
        if (delivery != null) {
            delivery.thread = Thread.currentThread();
            live.put(delivery.token, delivery);
            running++;
        }
        return delivery;
    }

    void finish(Delivery delivery) {
        running--;
        boolean knownToSidecar = true;
        if (delivery.cancelled) {
            cancelled.remove(delivery);
            knownToSidecar = !unreported.remove(delivery);
            // Before the answer, or the sidecar would fill the slot that is about to go.
            updateCapacity();
        } else {
            live.remove(delivery.token);
        }
        if (knownToSidecar) {
            out.answer(delivery);
        }
        if (draining || !connected) {
            wake.run();
        }
    }

    void extend(Delivery delivery) {
        if (live.get(delivery.token) == delivery) {
            long latest = delivery.firstDeadlineUnixMs + limits.maxExtensionMs();
            delivery.deadlineUnixMs =
                    Math.min(System.currentTimeMillis() + limits.ackDeadlineMs(), latest);
            out.extend(delivery.token);
        }
    }

    private void onFrame(Object frame) throws IOException {
        switch (frame) {
            case Delivery delivery when draining -> handBack(delivery);
            case Delivery delivery -> waiting.add(delivery);
            case Frame.Cancel(long token) -> onCancel(token);
            case Frame.Subscribed subscribed -> onSubscribed(subscribed);
            case Frame.Drained _ -> {
                drained = true;
                wake.run();
            }
            case Frame.Error(String message, boolean retryable) -> {
                if (!retryable) {
                    LOG.error(
                            "{}: the sidecar refused the app: {}", options.subscription(), message);
                    refusal = message;
                    drain();
                }
                throw new IOException(message);
            }
            case null, default -> {} // from a newer sidecar
        }
    }

    private void onSubscribed(Frame.Subscribed subscribed) {
        limits = subscribed;
        retryNs = 0;
        complaint = null;
        if (subscribed.revision() >= RUNNING_REVISION) {
            unreported.forEach(out::reportRunning);
            unreported.clear();
        }
        updateCapacity();
        LOG.info("{}: subscribed", options.subscription());
    }

    private void onCancel(long token) {
        Delivery delivery = live.remove(token);
        if (delivery != null) {
            cancelled.add(delivery);
            delivery.cancel();
            updateCapacity();
            return;
        }
        waiting.stream()
                .filter(d -> d.token == token)
                .findFirst()
                .ifPresent(found -> {
                    waiting.remove(found);
                    handBack(found);
                });
    }

    private void handBack(Delivery delivery) {
        delivery.notStarted = true;
        out.answer(delivery);
    }

    /**
     * A cancelled handler occupies a slot, so each one that has a spare worker adds a slot. The
     * sidecar does not count unreported handlers, so their slots are withheld here.
     */
    private int computeCapacity() {
        int spares = Math.min(cancelled.size(), options.spareWorkers());
        return Math.min(
                options.concurrency() + spares - unreported.size(), Options.MAX_CONCURRENCY);
    }

    /** Sends nothing before Subscribed: the first Capacity ends the list of Running frames. */
    private void updateCapacity() {
        int capacity = computeCapacity();
        if (limits != NOT_SUBSCRIBED && capacity != toldCapacity) {
            toldCapacity = capacity;
            out.capacity(capacity);
        }
    }

    private void backOff() {
        retryNs = Math.clamp(2 * retryNs, FIRST_RETRY_NS, LAST_RETRY_NS);
        connectAt = System.nanoTime() + retryNs;
    }

    private void complain(String text) {
        if (!text.equals(complaint)) {
            complaint = text;
            LOG.warn("{}: {}", options.subscription(), text);
        }
    }
}
