package mqsidecar;

/** The message can never be handled: poison it now. */
public class RejectException extends RuntimeException {
    private static final long serialVersionUID = 1;

    public RejectException(String reason) {
        super(reason);
    }

    public RejectException(String reason, Throwable cause) {
        super(reason, cause);
    }
}
