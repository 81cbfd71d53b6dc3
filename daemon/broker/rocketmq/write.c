/* Stores messages in a queue. */
#include "broker/rocketmq/ask.h"
#include "broker/rocketmq/operations.h"

#include <stdlib.h>

enum {
    COMPRESS_FROM_BYTES = 4096,
    /* The broker's limit is 32,767, after it has added a few of its own. */
    MAX_PROPERTY_BYTES = 32767 - 128,
    MAX_BODY_BYTES = RMQ_MAX_FRAME_BYTES - (64 << 10),
};

struct writing {
    struct rmq_ask ask;
    size_t count;
    const char *fault; /* why it was not sent */
};

/* What is sent, in the buffers that it needs. */
struct parcel {
    struct rmq_buffer properties, compressed, batch;
    struct span body;
    uint32_t sys_flag;
    int64_t born_unix_ms; /* a batch has only one */
    const char *fault;
};

static void pack_properties(struct rmq_client *client, struct parcel *parcel, const struct message *message)
{
    char id[RMQ_ID_BYTES];
    parcel->properties.size = 0;
    rmq_properties_encode(&parcel->properties, message,
                          message->id.size ? message->id : span_of(rmq_unique_id(client, id)));
    if (parcel->properties.size > MAX_PROPERTY_BYTES)
        parcel->fault = "the message's properties take more than the 32 KiB that RocketMQ allows";
}

/* A body that came compressed may only fit again if it is compressed. And 5.x refuses an empty body, but not
 * the compressed form of one. */
static void pack_body(struct parcel *parcel, struct span body)
{
    parcel->body = body;
    if (body.size > 0 && body.size < COMPRESS_FROM_BYTES)
        return;
    parcel->compressed = rmq_deflate(body);
    if (body.size == 0 || parcel->compressed.size < body.size) {
        parcel->body = rmq_buffer_span(&parcel->compressed);
        parcel->sys_flag = RMQ_COMPRESSED;
    } else {
        rmq_buffer_clear(&parcel->compressed);
    }
}

static void add_to_batch(struct parcel *parcel, struct span body)
{
    rmq_put_number(&parcel->batch, 4 + 4 + 4 + 4 + 4 + body.size + 2 + parcel->properties.size, 4);
    rmq_put_number(&parcel->batch, 0, 8); /* magic and CRC */
    rmq_put_number(&parcel->batch, 0, 4); /* flag */
    rmq_put_sized(&parcel->batch, body, 4);
    rmq_put_sized(&parcel->batch, rmq_buffer_span(&parcel->properties), 2);
    parcel->properties.size = 0;
}

static void pack(struct rmq_client *client, struct parcel *parcel, const struct message *messages,
                 size_t count)
{
    parcel->born_unix_ms =
        count && messages->born_unix_ms ? messages->born_unix_ms : clock_unix_ms(client->clock);
    if (count == 1) {
        pack_properties(client, parcel, messages);
        pack_body(parcel, messages->body);
        /* A proxy takes a message with a sharding key for a FIFO one, and refuses it on an ordinary topic. It
         * does not look inside a batch. */
        if (client->config->proxy && message_property(messages, SPAN("__SHARDINGKEY")).size)
            add_to_batch(parcel, parcel->body);
    }
    for (size_t i = 0; count > 1 && i < count; i++) {
        pack_properties(client, parcel, &messages[i]);
        add_to_batch(parcel, messages[i].body);
    }
    if (parcel->batch.size) {
        rmq_put(&parcel->properties, SPAN("WAIT\1true\2"));
        parcel->body = rmq_buffer_span(&parcel->batch);
    }
    if (parcel->body.size > MAX_BODY_BYTES)
        parcel->fault = "the message is larger than the 16 MiB that RocketMQ can carry";
}

/* Codes 10 to 12 mean stored on the master, but less durably than the broker is set up to. They are failures
 * here: a repeat makes a duplicate, where trusting them could lose the only copy. */
static void on_stored(void *ask, const struct rmq_frame *reply)
{
    struct writing *writing = ask;
    int64_t first = -1;
    if (reply->code != RMQ_SUCCESS || !rmq_frame_int(reply, "queueOffset", &first) || first < 0 ||
        first > INT64_MAX / 2) {
        rmq_job_refused(&writing->ask.job, reply);
        return;
    }
    int64_t *offsets = xcalloc(writing->count, sizeof *offsets);
    for (size_t i = 0; i < writing->count; i++)
        offsets[i] = first + (int64_t)i;
    rmq_job_finish(&writing->ask.job, &(struct broker_reply){.offsets = offsets, .count = writing->count});
    free(offsets);
}

static void on_unsendable(void *ctx)
{
    struct writing *writing = ctx;
    rmq_job_fail(&writing->ask.job, BROKER_ILLEGAL, writing->fault);
}

static void send_parcel(struct writing *writing, const struct parcel *parcel)
{
    const struct rmq_queue *queue = &writing->ask.queue;
    struct rmq_frame request = {.code = parcel->batch.size ? RMQ_SEND_BATCH : RMQ_SEND, .body = parcel->body};
    rmq_frame_add(&request, "a", "mq-sidecar"); /* producer group */
    rmq_frame_add(&request, "b", queue->topic->name);
    /* The topic to copy if this one is missing. Naming itself means that none is ever created. */
    rmq_frame_add(&request, "c", queue->topic->name);
    rmq_frame_add(&request, "d", "1");
    rmq_frame_add_int(&request, "e", queue->id);
    rmq_frame_add_int(&request, "f", parcel->sys_flag);
    rmq_frame_add_int(&request, "g", parcel->born_unix_ms);
    rmq_frame_add(&request, "h", "0"); /* flag */
    rmq_frame_add_span(&request, "i", rmq_buffer_span(&parcel->properties));
    rmq_frame_add(&request, "j", "0"); /* reconsume count */
    rmq_frame_add(&request, "m", parcel->batch.size ? "true" : "false");
    rmq_frame_add(&request, "n", queue->broker);
    rmq_ask_send(&writing->ask, RMQ_WRITES, &request, on_stored);
}

void rmq_write_to(struct rmq_client *client, struct rmq_topic *topic, const char *queue,
                  const struct message *messages, size_t count, struct request *request)
{
    struct writing *writing = rmq_ask_new(client, sizeof *writing, topic, queue, NULL, request);
    struct parcel parcel = {.fault = count ? NULL : "there is no message to write"};
    pack(client, &parcel, messages, count);
    writing->count = count;
    writing->fault = parcel.fault;
    if (parcel.fault) {
        timer_init(&writing->ask.patience, client->clock, on_unsendable, writing);
        timer_after(&writing->ask.patience, 0);
    } else {
        send_parcel(writing, &parcel);
    }
    rmq_buffer_clear(&parcel.properties);
    rmq_buffer_clear(&parcel.compressed);
    rmq_buffer_clear(&parcel.batch);
}

void rmq_write(struct broker *broker, struct place place, const struct message *messages, size_t count,
               struct request *request)
{
    struct rmq_client *client = rmq_client_of(broker);
    rmq_write_to(client, rmq_client_topic(client, place.topic), place.queue, messages, count, request);
}
