import module java.base;

import mqsidecar.Consumer;
import mqsidecar.Delivery;
import mqsidecar.Message;
import mqsidecar.RejectException;
import mqsidecar.RetryException;
import mqsidecar.UnavailableException;

/** The conformance app for Java. app.py says what it does. */
public final class App {
    private static void say(Object... words) {
        StringJoiner line = new StringJoiner(" ");
        for (Object word : words) {
            line.add(word.toString());
        }
        System.out.println(line);
    }

    private static void describe(Message m) {
        CRC32 crc = new CRC32();
        crc.update(m.body());
        HexFormat hex = HexFormat.of();
        say(
                "fields",
                m.id(),
                m.topic(),
                m.queue(),
                m.offset(),
                hex.formatHex(m.key()),
                m.tag(),
                m.tombstone() ? 1 : 0,
                m.born().toEpochMilli(),
                m.stored().toEpochMilli(),
                m.delivery().leaseEpoch(),
                hex.formatHex(m.properties().get("colour")),
                crc.getValue());
    }

    private static void printKeys(Message message) {
        var values =
                Stream.concat(
                        Stream.of(
                                message.key(),
                                message.recordKey(),
                                message.properties().get("colour")),
                        message.getPropertyValues("colour").stream());
        say("keys", values.map(HexFormat.of()::formatHex).collect(Collectors.joining(" ")));
    }

    private static void runChild(Delivery delivery) throws IOException {
        Process child = new ProcessBuilder("sleep", "100").start();
        try (var _ = delivery.onCancel(child::destroy)) {
            say("spawned");
            say("signal", child.onExit().join().exitValue() - 128); // join ignores interrupts
        }
    }

    private static void runExclusively(Message message, String gate, boolean extendsDeadline) {
        File marker = new File(gate + ".running");
        if (!marker.mkdir()) {
            say("overlap", message.id());
        }
        while (!Files.exists(Path.of(gate))) {
            if (extendsDeadline) {
                message.delivery().extend();
            }
            Thread.interrupted();
            LockSupport.parkNanos(100_000_000);
        }
        marker.delete();
    }

    private static void handle(Message message) throws Exception {
        byte[] body = message.body();
        String text = new String(body, 0, Math.min(body.length, 32), StandardCharsets.ISO_8859_1);
        if (text.equals("quiet")) {
            return;
        }
        String[] words = text.concat(" 0").split(" ");
        String verb = words[0];
        int number = Integer.parseInt(words[1]);
        Delivery delivery = message.delivery();
        say("start", message.id(), delivery.attempt(), delivery.replay() ? 1 : 0);
        if (verb.equals("fail") && delivery.attempt() <= number) {
            throw new IOException("it broke");
        }
        if (verb.equals("delay") && delivery.attempt() == 1) {
            throw new RetryException("later", Duration.ofMillis(number));
        }
        if (verb.equals("unavailable") && !Files.exists(Path.of(words[1]))) {
            throw new UnavailableException("the database is down");
        }
        switch (verb) {
            case "describe" -> describe(message);
            case "keys" -> printKeys(message);
            case "child" -> runChild(delivery);
            case "exclusive", "extending" ->
                    runExclusively(message, words[1], verb.equals("extending"));
            case "crash" -> throw new StackOverflowError("it broke");
            case "reject" -> throw new CompletionException(new RejectException("no such status"));
            case "garbage" -> throw new RejectException("a\udcff".concat("订".repeat(100_000)));
            case "hang", "late" -> hang(message, verb.equals("late"));
            case "gate" -> waitFor(Path.of(words[1]));
            case "extend" -> {
                for (; number > 0; number -= 100) {
                    delivery.extend();
                    Thread.sleep(100);
                }
            }
            default -> {}
        }
    }

    private static void hang(Message message, boolean finishes) throws InterruptedException {
        try {
            Thread.sleep(1_000_000);
        } catch (InterruptedException e) {
            say("cancelled", message.id());
            if (!finishes) {
                throw e;
            }
            Thread.currentThread().interrupt(); // as well-mannered code does; it must harm nothing
            message.delivery().extend();
        }
    }

    private static void waitFor(Path gate) {
        while (!Files.exists(gate)) {
            Thread.interrupted();
            LockSupport.parkNanos(10_000_000);
        }
    }

    private static void handleBatch(List<Message> messages, boolean blames) throws Exception {
        say("batch", messages.size());
        for (int i = 0; i < messages.size(); i++) {
            if (blames) {
                messages.get(i).delivery().failedAt(i);
            }
            handle(messages.get(i));
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        Consumer.Builder options =
                Consumer.of(arguments[0])
                        .concurrency(Integer.parseInt(arguments[1]))
                        .spareWorkers(Integer.parseInt(arguments[2]))
                        .drainTimeout(Duration.ofMillis(Integer.parseInt(arguments[3])));
        if (arguments[4].equals("each")) {
            options.handler(App::handle).run();
        } else {
            options.batchHandler(messages -> handleBatch(messages, arguments[4].equals("batch")))
                    .run();
        }
    }
}
