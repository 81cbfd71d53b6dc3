/* What a subscription's keys look like, in fixed memory: which are hot, and which have come from two queues.
 */
#ifndef MQS_CORE_KEY_STATS_H
#define MQS_CORE_KEY_STATS_H

#include "core/filter_stats.h"
#include "core/key.h"
#include "core/report.h"

enum { KEY_STATS_COUNTERS = 32, KEY_STATS_PLACES = 2048, KEY_STATS_HOT = 5, KEY_STATS_CAUSE_BYTES = 1024 };

struct key_stats {
    struct filter_stats filter;
    uint64_t keyless;
    char keyless_cause[KEY_STATS_CAUSE_BYTES];        /* of a recent one */
    uint64_t multi_row_count, logged_multi_row_count; /* messages with order_key.has_other_rows */
    uint64_t split;
    struct key_buffer split_key;
    size_t split_key_size;
    /* The last queue of whichever key came last to each place. */
    struct {
        uint64_t hash : 48, queue : 16;
    } places[KEY_STATS_PLACES];
    /* The space-saving summary of a sample of the messages. */
    uint32_t countdown;
    uint32_t sampled;
    uint64_t hashes[KEY_STATS_COUNTERS];
    uint32_t counts[KEY_STATS_COUNTERS];
    uint32_t errors[KEY_STATS_COUNTERS];
    uint16_t sizes[KEY_STATS_COUNTERS];
    struct key_buffer keys[KEY_STATS_COUNTERS];
};

/* Counts `order_key`, which `source` gave for `message`.
 * `queue` is any number that tells the queue from the others, or 0 if the key may well be on another too. */
void key_stats_add(struct key_stats *stats, const struct key_source *source, const struct message *message,
                   const struct order_key *order_key, uint32_t queue);

/* For a change of `key` or of the filter: forgets what was found wrong with the previous setting. */
void key_stats_clear_findings(struct key_stats *stats);

/* Fills `hot` with the keys that have 5% or more of recent messages, hottest first. Returns how many. */
size_t key_stats_hot(const struct key_stats *stats, struct hot_key hot[KEY_STATS_HOT]);

#endif
