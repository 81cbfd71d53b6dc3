package mqsidecar;

import java.time.Duration;

/** Retries after this delay, instead of the subscription's retry_delay. */
public class RetryException extends RuntimeException {
    private static final long serialVersionUID = 1;

    private final Duration delay;

    public RetryException(String reason, Duration delay) {
        this(reason, delay, null);
    }

    public RetryException(String reason, Duration delay, Throwable cause) {
        super(reason, cause);
        this.delay = delay.isNegative() ? Duration.ZERO : delay;
    }

    final int delayMs() {
        return delay.getSeconds() < Integer.MAX_VALUE / 1000
                ? (int) delay.toMillis()
                : Integer.MAX_VALUE;
    }
}
