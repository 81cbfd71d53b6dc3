#include "broker/rocketmq/trace.h"

#include "base/log.h"
#include "base/text.h"
#include "broker/rocketmq/operations.h"

#include <inttypes.h>
#include <stdlib.h>

enum { FLUSH_AFTER_MS = 500, FULL_KEYS_BYTES = 24 << 10, MAX_FIELD_BYTES = 1024, MAX_WRITES = 8 };
enum { JAVA_SUCCESS = 0, JAVA_TIMEOUT = 1, JAVA_FAILED = 4 };

struct rmq_tracer {
    struct rmq_client *client;
    struct rmq_topic *topic;
    struct task *on_idle;
    char *group, *region;
    bool unwanted;
    struct rmq_buffer body, keys;
    struct timer flush;
    struct request writes[MAX_WRITES];
    size_t turn;
    bool failing;
};

static void note_outcome(struct rmq_tracer *tracer, const char *problem)
{
    if (problem && !tracer->failing)
        log_warning("dropping message traces", log_str("topic", tracer->topic->name),
                    log_str("detail", problem));
    else if (!problem && tracer->failing)
        log_info("writing message traces again", log_str("topic", tracer->topic->name));
    tracer->failing = problem != NULL;
}

static void on_written(void *ctx, const struct broker_reply *reply)
{
    struct rmq_tracer *tracer = ctx;
    note_outcome(tracer, reply->error);
    if (rmq_tracer_idle(tracer))
        task_soon(tracer->on_idle);
}

/* The brokers take turns. For free(); NULL if none has the topic. */
static char *choose_queue(struct rmq_tracer *tracer)
{
    const struct rmq_route *route = &tracer->topic->route;
    for (size_t i = 0; i < route->count; i++) {
        const struct rmq_shard *shard = &route->shards[tracer->turn++ % route->count];
        if (shard->master && !shard->absent_since_ms && shard->write_queues && (shard->perm & RMQ_PERM_WRITE))
            return xprintf("%s/%zu", shard->broker,
                           tracer->turn / route->count % (size_t)shard->write_queues);
    }
    return NULL;
}

void rmq_tracer_flush(struct rmq_tracer *tracer)
{
    if (!tracer || !tracer->body.size)
        return;
    timer_stop(&tracer->flush);
    size_t slot = 0;
    while (slot < MAX_WRITES && request_is_pending(&tracer->writes[slot]))
        slot++;
    char *queue = choose_queue(tracer);
    if (!queue) {
        rmq_topic_doubt(tracer->topic);
        note_outcome(tracer, tracer->topic->status == BROKER_OK ? "the topic has no writable queue"
                                                                : tracer->topic->error.text);
    } else if (slot == MAX_WRITES) {
        note_outcome(tracer, "the broker takes them too slowly");
    } else {
        struct message message = {.key = rmq_buffer_span(&tracer->keys),
                                  .body = rmq_buffer_span(&tracer->body)};
        tracer->writes[slot] = (struct request){.on_done = on_written, .ctx = tracer};
        rmq_write_to(tracer->client, tracer->topic, queue, &message, 1, &tracer->writes[slot]);
    }
    free(queue);
    tracer->body.size = tracer->keys.size = 0;
}

static void on_flush(void *ctx)
{
    rmq_tracer_flush(ctx);
}

/* Java writes "null" for what is absent, and its reader needs that. */
static void put_field(struct rmq_buffer *out, struct span text)
{
    rmq_properties_put_text(out, text.size ? text_cut(text, MAX_FIELD_BYTES) : SPAN("null"));
}

void rmq_tracer_add(struct rmq_tracer *tracer, const struct trace_record *record)
{
    static const int outcomes[] = {
        [TRACE_SUCCESS] = JAVA_SUCCESS, [TRACE_TIMEOUT] = JAVA_TIMEOUT, [TRACE_FAILED] = JAVA_FAILED};
    if (!tracer || tracer->unwanted)
        return;
    struct rmq_buffer *out = &tracer->body;
    struct span id = record->message->id;
    struct span keys = message_property(record->message, SPAN("KEYS"));
    char request_id[RMQ_ID_BYTES];
    rmq_unique_id(tracer->client, request_id);

    rmq_put_text(out, "SubBefore\1%" PRId64 "\1", record->started_unix_ms);
    put_field(out, span_of(tracer->region));
    rmq_put_text(out, "\1%s\1%s\1", tracer->group, request_id);
    put_field(out, id);
    rmq_put_text(out, "\1%" PRIu32 "\1", record->attempt ? record->attempt - 1 : 0);
    put_field(out, keys);
    rmq_put_text(out, "\2SubAfter\1%s\1", request_id);
    put_field(out, id);
    rmq_put_text(out, "\1%" PRId64 "\1%s\1", record->duration_ms,
                 record->result == TRACE_SUCCESS ? "true" : "false");
    put_field(out, keys);
    rmq_put_text(out, "\1%d\1%" PRId64 "\1%s\2", outcomes[record->result],
                 record->started_unix_ms + record->duration_ms, tracer->group);

    /* Traces are found by these. */
    put_field(&tracer->keys, id);
    rmq_put(&tracer->keys, SPAN(" "));
    if (keys.size) {
        put_field(&tracer->keys, keys);
        rmq_put(&tracer->keys, SPAN(" "));
    }
    if (tracer->keys.size >= FULL_KEYS_BYTES)
        rmq_tracer_flush(tracer);
    else if (!timer_is_set(&tracer->flush))
        timer_after(&tracer->flush, FLUSH_AFTER_MS);
}

void rmq_tracer_note(struct rmq_tracer *tracer, const struct rmq_notes *notes)
{
    if (!tracer)
        return;
    tracer->unwanted = span_equal(notes->trace_on, SPAN("false"));
    if (notes->region.size && !span_equal(notes->region, span_of(tracer->region))) {
        free(tracer->region);
        tracer->region = span_dup(notes->region);
    }
}

bool rmq_tracer_idle(const struct rmq_tracer *tracer)
{
    for (size_t i = 0; tracer && i < MAX_WRITES; i++) {
        if (request_is_pending(&tracer->writes[i]))
            return false;
    }
    return true;
}

struct rmq_tracer *rmq_tracer_new(struct rmq_client *client, const char *group, struct task *on_idle)
{
    struct rmq_tracer *tracer = xmalloc(sizeof *tracer);
    *tracer =
        (struct rmq_tracer){.client = client,
                            .topic = rmq_directory_topic(client->directory, client->config->trace_topic),
                            .on_idle = on_idle,
                            .group = xstrdup(group),
                            .region = xstrdup("DefaultRegion")};
    timer_init(&tracer->flush, client->clock, on_flush, tracer);
    rmq_topic_doubt(tracer->topic);
    return tracer;
}

void rmq_tracer_free(struct rmq_tracer *tracer)
{
    if (!tracer)
        return;
    for (size_t i = 0; i < MAX_WRITES; i++)
        broker_cancel(&tracer->writes[i]);
    timer_stop(&tracer->flush);
    rmq_buffer_clear(&tracer->body);
    rmq_buffer_clear(&tracer->keys);
    free(tracer->group);
    free(tracer->region);
    free(tracer);
}
