/* The way back from outages, hung handlers and slow replays, on a pretend clock. */
#include "unit/stage.h"
#include "unit/unit.h"

#include <stdlib.h>

static void fail_for(struct sidecar *sidecar, int64_t ms)
{
    for (; ms > 0; ms -= 200) {
        if (sidecar->open_count)
            answer(sidecar, sidecar->open[0].name, ANSWER_FAILED);
        else
            pass_ms(200);
    }
}

START_TEST(victims_probe_when_an_outage_has_left_every_key_held)
{
    stage_open(1, "retries = 0");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1 b1 c1 d1 e1");
    fail_for(sidecar, 25000);
    ck_assert_int_eq(poisoned(), 5);
    send_names("a2");
    serve(sidecar, 12000, "");
    ck_assert_uint_eq(sidecar->acked, 6);
    ck_assert_uint_eq(sidecar->notices[NOTICE_BREAKER_CLOSED], 1);
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(late_acks_free_their_keys_while_the_breaker_is_half_open)
{
    stage_open(1, "order = key");
    struct sidecar *sidecar = sidecar_start("a", 6);
    send_names("a1 b1 c1 d1 e1 a2 a3");
    pass_ms(3200);
    serve(sidecar, 1000, "");
    ck_assert_str_eq(sidecar->seen, "a1 b1 c1 d1 e1 a2* a3*");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(hung_originals_do_not_hide_the_cases_behind_them)
{
    stage_open(1, "order = key\nreplay_every = 1s\nbreaker_failures = 100");
    struct sidecar *sidecar = sidecar_start("a", 64);
    send_names("A B C D E F G H I J K L M N O P Q R S T");
    pass_ms(10000);
    send_names("z1");
    answer(sidecar, "z1", ANSWER_REJECT);
    pass_ms(2000);
    ck_assert_ptr_nonnull(strstr(sidecar->seen, "z1*"));
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(replays_that_time_out_leave_time_for_live_messages)
{
    stage_open(1, "replay_every = 10s");
    struct sidecar *sidecar = sidecar_start("a", 64);
    const char *bad = "ABCDEFGH";
    for (const char *key = bad; *key; key++) {
        char name[] = {*key, '\0'};
        send_names(name);
        answer(sidecar, name, ANSWER_REJECT);
    }
    serve(sidecar, 8000, bad);
    for (int i = 0; i < 100; i++)
        send_sized(0, "z", 0);
    serve(sidecar, 6500, bad);
    ck_assert_uint_eq(sidecar->acked, 100);
    serve(sidecar, 30000, bad);
    ck_assert_ptr_nonnull(strstr(sidecar->seen, "H*"));
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_probe_that_fails_after_the_breaker_closed_is_retried)
{
    stage_open(1, "order = key");
    struct sidecar *sidecar = sidecar_start("a", 10);
    send_names("a1");
    answer(sidecar, "a1", ANSWER_UNAVAILABLE);
    send_names("b1");
    pass_ms(10000);
    answer(sidecar, "a1", ANSWER_ACK);
    answer(sidecar, "b1", ANSWER_FAILED);
    serve(sidecar, 1500, "");
    ck_assert_int_eq(poisoned(), 0);
    ck_assert_uint_eq(sidecar->acked, 2);
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_decided_replay_can_be_answered_unavailable_under_divert)
{
    stage_open(1, "replay_every = 1s\ncase_expiry = 2s\nbreaker_action = divert");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1");
    answer(sidecar, "a1", ANSWER_REJECT);
    pass_ms(2500);
    answer(sidecar, "a1", ANSWER_UNAVAILABLE);
    ck_assert_uint_eq(sidecar->notices[NOTICE_CASE_CLOSED], 1);
    ck_assert_uint_eq(engine_buffer(sidecar->engine).used_bytes, sizeof(struct tombstone));
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_late_ack_counts_after_a_later_attempt_has_failed)
{
    stage_open(1, "breaker_failures = 1");
    stage.ignores_cancel = true;
    struct sidecar *sidecar = sidecar_start("a", 4);
    send_names("a1");
    pass_ms(8000);
    ck_assert_str_eq(sidecar->seen, "a1 a1");
    answer(sidecar, "a1", ANSWER_ACK);
    answer(sidecar, "a1", ANSWER_FAILED);
    serve(sidecar, 15000, "");
    ck_assert_str_eq(sidecar->seen, "a1 a1");
    ck_assert_int_eq(committed(), 1);
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_message_handed_back_waits_an_hour_at_most)
{
    stage_open(1, "");
    struct sidecar *sidecar = sidecar_start("a", 2);
    send_names("a1");
    app_answer(sidecar->app, &(struct answer){.token = sidecar->open[0].token,
                                              .kind = ANSWER_NOT_STARTED,
                                              .delay_ms = UINT32_MAX});
    pass_ms(3601000);
    ck_assert_str_eq(sidecar->seen, "a1 a1");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_duplicate_held_behind_its_original_is_skipped)
{
    stage_open(1, "replay_every = 1s\ndedupe_window = 1m\ndedupe_key = message");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1 a1");
    answer(sidecar, "a1", ANSWER_REJECT);
    serve(sidecar, 2000, "");
    send_names("b1");
    ck_assert_str_eq(sidecar->seen, "a1 a1* b1");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(the_replay_of_a_message_that_killed_the_app_goes_alone)
{
    stage_open(1, "order = key\nreplay_every = 10s\nack_deadline = 1s");
    struct sidecar *sidecar = sidecar_start("a", 4);
    send_names("a1");
    for (int crash = 0; crash < 3; crash++) {
        app_gone(sidecar->app, "killed");
        sidecar_connect(sidecar, 4);
        pass_ms(700);
    }
    ck_assert_int_eq(poisoned(), 1);
    pass_ms(9000);
    send_names("b1");
    ck_assert_str_eq(sidecar->seen, "a1 a1 a1 a1*");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(victims_are_replayed_though_the_app_was_away_during_the_outage)
{
    stage_open(1, "retries = 0");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1 b1 c1 d1 e1 f1");
    fail_for(sidecar, 5000);
    ck_assert_int_eq(poisoned(), 4);
    app_gone(sidecar->app, "exited");
    pass_ms(20000);
    sidecar_connect(sidecar, 1);
    serve(sidecar, 3000, "");
    ck_assert_uint_eq(sidecar->acked, 6);
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_follower_at_max_held_does_not_block_a_later_case)
{
    stage_open(1, "max_held = 2\nreplay_every = 2s\nreplay_limit = 1\nreplay_rate = 1");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1 a2");
    answer(sidecar, "a1", ANSWER_REJECT);
    pass_ms(2000);
    answer(sidecar, "a1", ANSWER_ACK);
    send_names("a3 a4 b1 b2");
    answer(sidecar, "b1", ANSWER_REJECT);
    pass_ms(500);
    answer(sidecar, "a2", ANSWER_REJECT);
    for (int i = 0; i < 25; i++) {
        serve(sidecar, 200, "a");
        if (sidecar->open_count && sidecar->open[0].name[0] == 'a')
            answer(sidecar, "a2", ANSWER_REJECT);
    }
    ck_assert_ptr_nonnull(strstr(sidecar->seen, "b2*"));
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_replay_asked_for_during_a_replay_follows_it)
{
    stage_open(1, "replay_every = 1s\nreplay_limit = 1");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1");
    answer(sidecar, "a1", ANSWER_REJECT);
    pass_ms(1200);
    struct span id = memory_message(stage.cluster, (struct place){"t", "0"}, 0)->id;
    State__Record record = STATE__RECORD__INIT;
    record.kind = STATE__RECORD__KIND__REPLAY;
    record.id = (ProtobufCBinaryData){id.size, (uint8_t *)id.data};
    State__Page page = STATE__PAGE__INIT;
    page.records = (State__Record *[]){&record};
    page.n_records = 1;
    struct message *command = page_encode(&page);
    memory_append(stage.cluster, (struct place){"p_state", "0"}, command);
    free(command);
    pass_ms(200);
    answer(sidecar, "a1", ANSWER_REJECT);
    ck_assert_str_eq(sidecar->seen, "a1 a1* a1*");
    answer(sidecar, "a1", ANSWER_REJECT);
    ck_assert_uint_eq(sidecar->open_count, 0);
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

UNIT_MAIN("recovery", victims_probe_when_an_outage_has_left_every_key_held,
          late_acks_free_their_keys_while_the_breaker_is_half_open,
          hung_originals_do_not_hide_the_cases_behind_them,
          replays_that_time_out_leave_time_for_live_messages,
          a_probe_that_fails_after_the_breaker_closed_is_retried,
          a_decided_replay_can_be_answered_unavailable_under_divert,
          a_late_ack_counts_after_a_later_attempt_has_failed, a_message_handed_back_waits_an_hour_at_most,
          a_duplicate_held_behind_its_original_is_skipped,
          the_replay_of_a_message_that_killed_the_app_goes_alone,
          victims_are_replayed_though_the_app_was_away_during_the_outage,
          a_follower_at_max_held_does_not_block_a_later_case, a_replay_asked_for_during_a_replay_follows_it)
