/* What a stream does with the replies to its pulls. */
#include "broker/rocketmq/stream_state.h"

#include <stdlib.h>

enum {
    FIRST_PAUSE_MS = 1,
    LONGEST_PAUSE_MS = 200,
    FIRST_RETRY_MS = 100,
    LONGEST_RETRY_MS = 2000,
    INDEXING_MS = 10000, /* the longest that a confirmed write is expected to stay out of sight */
};

void rmq_pull_free(struct pull *pull)
{
    struct stream *stream = pull->stream;
    stream->client->guesses -= pull->kind == PULL_GUESS;
    TAILQ_REMOVE(&stream->pulls, pull, link);
    rmq_call_cancel(&pull->call);
    free(pull->early_records);
    free(pull);
}

void rmq_stream_forget_pulls(struct stream *stream)
{
    struct pull *pull = NULL;
    struct pull *next = NULL;
    TAILQ_FOREACH_SAFE (pull, &stream->pulls, link, next) {
        /* A held one is no burden, and cannot be taken back. */
        pull->unwanted = pull->kind != PULL_HELD;
        if (!rmq_call_pending(&pull->call))
            rmq_pull_free(pull);
    }
}

static void back_off(struct stream *stream, int64_t first_ms, int64_t longest_ms)
{
    int64_t pause_ms = stream->pause_ms * 2;
    stream->pause_ms = pause_ms < first_ms ? first_ms : pause_ms > longest_ms ? longest_ms : pause_ms;
    stream->resume_ms = now_ms(stream) + stream->pause_ms;
}

void rmq_stream_report_trouble(struct stream *stream, enum broker_status status, const char *why)
{
    rmq_stream_forget_pulls(stream);
    stream->troubled = true;
    stream->audited_socket = 0; /* a connection to a proxy outlives the broker behind it */
    stream->stride = 0;
    back_off(stream, FIRST_RETRY_MS, LONGEST_RETRY_MS);
    rmq_topic_doubt(stream->queue.topic);
    task_soon(&stream->pump);
    stream->events->on_trouble(stream->ctx, status, why);
}

static void report_progress(struct stream *stream)
{
    stream->troubled = false;
    int64_t end_offset = stream->end_offset > stream->position ? stream->end_offset : stream->position;
    if (stream->events)
        stream->events->on_progress(stream->ctx, stream->position, end_offset);
}

static void report_move(struct stream *stream, int64_t offset, const char *why)
{
    const struct stream_events *events = stream->events;
    stream->events = NULL;
    events->on_moved(stream->ctx, offset, why);
}

/* False if the caller refused it, or closed the stream. */
static bool offer(struct stream *stream, const struct rmq_feed *feed, struct rmq_records *records)
{
    struct message *message = &records->message;
    if (feed && !message->undecodable && !rmq_filter_passes(&feed->filter, message->tag))
        return true;
    rmq_records_inflate(records);
    if (feed)
        rmq_member_inspect(stream->member, feed, records);
    return stream->events->on_message(stream->ctx, message) && stream->events;
}

/* Uses a reply that starts at or before the position. */
static void consume(struct stream *stream, int64_t offset, const struct rmq_pulled *pulled)
{
    const struct rmq_feed *feed = feed_of(stream);
    struct rmq_records records = {.decoder = &stream->client->decoder, .rest = pulled->records};
    int64_t count = 0;
    bool taken = true;
    while (taken && rmq_records_next(&records)) {
        count++;
        if (records.message.offset < stream->position)
            continue;
        taken = offer(stream, feed, &records);
        stream->position = records.message.offset + taken;
        if (taken)
            stream->mark = (struct rmq_mark){records.message.offset, records.store_unix_ms};
    }
    rmq_records_end(&records);
    if (!stream->events)
        return;
    if (records.broken) {
        rmq_stream_report_trouble(stream, BROKER_FAILED,
                                  "the broker's reply holds a record of an unknown format");
        return;
    }
    if (!taken) {
        stream->room = 0;
        rmq_stream_forget_pulls(stream);
    } else if (count) {
        bool foreseeable = pulled->next_offset - offset == count;
        stream->stride = foreseeable ? count : 0;
        stream->record_bytes = pulled->records.size / (size_t)count;
        stream->lively = true;
        stream->mark_due = stream->mark.offset + MARK_EVERY;
    }
    if (taken && pulled->next_offset > stream->position)
        stream->position = pulled->next_offset;
    report_progress(stream);
}

static void consume_early_replies(struct stream *stream)
{
    struct pull *pull = TAILQ_FIRST(&stream->pulls);
    while (pull && stream->events) {
        if (rmq_call_pending(&pull->call) || pull->offset > stream->position) {
            pull = TAILQ_NEXT(pull, link);
            continue;
        }
        struct pull done = *pull;
        pull->early_records = NULL;
        rmq_pull_free(pull);
        if (done.early.next_offset > stream->position)
            consume(stream, done.offset, &done.early);
        free(done.early_records);
        pull = TAILQ_FIRST(&stream->pulls);
    }
}

