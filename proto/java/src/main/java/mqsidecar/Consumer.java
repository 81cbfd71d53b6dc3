package mqsidecar;

import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/**
 * Serves one subscription of mq-sidecar.
 *
 * <pre>{@code
 * Consumer.of("orders").concurrency(8).handler(message -> store(message.key(), message.body())).run();
 * }</pre>
 *
 * <p>Returning acks the message. Anything thrown retries it, except a {@link RejectException} or an
 * {@link UnavailableException}, which also count as the cause of another exception.
 *
 * <p>A handler's thread is interrupted when the deadline passes, or the queue or the connection is
 * lost; {@link Delivery#onCancel} stops a call that ignores interrupts. Stop if you can, by
 * throwing. If the work got done anyway, return, which spares it a second run.
 *
 * <p>While a handler runs, SLF4J's MDC holds {@code mq.id}, {@code mq.key}, {@code mq.attempt} and,
 * if the message has that property, {@code traceparent}; for a batch, those of its first message.
 */
public final class Consumer implements AutoCloseable {
    /** Takes one message. Under {@code batch}, those before the first failure are acked. */
    @FunctionalInterface
    public interface Handler {
        void handle(Message message) throws Exception;
    }

    /** Takes a whole delivery. See {@link Delivery#failedAt}. */
    @FunctionalInterface
    public interface BatchHandler {
        void handle(List<Message> messages) throws Exception;
    }

    /** Options, ended by one of the two handlers. */
    public static final class Builder {
        private final String subscription;
        private int concurrency = 1;
        private Integer spareWorkers;
        private Path socketPath;
        private String appName = "java";
        private Duration drainTimeout = Duration.ofSeconds(25);

        private Builder(String subscription) {
            this.subscription = Objects.requireNonNull(subscription, "subscription");
        }

        /** Deliveries worked on at once; by default one. */
        public Builder concurrency(int concurrency) {
            this.concurrency = within("concurrency", concurrency, 1);
            return this;
        }

        /**
         * How many cancelled handlers that have not returned get a stand-in; by default as many as
         * the concurrency, and at least 16. With 0, no more handlers than the concurrency run at
         * once.
         */
        public Builder spareWorkers(int spareWorkers) {
            this.spareWorkers = within("spareWorkers", spareWorkers, 0);
            return this;
        }

        /** By default $MQ_SIDECAR_SOCKET, else /run/mq-sidecar/sidecar.sock. */
        public Builder socketPath(Path socketPath) {
            this.socketPath = socketPath;
            return this;
        }

        /** Shown by {@code status}. */
        public Builder appName(String appName) {
            this.appName = Objects.requireNonNull(appName, "appName");
            return this;
        }

        /** The longest that a stop waits for handlers; by default 25 s. */
        public Builder drainTimeout(Duration drainTimeout) {
            this.drainTimeout = Objects.requireNonNull(drainTimeout, "drainTimeout");
            return this;
        }

        public Consumer handler(Handler handler) {
            Objects.requireNonNull(handler, "handler");
            return new Consumer(options(), delivery -> delivery.runEach(handler));
        }

        public Consumer batchHandler(BatchHandler handler) {
            Objects.requireNonNull(handler, "handler");
            return new Consumer(options(), delivery -> delivery.runAll(handler));
        }

        private Options options() {
            String named = System.getenv("MQ_SIDECAR_SOCKET");
            Path fallback =
                    Path.of(named == null || named.isEmpty() ? Options.DEFAULT_SOCKET : named);
            Path path = Objects.requireNonNullElse(socketPath, fallback);
            int spares = Objects.requireNonNullElse(spareWorkers, Math.max(concurrency, 16));
            return new Options(subscription, path, appName, concurrency, spares, drainTimeout);
        }

        private static int within(String name, int value, int least) {
            if (value < least || value > Options.MAX_CONCURRENCY) {
                throw new IllegalArgumentException(
                        name + " must be " + least + " to " + Options.MAX_CONCURRENCY);
            }
            return value;
        }
    }

    private static final Duration CALLER_TIMEOUT = Duration.ofSeconds(5);
    private static final Duration CALLER_POLL_INTERVAL = Duration.ofMillis(50);

    private final Workers workers;
    private final Thread supervisor;

    private Consumer(Options options, Workers.Task task) {
        workers = new Workers(options, task);
        supervisor = new Thread(workers::supervise, "mq-sidecar-" + options.subscription());
        supervisor.setDaemon(false);
    }

    /** Begins a consumer of the [subscription NAME] with this name. */
    public static Builder of(String subscription) {
        return new Builder(subscription);
    }

    /**
     * Serves until {@link #close}, SIGTERM or an interrupt, and returns once drained. After SIGTERM
     * the JVM then waits up to 5 s for the calling thread to end, so that the code after this call
     * can run.
     *
     * @throws RefusedException if the sidecar will not serve this app
     */
    public void run() throws InterruptedException {
        Thread caller = Thread.currentThread();
        Thread hook = new Thread(() -> drainOnShutdown(caller), "mq-sidecar-drain");
        Runtime.getRuntime().addShutdownHook(hook);
        try {
            start().await();
        } finally {
            close();
            try {
                Runtime.getRuntime().removeShutdownHook(hook);
            } catch (IllegalStateException _) {
                // The hook is what stopped us.
            }
        }
    }

    /**
     * The JVM halts as soon as its last shutdown hook returns, whatever other threads are doing.
     */
    private void drainOnShutdown(Thread caller) {
        close();
        long deadlineNs = System.nanoTime() + CALLER_TIMEOUT.toNanos();
        try {
            while (caller.isAlive()
                    && !isBlockedInExit(caller)
                    && deadlineNs - System.nanoTime() > 0) {
                caller.join(CALLER_POLL_INTERVAL);
            }
        } catch (InterruptedException _) {
            Thread.currentThread().interrupt();
        }
    }

    /** System.exit never returns once a shutdown has begun. */
    private static boolean isBlockedInExit(Thread thread) {
        return Arrays.stream(thread.getStackTrace())
                .anyMatch(frame ->
                        frame.getClassName().equals(Runtime.class.getName())
                                && frame.getMethodName().equals("exit"));
    }

    /**
     * Serves in the background, for a framework that will call {@link #close}. Waits for a sidecar
     * that is not there yet, and reconnects. A consumer starts once.
     */
    public Consumer start() {
        supervisor.start();
        return this;
    }

    /**
     * Waits until the consumer has stopped.
     *
     * @throws RefusedException if that was because the sidecar will not serve this app
     */
    public void await() throws InterruptedException {
        supervisor.join();
        if (workers.refusal() != null) {
            throw new RefusedException(workers.refusal());
        }
    }

    /**
     * Drains, and waits for that unless interrupted. A cancelled handler that will not stop is left
     * behind, on a daemon thread.
     */
    @Override
    public void close() {
        workers.stop();
        try {
            supervisor.join();
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }
}
