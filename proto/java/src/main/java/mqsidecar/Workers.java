package mqsidecar;

import org.slf4j.MDC;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;

/**
 * The threads. Any worker reads the socket or runs a handler, whichever is needed. Ordinarily, one
 * that takes a delivery first calls others to read and to take the remaining deliveries. That
 * hand-off costs more than a very quick handler does, so after a streak of those the worker calls
 * nobody: it runs all that it has read, and answers half of the slots at a time, so that the
 * sidecar refills one half while the other runs. The supervisor then watches, and calls the others
 * if a handler is not back within WATCH_NS or two.
 */
final class Workers {
    interface Task {
        void run(Delivery delivery) throws Exception;
    }

    private static final long QUICK_NS = 20_000;
    private static final int QUICK_STREAK = 64;

    /** A slow handler takes QUICK_STREAK off: it may just have been pre-empted. */
    private static final int MAX_STREAK = 3 * QUICK_STREAK;

    private static final int LEAST_HELD = 16; // fewer answers are not worth a write of their own
    private static final int CALLED_AT_ONCE = 2; // each calls more when it takes a delivery
    private static final long WATCH_NS = 1_000_000;

    private final Options options;
    private final Task task;
    private final ReentrantLock lock =
            new ReentrantLock(); // held but for reads, handlers and sleeps
    private final Condition news = lock.newCondition();
    private final Condition called = lock.newCondition();
    private final Session session;

    private Connection connection;
    private boolean reading;
    private boolean finished;
    private int threads;
    private int idle; // asleep, and not yet called
    private int calls; // wake-ups that no sleeper has taken yet
    private int coming; // woken or created, and yet to look for work
    private int streak;
    private long starts;
    private long startsSeen;
    private int held; // unwritten answers
    private long heldSince; // when the oldest was ready
    private boolean watched;

    Workers(Options options, Task task) {
        this.options = options;
        this.task = task;
        session = new Session(options, news::signal);
    }

    String refusal() {
        return session.refusal();
    }

    void stop() {
        lock.lock();
        try {
            session.drain();
            flush();
            news.signal();
        } finally {
            lock.unlock();
        }
    }

    void extend(Delivery delivery) {
        lock.lock();
        try {
            session.extend(delivery);
            flush();
        } finally {
            lock.unlock();
        }
    }

    /** Connects and watches until the drain has ended. */
    void supervise() {
        lock.lock();
        try {
            while (session.nanosToEnd() > 0) {
                if (session.nanosToConnect() <= 0) {
                    connect();
                }
                if (watched) {
                    watch();
                }
                awaitNews(
                        watched
                                ? WATCH_NS
                                : Math.min(session.nanosToConnect(), session.nanosToEnd()));
            }
        } finally {
            shutDown();
            lock.unlock();
        }
    }

    private void awaitNews(long nanos) {
        try {
            news.awaitNanos(nanos);
        } catch (InterruptedException e) {
            stop();
        }
    }

    private void shutDown() {
        finished = true;
        called.signalAll();
        flush();
        disconnect("stopped");
        if (session.running() > 0) {
            Session.LOG.warn(
                    "{}: leaving {} handlers that did not stop",
                    options.subscription(),
                    session.running());
        }
    }

    private void connect() {
        try {
            connection = new Connection(options.socketPath());
            session.open();
            rouse();
        } catch (IOException e) {
            session.connectFailed(e);
        }
    }

    private void disconnect(String why) {
        if (connection != null) {
            connection.close();
            connection = null;
            session.close(why);
        }
    }

    private void watch() {
        if (starts != startsSeen) {
            startsSeen = starts;
            return;
        }
        watched = false;
        if (session.running() > 0 && (session.waiting() > 0 || !reading)) {
            streak = 0;
        }
        flush();
        rouse();
    }

    /** Wakes or creates threads to take the waiting deliveries, and to read. */
    private void rouse() {
        int wanted = session.waiting() + (connection != null && !reading ? 1 : 0);
        for (; coming < Math.min(wanted, CALLED_AT_ONCE); coming++) {
            if (idle > 0) {
                idle--;
                calls++;
                called.signal();
            } else if (!addThread()) {
                return;
            }
        }
    }

    private boolean addThread() {
        if (threads > options.maxRunning()) {
            return false;
        }
        Thread thread =
                new Thread(this::work, "mq-sidecar-" + options.subscription() + "-" + threads);
        thread.setDaemon(true);
        try {
            thread.start();
        } catch (OutOfMemoryError e) { // how Java reports the limit on threads
            Session.LOG.warn("{}: cannot start a worker thread", options.subscription(), e);
            return false;
        }
        threads++;
        return true;
    }

    private void work() {
        lock.lock();
        try {
            coming--;
            while (!finished) {
                turn();
            }
        } finally {
            lock.unlock();
        }
    }

    private void turn() {
        Delivery delivery = session.start();
        if (delivery != null) {
            run(delivery);
            return;
        }
        flush();
        if (connection != null && !reading) {
            read(connection);
            return;
        }
        idle++;
        while (calls == 0 && !finished) {
            called.awaitUninterruptibly();
        }
        calls--;
        coming--;
    }

    private void read(Connection from) {
        try {
            ByteBuffer in;
            reading = true;
            lock.unlock();
            try {
                in = from.read();
            } finally {
                lock.lock();
                reading = false;
            }
            if (!finished) {
                session.receive(in);
            }
        } catch (IOException | OutOfMemoryError e) {
            disconnect(e.getMessage());
        }
    }

    private void run(Delivery delivery) {
        delivery.workers = this;
        starts++;
        if (streak < QUICK_STREAK) {
            flush();
            rouse();
        } else if (!watched) {
            watched = true;
            news.signal();
        }
        Thread.interrupted(); // one meant for an earlier handler; the next is sent under the lock

        lock.unlock();
        long started = System.nanoTime();
        long ended;
        try {
            callHandler(delivery);
        } finally {
            ended = System.nanoTime();
            lock.lock();
        }
        answer(delivery, ended - started, ended);
    }

    private void answer(Delivery delivery, long tookNs, long now) {
        streak =
                tookNs > QUICK_NS
                        ? Math.max(streak - QUICK_STREAK, 0)
                        : Math.min(streak + 1, MAX_STREAK);
        if (session.out.isEmpty()) {
            held = 0;
            heldSince = now;
        }
        held++;
        session.finish(delivery);
        boolean half = held >= LEAST_HELD && 2 * held >= options.concurrency();
        if (half || now - heldSince > WATCH_NS) {
            flush();
        }
    }

    private void callHandler(Delivery delivery) {
        try {
            task.run(delivery);
        } catch (Throwable thrown) { // an Error too: the delivery must be answered
            delivery.failure = Failure.of(thrown);
            if (delivery.failure.kind() == Failure.Kind.UNEXPECTED && !delivery.cancelled) {
                Session.LOG.warn("{}: the handler failed", options.subscription(), thrown);
            }
        } finally {
            MDC.clear();
        }
    }

    private void flush() {
        if (connection != null && !session.out.isEmpty()) {
            connection.write(session.out.flip());
            session.out.clear();
        }
    }
}
