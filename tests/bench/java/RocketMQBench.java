import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongUnaryOperator;

/**
 * On RocketMQ: role=fill sends a backlog, role=pace sends at a rate, and role=consume is the peer.
 */
public class RocketMQBench {
    private static final int BATCH_BYTES = 200_000;
    private static final long CATCH_UP_NS = 10_000_000;

    public static void main(String[] args) throws Exception {
        Events events = new Events(args);
        try {
            if (events.options.get("role").equals("consume")) consume(events);
            else produce(events);
        } catch (Exception error) {
            error.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    /**
     * RocketMQ's ordered consumer, with its default settings but for the batch size and a time-out.
     */
    private static void consume(Events events) throws Exception {
        Meter meter = new Meter(events);
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(events.options.get("group"));
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setConsumeMessageBatchMaxSize((int) events.number("batch", 1));
        consumer.setMqClientApiTimeout(60_000);
        consumer.subscribe(events.topic, "*");
        consumer.registerMessageListener(
                (MessageListenerOrderly)
                        (messages, context) -> {
                            for (MessageExt message : messages) meter.handle(message.getBody());
                            return ConsumeOrderlyStatus.SUCCESS;
                        });
        consumer.start();
        meter.serve(consumer::shutdown);
    }

    private static void produce(Events events) throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer("bench-producer");
        producer.setSendMsgTimeout(60_000);
        producer.setMqClientApiTimeout(60_000);
        producer.setMaxMessageSize(64 << 20);
        producer.setCompressMsgBodyOverHowmuch(
                events.options.containsKey("compress") ? 0 : Integer.MAX_VALUE);
        producer.start();
        producer.maxOffset(
                new MessageQueue(events.topic, "broker-a", 0)); // connects before the clock starts
        boolean paced = events.options.get("role").equals("pace");
        long began = System.nanoTime();
        List<Callable<Void>> senders = new ArrayList<>();
        for (int id = 0; id < events.queues; id++) {
            MessageQueue queue = new MessageQueue(events.topic, "broker-a", id);
            senders.add(() ->
                    paced ? pace(producer, events, queue, began) : fill(producer, events, queue));
        }
        for (Future<Void> sender :
                Executors.newFixedThreadPool(paced ? events.queues : 4).invokeAll(senders))
            sender.get();
    }

    /** One event in ten has the tag REFUND. */
    private static Message message(Events events, long sequence) {
        return new Message(
                events.topic,
                sequence / events.queues % 10 == 0 ? "REFUND" : "PAID",
                events.body(sequence));
    }

    private static Void fill(DefaultMQProducer producer, Events events, MessageQueue queue)
            throws Exception {
        // The client does not compress a batch.
        long batchSize =
                events.options.containsKey("compress")
                        ? 1
                        : BATCH_BYTES / (events.number("size", 256) + 150);
        long end = events.first + events.count;
        List<Message> batch = new ArrayList<>();
        for (long sequence = events.firstOn(queue.getQueueId());
                sequence < end;
                sequence += events.queues) {
            batch.add(message(events, sequence));
            if (batch.size() >= batchSize || sequence + events.queues >= end)
                send(producer, batch, queue);
        }
        return null;
    }

    /**
     * Sends events one at a time, or together if the broker was too slow to keep the rate
     * otherwise.
     */
    private static Void pace(
            DefaultMQProducer producer, Events events, MessageQueue queue, long began)
            throws Exception {
        double intervalNs = 1e9 / events.number("rate", 1);
        long end = events.first + events.count;
        LongUnaryOperator untilDue =
                n -> began + (long) ((n - events.first) * intervalNs) - System.nanoTime();
        List<Message> batch = new ArrayList<>();
        for (long sequence = events.firstOn(queue.getQueueId());
                sequence < end;
                sequence += events.queues) {
            LockSupport.parkNanos(untilDue.applyAsLong(sequence));
            batch.add(message(events, sequence));
            long next = sequence + events.queues;
            if (next >= end || batch.size() == 32 || untilDue.applyAsLong(next) > -CATCH_UP_NS)
                send(producer, batch, queue);
        }
        return null;
    }

    private static void send(DefaultMQProducer producer, List<Message> batch, MessageQueue queue)
            throws Exception {
        if (batch.size() == 1) producer.send(batch.get(0), queue);
        else producer.send(batch, queue);
        batch.clear();
    }
}
