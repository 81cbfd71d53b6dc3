import java.io.IOException;
import java.io.PrintWriter;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** The peers' handler. It checks, counts and reports just as app.c does. */
class Meter {
    private final long count, delayUs;
    private final long[] lastSequence;
    private final PrintWriter trace;
    private final AtomicLong handled = new AtomicLong(), outOfTurn = new AtomicLong();

    Meter(Events events) throws IOException {
        count = events.count;
        delayUs = events.number("delay_us", 0);
        lastSequence = new long[(int) events.number("lanes", 1)];
        String path = events.options.getOrDefault("trace", "");
        trace = path.isEmpty() ? null : new PrintWriter(path);
    }

    void handle(byte[] body) {
        long order = Events.numberAt(body, Events.ORDER_AT, Events.ORDER_WIDTH);
        long sequence = Events.numberAt(body, Events.SEQUENCE_AT, Events.SEQUENCE_WIDTH);
        int lane = (int) (order % lastSequence.length);
        if (sequence <= lastSequence[lane]) outOfTurn.incrementAndGet();
        lastSequence[lane] = sequence;
        if (trace != null)
            trace.println(
                    sequence
                            + " "
                            + order
                            + " a "
                            + Events.numberAt(body, Events.SENT_AT, Events.SENT_WIDTH)
                            + " "
                            + Events.nowUs());
        long done = handled.incrementAndGet();
        if (done == 1) announce("first");
        if (done == count / 5) announce("warm");
        if (done == count) announce("done");
        if (delayUs > 0) LockSupport.parkNanos(delayUs * 1000);
    }

    /** Runs until SIGTERM, and then closes the consumer. */
    void serve(Runnable close) throws InterruptedException {
        Runtime.getRuntime()
                .addShutdownHook(
                        new Thread(() -> {
                            close.run();
                            if (trace != null) trace.close();
                            announce("exit");
                        }));
        Thread.sleep(Long.MAX_VALUE);
    }

    private void announce(String event) {
        System.out.println(event + " " + Events.nowUs() + " " + outOfTurn);
    }
}
