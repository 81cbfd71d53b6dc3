#include "core/key_stats.h"

#include "base/hash.h"
#include "base/text.h"

enum { SAMPLE_ALL_UNTIL = 512, HALVE_AT = 4096, MEAN_GAP = 32, MIN_SAMPLES = 20, HOT_PERCENT = 5 };
enum { EXPLAIN_ALL_UNTIL = 64, EXPLAIN_INTERVAL = 256 };

static void halve(struct key_stats *stats)
{
    stats->sampled /= 2;
    for (size_t i = 0; i < KEY_STATS_COUNTERS; i++) {
        stats->counts[i] /= 2;
        stats->errors[i] /= 2;
    }
}

static void sample(struct key_stats *stats, struct span key, uint64_t hash)
{
    size_t at = 0;
    for (size_t i = 0; i < KEY_STATS_COUNTERS && stats->hashes[at] != hash; i++)
        if (stats->hashes[i] == hash || stats->counts[i] < stats->counts[at])
            at = i;
    if (stats->hashes[at] != hash) {
        char *room = stats->keys[at].bytes;
        stats->hashes[at] = hash;
        stats->errors[at] = stats->counts[at];
        stats->sizes[at] = (uint16_t)span_put(&room, key).size;
    }
    stats->counts[at]++;
    if (++stats->sampled == HALVE_AT)
        halve(stats);
    /* Uneven gaps, so that keys which come in a cycle are sampled fairly. */
    uint64_t dice = (hash + stats->sampled) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    stats->countdown = stats->sampled < SAMPLE_ALL_UNTIL ? 0 : (uint32_t)(dice % (2 * (uint64_t)MEAN_GAP));
}

/* Finding the cause scans the body again, so it is done for a sample of the messages. */
static void count_keyless(struct key_stats *stats, const struct key_source *source,
                          const struct message *message)
{
    stats->keyless++;
    if (stats->keyless % EXPLAIN_INTERVAL && stats->keyless > EXPLAIN_ALL_UNTIL)
        return;
    char *cause = key_explain_missing(source, message);
    char *cursor = stats->keyless_cause;
    span_put(&cursor, text_cut(span_of(cause), sizeof stats->keyless_cause - 1));
    *cursor = '\0';
    free(cause);
}

void key_stats_add(struct key_stats *stats, const struct key_source *source, const struct message *message,
                   const struct order_key *order_key, uint32_t queue)
{
    if (!order_key->whole.size) {
        count_keyless(stats, source, message);
        return;
    }
    struct span key = order_key->bounded;
    stats->multi_row_count += order_key->has_other_rows;
    uint64_t hash = hash_span(key);
    if (stats->countdown-- == 0)
        sample(stats, key, hash);
    if (!queue)
        return;
    __typeof__(stats->places[0]) *place = &stats->places[hash % KEY_STATS_PLACES];
    if (place->hash == hash >> 16 && place->queue != (uint16_t)queue) {
        char *room = stats->split_key.bytes;
        stats->split++;
        stats->split_key_size = span_put(&room, key).size;
    }
    place->hash = hash >> 16;
    place->queue = (uint16_t)queue;
}

void key_stats_clear_findings(struct key_stats *stats)
{
    stats->filter = (struct filter_stats){};
    stats->multi_row_count = stats->logged_multi_row_count = 0;
}

size_t key_stats_hot(const struct key_stats *stats, struct hot_key hot[KEY_STATS_HOT])
{
    size_t count = 0;
    for (size_t i = 0; i < KEY_STATS_COUNTERS && stats->sampled >= MIN_SAMPLES; i++) {
        struct hot_key key = {{stats->keys[i].bytes, stats->sizes[i]},
                              (double)(stats->counts[i] - stats->errors[i]) / stats->sampled};
        if (key.share * 100 < HOT_PERCENT)
            continue;
        size_t at = count < KEY_STATS_HOT ? count++ : count;
        for (; at > 0 && hot[at - 1].share < key.share; at--)
            if (at < KEY_STATS_HOT)
                hot[at] = hot[at - 1];
        if (at < KEY_STATS_HOT)
            hot[at] = key;
    }
    return count;
}
