import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.kafka.support.JsonKafkaHeaderMapper;
import org.springframework.kafka.support.serializer.JacksonJsonSerializer;
import org.springframework.messaging.MessageHeaders;

import java.util.Map;

/**
 * Sends PAID events through Spring's header mapper and JSON serializer. Arguments: address and
 * topic.
 */
public class SpringProducer {
    enum Status {
        PAID,
        SHIPPED
    }

    record Order(String orderId) {}

    public static void main(String[] args) throws Exception {
        Map<String, Object> settings =
                Map.of("bootstrap.servers", args[0], "enable.metrics.push", "false");
        try (var producer =
                new KafkaProducer<>(
                        settings, new StringSerializer(), new JacksonJsonSerializer<>())) {
            producer.send(createRecord(args[1], new Order("A"), "PAID", false)).get();
            producer.send(createRecord(args[1], new Order("B"), Status.PAID, false)).get();
            producer.send(createRecord(args[1], new Order("B"), Status.SHIPPED, false)).get();
            // The serializer encodes text that is already JSON a second time.
            producer.send(createRecord(args[1], "{\"orderId\": \"C\"}", "PAID", true)).get();
        }
    }

    private static ProducerRecord<String, Object> createRecord(
            String topic, Object value, Object tag, boolean encodeStrings) {
        var record = new ProducerRecord<String, Object>(topic, value);
        var mapper = new JsonKafkaHeaderMapper();
        mapper.setEncodeStrings(encodeStrings);
        mapper.fromHeaders(new MessageHeaders(Map.of("tag", tag)), record.headers());
        return record;
    }
}
