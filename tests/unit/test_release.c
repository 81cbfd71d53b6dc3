/* What a release passes on: an offset reset that arrives during it, and tombstones. */
#include "core/ledger.h"
#include "unit/stage.h"
#include "unit/unit.h"

static const struct place source = {"t", "0"};

static struct memory_fate delay_writes(void *ctx, const struct memory_packet *packet)
{
    return (struct memory_fate){.delay_ms = packet->verb == MEMORY_WRITE ? 500 : 1};
}

static struct memory_fate fail_writes(void *ctx, const struct memory_packet *packet)
{
    return (struct memory_fate){.delay_ms = 1,
                                .status = packet->verb == MEMORY_WRITE ? BROKER_FAILED : BROKER_OK};
}

/* The reset arrives before the release page is sent, while it is on its way, or just after it. */
START_TEST(a_reset_during_a_release_is_committed)
{
    for (int64_t delay_ms = 0; delay_ms < 1000; delay_ms += 111) {
        stage_open(1, "");
        struct sidecar *sidecar = sidecar_start("a", 1);
        send_names("a1 a2 a3");
        serve(sidecar, 500, "");
        send_names("a4");
        memory_client_set_network(sidecar->broker, delay_writes, nullptr);
        engine_stop(sidecar->engine);
        app_answer(sidecar->app, &(struct answer){.token = sidecar->open[0].token});
        pass_ms(delay_ms);
        memory_reset(stage.cluster, "g", source, 1);
        sidecar_stop(sidecar);
        ck_assert_int_eq(committed(), 1);

        sidecar = sidecar_start("b", 1);
        serve(sidecar, 500, "");
        ck_assert_str_eq(sidecar->seen, "a2 a3 a4");
        sidecar_stop(sidecar);
        stage_close();
    }
}
END_TEST

START_TEST(a_reset_reaches_a_queue_that_waits_for_the_others_to_drain)
{
    stage_open(2, "ack_deadline = 20s");
    struct sidecar *sidecar = sidecar_start("a", 2);
    send_sized(1, "b1", 0);
    send_names("a1 a2");
    serve(sidecar, 500, "b");
    engine_stop(sidecar->engine);
    pass_ms(12000);
    memory_reset(stage.cluster, "g", source, 1);
    pass_ms(1000);
    answer(sidecar, "b1", ANSWER_ACK);
    ck_assert_uint_eq(sidecar->notices[NOTICE_SEEK_FAILED], 0);
    ck_assert_str_eq(sidecar->seen, "b1 a1 a2");
    sidecar_stop(sidecar);
    ck_assert_int_eq(committed(), 1);
    stage_close();
}
END_TEST

START_TEST(a_reset_that_cannot_be_committed_is_reported)
{
    stage_open(1, "");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1 a2");
    serve(sidecar, 500, "");
    memory_client_set_network(sidecar->broker, fail_writes, nullptr);
    engine_stop(sidecar->engine);
    pass_ms(100);
    memory_reset(stage.cluster, "g", source, 0);
    pass_ms(30000);
    ck_assert_uint_eq(sidecar->notices[NOTICE_SEEK_FAILED], 1);
    ck_assert_int_eq(committed(), 0);
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

static void rewind_and_serve(const char *expected)
{
    memory_reset(stage.cluster, "g", source, 0);
    struct sidecar *sidecar = sidecar_start("b", 1);
    serve(sidecar, 1000, "");
    ck_assert_str_eq(sidecar->seen, expected);
    sidecar_stop(sidecar);
}

START_TEST(tombstones_outlast_the_retention_of_the_state_topic)
{
    enum { EXPIRED_COUNT = 5000 }; /* more than fit in a page */
    const struct place state = {"p_state", "0"};
    stage_open(1, "sideline_tags = X\ncase_expiry = 100ms\nrewrite_after = 10s\nafter_poison = continue");
    struct sidecar *sidecar = sidecar_start("a", 1);
    for (int i = 0; i < EXPIRED_COUNT; i++)
        memory_append(stage.cluster, source, &(struct message){.tag = SPAN("X"), .body = SPAN("x")});
    send_names("b1");
    serve(sidecar, 45000, "");
    ck_assert_uint_eq(sidecar->notices[NOTICE_CASE_CLOSED], EXPIRED_COUNT);
    int64_t end_offset = memory_end(stage.cluster, state);
    pass_ms(25000);
    sidecar_stop(sidecar);
    ck_assert_int_ge(memory_committed(stage.cluster, "g_state", state), end_offset);
    memory_expire(stage.cluster, state, end_offset);

    int64_t copy_count = poisoned();
    rewind_and_serve("b1");
    ck_assert_int_eq(poisoned(), copy_count);
    stage_close();
}
END_TEST

START_TEST(a_tombstone_is_pruned_once_its_message_has_left_the_source)
{
    stage_open(1, "case_expiry = 100ms\nrewrite_after = 10s");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1");
    answer(sidecar, "a1", ANSWER_REJECT);
    pass_ms(25000);
    ck_assert_uint_eq(engine_buffer(sidecar->engine).used_bytes, sizeof(struct tombstone));
    memory_expire(stage.cluster, source, 1);
    pass_ms(11000);
    ck_assert_uint_eq(engine_buffer(sidecar->engine).used_bytes, 0);
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_tombstone_does_not_match_another_message_at_its_offset)
{
    struct tombstones tombstones = {};
    tombstones_add(&tombstones, (struct tombstone){7, tombstone_get_identity(SPAN("t-0@7"), 1000)});
    ck_assert(tombstones_contain(&tombstones, 7, SPAN("t-0@7"), 1000));
    ck_assert(!tombstones_contain(&tombstones, 7, SPAN("t-0@7"), 2000));
    ck_assert(!tombstones_contain(&tombstones, 7, SPAN("other"), 1000));
    tombstones_clear(&tombstones);
}
END_TEST

UNIT_MAIN("release", a_reset_during_a_release_is_committed,
          a_reset_reaches_a_queue_that_waits_for_the_others_to_drain,
          a_reset_that_cannot_be_committed_is_reported, tombstones_outlast_the_retention_of_the_state_topic,
          a_tombstone_is_pruned_once_its_message_has_left_the_source,
          a_tombstone_does_not_match_another_message_at_its_offset)
