/* Status, metrics, findings and the timeline, from reports that the test makes up: it stands in for the
 * engine, the live settings and the alerts. */
#include "alerts/alerts.h"
#include "base/memory.h"
#include "core/engine.h"
#include "live/live.h"
#include "ops/metrics.h"
#include "ops/status.h"
#include "ops/timeline.h"
#include "unit/unit.h"

#include <event2/buffer.h>
#include <jansson.h>
#include <stdlib.h>

struct engine {
    struct subscription_report reports[2];
    size_t count;
};

static struct engine fake;
static struct loop loop;
static struct config config;
static struct subscription_config orders = {.name = "orders", .topic = "t"};
static uint64_t outcomes[OUTCOME_COUNT], poisoned[REASON_COUNT];
static struct histogram handler_time;
static struct queue_report queues[3];
static const struct view view = {
    .daemon = {.loop = &loop, .engine = &fake, .config = &config, .client_id = "id"}};

void engine_report(struct engine *engine, void (*visit)(void *ctx, const struct subscription_report *report),
                   void *ctx)
{
    for (size_t i = 0; i < engine->count; i++)
        visit(ctx, &engine->reports[i]);
}

struct buffer_report engine_buffer(const struct engine *engine)
{
    return (struct buffer_report){5, 9};
}

void engine_history(struct engine *engine, struct span id,
                    void (*visit)(void *ctx, const struct history_event *event), void *ctx)
{
}

struct live_report live_report(const struct live *live)
{
    return (struct live_report){.loaded_unix_ms = 1900000000250};
}

void alerts_report(const struct alerts *alerts, void (*visit)(void *ctx, const struct alert_report *report),
                   void *ctx)
{
}

static struct subscription_report *begin(void)
{
    clock_init(&loop.clock, 1000, 1900000000000);
    memset(outcomes, 0, sizeof outcomes);
    handler_time = (struct histogram){0};
    queues[0] = (struct queue_report){.topic = "t", .name = "0"};
    queues[1] = (struct queue_report){.topic = "t", .name = "1"};
    queues[2] = (struct queue_report){.topic = "t", .name = "2"};
    fake = (struct engine){.count = 1};
    fake.reports[0] = (struct subscription_report){.config = &orders,
                                                   .outcomes = outcomes,
                                                   .poisoned = poisoned,
                                                   .handler_time = &handler_time,
                                                   .delay = &handler_time,
                                                   .queues = queues,
                                                   .queue_count = ARRAY_COUNT(queues)};
    return &fake.reports[0];
}

static char *take_text(struct evbuffer *buffer)
{
    char *text = span_dup((struct span){(char *)evbuffer_pullup(buffer, -1), evbuffer_get_length(buffer)});
    evbuffer_free(buffer);
    return text;
}

static char *scrape(void)
{
    struct evbuffer *buffer = evbuffer_new();
    metrics_write(&view, buffer);
    return take_text(buffer);
}

/* A member of the first subscription, or NULL. */
static json_t *take_member(struct evbuffer *buffer, const char *name)
{
    char *text = take_text(buffer);
    json_t *root = json_loads(text, 0, NULL);
    ck_assert_ptr_nonnull(root);
    json_t *member =
        json_incref(json_object_get(json_array_get(json_object_get(root, "subscriptions"), 0), name));
    json_decref(root);
    free(text);
    return member;
}

static json_t *status_member(const char *name)
{
    struct evbuffer *buffer = evbuffer_new();
    status_write(&view, buffer);
    return take_member(buffer, name);
}

static json_t *timeline_steps(struct timeline *timeline)
{
    struct evbuffer *buffer = evbuffer_new();
    timeline_write(timeline, buffer);
    return take_member(buffer, "steps");
}

static const char *text_at(const json_t *list, size_t index, const char *name)
{
    return json_string_value(json_object_get(json_array_get(list, index), name));
}

static int64_t int_at(const json_t *list, size_t index, const char *name)
{
    return json_integer_value(json_object_get(json_array_get(list, index), name));
}

#define assert_has(text, part) ck_assert_msg(strstr(text, part), "missing: %s", part)

START_TEST(metrics_are_in_seconds_and_leave_out_the_unknown)
{
    begin();
    queues[0].oldest_ms = 1500;
    queues[1].lag = -1;
    histogram_add(&handler_time, 100);
    histogram_add(&handler_time, 2000000);
    char *text = scrape();
    assert_has(text, "_oldest_unacked_seconds{subscription=\"orders\",topic=\"t\",queue=\"0\"} 1.5\n");
    assert_has(text, "\nmq_sidecar_config_loaded_timestamp_seconds 1900000000.25\n");
    assert_has(text, "handler_seconds_bucket{subscription=\"orders\",le=\"1\"} 1\n");
    assert_has(text, "handler_seconds_bucket{subscription=\"orders\",le=\"+Inf\"} 2\n");
    assert_has(text, "handler_seconds_sum{subscription=\"orders\"} 2.0001\n");
    assert_has(text, "queue_lag{subscription=\"orders\",topic=\"t\",queue=\"0\"} 0\n");
    ck_assert_ptr_null(strstr(text, "queue_lag{subscription=\"orders\",topic=\"t\",queue=\"1\"}"));
    free(text);
}
END_TEST

