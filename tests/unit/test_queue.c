/* Leases, hand-overs and memory, on a pretend clock. */
#include "unit/stage.h"
#include "unit/unit.h"

START_TEST(an_ack_counts_when_a_lapsed_lease_comes_back)
{
    stage_open(1, "ack_deadline = 1m");
    struct sidecar *sidecar = sidecar_start("a", 2);
    send_names("a1 a2");
    sidecar->cut_off = true;
    pass_ms(5000);
    ck_assert(sidecar->open[0].cancelled);
    answer(sidecar, "a1", ANSWER_ACK);
    ck_assert_str_eq(wait_name(sidecar), "no_lease");
    ck_assert_str_eq(sidecar->seen, "a1");
    sidecar->cut_off = false;
    serve(sidecar, 5000, "");
    ck_assert_str_eq(sidecar->seen, "a1 a2");
    ck_assert(committed() == 2 && poisoned() == 0);
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

START_TEST(an_heir_waits_out_the_lease_of_a_sidecar_that_died)
{
    stage_open(1, "");
    struct sidecar *first = sidecar_start("a", 1);
    struct sidecar *heir = sidecar_start("b", 1);
    send_names("a1");
    sidecar_kill(first);
    pass_ms(BROKER_LEASE_MS + 3000);
    ck_assert_str_eq(heir->seen, "");
    pass_ms(2000);
    ck_assert_str_eq(heir->seen, "a1");
    sidecar_kill(heir);
    stage_close();
}
END_TEST

START_TEST(a_clean_release_hands_on_what_ran_ahead_of_the_commit)
{
    stage_open(1, "order = key\nretry_delay = 1m");
    struct sidecar *sidecar = sidecar_start("a", 4);
    send_names("a1 b1 a2 c1");
    answer(sidecar, "a1", ANSWER_FAILED);
    serve(sidecar, 100, "");
    sidecar_stop(sidecar);
    ck_assert_int_eq(committed(), 0);
    sidecar = sidecar_start("b", 4);
    serve(sidecar, 300, "");
    ck_assert_str_eq(sidecar->seen, "a1 a2");
    ck_assert_int_eq(committed(), 4);
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

START_TEST(crashes_are_counted_across_leaving_the_group)
{
    stage_open(1, "");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1 b1");
    for (int crash = 0; crash < 3; crash++) {
        ck_assert_int_eq(poisoned(), 0);
        ck_assert_str_eq(sidecar->open[0].name, "a1");
        app_gone(sidecar->app, "killed");
        pass_ms(120000);
        ck_assert_ptr_null(memory_lock_holder(stage.cluster, "g", (struct place){"t", "0"}));
        sidecar_connect(sidecar, 1);
    }
    ck_assert_int_eq(poisoned(), 1);
    ck_assert_str_eq(sidecar->open[0].name, "b1");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_stuck_key_with_more_than_the_buffer_behind_it_holds_up_only_itself)
{
    stage_open(1, "order = key\nack_deadline = 10m\n[sidecar]\nbuffer_memory = 1MiB");
    for (int i = 0; i < 1000; i++)
        send_sized(0, i % 10 ? "hot" : "other", 8000);
    struct sidecar *sidecar = sidecar_start("a", 4);
    serve(sidecar, 5000, "h");
    ck_assert_uint_eq(sidecar->acked, 100);
    serve(sidecar, 15000, "");
    ck_assert(sidecar->acked == 1000 && committed() == 1000);
    ck_assert_uint_le(sidecar->peak_bytes, 1 << 20);
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

START_TEST(queues_take_turns_when_few_messages_fit_and_a_paused_one_gives_way)
{
    struct error err;
    stage_open(40, "[sidecar]\nbuffer_memory = 1MiB");
    struct sidecar *sidecar = sidecar_start("a", 8);
    const char *paused[] = {"0", "1", "2", "3"};
    for (int i = 0; i < 4; i++)
        ck_assert(engine_pause(sidecar->engine, "s", paused[i], true, &err));
    for (int i = 0; i < 200; i++)
        send_sized(i % 40, "big", 300000);
    serve(sidecar, 5000, "");
    ck_assert_uint_eq(sidecar->acked, 180);
    ck_assert(engine_pause(sidecar->engine, "s", NULL, false, &err));
    serve(sidecar, 1000, "");
    ck_assert_uint_eq(sidecar->acked, 200);
    ck_assert_uint_le(sidecar->peak_bytes, 1 << 20);
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

UNIT_MAIN("queue", an_ack_counts_when_a_lapsed_lease_comes_back,
          an_heir_waits_out_the_lease_of_a_sidecar_that_died,
          a_clean_release_hands_on_what_ran_ahead_of_the_commit, crashes_are_counted_across_leaving_the_group,
          a_stuck_key_with_more_than_the_buffer_behind_it_holds_up_only_itself,
          queues_take_turns_when_few_messages_fit_and_a_paused_one_gives_way)
