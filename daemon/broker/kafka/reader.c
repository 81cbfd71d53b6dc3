#include "broker/kafka/reader.h"

#include "broker/kafka/call.h"
#include "broker/kafka/stream.h"

#include <stdlib.h>

enum { IDLE_MS = 2000, MAX_SKIP = 1000, ROOM_BYTES = 1 << 20 };

struct read {
    struct kafka_call call;
    int64_t offset; /* the next that it wants */
    size_t wanted;
    size_t got;
    STAILQ_ENTRY(read) link;
};

struct kafka_reader {
    struct kafka *kafka;
    char *topic;
    char *queue;
    struct stream *stream;
    int64_t next_offset; /* the stream's */
    int64_t end_offset;
    struct read *current;
    STAILQ_HEAD(, read) waiting;
    struct task start;
    struct timer idle;
    LIST_ENTRY(kafka_reader) link;
};

static void close_stream(struct kafka_reader *reader)
{
    if (reader->stream)
        kafka_stream_close(reader->stream);
    reader->stream = NULL;
}

static void finish(struct kafka_reader *reader, const struct broker_reply *reply)
{
    struct read *read = reader->current;
    reader->current = NULL;
    if (reader->stream)
        kafka_stream_set_room(reader->stream, 0);
    task_soon(&reader->start);
    kafka_call_finish(&read->call, reply);
}

static bool on_message(void *ctx, const struct message *message)
{
    struct kafka_reader *reader = ctx;
    struct read *read = reader->current;
    if (!read || !read->call.request || read->got == read->wanted)
        return false;
    reader->next_offset = message->offset + 1;
    if (message->offset >= read->offset) {
        read->offset = message->offset + 1;
        read->got++;
        read->call.request->on_message(read->call.request->ctx, message);
    }
    return true;
}

static void on_progress(void *ctx, int64_t next_offset, int64_t end_offset)
{
    struct kafka_reader *reader = ctx;
    struct read *read = reader->current;
    reader->end_offset = end_offset;
    if (read && (read->got || next_offset >= end_offset || !read->call.request))
        finish(reader,
               &(struct broker_reply){.offset = next_offset > read->offset ? next_offset : read->offset,
                                      .end_offset = end_offset});
}

static void open_stream(struct kafka_reader *reader, int64_t offset);

static void on_moved(void *ctx, int64_t offset, const char *why)
{
    struct kafka_reader *reader = ctx;
    close_stream(reader);
    if (reader->current) {
        reader->current->offset = offset;
        open_stream(reader, offset);
    }
}

static void on_trouble(void *ctx, enum broker_status status, const char *why)
{
    struct kafka_reader *reader = ctx;
    close_stream(reader);
    if (reader->current)
        finish(reader, &(struct broker_reply){.status = status, .error = why});
}

static void open_stream(struct kafka_reader *reader, int64_t offset)
{
    static const struct stream_events events = {on_message, on_progress, on_moved, on_trouble};
    struct stream_options options = {
        .place = {reader->topic, reader->queue}, .offset = offset, .events = &events, .ctx = reader};
    reader->stream = kafka_stream_open(reader->kafka->streams, &options, NULL);
    reader->next_offset = reader->end_offset = offset;
    kafka_stream_set_room(reader->stream, ROOM_BYTES);
}

static void on_start(void *ctx)
{
    struct kafka_reader *reader = ctx;
    struct read *read = STAILQ_FIRST(&reader->waiting);
    if (reader->current)
        return;
    if (!read) {
        timer_after(&reader->idle, IDLE_MS);
        return;
    }
    STAILQ_REMOVE_HEAD(&reader->waiting, link);
    reader->current = read;
    if (!read->call.request) {
        finish(reader, NULL);
    } else if (reader->stream && read->offset >= reader->next_offset && read->offset < reader->end_offset &&
               read->offset - reader->next_offset < MAX_SKIP) {
        kafka_stream_set_room(reader->stream, ROOM_BYTES);
    } else {
        /* At or past the end as last heard, only a new fetch is sure to see what has been written since. */
        close_stream(reader);
        open_stream(reader, read->offset);
    }
}

static void reader_free(void *ctx)
{
    struct kafka_reader *reader = ctx;
    close_stream(reader);
    task_stop(&reader->start);
    timer_stop(&reader->idle);
    LIST_REMOVE(reader, link);
    free(reader->topic);
    free(reader->queue);
    free(reader);
}

static struct kafka_reader *reader_for(struct kafka *kafka, struct place place)
{
    struct kafka_reader *reader;
    LIST_FOREACH (reader, &kafka->readers, link)
        if (strcmp(reader->queue, place.queue) == 0 && strcmp(reader->topic, place.topic) == 0)
            return reader;
    reader = xcalloc(1, sizeof *reader);
    reader->kafka = kafka;
    reader->topic = xstrdup(place.topic);
    reader->queue = xstrdup(place.queue);
    STAILQ_INIT(&reader->waiting);
    task_init(&reader->start, kafka->clock, on_start, reader);
    timer_init(&reader->idle, kafka->clock, reader_free, reader);
    LIST_INSERT_HEAD(&kafka->readers, reader, link);
    return reader;
}

void kafka_read(struct broker *broker, const char *group, struct place place, int64_t offset,
                size_t max_count, struct request *request)
{
    struct kafka_reader *reader = reader_for(kafka_of(broker), place);
    struct read *read =
        kafka_call_new(reader->kafka, sizeof *read, request, xprintf("topic %s", place.topic));
    read->offset = offset > 0 ? offset : 0;
    read->wanted = max_count ? max_count : 1;
    STAILQ_INSERT_TAIL(&reader->waiting, read, link);
    timer_stop(&reader->idle);
    task_soon(&reader->start);
}

void kafka_readers_free(struct kafka *kafka)
{
    for (struct kafka_reader *reader = LIST_FIRST(&kafka->readers), *next; reader; reader = next) {
        next = LIST_NEXT(reader, link);
        reader_free(reader);
    }
}
