/* Orders of events that the simulator found, as timelines. */
#include "unit/stage.h"
#include "unit/unit.h"

static const struct place source = {"t", "0"};

static void crash_app(struct sidecar *sidecar)
{
    app_gone(sidecar->app, "killed");
    sidecar_connect(sidecar, 2);
}

START_TEST(a_lane_waits_for_a_dead_apps_handler_even_once_the_message_is_poisoned)
{
    stage_open(1, "ack_deadline = 2s");
    struct sidecar *sidecar = sidecar_start("a", 2);
    send_names("a1 b1");
    for (int i = 0; i < 2; i++) {
        crash_app(sidecar);
        pass_ms(1600);
    }
    crash_app(sidecar);
    ck_assert_int_eq(poisoned(), 1);
    ck_assert_str_eq(sidecar->seen, "a1 a1 a1");
    pass_ms(1700);
    ck_assert_str_eq(sidecar->seen, "a1 a1 a1 b1");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(an_idle_queue_repairs_an_offset_that_was_put_back)
{
    stage_open(1, "");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1 a2");
    serve(sidecar, 500, "");
    memory_reset(stage.cluster, "g", source, 1);
    memory_forget_members(stage.cluster);
    pass_ms(31000);
    ck_assert_int_eq(committed(), 2);
    ck_assert_str_eq(sidecar->seen, "a1 a2");
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_late_ack_of_a_batch_closes_each_of_its_entries)
{
    stage_open(1, "batch = 2\nack_deadline = 1s");
    stage.ignores_cancel = true;
    struct sidecar *sidecar = sidecar_start("a", 4);
    struct error err;
    engine_pause(sidecar->engine, "s", NULL, true, &err);
    send_names("a1 a2");
    engine_pause(sidecar->engine, "s", NULL, false, &err);
    pass_ms(3500);
    ck_assert_int_eq(poisoned(), 2);
    answer(sidecar, "a1", ANSWER_ACK);
    pass_ms(2000);
    ck_assert_str_eq(sidecar->seen, "a1 a1");
    send_names("a3");
    ck_assert_str_eq(sidecar->seen, "a1 a1 a3");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

static struct memory_fate slow_reads(void *ctx, const struct memory_packet *packet)
{
    const enum broker_status *status = ctx;
    return packet->verb == MEMORY_READ ? (struct memory_fate){10, *status} : (struct memory_fate){0};
}

static struct memory_fate slow_writes(void *ctx, const struct memory_packet *packet)
{
    return (struct memory_fate){.delay_ms = packet->verb == MEMORY_WRITE ? 150 : 0};
}

START_TEST(a_message_that_arrives_while_a_replay_loads_does_not_stall_the_lane)
{
    stage_open(1, "replay_every = 1s");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1");
    send_sized(0, "a2", 100000); /* too large to be read ahead */
    answer(sidecar, "a1", ANSWER_REJECT);
    pass_ms(1000);
    send_names("a3");
    enum broker_status status = BROKER_FAILED;
    memory_client_set_network(sidecar->broker, slow_reads, &status);
    answer(sidecar, "a1", ANSWER_ACK);
    send_names("c1");
    status = BROKER_OK;
    serve(sidecar, 5000, "");
    ck_assert_str_eq(sidecar->seen, "a1 a1* c1 a2* a3");
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_step_of_the_wall_clock_does_not_shorten_the_wait_for_a_lost_owner)
{
    stage_open(1, "ack_deadline = 1s");
    sidecar_kill(sidecar_start("a", 1));
    struct sidecar *heir = sidecar_start("b", 1);
    pass_ms(1000);
    ck_assert_str_eq(wait_name(heir), "handler_may_run");
    sidecar_kill(heir);
    stage.clock.unix_offset_ms += 3600000;
    heir = sidecar_start("b", 1);
    send_names("a1");
    pass_ms(3000);
    ck_assert_str_eq(heir->seen, "");
    pass_ms(3000);
    ck_assert_str_eq(heir->seen, "a1");
    sidecar_kill(heir);
    stage_close();
}
END_TEST

START_TEST(waiting_messages_return_ahead_of_those_from_a_cancelled_batch)
{
    stage_open(1, "batch = 4\nack_deadline = 1s\nreplay_every = 1s\nretry_delay = 10ms");
    stage.ignores_cancel = true;
    struct sidecar *sidecar = sidecar_start("a", 4);
    struct error err;
    engine_pause(sidecar->engine, "s", NULL, true, &err);
    send_names("a1 a2 b1 a3");
    engine_pause(sidecar->engine, "s", NULL, false, &err);
    pass_ms(2200);
    memory_client_set_network(sidecar->broker, slow_writes, NULL);
    pass_ms(1000);
    sidecar->open[0] = sidecar->open[1]; /* the ack is for a1 alone, and the batch stays unanswered */
    sidecar->open_count = 1;
    answer(sidecar, "a1", ANSWER_ACK);
    while (!strstr(sidecar->seen, "b1"))
        pass_ms(10);
    pass_ms(700);
    serve(sidecar, 3000, "");
    ck_assert_str_eq(sidecar->seen, "a1 a1 b1 a2 a3");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_case_can_expire_while_its_replay_shares_a_lane_with_a_new_follower)
{
    stage_open(1, "replay_every = 1s\ncase_expiry = 1h");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1 b1");
    answer(sidecar, "a1", ANSWER_REJECT);
    answer(sidecar, "b1", ANSWER_REJECT);
    pass_ms(1500);
    ck_assert_str_eq(sidecar->seen, "a1 b1 a1*");
    send_names("b2");
    app_set_capacity(sidecar->app, 0);
    answer(sidecar, "a1", ANSWER_ACK); /* b1's replay enters the lane, and it is the source's turn */
    stage.clock.unix_offset_ms += 3600000;
    app_set_capacity(sidecar->app, 1);
    serve(sidecar, 2000, "");
    ck_assert_str_eq(sidecar->seen, "a1 b1 a1* b2*");
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

static struct memory_fate count_reads(void *count, const struct memory_packet *packet)
{
    *(int *)count += packet->verb == MEMORY_READ && !packet->is_reply;
    return (struct memory_fate){.delay_ms = 1};
}

START_TEST(a_copy_that_is_deleted_during_its_replay_is_not_sought_in_a_tight_loop)
{
    stage_open(1, "replay_every = 1s\nrewrite_after = 2s\nack_deadline = 10s");
    struct sidecar *sidecar = sidecar_start("a", 1);
    int reads = 0;
    send_names("a1");
    answer(sidecar, "a1", ANSWER_REJECT);
    pass_ms(1100);
    ck_assert_str_eq(sidecar->seen, "a1 a1*");
    memory_expire(stage.cluster, (struct place){"p", "0"}, 1);
    memory_client_set_network(sidecar->broker, count_reads, &reads);
    pass_ms(3000);
    ck_assert(reads > 0 && reads < 10);
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

#define AUTO_DEADLINE "ack_deadline = auto\nack_deadline_min = 1s\nack_deadline_max = 8s\norder = key"

/* Quick acks, which bring `auto` down to its floor. */
static void teach_deadline(struct sidecar *sidecar)
{
    for (int i = 0; i < 60; i++)
        send_sized(0, "t", 0);
    serve(sidecar, 1000, "a");
    sidecar->seen[0] = '\0';
}

START_TEST(a_dead_apps_handler_keeps_the_deadline_that_it_was_given)
{
    stage_open(1, AUTO_DEADLINE);
    struct sidecar *sidecar = sidecar_start("a", 2);
    send_names("a1");
    teach_deadline(sidecar);
    crash_app(sidecar);
    pass_ms(5500);
    ck_assert_str_eq(sidecar->seen, "");
    pass_ms(1000);
    ck_assert_str_eq(sidecar->seen, "a1");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(an_extension_is_worth_the_deadline_that_the_app_was_told)
{
    stage_open(1, AUTO_DEADLINE);
    struct sidecar *sidecar = sidecar_start("a", 2);
    teach_deadline(sidecar);
    send_names("a1");
    app_extend(sidecar->app, sidecar->open[0].token);
    pass_ms(7900);
    ck_assert_int_eq(poisoned(), 0);
    pass_ms(200);
    ck_assert_int_eq(poisoned(), 1);
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(an_heir_allows_for_a_longer_deadline_than_it_has_learned_itself)
{
    stage_open(2, AUTO_DEADLINE);
    struct sidecar *heir = sidecar_start("a", 2), *other = sidecar_start("b", 2);
    pass_ms(2000);
    teach_deadline(heir);
    send_sized(1, "a1", 0);
    pass_ms(100);
    ck_assert_str_eq(other->seen, "a1");
    sidecar_kill(other);
    pass_ms(12000);
    ck_assert_str_eq(heir->seen, "");
    serve(heir, 3000, "");
    ck_assert_str_eq(heir->seen, "a1");
    sidecar_kill(heir);
    stage_close();
}
END_TEST

UNIT_MAIN("regressions", a_copy_that_is_deleted_during_its_replay_is_not_sought_in_a_tight_loop,
          a_case_can_expire_while_its_replay_shares_a_lane_with_a_new_follower,
          a_dead_apps_handler_keeps_the_deadline_that_it_was_given,
          an_extension_is_worth_the_deadline_that_the_app_was_told,
          an_heir_allows_for_a_longer_deadline_than_it_has_learned_itself,
          waiting_messages_return_ahead_of_those_from_a_cancelled_batch,
          a_lane_waits_for_a_dead_apps_handler_even_once_the_message_is_poisoned,
          an_idle_queue_repairs_an_offset_that_was_put_back, a_late_ack_of_a_batch_closes_each_of_its_entries,
          a_message_that_arrives_while_a_replay_loads_does_not_stall_the_lane,
          a_step_of_the_wall_clock_does_not_shorten_the_wait_for_a_lost_owner)
