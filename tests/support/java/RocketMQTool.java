import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.OffsetNotFoundException;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.header.QueryConsumerOffsetRequestHeader;
import org.apache.rocketmq.remoting.protocol.header.UpdateConsumerOffsetRequestHeader;
import org.apache.rocketmq.remoting.protocol.route.BrokerData;
import org.apache.rocketmq.remoting.protocol.route.QueueData;
import org.apache.rocketmq.remoting.protocol.route.TopicRouteData;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;

/** The tool for RocketMQ. Its client settings are accessKey and secretKey. */
@SuppressWarnings("deprecation")
public class RocketMQTool extends Tool implements TransactionListener {
    private static final int TIMEOUT_MS = 30_000;
    private static final int BATCH_SIZE = 200;

    private final String address;
    private final RPCHook credentials;
    private final TransactionMQProducer producer;
    private final DefaultMQPullConsumer reader;
    private final MQClientAPIImpl api;

    public static void main(String[] args) throws Exception {
        new RocketMQTool(args[0], clientSettings(args)).serve();
    }

    RocketMQTool(String address, Map<String, String> settings) throws Exception {
        this.address = address;
        credentials =
                !settings.containsKey("accessKey")
                        ? null
                        : new AclClientRPCHook(
                                new SessionCredentials(
                                        settings.get("accessKey"), settings.get("secretKey")));
        producer = new TransactionMQProducer("test-tool-producer", credentials);
        producer.setNamesrvAddr(address);
        producer.setMqClientApiTimeout(TIMEOUT_MS);
        producer.setSendMsgTimeout(TIMEOUT_MS);
        producer.setMaxMessageSize(64 << 20);
        producer.setTransactionListener(this);
        producer.start();
        reader = new DefaultMQPullConsumer("test-tool-reader", credentials);
        reader.setNamesrvAddr(address);
        reader.setMqClientApiTimeout(TIMEOUT_MS);
        reader.start();
        api = producer.getDefaultMQProducerImpl().getMqClientFactory().getMQClientAPIImpl();
    }

    /** Each queue of the topic, with its master's address. */
    private Map<MessageQueue, String> queues(String topic) throws Exception {
        TopicRouteData route = api.getTopicRouteInfoFromNameServer(topic, TIMEOUT_MS);
        Map<String, String> masters = new HashMap<>();
        for (BrokerData broker : route.getBrokerDatas())
            masters.put(broker.getBrokerName(), broker.selectBrokerAddr());
        Map<MessageQueue, String> queues = new TreeMap<>();
        for (QueueData data : route.getQueueDatas())
            for (int id = 0; id < data.getReadQueueNums(); id++)
                queues.put(
                        new MessageQueue(topic, data.getBrokerName(), id),
                        masters.get(data.getBrokerName()));
        return queues;
    }

    private List<BrokerData> brokers() throws Exception {
        return new ArrayList<>(api.getBrokerClusterInfo(TIMEOUT_MS).getBrokerAddrTable().values());
    }

    private static String name(MessageQueue queue) {
        return queue.getBrokerName() + "/" + queue.getQueueId();
    }

    private static MessageQueue queue(String topic, String name) {
        String[] parts = name.split("/");
        return new MessageQueue(topic, parts[0], Integer.parseInt(parts[1]));
    }

    /**
     * A broker's earlier registration can overwrite its news. Setting its permission sends another.
     */
    private void registerAgain(BrokerData broker) throws Exception {
        Properties settings = new Properties();
        settings.setProperty("brokerPermission", "6");
        api.updateBrokerConfig(broker.selectBrokerAddr(), settings, TIMEOUT_MS);
    }

