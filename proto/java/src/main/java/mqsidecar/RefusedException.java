package mqsidecar;

/** The sidecar will not serve this app, as when the subscription's name is mistyped. */
public final class RefusedException extends RuntimeException {
    private static final long serialVersionUID = 1;

    RefusedException(String reason) {
        super(reason);
    }
}
