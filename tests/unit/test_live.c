/* Reloading a real file, on a pretend clock. tests/e2e/test_apollo.py covers the talk with Apollo. */
#include "base/file.h"
#include "base/memory.h"
#include "live/cache.h"
#include "live/live.h"
#include "unit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define HEAD "[sidecar]\nstate_dir = .\n[broker]\nkind = memory\n"
#define ORDERS "[subscription orders]\ntopic = t\ngroup = g\n"
#define REFUNDS "[subscription refunds]\ntopic = r\ngroup = h\n"
#define APOLLO \
    "[apollo]\nurl = http://apollo.invalid\napp_id = shop\n" /* never asked: the clock is not run */
#define SOURCE "Apollo shop/default/application"

static struct loop loop;
static struct live *live;
static struct config *config;
static int changes;

static void on_config(void *ctx, struct config *next)
{
    config_free(config);
    config = next;
    changes++;
}

static void overwrite(const char *text)
{
    FILE *file = fopen("f", "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void replace(const char *text)
{
    struct error err;
    ck_assert(file_write("f", span_of(text), &err));
}

static void enter_folder(void)
{
    unit_enter_folder();
    clock_init(&loop.clock, 1000, 1000);
}

static void start(const char *text)
{
    struct error err = {""};
    overwrite(text);
    live = live_new(&loop, "f", on_config, NULL, &err);
    ck_assert_msg(live, "%s", err.text);
    config = live_take_first(live);
}

static void finish(void)
{
    live_free(live);
    config_free(config);
}

static void assert_error(const char *expected)
{
    const char *error = live_report(live).error;
    ck_assert_msg(error && strstr(error, expected), "got \"%s\", expected \"%s\"", error ? error : "",
                  expected);
}

START_TEST(a_change_applies_once_the_file_is_at_rest)
{
    enter_folder();
    start(HEAD ORDERS);
    overwrite(HEAD ORDERS "batch = 2\n");
    clock_advance(&loop.clock, 250);
    overwrite(HEAD ORDERS "batch = 2\norder = key\n");
    clock_advance(&loop.clock, 250);
    ck_assert_int_eq(changes, 0);
    clock_advance(&loop.clock, 5000);
    ck_assert(changes == 1 && config->subscriptions[0].order == ORDER_KEY);
    replace(HEAD ORDERS "order = KEY # the same\nbatch = 2\n");
    live_reload(live);
    ck_assert(changes == 1 && live_report(live).reloads == 1);
    finish();
}
END_TEST

START_TEST(a_bad_or_missing_file_is_reported_once)
{
    enter_folder();
    start(HEAD ORDERS);
    replace(HEAD ORDERS "batch = 0\n");
    clock_advance(&loop.clock, 5000);
    assert_error("f:8: batch = 0");
    unlink("f");
    clock_advance(&loop.clock, 5000);
    assert_error("cannot read f");
    ck_assert(changes == 0 && live_report(live).failures == 2);
    replace(HEAD ORDERS);
    clock_advance(&loop.clock, 5000);
    ck_assert_ptr_null(live_report(live).error);
    finish();
}
END_TEST

START_TEST(no_cut_of_an_edited_file_applies)
{
    enter_folder();
    start(HEAD ORDERS "batch = 1\nmax_held = 100000\n" REFUNDS "retries = 10\n");
    char text[] = HEAD ORDERS "batch = 32\nmax_held = 100000\n" REFUNDS "retries = 10\n";
    for (size_t size = 0; size < strlen(text); size++) {
        char *cut = span_dup((struct span){text, size});
        overwrite(cut);
        clock_advance(&loop.clock, 1000);
        ck_assert_msg(changes == 0 && live_report(live).error, "applied:\n%s", cut);
        free(cut);
    }
    overwrite(text);
    clock_advance(&loop.clock, 1000);
    ck_assert_int_eq(config->subscriptions[0].batch, 32);
    finish();
}
END_TEST

START_TEST(the_end_can_be_removed_by_sighup_or_a_rename)
{
    enter_folder();
    start(HEAD ORDERS "batch = 2\n" REFUNDS);
    overwrite(HEAD ORDERS "batch = 2\n");
    clock_advance(&loop.clock, 1000);
    assert_error("send SIGHUP");
    live_reload(live);
    ck_assert_uint_eq(config->subscription_count, 1);
    replace(HEAD ORDERS);
    clock_advance(&loop.clock, 1000);
    ck_assert_int_eq(config->subscriptions[0].batch, 1);
    finish();
}
END_TEST

START_TEST(restart_settings_keep_their_first_values)
{
    enter_folder();
    start(HEAD ORDERS);
    replace("[sidecar]\nlog_level = debug\nstate_dir = .\nhttp = off\n[broker]\nkind = memory\nqueues = "
            "9\n" ORDERS APOLLO);
    live_reload(live);
    ck_assert(config->sidecar.log_level == LEVEL_DEBUG && config->sidecar.http);
    ck_assert(config->broker.queues == 4 && config->apollo.url.count == 0);
    struct word_list waiting = live_report(live).needs_restart;
    char *names = word_list_join(&waiting, " ");
    ck_assert_str_eq(names, "sidecar.http broker.queues apollo.url apollo.app_id");
    free(names);
    replace(HEAD ORDERS);
    live_reload(live);
    ck_assert_uint_eq(live_report(live).needs_restart.count, 0);
    finish();
}
END_TEST

static void start_with_cache(const char *source, const char *json)
{
    struct error err;
    enter_folder();
    json_t *values = json_loads(json, 0, NULL);
    ck_assert(cache_write(".", source, values, &err));
    json_decref(values);
    start(HEAD ORDERS "order = none\n" APOLLO);
}

START_TEST(cached_values_override_live_settings_only)
{
    start_with_cache(SOURCE, "{\"sidecar.http\": \"off\", \"subscription.Orders.Order\": \" key\","
                             " \"subscription.other.batch\": \"2\", \"server.port\": \"80\","
                             " \"alert.a.url\": \"http://h/${HOME}\"}");
    struct live_report report = live_report(live);
    ck_assert(config->subscriptions[0].order == ORDER_KEY && config->subscription_count == 1 &&
              config->sidecar.http);
    ck_assert_str_eq(config->alerts[0].url, "http://h/${HOME}");
    ck_assert_uint_eq(report.override_count, 2);
    ck_assert_str_eq(report.overrides[0].setting, "subscription.orders.order");
    ck_assert_str_eq(report.overrides[0].source, SOURCE);
    ck_assert_str_eq(report.overrides[1].value, "(hidden)");
    ck_assert(strstr(report.apollo_error, "sidecar.http is ignored"));
    finish();
}
END_TEST

START_TEST(values_cached_for_another_app_are_not_used)
{
    start_with_cache("Apollo other/default/application", "{\"subscription.orders.order\": \"key\"}");
    ck_assert(config->subscriptions[0].order == ORDER_NONE);
    finish();
}
END_TEST

START_TEST(a_cache_that_does_not_fit_cannot_stop_a_start)
{
    start_with_cache(SOURCE, "{\"subscription.orders.order\": \"sideways\"}");
    ck_assert(config->subscriptions[0].order == ORDER_NONE);
    finish();
}
END_TEST

START_TEST(commands_need_no_webhook_secret)
{
    struct error err;
    enter_folder();
    overwrite(HEAD ORDERS "[alert a]\nurl = ${MQS_TEST_UNSET}\n");
    ck_assert_ptr_null(live_new(&loop, "f", on_config, NULL, &err));
    config = live_load("f", &err);
    ck_assert(config && config->subscription_count == 1 && config->alert_count == 0);
    finish();
}
END_TEST

UNIT_MAIN("live", a_change_applies_once_the_file_is_at_rest, a_bad_or_missing_file_is_reported_once,
          no_cut_of_an_edited_file_applies, the_end_can_be_removed_by_sighup_or_a_rename,
          restart_settings_keep_their_first_values, cached_values_override_live_settings_only,
          values_cached_for_another_app_are_not_used, a_cache_that_does_not_fit_cannot_stop_a_start,
          commands_need_no_webhook_secret)