    /** Makes the topic so on every broker, and waits until the name server says the same. */
    private void configureTopic(
            String topic, int count, int permission, Map<String, String> attributes)
            throws Exception {
        List<BrokerData> brokers = brokers();
        TopicConfig config = new TopicConfig(topic, count, count, permission);
        attributes.forEach((name, value) -> config.getAttributes().put("+" + name, value));
        for (long end = System.currentTimeMillis() + TIMEOUT_MS, tries = 0;
                ;
                tries++, Thread.sleep(10)) {
            for (BrokerData broker : brokers) {
                if (tries == 0)
                    api.createTopic(broker.selectBrokerAddr(), "TBW102", config, TIMEOUT_MS);
                else if (tries % 100 == 0) registerAgain(broker);
            }
            try {
                long ready =
                        api
                                .getTopicRouteInfoFromNameServer(topic, TIMEOUT_MS)
                                .getQueueDatas()
                                .stream()
                                .filter(data ->
                                        data.getReadQueueNums() == count
                                                && data.getPerm() == permission)
                                .count();
                if (ready != brokers.size())
                    throw new IllegalStateException("the route of " + topic + " is out of date");
                return;
            } catch (Exception notYet) {
                if (System.currentTimeMillis() > end) throw notYet;
            }
        }
    }

    @Override
    void createTopic(Request request) throws Exception {
        configureTopic(request.topic, request.queues, 6, request.settings);
    }

    @Override
    void deleteTopic(Request request) throws Exception {
        for (BrokerData broker : brokers())
            api.deleteTopicInBroker(broker.selectBrokerAddr(), request.topic, TIMEOUT_MS);
        api.deleteTopicInNameServer(address, request.topic, TIMEOUT_MS);
    }

    @Override
    void setWritable(Request request) throws Exception {
        QueueData now =
                api.getTopicRouteInfoFromNameServer(request.topic, TIMEOUT_MS)
                        .getQueueDatas()
                        .get(0);
        configureTopic(request.topic, now.getReadQueueNums(), request.writable ? 6 : 4, Map.of());
    }

    private static Message message(String topic, Note note) {
        Message message = new Message(topic, note.tag, decodeText(note.key), decode(note.body));
        for (String[] property : note.properties)
            MessageAccessor.putProperty(message, property[0], decodeText(property[1]));
        if (note.delayLevel > 0) message.setDelayTimeLevel(note.delayLevel);
        if (note.deliverAtMs > 0) message.setDeliverTimeMs(note.deliverAtMs);
        return message;
    }

    private static Note note(MessageExt message) {
        Note note = new Note();
        note.id = message.getMsgId();
        note.queue = message.getBrokerName() + "/" + message.getQueueId();
        note.offset = message.getQueueOffset();
        note.key = encodeText(message.getKeys());
        note.tag = message.getTags();
        note.body = encode(message.getBody());
        note.seenAtMs = System.currentTimeMillis();
        note.storedAtMs = message.getStoreTimestamp();
        message.getProperties()
                .forEach((name, value) ->
                        note.properties.add(new String[] {name, encodeText(value)}));
        return note;
    }

    @Override
    List<Note> send(Request request) throws Exception {
        producer.setCompressMsgBodyOverHowmuch(request.compression == null ? Integer.MAX_VALUE : 0);
        if (request.compression != null)
            producer.setCompressType(CompressionType.of(request.compression));
        Map<String, List<Note>> batches = new LinkedHashMap<>();
        for (Note note : request.messages) {
            if (request.batch) {
                batches.computeIfAbsent(note.queue, queue -> new ArrayList<>()).add(note);
                continue;
            }
            Message message = message(request.topic, note);
            SendResult result =
                    request.transaction != null
                            ? producer.sendMessageInTransaction(message, request.transaction)
                            : producer.send(message, queue(request.topic, note.queue));
            note.id = result.getMsgId();
            note.queue = name(result.getMessageQueue());
            note.offset = result.getQueueOffset();
        }
        for (List<Note> notes : batches.values())
            for (int first = 0; first < notes.size(); first += BATCH_SIZE)
                sendBatch(
                        request.topic,
                        notes.subList(first, Math.min(notes.size(), first + BATCH_SIZE)));
        return request.messages;
    }

