/* Where queues with no offset begin under `start = latest`, on a pretend clock. */
#include "core/ledger.h"
#include "unit/stage.h"
#include "unit/unit.h"

#include <stdlib.h>

static void open_with_history(void)
{
    stage_open(2, "start = latest");
    send_sized(0, "old0", 0);
    send_sized(1, "old1", 0);
    pass_ms(1000);
}

static void add_queue_with_a_message(void)
{
    memory_provision(stage.cluster, &stage.config->subscriptions[0], 3);
    send_sized(2, "first", 0);
    pass_ms(1);
}

/* What another sidecar leaves behind when it begins a queue. */
static void begin_elsewhere(const char *queue)
{
    struct message *page = page_encode(&(State__Page)STATE__PAGE__INIT);
    memory_append(stage.cluster, (struct place){stage.config->subscriptions[0].state_topic, queue}, page);
    memory_reset(stage.cluster, "g", (struct place){"t", queue}, 1);
    free(page);
    pass_ms(1000);
}

static void expect_only(struct sidecar *sidecar, const char *names)
{
    serve(sidecar, 5000, "");
    ck_assert_str_eq(sidecar->seen, names);
    sidecar_stop(sidecar);
    stage_close();
}

START_TEST(a_queue_added_under_the_first_sidecar_begins_at_its_first_message)
{
    open_with_history();
    struct sidecar *sidecar = sidecar_start("a", 1);
    add_queue_with_a_message();
    expect_only(sidecar, "first");
}
END_TEST

START_TEST(a_queue_added_long_after_the_group_began_does_too)
{
    open_with_history();
    sidecar_stop(sidecar_start("a", 1));
    add_queue_with_a_message();
    memory_expire(stage.cluster, (struct place){stage.config->subscriptions[0].state_topic, "0"}, 1);
    expect_only(sidecar_start("a", 1), "first");
}
END_TEST

START_TEST(the_offset_of_a_member_that_began_a_moment_ago_brings_no_history_back)
{
    open_with_history();
    sidecar_stop(sidecar_start("a", 1));
    memory_reset(stage.cluster, "g", (struct place){"t", "1"}, -1);
    send_sized(1, "new1", 0);
    expect_only(sidecar_start("b", 1), "new1");
}
END_TEST

START_TEST(a_new_group_on_an_old_state_topic_skips_history)
{
    open_with_history();
    sidecar_stop(sidecar_start("a", 1));
    memory_reset(stage.cluster, "g", (struct place){"t", "0"}, -1);
    memory_reset(stage.cluster, "g", (struct place){"t", "1"}, -1);
    send_sized(1, "old2", 0);
    expect_only(sidecar_start("b", 1), "");
}
END_TEST

/* Queue 0 has the offset of a member that began a moment ago, and pages from the group before. */
START_TEST(a_late_member_of_a_new_group_repeats_nothing_that_the_last_group_handled)
{
    open_with_history();
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_sized(1, "handled", 0);
    serve(sidecar, 5000, "");
    ck_assert_str_eq(sidecar->seen, "handled");
    sidecar_stop(sidecar);
    memory_reset(stage.cluster, "g", (struct place){"t", "1"}, -1);
    send_sized(1, "waiting", 0);
    expect_only(sidecar_start("b", 1), "waiting");
}
END_TEST

START_TEST(a_queue_that_is_listed_first_but_was_begun_later_does_not_date_the_group)
{
    open_with_history();
    begin_elsewhere("1");
    add_queue_with_a_message();
    begin_elsewhere("0");
    expect_only(sidecar_start("a", 1), "first");
}
END_TEST

START_TEST(nor_does_one_that_only_other_clients_have_read)
{
    open_with_history();
    begin_elsewhere("1");
    memory_reset(stage.cluster, "g", (struct place){"t", "0"}, 1);
    add_queue_with_a_message();
    expect_only(sidecar_start("a", 1), "first");
}
END_TEST

UNIT_MAIN("start", a_queue_added_under_the_first_sidecar_begins_at_its_first_message,
          a_queue_added_long_after_the_group_began_does_too,
          the_offset_of_a_member_that_began_a_moment_ago_brings_no_history_back,
          a_new_group_on_an_old_state_topic_skips_history,
          a_late_member_of_a_new_group_repeats_nothing_that_the_last_group_handled,
          a_queue_that_is_listed_first_but_was_begun_later_does_not_date_the_group,
          nor_does_one_that_only_other_clients_have_read)
