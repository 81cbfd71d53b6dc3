#include "broker/kafka/fetcher.h"

#include "broker/kafka/client.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    BATCH = 512,
    BATCHES_PER_TURN = 8,
    REVIEW_MS = 100,
    TAIL_WAIT_MS = 100,
    KNOWN_END_PATIENCE_MS = 2000,
    PING_AFTER_MS = 2000,
    QUIET_BYTES = 64 << 10,        /* in one review period */
    LARGE_RECORD_BYTES = 64 << 10, /* fast enough a batch at a time */
    MAX_INFLATION = 16,
    TYPICAL_RECORD_BYTES = 256,
};

struct kafka_fetcher {
    struct kafka_fetchers *fetchers;
    struct kafka_client *client;
    enum kafka_gear gear;
    struct kafka_cursor *cursors;
    size_t taken_bytes; /* since the queue was last empty */
    size_t taken_count;
    size_t inflated_bytes; /* since the last review */
    bool was_busy;         /* in the period before that */
    bool has_outdated;     /* a stop or a seek may have left records in the queue that we never see */
    LIST_ENTRY(kafka_fetcher) link;
};

struct kafka_fetchers {
    struct kafka *kafka;
    const struct kafka_fetch_events *events;
    LIST_HEAD(, kafka_fetcher) all;
    size_t queue_bytes; /* librdkafka stops fetching at either of these */
    size_t queue_count;
    struct timer review;
};

static struct kafka_cursor *find_cursor(struct kafka_fetcher *fetcher, const rd_kafka_topic_t *topic,
                                        int32_t partition)
{
    struct kafka_cursor wanted;
    memset(&wanted.key, 0, sizeof wanted.key);
    wanted.key.topic = topic;
    wanted.key.partition = partition;
    struct kafka_cursor *found = NULL;
    HASH_FIND(hh, fetcher->cursors, &wanted.key, sizeof wanted.key, found);
    return found;
}

/* Has librdkafka fetch afresh from where the cursor is. At the end of the partition, it then says so again.
 */
static void ask_again(struct kafka_cursor *cursor)
{
    cursor->asked_ms = clock_now_ms(cursor->fetcher->fetchers->kafka->clock);
    (void)rd_kafka_seek((rd_kafka_topic_t *)cursor->key.topic, cursor->partition, cursor->offset, 0);
}

/* Having found its queue full, librdkafka before 2.2 looks again only a second later, unless it is woken. */
static void wake_up(struct kafka_fetcher *fetcher)
{
    for (struct kafka_cursor *cursor = fetcher->cursors; cursor; cursor = cursor->hh.next)
        ask_again(cursor);
}

static void shift(struct kafka_cursor *cursor, enum kafka_gear gear);

static void take(struct kafka_fetcher *fetcher, struct kafka_cursor *cursor, const rd_kafka_message_t *record)
{
    const struct kafka_fetch_events *events = fetcher->fetchers->events;
    if (record->err == RD_KAFKA_RESP_ERR__BAD_COMPRESSION && cursor->gear != GEAR_CAREFUL) {
        shift(cursor, GEAR_CAREFUL);
        return;
    }
    if (record->err && record->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        cursor->known_end = MAX(cursor->known_end, kafka_cursor_end(cursor));
        kafka_cursor_stop(cursor);
        events->on_error(cursor, record->err, rd_kafka_message_errstr(record));
        return;
    }
    if (record->offset < cursor->offset)
        return;
    cursor->heard_ms = clock_now_ms(fetcher->fetchers->kafka->clock);
    cursor->at_end = record->err != 0;
    if (cursor->at_end) {
        cursor->offset = record->offset; /* past any markers and aborted records */
        cursor->fell_short = false;
        events->on_end(cursor);
    } else {
        cursor->offset = record->offset + 1;
        cursor->recent_large |= record->len > LARGE_RECORD_BYTES;
        cursor->recent_bytes += record->len + record->key_len + 1;
        events->on_record(cursor, record);
    }
}

