/* The `doctor` command: gathers facts from the broker, and prints their diagnosis. */
#include "base/memory.h"
#include "base/text.h"
#include "cli/doctor/diagnosis.h"
#include "cli/json_out.h"
#include "cli/plural.h"
#include "cli/remote/errand.h"
#include "cli/remote/settings_check.h"
#include "cli/table.h"
#include "config/value.h"

enum { SAMPLE_MESSAGES = 2000, SAMPLE_MIN_PER_QUEUE = 8, DEFAULT_HANDLER_MS = 10 };

/* The whole run, over all subscriptions. */
struct round {
    int64_t handler_ms;
    size_t grades[GRADE_PROBLEM + 1];
    json_t *findings;
};

struct visit {
    struct remote *remote;
    struct diagnosis diagnosis;
    struct queue_list source;
    struct extents extents;
    struct sample sample;
    struct errand *reads;
};

static bool failed(struct visit *visit, const char *check, const char *missing_fix)
{
    diagnose_failure(&visit->diagnosis, check, visit->remote->status, visit->remote->err.text, missing_fix);
    return false;
}

/* Also reads from it, to try the permission. */
static void examine_side_topic(struct visit *visit, const char *topic)
{
    struct queue_list queues;
    bool ok = remote_queues(visit->remote, topic, &queues);
    if (ok) {
        struct errand probes[] = {{ERRAND_GET_COMMIT, {topic, queues.queues[0].name}},
                                  {ERRAND_READ, {topic, queues.queues[0].name}, .stop = 1}};
        ok = errands_run(visit->remote, probes, ARRAY_COUNT(probes));
    }
    if (ok)
        diagnose_side_topic(&visit->diagnosis, topic, &queues, &visit->source);
    else
        failed(visit, "poison", RUN_INIT);
    queue_list_clear(&queues);
}

static void examine_settings(struct visit *visit)
{
    char *refusal = settings_check_find_refusal(visit->remote);
    if (refusal)
        diagnosis_add(
            &visit->diagnosis, GRADE_PROBLEM, "settings", xprintf(SETTINGS_REFUSED ": %s", refusal),
            "give each service its own poison_topic; after a change of settings, replay or drop the "
            "open cases with the previous settings");
    else
        diagnosis_add(&visit->diagnosis, GRADE_OK, "settings",
                      xstrdup("no open case or other group conflicts with them"), NULL);
    free(refusal);
}

static void examine_members(struct visit *visit)
{
    struct member_list members;
    if (remote_members(visit->remote, &members))
        diagnose_members(&visit->diagnosis, &members, visit->source.count);
    else
        failed(visit, "members", RUN_INIT);
    member_list_clear(&members);
}

static void examine_commits(struct visit *visit)
{
    const struct subscription_config *config = visit->remote->subscription;
    struct extents *extents = &visit->extents;
    extents->commit = errands_offsets(visit->remote, &visit->source,
                                      (struct errand){ERRAND_GET_COMMIT, {config->topic}, config->group});
    if (!extents->commit)
        failed(visit, "offsets", RUN_INIT);
}

/* The ends come last, so that no other offset has passed them meanwhile. */
static bool examine_extents(struct visit *visit)
{
    struct remote *remote = visit->remote;
    struct extents *extents = &visit->extents;
    const struct {
        int64_t **offsets;
        struct position position;
    } wanted[] = {{&extents->first, {POSITION_EARLIEST}},
                  {&extents->window, {POSITION_TIME, clock_system_unix_ms() - RATE_WINDOW_MS}},
                  {&extents->end, {POSITION_LATEST}}};
    for (size_t i = 0; i < ARRAY_COUNT(wanted); i++) {
        *wanted[i].offsets =
            errands_find(remote, remote->subscription->topic, &visit->source, wanted[i].position);
        if (!*wanted[i].offsets)
            return failed(visit, "offsets", "check that each broker of the topic is up");
    }
    return true;
}

static bool on_sampled(struct errand *errand, const struct message *message)
{
    struct visit *visit = errand->ctx;
    sample_add(&visit->sample, visit->remote->subscription, (size_t)(errand - visit->reads), message);
    return true;
}

static void examine_messages(struct visit *visit)
{
    int64_t depth = SAMPLE_MESSAGES / (int64_t)visit->source.count;
    depth = depth < SAMPLE_MIN_PER_QUEUE ? SAMPLE_MIN_PER_QUEUE : depth;
    visit->reads = errands_for_queues(&visit->source, (struct errand){ERRAND_READ,
                                                                      {visit->remote->subscription->topic},
                                                                      .on_message = on_sampled,
                                                                      .ctx = visit});
    for (size_t i = 0; i < visit->source.count; i++) {
        int64_t end = visit->extents.end[i], first = visit->extents.first[i];
        visit->reads[i].offset = end - depth < first ? first : end - depth;
        visit->reads[i].stop = end;
    }
    if (errands_run(visit->remote, visit->reads, visit->source.count))
        diagnose_sample(&visit->diagnosis, &visit->sample);
    else
        failed(visit, "key", RUN_INIT);
}

