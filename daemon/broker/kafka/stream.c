#include "broker/kafka/stream.h"

#include "broker/kafka/backlog.h"
#include "broker/kafka/failure.h"
#include "broker/kafka/fetcher.h"
#include "broker/kafka/lookup.h"
#include "broker/kafka/record.h"

#include <inttypes.h>
#include <stdlib.h>

enum { WATCH_MS = 1000, SILENCE_MS = 6000, RETRY_MS = 1000, INFLATE_AGAIN_MS = 5000 };

struct stream {
    struct kafka_streams *streams;
    const struct stream_events *events; /* NULL once closed */
    void *ctx;
    const struct word_list *tags;
    char *topic;
    char *queue;
    struct kafka_cursor cursor;
    struct kafka_decoder decoder;
    struct kafka_backlog backlog;

    size_t room;
    size_t offered_bytes; /* since the last on_progress */
    int64_t end_offset;
    bool has_news;     /* on_progress is due */
    bool reads_ahead;  /* it may fetch with no room */
    bool out_of_range; /* where the cursor is */
    bool moved;
    bool troubled;
    int end_index; /* in the question about ends that is under way, or -1 */

    struct task serve;
    struct timer retry;
    struct request range;
    LIST_ENTRY(stream) link;
};

struct kafka_streams {
    struct kafka *kafka;
    struct kafka_fetchers *fetchers;
    LIST_HEAD(, stream) all; /* closed ones too, until their task has run */
    size_t backlog_bytes;
    size_t backlog_count; /* streams that have one */
    struct timer watch;
    struct request ends;
};

static struct stream *stream_of(struct kafka_cursor *cursor)
{
    return CONTAINER_OF(cursor, struct stream, cursor);
}

/* Backlog and its accounts ------------------------------------------------------------------------------- */

static size_t budget_bytes(const struct kafka_streams *streams)
{
    return KAFKA_BACKLOG_UNITS * streams->kafka->unit_bytes;
}

/* Half the budget is shared out; the rest is for the fetches that overshoot. */
static size_t share_bytes(const struct kafka_streams *streams)
{
    return budget_bytes(streams) / 2 / (streams->backlog_count ? streams->backlog_count : 1);
}

static void account(struct stream *stream, size_t before_bytes)
{
    struct kafka_streams *streams = stream->streams;
    streams->backlog_bytes += stream->backlog.bytes - before_bytes;
    streams->backlog_count += (size_t)(stream->backlog.bytes != 0) - (size_t)(before_bytes != 0);
}

static void drop_backlog(struct stream *stream)
{
    size_t before_bytes = stream->backlog.bytes;
    kafka_backlog_clear(&stream->backlog);
    account(stream, before_bytes);
}

static void keep_for_later(struct stream *stream, const struct message *message)
{
    struct kafka_streams *streams = stream->streams;
    if (streams->backlog_bytes + message->body.size > budget_bytes(streams)) {
        kafka_cursor_stop(&stream->cursor);
        stream->cursor.offset = message->offset;
        stream->reads_ahead = false;
        return;
    }
    size_t before_bytes = stream->backlog.bytes;
    kafka_backlog_push(&stream->backlog, message);
    account(stream, before_bytes);
}

/* Offering ----------------------------------------------------------------------------------------------- */

static int64_t next_to_offer(const struct stream *stream)
{
    const struct message *held = kafka_backlog_peek(&stream->backlog);
    return held ? held->offset : stream->cursor.offset;
}

static void report_progress(struct stream *stream, int64_t next_offset)
{
    int64_t heard = stream->cursor.at_end ? stream->cursor.offset : kafka_cursor_end(&stream->cursor);
    if (heard >= 0 && stream->cursor.fetcher)
        stream->end_offset = heard;
    if (stream->end_offset < stream->cursor.offset)
        stream->end_offset = stream->cursor.offset;
    stream->offered_bytes = 0;
    stream->has_news = stream->troubled = false;
    stream->events->on_progress(stream->ctx, next_offset, stream->end_offset);
}

/* True if it was taken. The stream may be closed afterwards, either way. */
static bool offer(struct stream *stream, const struct message *message)
{
    if (stream->room && stream->offered_bytes >= stream->room)
        report_progress(stream, message->offset);
    if (!stream->room)
        return false;
    stream->has_news = true;
    if (!stream->events->on_message(stream->ctx, message)) {
        stream->room = 0;
        return false;
    }
    stream->offered_bytes += sizeof *message + message->key.size + message->body.size;
    return true;
}

static void offer_backlog(struct stream *stream)
{
    size_t before_bytes = stream->backlog.bytes;
    for (const struct message *next; (next = kafka_backlog_peek(&stream->backlog)) && offer(stream, next);)
        kafka_backlog_pop(&stream->backlog);
    account(stream, before_bytes);
}

static bool passes_filter(const struct stream *stream, struct span tag)
{
    return !stream->tags || !stream->tags->count || word_list_index(stream->tags, tag) >= 0;
}