    private void sendBatch(String topic, List<Note> notes) throws Exception {
        List<Message> messages = notes.stream().map(note -> message(topic, note)).toList();
        SendResult result = producer.send(messages, queue(topic, notes.get(0).queue));
        for (int i = 0; i < notes.size(); i++) {
            notes.get(i).id = messages.get(i).getProperty("UNIQ_KEY");
            notes.get(i).offset = result.getQueueOffset() + i;
        }
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object outcome) {
        return outcome.equals("commit")
                ? LocalTransactionState.COMMIT_MESSAGE
                : LocalTransactionState.ROLLBACK_MESSAGE;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        return LocalTransactionState.UNKNOW;
    }

    @Override
    List<Note> read(Request request) throws Exception {
        List<Note> notes = new ArrayList<>();
        for (MessageQueue queue : queues(request.topic).keySet()) {
            for (long offset = 0; ; ) {
                PullResult result = reader.pull(queue, "*", offset, 32, TIMEOUT_MS);
                if (result.getMsgFoundList() != null)
                    result.getMsgFoundList().forEach(message -> notes.add(note(message)));
                if (result.getNextBeginOffset() <= offset) break;
                offset = result.getNextBeginOffset();
            }
        }
        return notes;
    }

    @Override
    Map<String, Long> endOffsets(Request request) throws Exception {
        Map<String, Long> offsets = new LinkedHashMap<>();
        for (var queue : queues(request.topic).entrySet())
            offsets.put(
                    name(queue.getKey()),
                    api.getMaxOffset(queue.getValue(), queue.getKey(), TIMEOUT_MS));
        return offsets;
    }

    @Override
    Map<String, Long> committed(Request request) throws Exception {
        Map<String, Long> offsets = new LinkedHashMap<>();
        for (var queue : queues(request.topic).entrySet()) {
            QueryConsumerOffsetRequestHeader query = new QueryConsumerOffsetRequestHeader();
            query.setConsumerGroup(request.group);
            query.setTopic(request.topic);
            query.setQueueId(queue.getKey().getQueueId());
            try {
                offsets.put(
                        name(queue.getKey()),
                        api.queryConsumerOffset(queue.getValue(), query, TIMEOUT_MS));
            } catch (OffsetNotFoundException none) {
                offsets.put(name(queue.getKey()), 0L);
            }
        }
        return offsets;
    }

    @Override
    void commit(Request request) throws Exception {
        MessageQueue queue = queue(request.topic, request.name);
        UpdateConsumerOffsetRequestHeader update = new UpdateConsumerOffsetRequestHeader();
        update.setConsumerGroup(request.group);
        update.setTopic(request.topic);
        update.setQueueId(queue.getQueueId());
        update.setCommitOffset(request.offset);
        api.updateConsumerOffset(queues(request.topic).get(queue), update, TIMEOUT_MS);
    }

    /** The setting clientIP begins the client id, and so decides its place among the members. */
    @Override
    AutoCloseable startConsumer(Request request, List<Note> seen) throws Exception {
        DefaultMQPushConsumer consumer =
                new DefaultMQPushConsumer(
                        request.group, credentials, new AllocateMessageQueueAveragely());
        consumer.setNamesrvAddr(address);
        consumer.setMqClientApiTimeout(TIMEOUT_MS);
        consumer.setClientIP(request.settings.getOrDefault("clientIP", "127.0.0.1"));
        consumer.setInstanceName(request.name);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setPersistConsumerOffsetInterval(500);
        consumer.subscribe(request.topic, request.filter);
        consumer.registerMessageListener(
                (MessageListenerOrderly)
                        (messages, context) -> {
                            messages.forEach(message -> seen.add(note(message)));
                            return ConsumeOrderlyStatus.SUCCESS;
                        });
        consumer.start();
        return consumer::shutdown;
    }
}