START_TEST(samples_of_one_metric_stay_together)
{
    static struct subscription_config other = {.name = "other"};
    begin();
    fake.reports[1] = fake.reports[0];
    fake.reports[1].config = &other;
    fake.count = 2;
    char *text = scrape();
    assert_has(text, "# TYPE mq_sidecar_open_cases gauge\n"
                     "mq_sidecar_open_cases{subscription=\"orders\"} 0\n"
                     "mq_sidecar_open_cases{subscription=\"other\"} 0\n# HELP");
    free(text);
}
END_TEST

START_TEST(any_bytes_stay_inside_their_label_or_string)
{
    char long_name[2000] = {0};
    memset(long_name, 0xFF, sizeof long_name - 1);
    begin();
    queues[0].name = "a\"} 1\n\\\xff";
    queues[1].name = queues[1].topic = long_name;
    char *text = scrape();
    assert_has(text, "queue=\"a\\\"} 1\\\\n\\\\\\\\xff\"} 0\n");
    json_t *list = status_member("queues");
    ck_assert_str_eq(text_at(list, 0, "name"), "a\"} 1\\n\\\\xff");
    json_decref(list);
    free(text);
}
END_TEST

START_TEST(every_wait_has_advice_and_queues_share_one_finding)
{
    for (enum wait wait = WAIT_IDLE + 1; wait < WAIT_COUNT; wait++) {
        begin();
        queues[0].wait = queues[2].wait = wait;
        queues[2].waiting_ms = 5;
        json_t *findings = status_member("findings");
        ck_assert_uint_eq(json_array_size(findings), 1);
        ck_assert_str_eq(text_at(findings, 0, "kind"), wait_names[wait]);
        assert_has(text_at(findings, 0, "text"), "Queue 2 and 1 more wait. ");
        json_decref(findings);
    }
}
END_TEST

START_TEST(findings_start_at_their_thresholds)
{
    struct subscription_report *report = begin();
    struct hot_key hot = {SPAN("k"), 0.09};
    report->hot_keys = &hot;
    report->hot_key_count = 1;
    report->unevenness = 0.15;
    json_t *findings = status_member("findings");
    ck_assert_uint_eq(json_array_size(findings), 0);
    json_decref(findings);

    hot.share = 0.1;
    report->unevenness = 0.16;
    report->foreign_members = 1;
    queues[1].commit_error = "no permission";
    findings = status_member("findings");
    ck_assert_uint_eq(json_array_size(findings), 4);
    assert_has(text_at(findings, 0, "text"), "no permission");
    assert_has(text_at(findings, 1, "text"), "hold-key acts as halt");
    ck_assert_str_eq(text_at(findings, 2, "kind"), "uneven");
    ck_assert_str_eq(text_at(findings, 3, "kind"), "hot_key");
    json_decref(findings);
}
END_TEST

START_TEST(timeline_keeps_ten_minutes_and_a_brief_opening)
{
    struct subscription_report *report = begin();
    struct timeline *timeline = timeline_new(&loop.clock, &fake);
    for (uint64_t step = 0; step < 200; step++) {
        outcomes[OUTCOME_ACKED] += step;
        report->breaker_openings += step == 198;
        clock_advance(&loop.clock, 5000);
    }
    outcomes[OUTCOME_ACKED] += 7;
    clock_advance(&loop.clock, 1000);
    json_t *steps = timeline_steps(timeline);
    ck_assert_uint_eq(json_array_size(steps), 120);
    ck_assert_int_eq(int_at(steps, 0, "acked"), 81);
    ck_assert_int_eq(int_at(steps, 0, "ago_ms"), 596000);
    ck_assert_str_eq(text_at(steps, 117, "breaker"), "open");
    ck_assert_str_eq(text_at(steps, 118, "breaker"), "closed");
    ck_assert_int_eq(int_at(steps, 119, "acked"), 7);
    ck_assert_int_eq(int_at(steps, 119, "ms"), 1000);
    json_decref(steps);

    fake.count = 0;
    ck_assert_ptr_null(timeline_steps(timeline));
    timeline_free(timeline);
}
END_TEST

UNIT_MAIN("ops_reports", metrics_are_in_seconds_and_leave_out_the_unknown,
          samples_of_one_metric_stay_together, any_bytes_stay_inside_their_label_or_string,
          every_wait_has_advice_and_queues_share_one_finding, findings_start_at_their_thresholds,
          timeline_keeps_ten_minutes_and_a_brief_opening)
