package mqsidecar;

/** Something the app needs is down. Spends no retry, and opens the breaker. */
public class UnavailableException extends RuntimeException {
    private static final long serialVersionUID = 1;

    public UnavailableException(String reason) {
        super(reason);
    }

    public UnavailableException(String reason, Throwable cause) {
        super(reason, cause);
    }
}