static void examine(struct visit *visit, int64_t handler_ms)
{
    const struct subscription_config *config = visit->remote->subscription;
    if (!remote_queues(visit->remote, config->topic, &visit->source)) {
        failed(visit, "topic", "correct `topic`, or create it on the broker");
        return;
    }
    diagnose_source(&visit->diagnosis, &visit->source);
    examine_side_topic(visit, config->poison_topic);
    examine_side_topic(visit, config->state_topic);
    examine_settings(visit);
    examine_members(visit);
    if (!config->broadcast) /* its offsets are on each sidecar's disk */
        examine_commits(visit);
    if (!examine_extents(visit))
        return;
    if (visit->extents.commit)
        diagnose_offsets(&visit->diagnosis, &visit->extents);
    examine_messages(visit);
    diagnose_rate(&visit->diagnosis, &visit->extents, handler_ms);
}

static const char *const grade_names[] = {"ok", "warning", "problem"};

static void print_diagnosis(const struct diagnosis *diagnosis)
{
    printf("Subscription %s\n", diagnosis->config->name);
    struct table *table = table_new("||");
    for (const struct remark *remark = diagnosis->remarks; remark < diagnosis->remarks + diagnosis->count;
         remark++) {
        table_cell(table, "%s", remark->grade == GRADE_PROBLEM ? "PROBLEM" : grade_names[remark->grade]);
        table_cell(table, "%s", remark->check);
        table_cell(table, "%s", remark->text);
        if (remark->fix) {
            table_cell(table, " ");
            table_cell(table, " ");
            table_cell(table, "fix: %s", remark->fix);
        }
    }
    table_finish(table, stdout, "  ");
    putchar('\n');
}

static int visit_one(struct remote *remote)
{
    struct round *round = remote->ctx;
    struct visit visit = {remote, {remote->subscription}, .extents.queues = &visit.source};
    examine(&visit, round->handler_ms);
    for (size_t i = 0; i < visit.diagnosis.count; i++) {
        const struct remark *remark = &visit.diagnosis.remarks[i];
        round->grades[remark->grade]++;
        json_array_append_new(round->findings,
                              json_pack("{ss ss ss so ss?}", "subscription", remote->subscription->name,
                                        "check", remark->check, "level", grade_names[remark->grade], "text",
                                        json_out_text(span_of(remark->text)), "fix", remark->fix));
    }
    if (!remote->call->json)
        print_diagnosis(&visit.diagnosis);
    free(visit.extents.first);
    free(visit.extents.end);
    free(visit.extents.commit);
    free(visit.extents.window);
    free(visit.reads);
    sample_clear(&visit.sample);
    queue_list_clear(&visit.source);
    diagnosis_clear(&visit.diagnosis);
    return EXIT_SUCCESS;
}

static int run(struct call *call)
{
    struct round round = {DEFAULT_HANDLER_MS};
    const char *time = call_option(call, "handler-time");
    struct error err;
    if (time && (!value_duration(time, &round.handler_ms, &err) ||
                 (!round.handler_ms && !error_set(&err, "use at least 1ms"))))
        return call_misuse(call, "--handler-time %s: %s", time, err.text);
    round.findings = json_array();
    int status = remote_for_each(call, visit_one, &round);
    size_t problems = round.grades[GRADE_PROBLEM], warnings = round.grades[GRADE_WARNING];
    if (status == EXIT_SUCCESS && call->json)
        json_out_line(json_incref(round.findings));
    else if (status == EXIT_SUCCESS)
        printf("%zu problem%s, %zu warning%s.\n", problems, plural(problems), warnings, plural(warnings));
    json_decref(round.findings);
    return problems ? EXIT_FAILURE : status;
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "check the settings against the live broker",
    .details =
        "Looks at access, topics, open cases that conflict with the settings, the group's members and "
        "offsets, the keys of recent messages, and the "
        "rate. Each finding comes with its fix. It joins no group and writes nothing, so it cannot prove "
        "permission to write. The exit status is 1 if there is a problem, and 0 with only warnings.",
    .flags = COMMAND_SUBSCRIPTION | COMMAND_JSON,
    .options =
        (const struct command_option[]){
            {"handler-time", "DURATION",
             "How long the app takes for one call, to work out slots. Default: 10ms."},
            {0},
        },
    .run = run,
};
