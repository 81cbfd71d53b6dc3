package mqsidecar;

/** What a handler's exception asks of the sidecar. */
record Failure(Kind kind, String reason, int delayMs) {
    enum Kind {
        UNEXPECTED,
        RETRY,
        REJECT,
        UNAVAILABLE
    }

    private static final int MAX_CAUSES = 16; // a chain of causes can loop

    /** Looks through the causes too, since futures and frameworks wrap what was thrown. */
    static Failure of(Throwable thrown) {
        Throwable cause = thrown;
        for (int depth = 0; cause != null && depth < MAX_CAUSES; depth++) {
            if (cause instanceof RejectException) {
                return new Failure(Kind.REJECT, reasonOf(cause), 0);
            }
            if (cause instanceof UnavailableException) {
                return new Failure(Kind.UNAVAILABLE, reasonOf(cause), 0);
            }
            if (cause instanceof RetryException retry) {
                return new Failure(Kind.RETRY, reasonOf(cause), retry.delayMs());
            }
            cause = cause.getCause();
        }
        return new Failure(Kind.UNEXPECTED, thrown.toString(), 0);
    }

    private static String reasonOf(Throwable cause) {
        return cause.getMessage() != null ? cause.getMessage() : cause.toString();
    }
}
