/* Timelines in which a change of a topic or a setting coincides with a release, a fault or another change. */
#include "base/memory.h"
#include "unit/stage.h"
#include "unit/unit.h"

#include <stdlib.h>

static const struct place first_queue = {"t", "0"}, second_queue = {"t", "1"};

static struct sidecar *start_with_config(const char *name, struct config *config)
{
    struct config *original = stage.config;
    stage.config = config;
    struct sidecar *sidecar = sidecar_start(name, 4);
    stage.config = original;
    return sidecar;
}

static void recreate_state_topic(size_t queue_count)
{
    memory_delete_topic(stage.cluster, "p_state");
    memory_create_topic(stage.cluster, "p_state", queue_count);
}

static void grow_topic(size_t queue_count)
{
    memory_provision(stage.cluster, &stage.config->subscriptions[0], queue_count);
    pass_ms(4000);
}

/* Returns sidecar "a", with a1 rejected and a2 behind it. */
static struct sidecar *start_with_case(void)
{
    struct sidecar *sidecar = sidecar_start("a", 4);
    send_names("a1 a2");
    answer(sidecar, "a1", ANSWER_REJECT);
    return sidecar;
}

START_TEST(a_releasing_owner_records_its_entries_in_a_recreated_state_topic)
{
    stage_open(1, "replay_every = 5s");
    struct sidecar *sidecar = start_with_case();
    recreate_state_topic(1);
    sidecar_stop(sidecar);
    sidecar = sidecar_start("b", 4);
    serve(sidecar, 8000, "");
    ck_assert_str_eq(sidecar->seen, "a1* a2*");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_releasing_owner_records_its_tombstones_in_a_recreated_state_topic)
{
    stage_open(1, "case_expiry = 1s");
    struct sidecar *sidecar = start_with_case();
    serve(sidecar, 3000, "");
    ck_assert_str_eq(sidecar->seen, "a1 a2*");
    recreate_state_topic(1);
    sidecar_stop(sidecar);
    memory_reset(stage.cluster, "g", first_queue, 0);
    sidecar = sidecar_start("b", 4);
    serve(sidecar, 2000, "");
    ck_assert_str_eq(sidecar->seen, "a2");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(entries_restored_from_copies_do_not_expire)
{
    stage_open(1, "case_expiry = 20s");
    sidecar_stop(start_with_case());
    recreate_state_topic(1);
    struct sidecar *sidecar = sidecar_start("b", 4);
    send_names("a3 b1");
    serve(sidecar, 60000, "");
    ck_assert_str_eq(sidecar->seen, "b1");
    ck_assert_uint_eq(sidecar->notices[NOTICE_CASE_CLOSED], 0);
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(entries_restored_from_copies_hold_no_key_under_continue)
{
    stage_open(1, "after_poison = continue");
    struct sidecar *sidecar = start_with_case();
    serve(sidecar, 500, "");
    sidecar_stop(sidecar);
    recreate_state_topic(1);
    sidecar = sidecar_start("b", 4);
    send_names("a3");
    ck_assert_uint_eq(sidecar->notices[NOTICE_NEEDS_PERSON], 1);
    ck_assert_str_eq(sidecar->seen, "a3");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_case_on_another_sidecar_holds_its_key_while_the_state_topic_is_recreated)
{
    stage_open(1, "replay_every = never");
    struct sidecar *owner = start_with_case(), *other = sidecar_start("b", 4);
    grow_topic(2);
    send_sized(1, "a3", 0);
    pass_ms(1000);
    ck_assert_int_eq(memory_end(stage.cluster, (struct place){"p", "1"}), 1);
    owner->cut_off = true;
    memory_delete_topic(stage.cluster, "p_state");
    pass_ms(2000);
    memory_create_topic(stage.cluster, "p_state", 2);
    pass_ms(5000);
    ck_assert_str_eq(other->seen, "");
    sidecar_kill(owner);
    sidecar_kill(other);
    stage_close();
}
END_TEST

static void send_with_skew(struct place place, const char *name, int64_t skew_ms)
{
    struct message message = {
        .key = {name, 1}, .body = span_of(name), .stored_unix_ms = clock_unix_ms(&stage.clock) + skew_ms};
    memory_append(stage.cluster, place, &message);
    pass_ms(200);
}

START_TEST(cases_on_two_queues_keep_their_order_when_the_brokers_clock_is_ahead)
{
    stage_open(1, "replay_every = 3s\nack_deadline = 30s");
    struct sidecar *sidecar = sidecar_start("a", 4);
    send_with_skew(first_queue, "a1", 20000);
    grow_topic(2);
    send_with_skew(second_queue, "a2", 20000);
    answer(sidecar, "a2", ANSWER_REJECT);
    answer(sidecar, "a1", ANSWER_REJECT);
    serve(sidecar, 6000, "");
    ck_assert_str_eq(sidecar->seen, "a1 a2 a1* a2*");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_queue_that_is_removed_while_its_lease_has_lapsed_is_released)
{
    stage_open(2, "");
    struct sidecar *sidecar = sidecar_start("a", 4);
    sidecar->cut_off = true;
    pass_ms(BROKER_LEASE_MS + 1000);
    memory_resize_topic(stage.cluster, "t", 1);
    sidecar->cut_off = false;
    pass_ms(20000);
    ck_assert_ptr_null(memory_lock_holder(stage.cluster, "g", second_queue));
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_change_of_key_waits_for_entries_that_hold_no_key)
{
    stage_open(1, "order = key\nafter_poison = continue\nreplay_every = 5s");
    struct config *config = parse_config("group = g\npoison_topic = p\norder = key\nafter_poison = "
                                         "continue\nreplay_every = 5s\nkey = property:x");
    struct sidecar *sidecar = start_with_case();
    answer(sidecar, "a2", ANSWER_ACK);
    engine_configure(sidecar->engine, config);
    pass_ms(6000);
    send_names("a3");
    ck_assert_str_eq(sidecar->seen, "a1 a2 a1*");
    serve(sidecar, 1000, "");
    ck_assert_str_eq(sidecar->seen, "a1 a2 a1* a3");
    sidecar_kill(sidecar);
    config_free(config);
    stage_close();
}
END_TEST

START_TEST(an_owner_with_a_new_poison_topic_waits_for_a_handler_under_the_old_one)
{
    stage_open(1, "ack_deadline = 10s");
    struct config *config = parse_config("group = g\npoison_topic = p2\nack_deadline = 10s");
    struct sidecar *sidecar = sidecar_start("a", 4);
    send_names("a1");
    app_gone(sidecar->app, "it crashed");
    sidecar_stop(sidecar);
    sidecar = start_with_config("b", config);
    pass_ms(8000);
    ck_assert_str_eq(sidecar->seen, "");
    pass_ms(15000);
    ck_assert_str_eq(sidecar->seen, "a1");
    sidecar_kill(sidecar);
    config_free(config);
    stage_close();
}
END_TEST

START_TEST(a_note_is_not_restored_as_a_message)
{
    stage_open(1, "case_expiry = 1s");
    memory_limits(stage.cluster)->message_bytes = 5000;
    struct sidecar *sidecar = sidecar_start("a", 4);
    send_sized(0, "a1", 10000);
    pass_ms(200);
    answer(sidecar, "a1", ANSWER_REJECT);
    pass_ms(3000);
    ck_assert_int_eq(poisoned(), 1);
    ck_assert_int_eq(committed(), 1);
    sidecar_stop(sidecar);
    recreate_state_topic(1);
    sidecar = sidecar_start("b", 4);
    ck_assert_str_eq(wait_name(sidecar), "idle");
    ck_assert_uint_eq(sidecar->notices[NOTICE_NEEDS_PERSON], 0);
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_deleted_report_of_another_sidecar_still_delays_the_next_owner)
{
    stage_open(1, "ack_deadline = 20s");
    struct sidecar *sidecar = sidecar_start("a", 4);
    send_names("a1");
    app_gone(sidecar->app, "it crashed");
    sidecar_stop(sidecar);
    sidecar = sidecar_start("b", 4);
    recreate_state_topic(1);
    pass_ms(3000);
    sidecar_stop(sidecar);
    sidecar = sidecar_start("b", 4);
    pass_ms(10000);
    ck_assert_str_eq(sidecar->seen, "");
    pass_ms(10000);
    ck_assert_str_eq(sidecar->seen, "a1");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

/* Appends a command about the first message. */
static void append_command(State__Record__Kind kind)
{
    struct span id = memory_message(stage.cluster, first_queue, 0)->id;
    State__Record record = STATE__RECORD__INIT, *records = &record;
    record.kind = kind;
    record.id = (ProtobufCBinaryData){id.size, (uint8_t *)id.data};
    State__Page page = STATE__PAGE__INIT;
    page.records = &records;
    page.n_records = 1;
    struct message *message = page_encode(&page);
    memory_append(stage.cluster, (struct place){"p_state", "0"}, message);
    free(message);
}

START_TEST(a_drop_that_no_owner_has_closed_follows_a_change_of_poison_topic)
{
    stage_open(1, "");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1");
    answer(sidecar, "a1", ANSWER_REJECT);
    sidecar_stop(sidecar);
    append_command(STATE__RECORD__KIND__DROP);
    memory_reset(stage.cluster, "g", first_queue, 0);

    struct config *moved = parse_config("group = g\npoison_topic = q");
    sidecar = start_with_config("b", moved);
    send_names("a2");
    serve(sidecar, 500, "");
    ck_assert_str_eq(sidecar->seen, "a2");
    sidecar_stop(sidecar);
    config_free(moved);
    stage_close();
}
END_TEST

START_TEST(a_late_page_in_a_recreated_state_topic_does_not_prevent_the_restore_from_copies)
{
    const struct place state = {"p_state", "0"};
    stage_open(1, "");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1");
    answer(sidecar, "a1", ANSWER_REJECT);
    sidecar_stop(sidecar);
    struct message *release =
        message_dup(memory_message(stage.cluster, state, memory_end(stage.cluster, state) - 1));
    recreate_state_topic(1);
    memory_append(stage.cluster, state, release);
    free(release);

    sidecar = sidecar_start("b", 1);
    send_names("a2 b1");
    serve(sidecar, 500, "");
    ck_assert_str_eq(sidecar->seen, "b1");
    sidecar_stop(sidecar);
    stage_close();
}
END_TEST

/* Delays the first write by 100 ms, and loses the later ones. `ctx` counts them. */
static struct memory_fate pass_one_write(void *ctx, const struct memory_packet *packet)
{
    int *write_count = ctx;
    if (packet->verb != MEMORY_WRITE || packet->is_reply)
        return (struct memory_fate){};
    return (struct memory_fate){(*write_count)++ ? CLOCK_NEVER : 100};
}

START_TEST(a_drop_that_is_stored_just_before_the_owners_page_survives_a_crash)
{
    stage_open(1, "replay_every = never\nack_deadline = 5s");
    struct sidecar *sidecar = sidecar_start("a", 4);
    send_names("a1 b1");
    answer(sidecar, "a1", ANSWER_REJECT);
    answer(sidecar, "b1", ANSWER_REJECT);
    pass_ms(2000);
    int write_count = 0;
    memory_client_set_network(sidecar->broker, pass_one_write, &write_count);
    append_command(STATE__RECORD__KIND__REPLAY);
    pass_ms(50);
    append_command(STATE__RECORD__KIND__DROP);
    pass_ms(2000);
    sidecar_kill(sidecar);
    sidecar = sidecar_start("a", 4);
    pass_ms(8000);
    ck_assert_str_eq(sidecar->seen, "");
    ck_assert_uint_eq(sidecar->notices[NOTICE_CASE_CLOSED], 1);
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(a_body_that_waits_for_a_case_on_another_queue_is_evicted_for_its_replay)
{
    stage_open(1, "after_poison = halt\nreplay_every = 10s\n[sidecar]\nbuffer_memory = 1MiB");
    struct sidecar *sidecar = sidecar_start("a", 4);
    send_sized(0, "a1", 700000);
    pass_ms(200);
    answer(sidecar, "a1", ANSWER_REJECT);
    grow_topic(2);
    send_sized(1, "a2", 700000);
    serve(sidecar, 15000, "");
    ck_assert_str_eq(sidecar->seen, "a1 a1* a2");
    sidecar_kill(sidecar);
    stage_close();
}
END_TEST

START_TEST(sidecars_with_cases_in_two_poison_topics_can_agree_on_one_by_a_reload)
{
    stage_open(2, "replay_every = 20s");
    struct config *config = parse_config("group = g\npoison_topic = p2\nreplay_every = 20s");
    memory_provision(stage.cluster, &config->subscriptions[0], 2);
    struct sidecar *first = sidecar_start("a", 4), *second = start_with_config("b", config);
    pass_ms(3000);
    send_sized(0, "a1", 0);
    send_sized(1, "b1", 0);
    pass_ms(200);
    answer(first, "a1", ANSWER_REJECT);
    answer(second, "b1", ANSWER_REJECT);
    engine_configure(second->engine, stage.config);
    pass_ms(5000);
    ck_assert(!engine_uses_old_config(second->engine));
    ck_assert_str_eq(wait_name(second), "halted");
    sidecar_kill(first);
    sidecar_kill(second);
    config_free(config);
    stage_close();
}
END_TEST

static void ignore_assignment(void *ctx, struct place place)
{
}

static void ignore_deadline(void *ctx, struct place place, int64_t ms)
{
}

static void ignore_members(void *ctx, size_t count, size_t foreign)
{
}

START_TEST(a_group_does_not_take_cases_that_another_opened_after_it_joined)
{
    static const struct member_events events = {ignore_assignment, ignore_deadline,
                                                .on_revoke = ignore_deadline, .on_members = ignore_members};
    stage_open(1, "replay_every = 5s");
    struct config *config = parse_config("group = g2\npoison_topic = p\nreplay_every = 5s");
    /* It has the lock, so the second group joins without writing a page. */
    struct broker *lock_holder = memory_client_new(stage.cluster, &stage.clock, "z");
    struct member *member = lock_holder->ops->join(lock_holder, &config->subscriptions[0], &events, nullptr);
    pass_ms(100);
    struct sidecar *second = start_with_config("b", config);
    sidecar_stop(start_with_case());
    lock_holder->ops->release(member, first_queue);
    serve(second, 10000, "");
    ck_assert_str_eq(second->seen, "");
    ck_assert_str_eq(wait_name(second), "joining");
    lock_holder->ops->free(lock_holder);
    sidecar_kill(second);
    config_free(config);
    stage_close();
}
END_TEST

UNIT_MAIN("state_changes", a_releasing_owner_records_its_entries_in_a_recreated_state_topic,
          a_releasing_owner_records_its_tombstones_in_a_recreated_state_topic,
          entries_restored_from_copies_do_not_expire, entries_restored_from_copies_hold_no_key_under_continue,
          a_case_on_another_sidecar_holds_its_key_while_the_state_topic_is_recreated,
          cases_on_two_queues_keep_their_order_when_the_brokers_clock_is_ahead,
          a_queue_that_is_removed_while_its_lease_has_lapsed_is_released,
          a_change_of_key_waits_for_entries_that_hold_no_key, a_note_is_not_restored_as_a_message,
          a_body_that_waits_for_a_case_on_another_queue_is_evicted_for_its_replay,
          sidecars_with_cases_in_two_poison_topics_can_agree_on_one_by_a_reload,
          a_drop_that_no_owner_has_closed_follows_a_change_of_poison_topic,
          a_late_page_in_a_recreated_state_topic_does_not_prevent_the_restore_from_copies,
          a_deleted_report_of_another_sidecar_still_delays_the_next_owner,
          a_drop_that_is_stored_just_before_the_owners_page_survives_a_crash,
          an_owner_with_a_new_poison_topic_waits_for_a_handler_under_the_old_one,
          a_group_does_not_take_cases_that_another_opened_after_it_joined)
