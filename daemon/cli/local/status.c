/* `status`: the running daemon's state, laid out for the person on call. */
#include "base/text.h"
#include "cli/local/ask.h"
#include "cli/table.h"

enum { MAX_CASES = 10, MAX_NAME_BYTES = 64, MAX_DETAIL_BYTES = 80 };

#define DURATION(ms) text_duration((char[TEXT_DURATION_BYTES]){0}, ms)

static bool has(const json_t *object, const char *name)
{
    return *reply_text(object, name) != '\0';
}

static bool is_true(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

static void text_cell(struct table *table, const json_t *object, const char *name, size_t max_bytes)
{
    table_text(table, span_of(reply_text(object, name)), max_bytes);
}

/* Below 0 means that it is not known. */
static void number_cell(struct table *table, const json_t *object, const char *name)
{
    table_cell(table, reply_int(object, name) < 0 ? "-" : "%lld", reply_int(object, name));
}

static void duration_cell(struct table *table, const json_t *object, const char *name)
{
    table_cell(table, "%s", reply_int(object, name) > 0 ? DURATION(reply_int(object, name)) : "");
}

static void queue_row(struct table *table, const json_t *subscription, const json_t *queue)
{
    bool own_topic = strcmp(reply_text(queue, "topic"), reply_text(subscription, "topic")) == 0;
    bool long_wait = reply_int(queue, "waiting_ms") >= 1000;
    table_cell(table, own_topic ? "%s" : "%s (%s)", reply_text(queue, "name"), reply_text(queue, "topic"));
    table_cell(table, is_true(queue, "leased") ? "yes" : "no");
    number_cell(table, queue, "committed");
    number_cell(table, queue, "lag");
    duration_cell(table, queue, "oldest_ms");
    number_cell(table, queue, "in_flight");
    number_cell(table, queue, "open_cases");
    number_cell(table, queue, "held");
    table_cell(table, "%s%s%s%s%s%s", reply_text(queue, "wait"), long_wait ? " for " : "",
               long_wait ? DURATION(reply_int(queue, "waiting_ms")) : "",
               has(queue, "commit_error") ? ", commits failing" : "", has(queue, "detail") ? ": " : "",
               reply_text(queue, "detail"));
}

static void app_row(struct table *table, const json_t *subscription, const json_t *app)
{
    const char *state = is_true(app, "is_stuck")   ? "stuck"
                        : is_true(app, "stalled")  ? "stalled"
                        : is_true(app, "draining") ? "draining"
                                                   : "ready";
    text_cell(table, app, "name", MAX_NAME_BYTES);
    number_cell(table, app, "pid");
    number_cell(table, app, "slots");
    number_cell(table, app, "in_flight");
    number_cell(table, app, "cancelled");
    table_cell(table, "%s", state);
}

static void case_row(struct table *table, const json_t *subscription, const json_t *poisoned)
{
    bool planned = reply_int(poisoned, "next_replay_ms") > 0;
    text_cell(table, poisoned, "id", SIZE_MAX);
    text_cell(table, poisoned, "key", MAX_NAME_BYTES);
    text_cell(table, poisoned, "tag", MAX_NAME_BYTES);
    text_cell(table, poisoned, "reason", MAX_NAME_BYTES);
    duration_cell(table, poisoned, "age_ms");
    number_cell(table, poisoned, "held");
    table_cell(table, planned ? "%s in %s" : "%s", reply_text(poisoned, "state"),
               DURATION(reply_int(poisoned, "next_replay_ms")));
    text_cell(table, poisoned, "detail", MAX_DETAIL_BYTES);
}

static void override_row(struct table *table, const json_t *live, const json_t *override)
{
    text_cell(table, override, "setting", SIZE_MAX);
    text_cell(table, override, "value", SIZE_MAX);
    text_cell(table, override, "source", SIZE_MAX);
}

/* Returns how many rows it printed. */
static size_t print_list(const json_t *owner, const char *name, size_t max_rows, const char *headings,
                         void (*row)(struct table *table, const json_t *owner, const json_t *item))
{
    const json_t *list = json_object_get(owner, name);
    size_t count = json_array_size(list) < max_rows ? json_array_size(list) : max_rows;
    if (count) {
        struct table *table = table_new(headings);
        for (size_t i = 0; i < count; i++)
            row(table, owner, json_array_get(list, i));
        (void)putchar('\n');
        table_finish(table, stdout, "  ");
    }
    return count;
}

static void print_breaker(const json_t *subscription)
{
    (void)printf("  breaker   %s", reply_text(subscription, "breaker"));
    if (strcmp(reply_text(subscription, "breaker"), "closed") != 0 && has(subscription, "breaker_cause"))
        (void)printf(": %s", reply_text(subscription, "breaker_cause"));
    if (reply_int(subscription, "next_probe_ms") >= 0)
        (void)printf("; next probe in %s", DURATION(reply_int(subscription, "next_probe_ms")));
    if (reply_int(subscription, "breaker_openings"))
        (void)printf(" (openings so far: %lld)", reply_int(subscription, "breaker_openings"));
    (void)putchar('\n');
}

static void print_outcomes(json_t *outcomes)
{
    const char *name = NULL;
    const json_t *count = NULL;
    const char *before = "  messages  ";
    json_object_foreach (outcomes, name, count) {
        if (json_integer_value(count)) {
            (void)printf("%s%lld %s", before, (long long)json_integer_value(count), name);
            before = ", ";
        }
    }
    if (*before == ',')
        (void)putchar('\n');
}

static void print_quantiles(const char *label, const json_t *histogram)
{
    if (reply_int(histogram, "count"))
        (void)printf("  %-10sp50 within %s, p99 within %s\n", label,
                     DURATION((reply_int(histogram, "p50_us") + 999) / 1000),
                     DURATION((reply_int(histogram, "p99_us") + 999) / 1000));
}

static void print_subscription(const json_t *subscription)
{
    (void)printf("\n%s: topic %s, group %s\n", reply_text(subscription, "name"),
                 reply_text(subscription, "topic"), reply_text(subscription, "group"));
    (void)printf("  settings  order %s, batch %lld, deadline %s, after poison %s\n",
                 reply_text(subscription, "order"), reply_int(subscription, "batch"),
                 DURATION(reply_int(subscription, "ack_deadline_ms")),
                 reply_text(subscription, "after_poison"));
    (void)printf("  now       lag %lld, open cases %lld, held %lld, members %lld\n",
                 reply_int(subscription, "lag"), reply_int(subscription, "open_cases"),
                 reply_int(subscription, "held"), reply_int(subscription, "members"));
    print_breaker(subscription);
    print_outcomes(json_object_get(subscription, "outcomes"));
    print_quantiles("handler", json_object_get(subscription, "handler_time"));
    print_quantiles("delay", json_object_get(subscription, "delay"));

    size_t i = 0;
    const json_t *finding = NULL;
    json_array_foreach (json_object_get(subscription, "findings"), i, finding)
        (void)printf("%s  ! %s: %s\n", i ? "" : "\n", reply_text(finding, "kind"),
                     reply_text(finding, "text"));

    print_list(subscription, "queues", SIZE_MAX,
               "QUEUE|LEASE|>COMMITTED|>LAG|>OLDEST|>IN FLIGHT|>CASES|>HELD|STATE", queue_row);
    print_list(subscription, "apps", SIZE_MAX, "APP|>PID|>SLOTS|>IN FLIGHT|>CANCELLED|STATE", app_row);
    size_t shown =
        print_list(subscription, "cases", MAX_CASES, "CASE|KEY|TAG|REASON|>AGE|>HELD|STATE|ERROR", case_row);
    if (reply_int(subscription, "open_cases") > (long long)shown)
        (void)printf("  and %lld more: see `mq-sidecar poison list`\n",
                     reply_int(subscription, "open_cases") - (long long)shown);
}

static void print_settings(const json_t *live)
{
    size_t i = 0;
    const json_t *setting = NULL;
    (void)printf("  settings  %s, reloads %lld", reply_text(live, "path"), reply_int(live, "reloads"));
    (void)printf(has(live, "apollo_state") ? "; Apollo %s\n" : "%s\n", reply_text(live, "apollo_state"));
    if (has(live, "error"))
        (void)printf("  ! The file is not in force: %s\n", reply_text(live, "error"));
    if (has(live, "apollo_error"))
        (void)printf("  ! Apollo: %s\n", reply_text(live, "apollo_error"));
    json_array_foreach (json_object_get(live, "needs_restart"), i, setting)
        (void)printf("  ! The change to %s needs a restart.\n", json_string_value(setting));
}

static void print_status(const json_t *status)
{
    const json_t *buffer = json_object_get(status, "buffer");
    const json_t *item = NULL;
    size_t i = 0;
    (void)printf("mq-sidecar %s on %s, pid %lld, up %s\n", reply_text(status, "version"),
                 reply_text(status, "broker"), reply_int(status, "pid"),
                 DURATION(reply_int(status, "uptime_ms")));
    (void)printf("  client    %s\n", reply_text(status, "client_id"));
    if (has(status, "http"))
        (void)printf("  page      http://%s/\n", reply_text(status, "http"));
    (void)printf("  buffer    %.1f of %.1f MiB\n", (double)reply_int(buffer, "used_bytes") / (1 << 20),
                 (double)reply_int(buffer, "limit_bytes") / (1 << 20));
    print_settings(json_object_get(status, "live"));
    json_array_foreach (json_object_get(status, "alerts"), i, item) {
        (void)printf("  webhook   %s: %lld sent, %lld failed, %lld waiting\n", reply_text(item, "name"),
                     reply_int(item, "sent"), reply_int(item, "failed"), reply_int(item, "waiting"));
        if (has(item, "error"))
            (void)printf("  ! Its last post failed: %s\n", reply_text(item, "error"));
    }
    print_list(json_object_get(status, "live"), "overrides", SIZE_MAX, "OVERRIDDEN|VALUE|FROM", override_row);
    json_array_foreach (json_object_get(status, "subscriptions"), i, item)
        print_subscription(item);
}

static int run(struct call *call)
{
    json_t *status = ask_daemon(call, json_pack("{ss}", "command", "status"));
    if (!status)
        return EXIT_FAILURE;
    if (!call->json)
        print_status(status);
    json_decref(status);
    return EXIT_SUCCESS;
}

const struct command command_status = {
    .name = "status",
    .summary = "show queues, apps, the breaker, and why anything waits",
    .details =
        "Asks the daemon that uses this config's state_dir, so it shows one sidecar's share of the group. "
        "Lines that start with ! say what needs attention. Counts and quantiles are since the daemon "
        "started.",
    .flags = COMMAND_JSON,
    .run = run,
};
