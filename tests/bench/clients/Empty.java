import mqsidecar.Consumer;

/** An empty handler on the Java library. See build.sh. */
public final class Empty {
    public static void main(String[] arguments) throws InterruptedException {
        Consumer.of(arguments[0])
                .concurrency(Integer.parseInt(arguments[1]))
                .handler(message -> {})
                .run();
    }
}
