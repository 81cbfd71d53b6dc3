/* What the check of settings does when it cannot read everything. */
#include "unit/stage.h"
#include "unit/unit.h"

static enum broker_status old_topic_status;

static struct memory_fate fail_old_topic(void *ctx, const struct memory_packet *packet)
{
    bool is_old_topic = strcmp(packet->place.topic, "p_state") == 0;
    return (struct memory_fate){.delay_ms = 1, .status = is_old_topic ? old_topic_status : BROKER_OK};
}

static struct memory_fate deny_member_list(void *ctx, const struct memory_packet *packet)
{
    return (struct memory_fate){1, packet->verb == MEMORY_LIST_MEMBERS ? BROKER_DENIED : BROKER_OK};
}

/* Starts a sidecar whose app subscribes only once `network` is in force. */
static struct sidecar *start_sidecar(const char *name, struct config *config, memory_network *network)
{
    struct config *original = stage.config;
    stage.config = config;
    stage.reports_running = true;
    struct sidecar *sidecar = sidecar_start(name, 1);
    stage.config = original;
    if (network)
        memory_client_set_network(sidecar->broker, network, nullptr);
    app_set_capacity(sidecar->app, 1);
    pass_ms(500);
    return sidecar;
}

START_TEST(an_unreadable_earlier_topic_stops_only_a_group_that_has_not_run_since)
{
    stage_open(1, "");
    sidecar_stop(sidecar_start("a", 1));
    struct config *moved = parse_config("group = g\npoison_topic = q");
    old_topic_status = BROKER_FAILED;
    struct sidecar *sidecar = start_sidecar("a", moved, fail_old_topic);
    send_names("a1");
    ck_assert_str_eq(wait_name(sidecar), "joining");
    old_topic_status = BROKER_OK;
    serve(sidecar, 5000, "");
    ck_assert_str_eq(sidecar->seen, "a1");
    sidecar_stop(sidecar);

    old_topic_status = BROKER_FAILED;
    sidecar = start_sidecar("b", moved, fail_old_topic);
    send_names("a2");
    serve(sidecar, 100, "");
    ck_assert_str_eq(sidecar->seen, "a2");
    sidecar_stop(sidecar);
    config_free(moved);
    stage_close();
}
END_TEST

START_TEST(a_reload_is_refused_if_the_present_state_topic_may_not_be_read)
{
    stage_open(1, "");
    struct sidecar *sidecar = sidecar_start("a", 1);
    send_names("a1");
    answer(sidecar, "a1", ANSWER_REJECT);
    struct config *moved = parse_config("group = g\npoison_topic = q");
    old_topic_status = BROKER_DENIED;
    memory_client_set_network(sidecar->broker, fail_old_topic, nullptr);
    engine_configure(sidecar->engine, moved);
    send_names("a2");
    serve(sidecar, 15000, "");
    ck_assert_str_eq(sidecar->seen, "a1");
    ck_assert(engine_uses_old_config(sidecar->engine));
    sidecar_kill(sidecar);
    config_free(moved);
    stage_close();
}
END_TEST

START_TEST(without_the_member_list_another_groups_pages_tell_whether_it_runs)
{
    stage_open(1, "");
    struct config *renamed = parse_config("group = h\npoison_topic = p");
    struct sidecar *first = sidecar_start("a", 1);
    struct sidecar *second = start_sidecar("b", renamed, deny_member_list);
    ck_assert_str_eq(wait_name(second), "joining");
    sidecar_stop(second);
    sidecar_stop(first);

    second = start_sidecar("b", renamed, deny_member_list);
    send_names("a1");
    serve(second, 100, "");
    ck_assert_str_eq(second->seen, "a1");
    sidecar_stop(second);
    config_free(renamed);
    stage_close();
}
END_TEST

UNIT_MAIN("source_check", an_unreadable_earlier_topic_stops_only_a_group_that_has_not_run_since,
          a_reload_is_refused_if_the_present_state_topic_may_not_be_read,
          without_the_member_list_another_groups_pages_tell_whether_it_runs)
