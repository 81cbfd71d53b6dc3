/* Fetches partitions for cursors, through librdkafka consumers that belong to no group.
 *
 * A consumer has one fetch in flight per broker, fixed in size and in how long it waits, and inflates the
 * whole reply at once. No one size and wait suits every partition, so there is a consumer for each gear, and
 * a cursor is moved to the gear that suits it:
 *
 *     careful  one batch at a time, no waiting: at first, and for data that inflates a lot
 *     bulk     large fetches, no waiting: for a cursor that careful could not keep up with
 *     tail     small fetches that wait for messages: for a cursor at the end, where it delays no busy one
 *
 * What one fetch may inflate to is bounded (inflation.h). Past that, bulk and tail pass the cursor to
 * careful, which allows the most, and for which it is an error.
 *
 * A consumer reads a partition at one place only, so two cursors on one partition get a consumer each. */
#ifndef MQS_BROKER_KAFKA_FETCHER_H
#define MQS_BROKER_KAFKA_FETCHER_H

#include "base/hash.h"
#include "broker/kafka/kafka.h"

enum kafka_gear { GEAR_CAREFUL, GEAR_BULK, GEAR_TAIL };

struct kafka_cursor {
    /* The owner sets these. */
    const char *topic;
    int32_t partition;
    int64_t offset;    /* the next to fetch; change it only while stopped */
    int64_t known_end; /* it keeps out of the tail gear for a moment, until it has got this far */

    bool at_end;      /* the broker has said so since the last record */
    int64_t heard_ms; /* when it last got anything, or was started */

    struct kafka_fetcher *fetcher; /* NULL while stopped */
    enum kafka_gear gear;
    int64_t shifted_ms;
    int64_t asked_ms;
    size_t recent_bytes; /* since the last review */
    bool recent_large;   /* a large record was among them */
    bool fell_short;     /* it has been fetching, and short of the end, all the time since the last review */
    struct {
        const rd_kafka_topic_t *topic;
        int64_t partition;
    } key;
    UT_hash_handle hh;
};

/* These may stop any cursor, but start none. */
struct kafka_fetch_events {
    void (*on_record)(struct kafka_cursor *cursor, const rd_kafka_message_t *record);
    void (*on_end)(struct kafka_cursor *cursor);
    /* The cursor has been stopped, since librdkafka would go on past a batch that it cannot read. Its
     * known_end is up to date. */
    void (*on_error)(struct kafka_cursor *cursor, rd_kafka_resp_err_t code, const char *detail);
};

struct kafka_fetchers *kafka_fetchers_new(struct kafka *kafka, const struct kafka_fetch_events *events);

/* Every cursor must be stopped. */
void kafka_fetchers_free(struct kafka_fetchers *fetchers);

/* Connects now, so that the first cursor on `topic` does not wait for that. */
void kafka_fetchers_prepare(struct kafka_fetchers *fetchers, const char *topic);

bool kafka_cursor_start(struct kafka_fetchers *fetchers, struct kafka_cursor *cursor, struct error *err);

/* What was in flight for it is dropped. Safe on one that is stopped. */
void kafka_cursor_stop(struct kafka_cursor *cursor);

/* The end of the partition as last heard; -1 if it has not been, or the cursor is stopped. */
int64_t kafka_cursor_end(const struct kafka_cursor *cursor);

#endif
