/* Reads one queue of the memory broker, one pull at a time. */
#include "base/memory.h"
#include "broker/memory/client.h"

#include <stdlib.h>

enum { RETRY_MS = 500 };

struct stream {
    struct memory_client *client;
    TAILQ_ENTRY(stream) link;
    char *topic, *queue;
    const struct member *member;
    const struct stream_events *events;
    void *ctx;
    int64_t offset;
    size_t room;
    struct memory_call *pull;
    struct timer retry;
    bool answered; /* the last pull worked, so the next may wait for messages */
    bool moved;
    bool in_callback, closed;
};

static void on_pull_answer(void *ctx, struct memory_call *call);

static void pull(void *ctx)
{
    struct stream *stream = ctx;
    if (!stream->room || stream->pull || stream->moved || stream->in_callback || timer_is_set(&stream->retry))
        return;
    struct memory_call *call =
        memory_call_new(MEMORY_PULL, (struct place){stream->topic, stream->queue}, NULL, NULL);
    call->offset = stream->offset;
    call->max_count = SIZE_MAX;
    call->max_bytes = stream->room;
    call->waits = stream->answered;
    stream->pull = call;
    memory_client_send(stream->client, call, on_pull_answer, stream);
}

static void offer(struct stream *stream, const struct memory_call *call)
{
    for (size_t i = 0; i < call->record_count && stream->room && !stream->closed; i++) {
        const struct message *message = &call->records[i]->message;
        bool wanted = !stream->member || memory_member_takes(stream->member, message);
        if (wanted && !stream->events->on_message(stream->ctx, message)) {
            stream->room = 0;
            break;
        }
        stream->offset++;
    }
    if (!stream->closed)
        stream->events->on_progress(stream->ctx, stream->offset, call->end_offset);
}

static void free_stream(struct stream *stream)
{
    free(stream->topic);
    free(stream->queue);
    free(stream);
}

static void on_pull_answer(void *ctx, struct memory_call *call)
{
    struct stream *stream = ctx;
    stream->pull = NULL;
    stream->answered = call->status == BROKER_OK;
    stream->in_callback = true;
    if (!stream->answered) {
        timer_after(&stream->retry, RETRY_MS);
        stream->events->on_trouble(stream->ctx, call->status, call->error);
    } else if (stream->offset < call->first_offset) {
        stream->moved = true;
        stream->events->on_moved(stream->ctx, call->first_offset,
                                 "the broker has deleted the messages there");
    } else if (stream->offset > call->end_offset) {
        stream->moved = true;
        stream->events->on_moved(stream->ctx, call->end_offset, "the offset is past the end of the queue");
    } else {
        offer(stream, call);
    }
    stream->in_callback = false;
    if (stream->closed)
        free_stream(stream);
    else
        pull(stream);
}

struct stream *memory_open_stream(struct broker *broker, const struct stream_options *options)
{
    struct stream *stream = xmalloc(sizeof *stream);
    *stream = (struct stream){.client = memory_client_of(broker),
                              .topic = xstrdup(options->place.topic),
                              .queue = xstrdup(options->place.queue),
                              .member = options->member,
                              .events = options->events,
                              .ctx = options->ctx,
                              .offset = options->offset};
    timer_init(&stream->retry, stream->client->clock, pull, stream);
    TAILQ_INSERT_TAIL(&stream->client->streams, stream, link);
    return stream;
}

void memory_set_room(struct stream *stream, size_t bytes)
{
    stream->room = bytes;
    pull(stream);
}

void memory_close_stream(struct stream *stream)
{
    if (!stream)
        return;
    memory_client_abandon(stream->pull);
    timer_stop(&stream->retry);
    TAILQ_REMOVE(&stream->client->streams, stream, link);
    stream->closed = true;
    if (!stream->in_callback)
        free_stream(stream);
}
