/* Held keys, replays and what brokers do to copies, on a pretend clock. */
#include "unit/stage.h"
#include "unit/unit.h"

static const struct place poison_queue = {"p", "0"};

START_TEST(a_missed_deadline_holds_the_key_and_frees_the_queue)
{
    stage_open(1, "");
    struct sidecar *sidecar = sidecar_start("a", 2);
    send_names("a1 b1 a2 b2");
    serve(sidecar, 2700, "a");
    ck_assert(poisoned() == 0 && committed() == 0);
    serve(sidecar, 400, "a");
    ck_assert_str_eq(sidecar->seen, "a1 b1 b2");
    ck_assert(poisoned() == 2 && committed() == 4);
    serve(sidecar, 600000, "a");
    ck_assert_msg(strcmp(sidecar->seen, "a1 b1 b2") == 0, "no replay while the original runs");
    answer(sidecar, "a1", ANSWER_FAILED);
    serve(sidecar, 500, "");
    ck_assert_str_eq(sidecar->seen, "a1 b1 b2 a1* a2*");
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

START_TEST(arrivals_wait_for_a_draining_case_while_other_keys_pass)
{
    stage_open(1, "replay_every = 1s\nreplay_rate = 1");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1 a2 a3");
    answer(sidecar, "a1", ANSWER_REJECT);
    serve(sidecar, 1200, "");
    send_names("a4 b1");
    serve(sidecar, 3000, "");
    ck_assert_str_eq(sidecar->seen, "a1 a1* b1 a2* a3* a4");
    ck_assert_int_eq(poisoned(), 3);
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

START_TEST(copies_are_written_again_before_the_broker_expires_them)
{
    stage_open(1, "rewrite_after = 10s\nreplay_every = 25s");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1 a2");
    answer(sidecar, "a1", ANSWER_REJECT);
    pass_ms(5000);
    int64_t old_records = memory_end(stage.cluster, (struct place){"p_state", "0"});
    pass_ms(7000);
    sidecar_kill(sidecar);
    memory_expire(stage.cluster, poison_queue, 2);
    memory_expire(stage.cluster, (struct place){"p_state", "0"}, old_records);
    sidecar = sidecar_start("b", 1);
    serve(sidecar, 15000, "");
    ck_assert_str_eq(sidecar->seen, "a1* a2*");
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_lost_copy_alerts_and_its_key_stays_held)
{
    stage_open(1, "replay_every = 1s");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1 a2");
    answer(sidecar, "a1", ANSWER_REJECT);
    memory_expire(stage.cluster, poison_queue, 1);
    pass_ms(2000);
    send_names("a3 b1");
    ck_assert_str_eq(sidecar->seen, "a1 b1");
    ck_assert(sidecar->notices[NOTICE_COPY_LOST] == 1 && sidecar->notices[NOTICE_NEEDS_PERSON] == 1);
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_copy_that_the_broker_refuses_keeps_the_commit_and_not_the_queue)
{
    stage_open(1, "replay_every = 2s");
    memory_limits(stage.cluster)->message_bytes = 4000;
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_sized(0, "a1", 3990);
    send_names("b1");
    answer(sidecar, "a1", ANSWER_REJECT);
    answer(sidecar, "b1", ANSWER_ACK);
    ck_assert_int_eq(committed(), 0);
    serve(sidecar, 2500, "");
    ck_assert_str_eq(sidecar->seen, "a1 b1 a1*");
    ck_assert_int_eq(committed(), 2);
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

START_TEST(closed_cases_are_not_read_by_the_next_owner)
{
    const struct place state = {"p_state", "0"};
    stage_open(1, "replay_every = 1s\nreplay_limit = 1");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("z1");
    answer(sidecar, "z1", ANSWER_REJECT);
    pass_ms(1200);
    answer(sidecar, "z1", ANSWER_REJECT);
    for (int round = 0; round < 3000; round++) {
        send_names("a1");
        answer(sidecar, "a1", ANSWER_REJECT);
        serve(sidecar, 1000, "");
    }
    ck_assert_int_gt(memory_committed(stage.cluster, "g_state", state),
                     memory_end(stage.cluster, state) - 2100);
    sidecar_stop(sidecar);
    sidecar = sidecar_start("b", 1);
    send_names("z2 a2");
    ck_assert_str_eq(sidecar->seen, "a2");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

UNIT_MAIN("cases", a_missed_deadline_holds_the_key_and_frees_the_queue,
          arrivals_wait_for_a_draining_case_while_other_keys_pass,
          copies_are_written_again_before_the_broker_expires_them, a_lost_copy_alerts_and_its_key_stays_held,
          a_copy_that_the_broker_refuses_keeps_the_commit_and_not_the_queue,
          closed_cases_are_not_read_by_the_next_owner)