static void on_record(struct kafka_cursor *cursor, const rd_kafka_message_t *record)
{
    struct stream *stream = stream_of(cursor);
    struct message message;
    kafka_record_decode(&stream->decoder, record, &message);
    stream->has_news = true;
    task_soon(&stream->serve);
    if (!message.undecodable && !passes_filter(stream, message.tag))
        return;
    if ((stream->backlog.first || !offer(stream, &message)) && stream->events) {
        if (stream->end_offset < cursor->offset)
            stream->end_offset = kafka_cursor_end(cursor);
        keep_for_later(stream, &message);
    }
}

static void on_end(struct kafka_cursor *cursor)
{
    stream_of(cursor)->has_news = true;
    task_soon(&stream_of(cursor)->serve);
}

/* Trouble ------------------------------------------------------------------------------------------------ */

static void report_trouble(struct stream *stream, rd_kafka_resp_err_t code, const char *detail)
{
    struct error why;
    enum broker_status status = kafka_explain(stream->streams->kafka, code, detail, &why);
    error_wrap(&why, "topic %s partition %s", stream->topic, stream->queue);
    stream->troubled = true;
    stream->has_news = false;
    stream->events->on_trouble(stream->ctx, status, why.text);
}

static void on_error(struct kafka_cursor *cursor, rd_kafka_resp_err_t code, const char *detail)
{
    struct stream *stream = stream_of(cursor);
    if (code == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
        stream->out_of_range = true;
        task_soon(&stream->serve);
        return;
    }
    bool is_too_large = code == RD_KAFKA_RESP_ERR__BAD_COMPRESSION;
    timer_after(&stream->retry, is_too_large ? INFLATE_AGAIN_MS : RETRY_MS);
    /* Lag goes on growing behind a batch that cannot be read, and a seek past it needs the end. */
    if ((is_too_large || code == RD_KAFKA_RESP_ERR__BAD_MSG) && cursor->known_end > stream->end_offset) {
        stream->end_offset = cursor->known_end;
        report_progress(stream, next_to_offer(stream));
    }
    struct error why;
    error_set(&why,
              "the record batch at offset %" PRId64 " inflates to more than %zu MiB, or is damaged; "
              "raise buffer_memory to read it, or seek past it",
              cursor->offset, stream->streams->kafka->batch_max_bytes >> 20);
    if (stream->events)
        report_trouble(stream, code, is_too_large ? why.text : detail);
}

static void on_range(void *ctx, const struct broker_reply *reply)
{
    struct stream *stream = ctx;
    int64_t offset = stream->cursor.offset;
    struct error why;
    stream->out_of_range = false;
    if (reply->status != BROKER_OK) {
        timer_after(&stream->retry, RETRY_MS);
        stream->events->on_trouble(stream->ctx, reply->status, reply->error);
    } else if (offset < reply->offset) {
        stream->moved = true;
        error_set(&why, "offsets %" PRId64 " to %" PRId64 " have been deleted", offset, reply->offset - 1);
        stream->events->on_moved(stream->ctx, reply->offset, why.text);
    } else if (offset > reply->end_offset) {
        stream->moved = true;
        error_set(&why, "offset %" PRId64 " is past the end, %" PRId64, offset, reply->end_offset);
        stream->events->on_moved(stream->ctx, reply->end_offset, why.text);
    } else {
        timer_after(&stream->retry, RETRY_MS); /* a new leader had not caught up */
    }
}

/* A stream's turn ---------------------------------------------------------------------------------------- */

static void steer_cursor(struct stream *stream)
{
    struct kafka_streams *streams = stream->streams;
    size_t held_bytes = stream->backlog.bytes;
    if (stream->cursor.fetcher) {
        if (held_bytes > share_bytes(streams))
            kafka_cursor_stop(&stream->cursor);
        return;
    }
    if (stream->moved || timer_is_set(&stream->retry))
        return;
    if (stream->out_of_range) {
        if (!held_bytes && !request_is_pending(&stream->range))
            kafka_find_range(streams->kafka, (struct place){stream->topic, stream->queue}, &stream->range);
        return;
    }
    if (stream->room)
        stream->reads_ahead = true;
    bool is_low = held_bytes < share_bytes(streams) / 2 && streams->backlog_bytes < budget_bytes(streams) / 2;
    struct error err;
    if ((stream->room || (stream->reads_ahead && is_low)) &&
        !kafka_cursor_start(streams->fetchers, &stream->cursor, &err))
        on_error(&stream->cursor, RD_KAFKA_RESP_ERR__FAIL, err.text);
}

static void stream_free(struct stream *stream)
{
    LIST_REMOVE(stream, link);
    task_stop(&stream->serve);
    drop_backlog(stream);
    kafka_decoder_clear(&stream->decoder);
    free(stream->topic);
    free(stream->queue);
    free(stream);
}

static void on_serve(void *ctx)
{
    struct stream *stream = ctx;
    offer_backlog(stream);
    if (stream->events && stream->has_news && !stream->moved)
        report_progress(stream, next_to_offer(stream));
    if (stream->events)
        steer_cursor(stream);
    else
        stream_free(stream);
}

