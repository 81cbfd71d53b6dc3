package mqsidecar;

import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** One message. On a replay, topic, queue and offset are those of the original. */
public final class Message {
    private static final byte[] EMPTY = {};

    private final Delivery delivery;
    String id = "";
    String topic = "";
    String queue = "";
    long offset;
    byte[] key = EMPTY;
    String tag = "";
    Map<String, byte[]> properties = Map.of();
    private List<Map.Entry<String, byte[]>> replacedProperties =
            List.of(); // earlier values of repeated names
    byte[] recordKey = EMPTY;
    boolean keyIsRecordKey;
    byte[] body = EMPTY;
    boolean tombstone;
    long bornUnixMs;
    long storedUnixMs;

    Message(Delivery delivery) {
        this.delivery = delivery;
    }

    void addProperty(String name, byte[] value) {
        if (properties.isEmpty()) {
            properties = new LinkedHashMap<>();
        }
        byte[] replaced = properties.put(name, value);
        if (replaced != null) {
            if (replacedProperties.isEmpty()) {
                replacedProperties = new ArrayList<>();
            }
            replacedProperties.add(Map.entry(name, replaced));
        }
    }

    public Delivery delivery() {
        return delivery;
    }

    /** The same on every attempt, replay and sidecar. */
    public String id() {
        return id;
    }

    public String topic() {
        return topic;
    }

    public String queue() {
        return queue;
    }

    public long offset() {
        return offset;
    }

    /** The whole order key; empty if there is none. Do not modify the array. */
    public byte[] key() {
        return key;
    }

    /** The order key, read as UTF-8. */
    public String keyText() {
        return new String(key, StandardCharsets.UTF_8);
    }

    /**
     * Kafka's record key; on RocketMQ __SHARDINGKEY, else the first of KEYS. It is independent of
     * the {@code key} setting, and is the array of {@link #key} if the two are equal.
     */
    public byte[] recordKey() {
        return keyIsRecordKey ? key : recordKey;
    }

    public String tag() {
        return tag;
    }

    /** User properties, or Kafka headers. Of a repeated name, the last. */
    public Map<String, byte[]> properties() {
        return Collections.unmodifiableMap(properties);
    }

    /** Every value of the property with this name, in the producer's order. */
    public List<byte[]> getPropertyValues(String name) {
        return Stream.concat(replacedProperties.stream(), properties.entrySet().stream())
                .filter(entry -> entry.getKey().equals(name))
                .map(Map.Entry::getValue)
                .toList();
    }

    public byte[] body() {
        return body;
    }

    /** The body, read as UTF-8. */
    public String bodyText() {
        return new String(body, StandardCharsets.UTF_8);
    }

    /** Whether this is a Kafka record with a null value. */
    public boolean tombstone() {
        return tombstone;
    }

    public Instant born() {
        return Instant.ofEpochMilli(bornUnixMs);
    }

    public Instant stored() {
        return Instant.ofEpochMilli(storedUnixMs);
    }

    @Override
    public String toString() {
        return "Message " + id + " of " + topic + ", queue " + queue + ", offset " + offset;
    }
}
