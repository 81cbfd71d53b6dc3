/* Which pulls a stream sends, and when. */
#include "broker/rocketmq/stream_state.h"

enum {
    HOLD_MS = 15000,
    HELD_TIMEOUT_MS = HOLD_MS + 15000, /* the broker looks for expired holds only every 5 s */
    /* A message that is indexed just as the broker begins to hold a pull does not wake it. So a pull that
     * stays held is followed by a plain one, and if the queue was lively, by another. */
    FIRST_CHECK_MS = 30,
    SECOND_CHECK_MS = 500,
    PROBE_EVERY_MS = 2000,
    MAX_COUNT = 1024,
    SMALL_PULL_BYTES = 16 << 10,
    MAX_STREAM_PULLS = 8,
    MAX_CLIENT_GUESSES = 48,
};

static const struct rmq_filter *filter_for(const struct stream *stream, enum pull_kind kind)
{
    /* A tag that no message has: the reply gives the end of the queue, and no bodies. */
    static const struct rmq_filter nothing = {"TAG", "mq-sidecar-probe"};
    const struct rmq_feed *feed = feed_of(stream);
    if (kind == PULL_PROBE)
        return &nothing;
    if (kind == PULL_MARK || (kind == PULL_AUDIT && stream->audit.stage != RMQ_AUDIT_RESCAN))
        return NULL;
    return feed ? &feed->filter : NULL;
}

static void send_pull(struct stream *stream, struct rmq_connection *connection, enum pull_kind kind,
                      int64_t offset, int64_t count)
{
    struct rmq_frame request = {0};
    rmq_pull_encode(&(struct rmq_pull){&stream->queue, stream->group, filter_for(stream, kind), offset, count,
                                       kind == PULL_HELD ? HOLD_MS : 0},
                    &request);

    struct pull *pull = xmalloc(sizeof *pull);
    *pull = (struct pull){.stream = stream,
                          .call = {rmq_stream_on_reply, pull},
                          .kind = kind,
                          .offset = offset,
                          .count = count};
    TAILQ_INSERT_TAIL(&stream->pulls, pull, link);
    stream->client->guesses += kind == PULL_GUESS;
    rmq_call(&pull->call, connection, &request, kind == PULL_HELD ? HELD_TIMEOUT_MS : RMQ_TIMEOUT_MS);
}

/* What the pulls that are out will bring. */
struct outlook {
    bool held, probing, auditing;
    bool covered;        /* a pull that will not wait starts at the position */
    int64_t first_ahead; /* the lowest offset of those that start after it */
    int64_t reach;       /* where the furthest should end */
    size_t pulls;
};

static struct outlook survey(const struct stream *stream)
{
    struct outlook outlook = {.first_ahead = INT64_MAX, .reach = stream->position};
    const struct pull *pull = NULL;
    TAILQ_FOREACH (pull, &stream->pulls, link) {
        outlook.held |= pull->kind == PULL_HELD;
        outlook.probing |= pull->kind == PULL_PROBE && !pull->unwanted;
        outlook.auditing |= pull->kind == PULL_AUDIT && !pull->unwanted;
        if ((pull->kind != PULL_PLAIN && pull->kind != PULL_GUESS) || pull->unwanted)
            continue;
        outlook.pulls++;
        outlook.covered |= pull->offset == stream->position;
        if (pull->offset > stream->position && pull->offset < outlook.first_ahead)
            outlook.first_ahead = pull->offset;
        int64_t reach =
            pull->offset + (stream->stride && stream->stride < pull->count ? stream->stride : pull->count);
        if (reach > outlook.reach)
            outlook.reach = reach;
    }
    return outlook;
}

/* A little more than a small room, because a pull for a few small messages costs as much as one for 32. */
static int64_t count_for_room(const struct stream *stream)
{
    size_t count = (stream->room > SMALL_PULL_BYTES ? stream->room : SMALL_PULL_BYTES) / stream->record_bytes;
    return count < 1 ? 1 : count > MAX_COUNT ? MAX_COUNT : (int64_t)count;
}

/* A guess asks for all that there is room for, not for one stride, so that a stride which has grown is
 * noticed. */
static void guess(struct stream *stream, struct rmq_connection *connection)
{
    if (!stream->stride)
        return;
    struct outlook outlook = survey(stream);
    int64_t limit = stream->position + (int64_t)(stream->room / stream->record_bytes);
    if (limit > stream->end_offset)
        limit = stream->end_offset;
    while (outlook.pulls++ < MAX_STREAM_PULLS && stream->client->guesses < MAX_CLIENT_GUESSES &&
           outlook.reach + stream->stride <= limit) {
        int64_t count = limit - outlook.reach;
        send_pull(stream, connection, PULL_GUESS, outlook.reach, count < MAX_COUNT ? count : MAX_COUNT);
        outlook.reach += stream->stride;
    }
}

static void fetch(struct stream *stream, struct rmq_connection *connection)
{
    struct outlook outlook = survey(stream);
    int64_t count = count_for_room(stream);
    if (outlook.first_ahead - stream->position < count)
        count = outlook.first_ahead - stream->position;
    bool checking = outlook.held && stream->check_ms && now_ms(stream) >= stream->check_ms;
    if (checking) {
        stream->check_ms = stream->check_again ? now_ms(stream) + SECOND_CHECK_MS : 0;
        stream->check_again = false;
    }

    if (is_behind(stream) || checking || stream->troubled || !stream->heard_ms) {
        if (!outlook.covered)
            send_pull(stream, connection, PULL_PLAIN, stream->position, count);
        guess(stream, connection);
    } else if (!outlook.held && !outlook.covered) {
        send_pull(stream, connection, PULL_HELD, stream->position, count);
        stream->check_ms = now_ms(stream) + FIRST_CHECK_MS;
        stream->check_again = stream->lively;
        stream->lively = false;
        outlook.held = true;
    }
    if (outlook.held && stream->check_ms)
        timer_by(&stream->wake, stream->check_ms);
}

static void probe(struct stream *stream, struct rmq_connection *connection)
{
    int64_t due_ms = stream->troubled ? 0 : stream->heard_ms + PROBE_EVERY_MS;
    if (now_ms(stream) < due_ms)
        timer_by(&stream->wake, due_ms);
    else if (!survey(stream).probing)
        send_pull(stream, connection, PULL_PROBE, stream->end_offset, 1);
}

void rmq_stream_send(struct stream *stream, struct rmq_connection *connection)
{
    if (stream->audited_socket != rmq_connection_serial(connection)) {
        stream->audited_socket = rmq_connection_serial(connection);
        stream->audit = rmq_audit_begin(stream->mark, stream->position);
        rmq_stream_forget_pulls(stream);
    }
    if (stream->audit.stage != RMQ_AUDIT_DONE) {
        if (!survey(stream).auditing)
            send_pull(stream, connection, PULL_AUDIT, stream->audit.next, 1);
        return;
    }
    if (stream->heard_ms && stream->position >= stream->mark_due) {
        stream->mark_due = stream->position + MARK_EVERY;
        send_pull(stream, connection, PULL_MARK, stream->position - 1, 1);
    }
    if (stream->room)
        fetch(stream, connection);
    else
        probe(stream, connection);
}