/* False once the queue is empty. */
static bool take_batch(struct kafka_fetcher *fetcher)
{
    rd_kafka_message_t *records[BATCH];
    ssize_t count = rd_kafka_consume_batch_queue(fetcher->client->messages, 0, records, BATCH);
    for (ssize_t i = 0; i < count; i++) {
        rd_kafka_message_t *record = records[i];
        fetcher->taken_count++;
        if (!record->err) {
            fetcher->taken_bytes += record->len;
            fetcher->inflated_bytes += record->len + record->key_len;
        }
        struct kafka_cursor *cursor = find_cursor(fetcher, record->rkt, record->partition);
        if (cursor)
            take(fetcher, cursor, record);
        rd_kafka_message_destroy(record);
    }
    return count == BATCH;
}

static void on_wake(void *ctx)
{
    struct kafka_fetcher *fetcher = ctx;
    struct kafka_fetchers *fetchers = fetcher->fetchers;
    /* The length includes what we never get to see: markers, and records for cursors that have stopped. */
    size_t length = rd_kafka_queue_length(fetcher->client->messages);
    if (length >= fetchers->queue_count)
        fetcher->taken_count += length;
    for (int i = 0; take_batch(fetcher); i++) {
        if (i == BATCHES_PER_TURN) {
            kafka_client_wake(fetcher->client);
            return;
        }
    }
    if (fetcher->taken_bytes >= fetchers->queue_bytes || fetcher->taken_count >= fetchers->queue_count) {
        wake_up(fetcher);
        fetcher->has_outdated = true;
    }
    fetcher->taken_bytes = fetcher->taken_count = 0;
}

static void set_gear(rd_kafka_conf_t *conf, enum kafka_gear gear, int64_t unit_bytes)
{
    /* However little is asked for, the broker sends one whole batch. */
    const int64_t total_bytes[] = {[GEAR_CAREFUL] = 1000, [GEAR_BULK] = unit_bytes, [GEAR_TAIL] = 32 << 10};
    const int64_t each_bytes[] = {[GEAR_CAREFUL] = 1, [GEAR_BULK] = unit_bytes / 4, [GEAR_TAIL] = 32 << 10};
    kafka_set_int(conf, "fetch.max.bytes", total_bytes[gear]);
    kafka_set_int(conf, "max.partition.fetch.bytes", each_bytes[gear]);
    kafka_set_int(conf, "fetch.wait.max.ms", gear == GEAR_TAIL ? TAIL_WAIT_MS : 2);
}

static struct kafka_fetcher *fetcher_new(struct kafka_fetchers *fetchers, enum kafka_gear gear,
                                         struct error *err)
{
    struct kafka *kafka = fetchers->kafka;
    rd_kafka_conf_t *conf = kafka_settings(kafka, KAFKA_FETCHER, err);
    if (!conf)
        return NULL;
    set_gear(conf, gear, (int64_t)kafka->unit_bytes);
    /* Also its bound on a Zstandard buffer, which can be three times the batch. */
    kafka_set_int(conf, "receive.message.max.bytes", 3 * (int64_t)kafka->batch_max_bytes);
    kafka_set_int(conf, "queued.max.messages.kbytes", (int64_t)fetchers->queue_bytes / 1024);
    kafka_set_int(conf, "queued.min.messages", (int64_t)fetchers->queue_count);
    struct kafka_client *client = kafka_client_new(kafka, KAFKA_FETCHER, conf, err);
    if (!client)
        return NULL;
    struct kafka_fetcher *fetcher = xcalloc(1, sizeof *fetcher);
    *fetcher = (struct kafka_fetcher){.fetchers = fetchers, .client = client, .gear = gear};
    client->wire.inflated_max_bytes =
        gear == GEAR_CAREFUL ? kafka->batch_max_bytes : KAFKA_FETCH_UNITS * kafka->unit_bytes;
    client->on_wake = on_wake;
    client->ctx = fetcher;
    LIST_INSERT_HEAD(&fetchers->all, fetcher, link);
    return fetcher;
}

/* The oldest of that gear that is not reading the partition. */
static struct kafka_fetcher *fetcher_for(struct kafka_fetchers *fetchers, enum kafka_gear gear,
                                         const char *topic, int32_t partition, struct error *err)
{
    struct kafka_fetcher *found = NULL;
    struct kafka_fetcher *fetcher;
    LIST_FOREACH (fetcher, &fetchers->all, link)
        if (fetcher->gear == gear &&
            !find_cursor(fetcher, kafka_client_topic(fetcher->client, topic), partition))
            found = fetcher;
    return found ? found : fetcher_new(fetchers, gear, err);
}