static void on_retry(void *ctx)
{
    task_soon(&((struct stream *)ctx)->serve);
}

/* Watching all streams ----------------------------------------------------------------------------------- */

static void on_ends(void *ctx, const struct broker_reply *reply)
{
    struct kafka_streams *streams = ctx;
    struct stream *stream;
    LIST_FOREACH (stream, &streams->all, link) {
        int64_t end =
            reply->status == BROKER_OK && stream->end_index >= 0 ? reply->offsets[stream->end_index] : -1;
        if (end > stream->end_offset && !stream->troubled) {
            stream->end_offset = end;
            stream->has_news = true;
            task_soon(&stream->serve);
        }
    }
}

/* A stream that is not fetching hears nothing, yet its lag must be seen to grow. */
static void ask_for_ends(struct kafka_streams *streams)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    struct stream *stream;
    LIST_FOREACH (stream, &streams->all, link) {
        stream->end_index = -1;
        if (!stream->events || stream->cursor.fetcher || stream->troubled || stream->moved)
            continue;
        const rd_kafka_topic_partition_t *entry =
            rd_kafka_topic_partition_list_find(list, stream->topic, stream->cursor.partition);
        if (!entry)
            entry = rd_kafka_topic_partition_list_add(list, stream->topic, stream->cursor.partition);
        stream->end_index = (int)(entry - list->elems);
    }
    if (list->cnt)
        kafka_find_ends(streams->kafka, list, &streams->ends);
    else
        rd_kafka_topic_partition_list_destroy(list);
}

static void on_watch(void *ctx)
{
    struct kafka_streams *streams = ctx;
    int64_t now_ms = clock_now_ms(streams->kafka->clock);
    struct stream *stream;
    LIST_FOREACH (stream, &streams->all, link)
        if (stream->cursor.fetcher && now_ms - stream->cursor.heard_ms > SILENCE_MS)
            report_trouble(stream, RD_KAFKA_RESP_ERR__TIMED_OUT, NULL);
    if (!request_is_pending(&streams->ends))
        ask_for_ends(streams);
    if (!LIST_EMPTY(&streams->all))
        timer_after(&streams->watch, WATCH_MS);
}

struct stream *kafka_stream_open(struct kafka_streams *streams, const struct stream_options *options,
                                 const struct word_list *tags)
{
    struct clock *clock = streams->kafka->clock;
    struct stream *stream = xcalloc(1, sizeof *stream);
    stream->streams = streams;
    stream->events = options->events;
    stream->ctx = options->ctx;
    stream->tags = tags;
    stream->topic = xstrdup(options->place.topic);
    stream->queue = xstrdup(options->place.queue);
    stream->cursor.topic = stream->topic;
    stream->cursor.partition = kafka_partition(stream->queue);
    stream->cursor.offset = options->offset > 0 ? options->offset : 0;
    stream->cursor.known_end = options->known_end;
    stream->end_offset = stream->end_index = -1;
    stream->range = (struct request){.on_done = on_range, .ctx = stream};
    kafka_decoder_init(&stream->decoder, stream->topic, stream->cursor.partition);
    task_init(&stream->serve, clock, on_serve, stream);
    timer_init(&stream->retry, clock, on_retry, stream);
    LIST_INSERT_HEAD(&streams->all, stream, link);
    timer_by(&streams->watch, clock_now_ms(clock) + WATCH_MS);
    return stream;
}

void kafka_stream_set_room(struct stream *stream, size_t bytes)
{
    stream->room = bytes;
    if (bytes && (stream->backlog.first || !stream->cursor.fetcher))
        task_soon(&stream->serve);
}

/* Its task frees it, since this may be called from one of its own events. */
void kafka_stream_close(struct stream *stream)
{
    stream->events = NULL;
    stream->room = 0;
    kafka_cursor_stop(&stream->cursor);
    broker_cancel(&stream->range);
    timer_stop(&stream->retry);
    task_soon(&stream->serve);
}

void kafka_streams_prepare(struct kafka_streams *streams, const char *topic)
{
    kafka_fetchers_prepare(streams->fetchers, topic);
}

struct kafka_streams *kafka_streams_new(struct kafka *kafka)
{
    static const struct kafka_fetch_events events = {on_record, on_end, on_error};
    struct kafka_streams *streams = xcalloc(1, sizeof *streams);
    streams->kafka = kafka;
    streams->fetchers = kafka_fetchers_new(kafka, &events);
    streams->ends = (struct request){.on_done = on_ends, .ctx = streams};
    timer_init(&streams->watch, kafka->clock, on_watch, streams);
    return streams;
}

void kafka_streams_free(struct kafka_streams *streams)
{
    for (struct stream *stream = LIST_FIRST(&streams->all), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        kafka_stream_close(stream);
        stream_free(stream);
    }
    broker_cancel(&streams->ends);
    timer_stop(&streams->watch);
    kafka_fetchers_free(streams->fetchers);
    free(streams);
}
