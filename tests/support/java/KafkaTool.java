import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.errors.WakeupException;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;

/**
 * The tool for Kafka. Its client settings are those of Kafka's Java clients. A tag is the header
 * "tag".
 */
public class KafkaTool extends Tool {
    private static final int TIMEOUT_MS = 30_000;

    private final Map<String, Object> common = new HashMap<>();
    private final Map<String, KafkaProducer<byte[], byte[]>> producers = new HashMap<>();
    private final Admin admin;
    private final KafkaConsumer<byte[], byte[]> reader;

    public static void main(String[] args) throws Exception {
        new KafkaTool(args[0], clientSettings(args)).serve();
    }

    KafkaTool(String address, Map<String, String> settings) {
        common.putAll(
                Map.of(
                        "bootstrap.servers",
                        address,
                        "retry.backoff.ms",
                        "20",
                        "enable.metrics.push",
                        "false"));
        common.putAll(settings);
        admin = Admin.create(common);
        reader = consumer(Map.of("fetch.max.wait.ms", "10"));
    }

    private KafkaConsumer<byte[], byte[]> consumer(Map<String, String> extra) {
        Map<String, Object> settings = new HashMap<>(common);
        settings.putAll(
                Map.of("auto.offset.reset", "earliest", "isolation.level", "read_committed"));
        settings.putAll(extra);
        return new KafkaConsumer<>(
                settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private KafkaProducer<byte[], byte[]> producer(String compression, boolean transactional) {
        return producers.computeIfAbsent(
                compression + transactional,
                name -> {
                    Map<String, Object> settings = new HashMap<>(common);
                    settings.putAll(
                            Map.of(
                                    "compression.type",
                                    compression,
                                    "max.request.size",
                                    30 << 20,
                                    "max.in.flight.requests.per.connection",
                                    1));
                    if (transactional)
                        settings.put("transactional.id", UUID.randomUUID().toString());
                    var producer =
                            new KafkaProducer<>(
                                    settings, new ByteArraySerializer(), new ByteArraySerializer());
                    if (transactional) producer.initTransactions();
                    return producer;
                });
    }

    /** A change reaches the broker a little after the controller has confirmed it. */
    private static void await(Callable<Boolean> condition) throws Exception {
        for (long end = System.currentTimeMillis() + TIMEOUT_MS; ; Thread.sleep(10)) {
            try {
                if (condition.call()) return;
                throw new IllegalStateException("the broker has not applied the change");
            } catch (Exception notYet) {
                if (System.currentTimeMillis() > end) throw notYet;
            }
        }
    }

    private List<TopicPartition> partitions(String topic) throws Exception {
        return admin
                .describeTopics(List.of(topic))
                .allTopicNames()
                .get()
                .get(topic)
                .partitions()
                .stream()
                .map(info -> new TopicPartition(topic, info.partition()))
                .toList();
    }

    private static TopicPartition partition(Request request) {
        return new TopicPartition(request.topic, Integer.parseInt(request.name));
    }

    @Override
    Object perform(Request request) throws Exception {
        if (!request.op.equals("delete_records")) return super.perform(request);
        admin.deleteRecords(
                        Map.of(partition(request), RecordsToDelete.beforeOffset(request.offset)))
                .all()
                .get();
        return null;
    }

    @Override
    void createTopic(Request request) throws Exception {
        if (admin.listTopics().names().get().contains(request.topic))
            admin.createPartitions(Map.of(request.topic, NewPartitions.increaseTo(request.queues)))
                    .all()
                    .get();
        else
            admin.createTopics(
                            Set.of(
                                    new NewTopic(request.topic, request.queues, (short) 1)
                                            .configs(request.settings)))
                    .all()
                    .get();
        await(() -> endOffsets(request).size() == request.queues);
    }

    @Override
    void deleteTopic(Request request) throws Exception {
        admin.deleteTopics(List.of(request.topic)).all().get();
        await(() -> !admin.listTopics().names().get().contains(request.topic));
    }

    @Override
    void setWritable(Request request) throws Exception {
        ResourcePattern topic =
                new ResourcePattern(ResourceType.TOPIC, request.topic, PatternType.LITERAL);
        AclBinding allow =
                new AclBinding(
                        topic,
                        new AccessControlEntry(
                                "User:*", "*", AclOperation.ALL, AclPermissionType.ALLOW));
        AclBinding deny =
                new AclBinding(
                        topic,
                        new AccessControlEntry(
                                "User:*", "*", AclOperation.WRITE, AclPermissionType.DENY));
        if (request.writable) admin.deleteAcls(List.of(deny.toFilter())).all().get();
        else admin.createAcls(List.of(allow, deny)).all().get();
        await(() ->
                admin.describeAcls(deny.toFilter()).values().get().isEmpty() == request.writable);
    }

    @Override
    List<Note> send(Request request) throws Exception {
        var producer =
                producer(
                        request.compression == null ? "none" : request.compression,
                        request.transaction != null);
        if (request.transaction != null) producer.beginTransaction();
        List<Future<RecordMetadata>> results = new ArrayList<>();
        for (Note note : request.messages) {
            var record =
                    new ProducerRecord<>(
                            request.topic,
                            Integer.valueOf(note.queue),
                            decode(note.key),
                            decode(note.body));
            if (note.tag != null)
                record.headers().add("tag", note.tag.getBytes(StandardCharsets.UTF_8));
            note.properties.forEach(
                    property -> record.headers().add(property[0], decode(property[1])));
            results.add(producer.send(record));
        }
        producer.flush();
        for (int i = 0; i < results.size(); i++)
            request.messages.get(i).offset = results.get(i).get().offset();
        if ("commit".equals(request.transaction)) producer.commitTransaction();
        else if (request.transaction != null) producer.abortTransaction();
        return request.messages;
    }

    private static Note note(ConsumerRecord<byte[], byte[]> record) {
        Note note = new Note();
        note.queue = String.valueOf(record.partition());
        note.offset = record.offset();
        note.key = encode(record.key());
        note.body = encode(record.value());
        note.seenAtMs = System.currentTimeMillis();
        note.storedAtMs = record.timestamp();
        for (Header header : record.headers()) {
            note.properties.add(new String[] {header.key(), encode(header.value())});
            if (header.key().equals("tag")) note.tag = decodeText(encode(header.value()));
        }
        return note;
    }

    @Override
    List<Note> read(Request request) throws Exception {
        List<TopicPartition> partitions = partitions(request.topic);
        reader.assign(partitions);
        reader.seekToBeginning(partitions);
        Map<TopicPartition, Long> ends = reader.endOffsets(partitions);
        List<Note> notes = new ArrayList<>();
        while (partitions.stream()
                .anyMatch(partition -> reader.position(partition) < ends.get(partition)))
            reader.poll(Duration.ofMillis(20)).forEach(record -> notes.add(note(record)));
        reader.unsubscribe();
        notes.sort(Comparator.comparing(note -> Integer.parseInt(note.queue)));
        return notes;
    }

    @Override
    Map<String, Long> endOffsets(Request request) throws Exception {
        Map<TopicPartition, OffsetSpec> latest = new LinkedHashMap<>();
        partitions(request.topic).forEach(partition -> latest.put(partition, OffsetSpec.latest()));
        var ends = admin.listOffsets(latest).all().get();
        Map<String, Long> offsets = new LinkedHashMap<>();
        latest.keySet()
                .forEach(partition ->
                        offsets.put("" + partition.partition(), ends.get(partition).offset()));
        return offsets;
    }

    @Override
    Map<String, Long> committed(Request request) throws Exception {
        var stored =
                admin.listConsumerGroupOffsets(request.group).partitionsToOffsetAndMetadata().get();
        Map<String, Long> offsets = new LinkedHashMap<>();
        for (TopicPartition partition : partitions(request.topic))
            offsets.put(
                    "" + partition.partition(),
                    stored.get(partition) == null ? 0 : stored.get(partition).offset());
        return offsets;
    }

    @Override
    void commit(Request request) throws Exception {
        admin.alterConsumerGroupOffsets(
                        request.group,
                        Map.of(partition(request), new OffsetAndMetadata(request.offset)))
                .all()
                .get();
    }

    @Override
    AutoCloseable startConsumer(Request request, List<Note> seen) {
        Map<String, String> settings =
                new HashMap<>(
                        Map.of(
                                "group.id",
                                request.group,
                                "client.id",
                                request.name,
                                "heartbeat.interval.ms",
                                "200",
                                "auto.commit.interval.ms",
                                "500"));
        settings.putAll(request.settings);
        KafkaConsumer<byte[], byte[]> consumer = consumer(settings);
        Thread thread =
                new Thread(() -> {
                    try (consumer) {
                        consumer.subscribe(List.of(request.topic));
                        for (; ; )
                            consumer.poll(Duration.ofMillis(100))
                                    .forEach(record -> seen.add(note(record)));
                    } catch (WakeupException stopped) {
                        return;
                    }
                });
        thread.start();
        return () -> {
            consumer.wakeup();
            thread.join();
        };
    }
}
