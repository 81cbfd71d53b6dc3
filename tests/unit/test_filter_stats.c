#include "core/filter_stats.h"
#include "unit/unit.h"

#include <stdlib.h>

START_TEST(a_filter_that_has_passed_a_message_is_sampled_later)
{
    struct filter_stats stats = {};
    ck_assert(!filter_stats_start_sample(&stats, 100000));
    filter_stats_count_skipped(&stats, 3, 0);
    ck_assert(!filter_stats_start_sample(&stats, 4999) && filter_stats_start_sample(&stats, 5000));
    ck_assert(!filter_stats_passes_nothing(&stats));
    tag_set_add(&stats.tags, SPAN("paid"));
    ck_assert(filter_stats_passes_nothing(&stats));

    filter_stats_count_passed(&stats);
    ck_assert(!filter_stats_passes_nothing(&stats));
    filter_stats_count_skipped(&stats, 1, 10000);
    ck_assert(!filter_stats_passes_nothing(&stats));
    ck_assert(!filter_stats_start_sample(&stats, 309999) && filter_stats_start_sample(&stats, 310000));
}
END_TEST

START_TEST(a_tag_set_keeps_the_first_distinct_tags)
{
    struct tag_set set = {};
    tag_set_add(&set, SPAN(""));
    for (const char *tag = "aa\nbcdefgh"; *tag; tag++)
        tag_set_add(&set, (struct span){tag, 1});
    char *text = tag_set_format(&set);
    ck_assert_str_eq(text, "(no tag), \"a\", \"\\n\", \"b\", \"c\", \"d\", \"e\", \"f\"");
    free(text);
}
END_TEST

UNIT_MAIN("filter_stats", a_filter_that_has_passed_a_message_is_sampled_later,
          a_tag_set_keeps_the_first_distinct_tags)
