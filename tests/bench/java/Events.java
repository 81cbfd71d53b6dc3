import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/**
 * The benchmark's messages. Event n, from 1, belongs to order n % keys and queue n % queues. Its
 * body is JSON with every field at a fixed place, so that an empty handler can check order without
 * parsing:
 *
 * <pre>
 * {"orderId":"0000123","sequence":     1123,"f":"a","sentUs":1700000000000000,"cents":1,"note":"..."}
 * </pre>
 *
 * "f" is the fate: a for ack, h for hang, r for reject. A body under 100 bytes ends after it.
 */
class Events {
    static final int ORDER_AT = 12,
            ORDER_WIDTH = 7,
            SEQUENCE_AT = 32,
            SEQUENCE_WIDTH = 9,
            FATE_AT = 47;
    static final int SENT_AT = 59, SENT_WIDTH = 16;

    /** Orders from here on have bad events, so that they hold up no healthy one. */
    private static final int FIRST_BAD_ORDER = 1_000_000;

    final Map<String, String> options = new HashMap<>();
    final String topic;
    final long first, count, keys, badEvery, badKeys;
    final int queues;
    private final byte badFate;
    private final byte[] template;

    /** The arguments are NAME=VALUE. */
    Events(String[] args) {
        for (String arg : args) options.put(arg.split("=", 2)[0], arg.split("=", 2)[1]);
        topic = options.get("topic");
        first = number("first", 1);
        count = number("count", 0);
        queues = (int) number("queues", 1);
        keys = number("keys", 1);
        badEvery = number("bad_every", 0);
        badKeys = number("bad_keys", 8_000_000);
        badFate = (byte) options.getOrDefault("fate", "h").charAt(0);
        int size = (int) number("size", 256);
        StringBuilder text =
                new StringBuilder("{\"orderId\":\"0000000\",\"sequence\":         ,\"f\":\"a\"");
        if (size >= 100) {
            text.append(",\"sentUs\":                ,\"cents\":1,\"note\":\"");
            while (text.length() < size - 2)
                text.append("leave it at the front desk, building ")
                        .append(text.length())
                        .append(". ");
            text.setLength(size - 2);
            text.append('"');
        }
        template = text.append('}').toString().getBytes(StandardCharsets.US_ASCII);
    }

    long number(String name, long fallback) {
        return options.containsKey(name) ? Long.parseLong(options.get(name)) : fallback;
    }

    /** The first event of the run that belongs to the queue. */
    long firstOn(int queue) {
        return first + Math.floorMod(queue - first, queues);
    }

    byte[] body(long sequence) {
        byte[] body = template.clone();
        boolean bad = badEvery > 0 && sequence % badEvery == 0;
        put(
                body,
                ORDER_AT + ORDER_WIDTH,
                bad ? FIRST_BAD_ORDER + sequence % badKeys : sequence % keys);
        put(body, SEQUENCE_AT + SEQUENCE_WIDTH, sequence);
        if (bad) body[FATE_AT] = badFate;
        if (body.length >= 100) put(body, SENT_AT + SENT_WIDTH, nowUs());
        return body;
    }

    private static void put(byte[] body, int end, long value) {
        for (; value > 0; value /= 10) body[--end] = (byte) ('0' + value % 10);
    }

    static long numberAt(byte[] body, int at, int width) {
        long value = 0;
        for (int i = at; i < at + width; i++) value = value * 10 + (body[i] & 15);
        return value;
    }

    static long nowUs() {
        java.time.Instant now = java.time.Instant.now();
        return now.getEpochSecond() * 1_000_000 + now.getNano() / 1000;
    }
}
