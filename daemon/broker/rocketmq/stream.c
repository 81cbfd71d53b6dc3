#include "broker/rocketmq/stream.h"

#include "broker/rocketmq/stream_state.h"

#include <stdlib.h>

enum { FIRST_RECORD_BYTES = 1024 };

static void stream_free(struct stream *stream)
{
    struct pull *pull = NULL;
    struct pull *next = NULL;
    TAILQ_FOREACH_SAFE (pull, &stream->pulls, link, next)
        rmq_pull_free(pull);
    LIST_REMOVE(stream, link);
    task_stop(&stream->pump);
    timer_stop(&stream->wake);
    rmq_waiter_cancel(&stream->waiter);
    rmq_queue_clear(&stream->queue);
    free(stream->group);
    free(stream);
}

static void on_pump(void *ctx)
{
    struct stream *stream = ctx;
    struct rmq_queue *queue = &stream->queue;
    if (stream->closed) {
        rmq_stream_forget_pulls(stream);
        if (TAILQ_EMPTY(&stream->pulls) || !stream->member)
            stream_free(stream);
        return;
    }
    if (!stream->events || stream->waiter.waiting)
        return;
    if (now_ms(stream) < stream->resume_ms) {
        timer_by(&stream->wake, stream->resume_ms);
        return;
    }
    enum broker_status status = BROKER_FAILED;
    struct error err;
    const char *master =
        rmq_topic_master(queue->topic, queue->broker, queue->id, RMQ_PERM_READ, &status, &err);
    if (master) {
        rmq_stream_send(stream, rmq_connection(stream->client->network, master, RMQ_PULLS));
    } else if (queue->topic->checked_ms < stream->opened_ms) {
        rmq_topic_await(queue->topic, &stream->waiter, 0);
    } else {
        rmq_stream_report_trouble(stream, status, err.text);
    }
}

/* The interface ---------------------------------------------------------------------------------------- */

static struct rmq_trail *trail_of(const struct stream *stream)
{
    return stream->member ? rmq_member_trail(stream->member, &stream->queue) : NULL;
}

struct stream *rmq_stream_open(struct broker *broker, const struct stream_options *options)
{
    struct rmq_client *client = rmq_client_of(broker);
    struct stream *stream = xmalloc(sizeof *stream);
    *stream = (struct stream){
        .client = client,
        .events = options->events,
        .ctx = options->ctx,
        .member = options->member,
        .group = options->member ? xstrdup(options->member->group) : rmq_full_name(client, options->group),
        .position = options->offset,
        .end_offset = options->offset,
        .known_end = options->known_end,
        .opened_ms = clock_now_ms(client->clock),
        .record_bytes = FIRST_RECORD_BYTES,
        .mark = {options->offset - 1, 0},
        .mark_due = options->member ? 1 : MARK_EVERY + options->offset,
        .waiter = {on_pump, stream},
    };
    rmq_queue_init(&stream->queue, rmq_client_topic(client, options->place.topic), options->place.queue);
    /* The crash that costs the broker its tail often makes the caller start the queue again. */
    const struct rmq_trail *trail = trail_of(stream);
    if (trail && trail->mark.store_unix_ms && stream->position <= trail->position)
        stream->mark = trail->mark;
    TAILQ_INIT(&stream->pulls);
    task_init(&stream->pump, client->clock, on_pump, stream);
    timer_init(&stream->wake, client->clock, on_pump, stream);
    LIST_INSERT_HEAD(&client->streams, stream, link);
    task_soon(&stream->pump);
    return stream;
}

void rmq_stream_set_room(struct stream *stream, size_t bytes)
{
    stream->room = bytes < INT32_MAX ? bytes : INT32_MAX;
    task_soon(&stream->pump);
}

void rmq_stream_close(struct stream *stream)
{
    if (!stream)
        return;
    struct rmq_trail *trail = trail_of(stream);
    if (trail)
        *trail = (struct rmq_trail){stream->mark, stream->position};
    stream->closed = true;
    stream->events = NULL;
    task_soon(&stream->pump);
}

void rmq_streams_detach(struct rmq_client *client, const struct member *member)
{
    struct stream *stream = NULL;
    LIST_FOREACH (stream, &client->streams, link) {
        if (stream->member == member) {
            stream->member = NULL;
            stream->events = NULL;
            task_soon(&stream->pump);
        }
    }
}

void rmq_streams_free(struct rmq_client *client)
{
    struct stream *stream = NULL;
    struct stream *next = NULL;
    LIST_FOREACH_SAFE (stream, &client->streams, link, next)
        stream_free(stream);
}
