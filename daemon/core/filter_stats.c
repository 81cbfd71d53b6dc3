#include "core/filter_stats.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/word_list.h"

#include <stdlib.h>

enum {
    /* A filter that has never passed a message is probably wrong. One that has may select a rare tag. */
    UNPROVEN_FILTER_DELAY_MS = 5000,
    PROVEN_FILTER_DELAY_MS = 300000,
    INITIAL_SAMPLE_COUNT = 8,
    INITIAL_SAMPLE_INTERVAL_MS = 200,
    SAMPLE_INTERVAL_MS = 60000,
};

static struct span get_tag(const struct tag_set *set, size_t index)
{
    return (struct span){set->tags[index], set->sizes[index]};
}

void tag_set_add(struct tag_set *set, struct span tag)
{
    tag = text_cut(tag, TAG_SET_MAX_TAG_BYTES);
    for (size_t i = 0; i < set->count; i++)
        if (span_equal(get_tag(set, i), tag))
            return;
    if (set->count == TAG_SET_MAX_TAGS)
        return;
    char *cursor = set->tags[set->count];
    set->sizes[set->count++] = (uint8_t)span_put(&cursor, tag).size;
}

char *tag_set_format(const struct tag_set *set)
{
    struct word_list names = {};
    for (size_t i = 0; i < set->count; i++) {
        char *tag = text_printable(get_tag(set, i), TAG_SET_MAX_TAG_BYTES);
        ARRAY_PUSH(names.words, names.count) = *tag ? xprintf("\"%s\"", tag) : xstrdup("(no tag)");
        free(tag);
    }
    char *text = word_list_join(&names, ", ");
    word_list_clear(&names);
    return text;
}

void filter_stats_count_skipped(struct filter_stats *stats, uint64_t offset_count, int64_t now_ms)
{
    if (!stats->skipped_count) {
        stats->next_sample_ms =
            now_ms + (stats->has_passed ? PROVEN_FILTER_DELAY_MS : UNPROVEN_FILTER_DELAY_MS);
        stats->sample_count = 0;
        stats->tags.count = 0;
        stats->is_logged = false;
    }
    stats->skipped_count += offset_count;
}

bool filter_stats_start_sample(struct filter_stats *stats, int64_t now_ms)
{
    if (!stats->skipped_count || now_ms < stats->next_sample_ms)
        return false;
    stats->next_sample_ms =
        now_ms +
        (++stats->sample_count < INITIAL_SAMPLE_COUNT ? INITIAL_SAMPLE_INTERVAL_MS : SAMPLE_INTERVAL_MS);
    return true;
}