static void on_reset(struct stream *stream, int64_t offset)
{
    /* It is told through the member, which knows whether the queue is still ours; the stream may be long
     * closed. */
    if (stream->member)
        rmq_member_reset(stream->member, stream->queue.topic->name, stream->queue.broker, stream->queue.id,
                         offset);
    else if (stream->events)
        report_move(stream, offset, "an operator reset the group's offset");
}

/* `not_held`: the broker was asked to wait for a message, and answered at once. */
static void on_pulled_here(struct stream *stream, int64_t offset, const struct rmq_pulled *pulled,
                           bool not_held)
{
    bool being_indexed = offset <= stream->known_end && now_ms(stream) < stream->opened_ms + INDEXING_MS;
    int64_t before = stream->position;
    if (pulled->outcome == RMQ_PULLED)
        consume(stream, offset, pulled);
    else if (offset == before && pulled->outcome == RMQ_EXPIRED)
        report_move(stream, pulled->next_offset, "the broker has deleted the messages at this offset");
    else if (offset == before && !being_indexed && stream->mark.store_unix_ms)
        stream->audited_socket = 0;
    else if (offset == before && !being_indexed)
        report_move(stream, pulled->next_offset, "the offset is past the end of the queue");

    if (stream->troubled || (offset != before && stream->position == before))
        return;
    /* Asking again at once for what did not come would spin. */
    if (stream->position == before && stream->room && (is_behind(stream) || not_held))
        back_off(stream, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    else
        stream->pause_ms = stream->resume_ms = 0;
}

static void on_mark(struct stream *stream, int64_t offset, const struct rmq_pulled *pulled)
{
    struct rmq_mark found = rmq_first_record(pulled, offset, &stream->client->decoder);
    if (offset >= stream->mark.offset)
        stream->mark = found.offset == offset ? found : (struct rmq_mark){offset, 0};
}

static void on_audited(struct stream *stream, const struct rmq_pulled *pulled)
{
    struct rmq_audit *audit = &stream->audit;
    rmq_audit_step(audit, pulled, &stream->client->decoder);
    if (audit->stage != RMQ_AUDIT_DONE)
        return;
    if (audit->mark_lost)
        stream->mark = (struct rmq_mark){audit->resume - 1, 0};
    if (audit->resume < stream->position) {
        stream->position = audit->resume;
        report_move(stream, audit->resume, "the broker has lost the end of its log");
    }
}

static bool is_wanted(const struct pull *pull)
{
    const struct stream *stream = pull->stream;
    bool trusted = stream->audited_socket && stream->audit.stage == RMQ_AUDIT_DONE;
    return !pull->unwanted && stream->events && (trusted || pull->kind == PULL_AUDIT);
}

void rmq_stream_on_reply(void *ctx, const struct rmq_frame *reply)
{
    struct pull *pull = ctx;
    struct stream *stream = pull->stream;
    enum pull_kind kind = pull->kind;
    int64_t offset = pull->offset;
    bool not_held = kind == PULL_HELD && now_ms(stream) < pull->call.sent_ms + LONGEST_PAUSE_MS;
    bool wanted = is_wanted(pull);
    struct rmq_pulled pulled;
    bool good = rmq_pull_decode(reply, offset, &pulled);
    task_soon(&stream->pump);

    if (good && wanted && kind == PULL_GUESS && offset > stream->position && pulled.records.size) {
        pull->early = pulled;
        pull->early.records.data = pull->early_records = span_dup(pulled.records);
        return;
    }
    rmq_pull_free(pull);
    if (good && pulled.outcome == RMQ_RESET) {
        on_reset(stream, pulled.next_offset);
    } else if (wanted && !good) {
        struct error err;
        enum broker_status status = rmq_frame_explain(reply, stream->client->config, &err);
        rmq_stream_report_trouble(stream, status, err.text);
    } else if (wanted && kind == PULL_MARK) {
        on_mark(stream, offset, &pulled);
    } else if (wanted && kind == PULL_AUDIT) {
        on_audited(stream, &pulled);
    } else if (wanted) {
        stream->heard_ms = now_ms(stream);
        if (pulled.end_offset > stream->end_offset || offset >= stream->position)
            stream->end_offset = pulled.end_offset;
        if (kind == PULL_PROBE)
            report_progress(stream);
        else if (offset > stream->position)
            stream->stride = 0;
        else
            on_pulled_here(stream, offset, &pulled, not_held);
        consume_early_replies(stream);
    }
}
