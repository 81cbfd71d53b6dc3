#include "broker/kafka/producer.h"

#include "broker/kafka/call.h"
#include "broker/kafka/record.h"

#include <stdlib.h>

struct write {
    struct kafka_call call;
    size_t sent;
    size_t reported;
    rd_kafka_resp_err_t code; /* the first failure */
    int64_t offsets[];
};

/* The reports of one partition's stored messages come in the order sent. */
static void on_report(const rd_kafka_message_t *report)
{
    struct write *write = report->_private;
    if (!write->code)
        write->code = report->err;
    /* A retry that the broker knows for a duplicate may succeed with no offset. */
    if (!write->code && report->offset < 0)
        write->code = RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
    write->offsets[write->reported++] = report->offset;
    if (write->reported < write->sent)
        return;
    if (write->code)
        kafka_call_fail(&write->call, write->code, NULL);
    else
        kafka_call_finish(&write->call,
                          &(struct broker_reply){.offsets = write->offsets, .count = write->sent});
}

static void on_event(void *ctx, rd_kafka_event_t *event)
{
    if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR)
        for (const rd_kafka_message_t *report; (report = rd_kafka_event_message_next(event));)
            on_report(report);
}

static rd_kafka_resp_err_t send_one(struct write *write, rd_kafka_topic_t *topic, int32_t partition,
                                    const struct message *message)
{
    rd_kafka_headers_t *headers = kafka_record_headers(message);
    const char *body = message->body.data ? message->body.data : "";
    /* It is stamped with the present time, which is what retention counts from. */
    rd_kafka_resp_err_t code =
        rd_kafka_producev(write->call.client->rk, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_PARTITION(partition),
                          RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                          RD_KAFKA_V_VALUE(message->tombstone ? NULL : (void *)body,
                                           message->tombstone ? 0 : message->body.size),
                          RD_KAFKA_V_KEY(message->key.size ? message->key.data : NULL, message->key.size),
                          RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(write), RD_KAFKA_V_END);
    if (code)
        rd_kafka_headers_destroy(headers);
    return code;
}

void kafka_write(struct broker *broker, struct place place, const struct message *messages, size_t count,
                 struct request *request)
{
    struct write *write = kafka_call_new(kafka_of(broker), sizeof *write + count * sizeof(int64_t), request,
                                         xprintf("topic %s partition %s", place.topic, place.queue));
    if (!kafka_call_use(&write->call, KAFKA_PRODUCER))
        return;
    write->call.client->on_event = on_event;
    rd_kafka_topic_t *topic = kafka_client_topic(write->call.client, place.topic);
    if (!topic || !count)
        write->code = RD_KAFKA_RESP_ERR__INVALID_ARG;
    while (!write->code && write->sent < count) {
        write->code = send_one(write, topic, kafka_partition(place.queue), &messages[write->sent]);
        write->sent += !write->code;
    }
    if (!write->sent)
        kafka_call_refuse(&write->call, write->code, NULL);
}

void kafka_producer_prepare(struct kafka *kafka, const char *topic)
{
    struct error reported_by_the_write;
    if (kafka_client_shared(kafka, &kafka->producer, KAFKA_PRODUCER, &reported_by_the_write))
        (void)kafka_client_topic(kafka->producer, topic);
}
