/* Notices a `tags` or `sql` filter that passes nothing, and keeps the tags of what it discards. No I/O.
 *
 * RocketMQ filters on the broker, so a stream shows only gaps in its offsets. Once there have been nothing
 * but gaps for a while, the caller reads a few of those messages without the filter. */
#ifndef MQS_CORE_FILTER_STATS_H
#define MQS_CORE_FILTER_STATS_H

#include "base/span.h"

enum { TAG_SET_MAX_TAGS = 8, TAG_SET_MAX_TAG_BYTES = 64 };

/* The first few distinct tags that were added. All zeroes is empty. */
struct tag_set {
    size_t count;
    uint8_t sizes[TAG_SET_MAX_TAGS];
    char tags[TAG_SET_MAX_TAGS][TAG_SET_MAX_TAG_BYTES];
};

void tag_set_add(struct tag_set *set, struct span tag);

/* Printable text such as `"paid", (no tag)`, for free(). */
char *tag_set_format(const struct tag_set *set);

/* All zeroes is the initial state. */
struct filter_stats {
    bool has_passed; /* any message */
    uint64_t
        skipped_count; /* offsets, since the last message that passed. The rest is valid if it is not 0 */
    int64_t next_sample_ms;
    uint32_t sample_count;
    struct tag_set tags; /* of the sampled messages */
    bool is_logged;
};

static inline void filter_stats_count_passed(struct filter_stats *stats)
{
    stats->has_passed = true;
    stats->skipped_count = 0;
}

void filter_stats_count_skipped(struct filter_stats *stats, uint64_t offset_count, int64_t now_ms);

/* Whether to sample skipped messages now. If so, it schedules the next sample. */
bool filter_stats_start_sample(struct filter_stats *stats, int64_t now_ms);

/* Whether the filter has passed nothing for a while, and has discarded the messages in `tags`. */
static inline bool filter_stats_passes_nothing(const struct filter_stats *stats)
{
    return stats->skipped_count && stats->tags.count;
}

#endif