void kafka_fetchers_prepare(struct kafka_fetchers *fetchers, const char *topic)
{
    struct error reported_by_the_cursor;
    struct kafka_fetcher *fetcher = fetcher_for(fetchers, GEAR_CAREFUL, topic, -1, &reported_by_the_cursor);
    if (fetcher)
        (void)kafka_client_topic(fetcher->client, topic);
}

static void forward(const struct kafka_fetcher *fetcher, const struct kafka_cursor *cursor,
                    rd_kafka_queue_t *to)
{
    rd_kafka_queue_t *own =
        rd_kafka_queue_get_partition(fetcher->client->rk, cursor->topic, cursor->partition);
    if (own) {
        rd_kafka_queue_forward(own, to);
        rd_kafka_queue_destroy(own);
    }
}

bool kafka_cursor_start(struct kafka_fetchers *fetchers, struct kafka_cursor *cursor, struct error *err)
{
    struct kafka_fetcher *fetcher =
        fetcher_for(fetchers, cursor->gear, cursor->topic, cursor->partition, err);
    if (!fetcher)
        return false;
    rd_kafka_topic_t *topic = kafka_client_topic(fetcher->client, cursor->topic);
    if (topic)
        forward(fetcher, cursor, fetcher->client->messages);
    if (!topic || rd_kafka_consume_start_queue(topic, cursor->partition, cursor->offset,
                                               fetcher->client->messages) != 0)
        return error_set(err, "cannot fetch: %s", rd_kafka_err2str(rd_kafka_last_error()));
    cursor->fetcher = fetcher;
    cursor->key.topic = topic;
    cursor->key.partition = cursor->partition;
    HASH_ADD(hh, fetcher->cursors, key, sizeof cursor->key, cursor);
    int64_t now_ms = clock_now_ms(fetchers->kafka->clock);
    cursor->heard_ms = cursor->asked_ms = cursor->shifted_ms = now_ms;
    cursor->at_end = cursor->fell_short = false;
    timer_by(&fetchers->review, now_ms + REVIEW_MS);
    return true;
}

static void detach(struct kafka_cursor *cursor)
{
    struct kafka_fetcher *fetcher = cursor->fetcher;
    HASH_DEL(fetcher->cursors, cursor);
    cursor->fetcher = NULL;
    fetcher->has_outdated = true;
    /* This waits for librdkafka's main thread, which does no I/O. */
    (void)rd_kafka_consume_stop((rd_kafka_topic_t *)cursor->key.topic, cursor->partition);
    /* The fetch in flight would stay in the partition's own queue. A queue that has been destroyed drops it.
     */
    rd_kafka_queue_t *drain = rd_kafka_queue_new(fetcher->client->rk);
    forward(fetcher, cursor, drain);
    rd_kafka_queue_destroy(drain);
}

static void shift(struct kafka_cursor *cursor, enum kafka_gear gear)
{
    struct kafka_fetchers *fetchers = cursor->fetcher->fetchers;
    struct error err;
    detach(cursor);
    cursor->gear = gear;
    if (!kafka_cursor_start(fetchers, cursor, &err))
        fetchers->events->on_error(cursor, RD_KAFKA_RESP_ERR__FAIL, err.text);
}

void kafka_cursor_stop(struct kafka_cursor *cursor)
{
    if (cursor->fetcher)
        detach(cursor);
    if (cursor->gear == GEAR_TAIL)
        cursor->gear = GEAR_CAREFUL; /* it must not restart behind a fetch that is waiting */
}

int64_t kafka_cursor_end(const struct kafka_cursor *cursor)
{
    int64_t first = -1;
    int64_t end = -1;
    if (cursor->fetcher)
        (void)rd_kafka_get_watermark_offsets(cursor->fetcher->client->rk, cursor->topic, cursor->partition,
                                             &first, &end);
    return end < 0 ? -1 : end;
}

