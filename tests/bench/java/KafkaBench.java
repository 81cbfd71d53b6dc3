import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;

import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringDeserializer;

import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** On Kafka: role=fill sends a backlog, and role=consume is the peer. */
public class KafkaBench {
    public static void main(String[] args) throws Exception {
        Events events = new Events(args);
        if (events.options.get("role").equals("consume")) consume(events);
        else fill(events);
    }

    /** Confluent's Parallel Consumer in key order, with its default settings. */
    private static void consume(Events events) throws Exception {
        Meter meter = new Meter(events);
        Map<String, Object> settings =
                Map.of(
                        "bootstrap.servers",
                        events.options.get("address"),
                        "group.id",
                        events.options.get("group"),
                        "auto.offset.reset",
                        "earliest",
                        "enable.auto.commit",
                        false);
        var options =
                ParallelConsumerOptions.<String, byte[]>builder()
                        .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
                        .consumer(
                                new KafkaConsumer<>(
                                        settings,
                                        new StringDeserializer(),
                                        new ByteArrayDeserializer()))
                        .build();
        ParallelStreamProcessor<String, byte[]> processor =
                ParallelStreamProcessor.createEosStreamProcessor(options);
        processor.subscribe(List.of(events.topic));
        processor.poll(context -> meter.handle(context.value()));
        meter.serve(processor::close);
    }

    private static void fill(Events events) {
        Map<String, Object> settings =
                Map.of(
                        "bootstrap.servers",
                        events.options.get("address"),
                        "batch.size",
                        128 << 10,
                        "linger.ms",
                        20,
                        "max.in.flight.requests.per.connection",
                        1);
        try (var producer =
                new KafkaProducer<>(
                        settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (long sequence = events.first; sequence < events.first + events.count; sequence++) {
                byte[] body = events.body(sequence);
                byte[] key =
                        Arrays.copyOfRange(
                                body, Events.ORDER_AT, Events.ORDER_AT + Events.ORDER_WIDTH);
                producer.send(
                        new ProducerRecord<>(
                                events.topic, (int) (sequence % events.queues), key, body));
            }
        }
    }
}