static enum kafka_gear best_gear(const struct kafka_cursor *cursor, bool behind, bool inflating,
                                 int64_t now_ms)
{
    if (inflating && cursor->recent_bytes > cursor->fetcher->fetchers->kafka->unit_bytes)
        return GEAR_CAREFUL;
    if (behind && cursor->fell_short && cursor->recent_bytes)
        return inflating || cursor->recent_large ? GEAR_CAREFUL : GEAR_BULK;
    int64_t stay_ms = cursor->offset < cursor->known_end ? KNOWN_END_PATIENCE_MS : REVIEW_MS;
    if (cursor->at_end && cursor->recent_bytes < QUIET_BYTES && now_ms - cursor->shifted_ms >= stay_ms)
        return GEAR_TAIL;
    return cursor->gear;
}

static void review_cursor(struct kafka_fetchers *fetchers, struct kafka_cursor *cursor, bool inflating)
{
    int64_t now_ms = clock_now_ms(fetchers->kafka->clock);
    /* The end as last heard is as old as the last record, so a cursor that keeps up has reached it. */
    bool behind = !cursor->at_end && cursor->recent_bytes && cursor->offset + 1 < kafka_cursor_end(cursor);
    enum kafka_gear gear = best_gear(cursor, behind, inflating, now_ms);
    cursor->recent_bytes = 0;
    cursor->recent_large = false;
    cursor->fell_short = behind;
    if (gear != cursor->gear) {
        shift(cursor, gear);
    } else if (now_ms - cursor->heard_ms > PING_AFTER_MS && now_ms - cursor->asked_ms > PING_AFTER_MS &&
               cursor->at_end && cursor->fetcher->client->wire.fetch_open) {
        /* Or an idle partition and a dead broker would look alike. With no fetch open, one may be being
         * inflated, and asking would throw it away. */
        ask_again(cursor);
    }
}

static void on_review(void *ctx)
{
    struct kafka_fetchers *fetchers = ctx;
    struct kafka_fetcher *fetcher;
    LIST_FOREACH (fetcher, &fetchers->all, link) {
        size_t fetched_bytes = (size_t)atomic_exchange(&fetcher->client->wire.fetched_bytes, 0);
        bool inflating = fetcher->inflated_bytes > fetched_bytes * MAX_INFLATION;
        /* The queue may also have been full of records for cursors that have stopped, whose size we never
         * see. A fetch that is slow to inflate looks the same, and waking throws it away: so only once. */
        if (!fetched_bytes && !fetcher->inflated_bytes && !fetcher->client->wire.fetch_open &&
            fetcher->was_busy && fetcher->has_outdated) {
            wake_up(fetcher);
            fetcher->has_outdated = false;
        }
        fetcher->was_busy = fetched_bytes || fetcher->inflated_bytes;
        fetcher->inflated_bytes = 0;
        if (fetcher->cursors)
            timer_after(&fetchers->review, REVIEW_MS);
        struct kafka_cursor *cursor;
        struct kafka_cursor *next;
        HASH_ITER (hh, fetcher->cursors, cursor, next)
            review_cursor(fetchers, cursor, inflating);
    }
}

struct kafka_fetchers *kafka_fetchers_new(struct kafka *kafka, const struct kafka_fetch_events *events)
{
    struct kafka_fetchers *fetchers = xcalloc(1, sizeof *fetchers);
    fetchers->kafka = kafka;
    fetchers->events = events;
    fetchers->queue_bytes = KAFKA_QUEUE_UNITS * kafka->unit_bytes / 1024 * 1024;
    fetchers->queue_count = fetchers->queue_bytes / TYPICAL_RECORD_BYTES;
    timer_init(&fetchers->review, kafka->clock, on_review, fetchers);
    return fetchers;
}

void kafka_fetchers_free(struct kafka_fetchers *fetchers)
{
    for (struct kafka_fetcher *fetcher = LIST_FIRST(&fetchers->all), *next; fetcher; fetcher = next) {
        next = LIST_NEXT(fetcher, link);
        kafka_client_release(fetcher->client);
        free(fetcher);
    }
    timer_stop(&fetchers->review);
    free(fetchers);
}
