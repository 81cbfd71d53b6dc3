/* All but the first and last steps run on a worker, one after the other. */
#include "broker/kafka/provision.h"

#include "broker/kafka/call.h"
#include "broker/kafka/lookup.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum { PROVISION_MS = 9000, HEADROOM_BYTES = 1 << 20, MAX_SETTINGS = 5 };

#define RETENTION_MS (INT64_C(14) * 24 * 3600 * 1000)

struct topic_setting {
    const char *name;
    char value[24];
};

struct topic_settings {
    struct topic_setting items[MAX_SETTINGS];
    size_t count;
};

struct provision {
    struct kafka_call call;
    char *source;
    char *targets[2];
    char *server;
    int64_t least_retention_ms;
    bool print_only;

    rd_kafka_queue_t *answers;
    int partitions; /* these five are the source's, or follow from it */
    int replicas;
    int64_t retention_ms;
    int64_t message_bytes;
    int64_t in_sync;

    FILE *out;
    char *text;
    size_t text_bytes;
    const char *failed_topic;
    rd_kafka_resp_err_t code;
    struct error detail;
};

static bool check(struct provision *job, rd_kafka_resp_err_t code, const char *detail)
{
    if (code && !job->code) {
        job->code = code;
        error_set(&job->detail, "%s", detail ? detail : "");
    }
    return !job->code;
}

/* The answer to the admin request just made, or NULL with the failure noted. */
static rd_kafka_event_t *await(struct provision *job)
{
    rd_kafka_event_t *event = rd_kafka_queue_poll(job->answers, kafka_call_remaining_ms(&job->call));
    if (!event)
        check(job, RD_KAFKA_RESP_ERR__TIMED_OUT, NULL);
    else if (check(job, rd_kafka_event_error(event), rd_kafka_event_error_string(event)))
        return event;
    else
        rd_kafka_event_destroy(event);
    return NULL;
}

static void await_topic(struct provision *job,
                        const rd_kafka_topic_result_t **(*results_of)(const rd_kafka_event_t *, size_t *))
{
    rd_kafka_event_t *event = await(job);
    size_t count = 0;
    const rd_kafka_topic_result_t **results = event ? results_of(event, &count) : NULL;
    /* Several pods may run `init` at once. */
    if (count && rd_kafka_topic_result_error(*results) != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
        check(job, rd_kafka_topic_result_error(*results), rd_kafka_topic_result_error_string(*results));
    rd_kafka_event_destroy(event);
}

/* The result lives in *event, which the caller destroys. NULL on failure. */
static const rd_kafka_ConfigResource_t *
await_resource(struct provision *job, rd_kafka_event_t **event,
               const rd_kafka_ConfigResource_t **(*results_of)(const rd_kafka_event_t *, size_t *))
{
    *event = await(job);
    size_t count = 0;
    const rd_kafka_ConfigResource_t **results = *event ? results_of(*event, &count) : NULL;
    if (!count) {
        check(job, RD_KAFKA_RESP_ERR__BAD_MSG, NULL);
        return NULL;
    }
    return check(job, rd_kafka_ConfigResource_error(*results), rd_kafka_ConfigResource_error_string(*results))
               ? *results
               : NULL;
}

static const rd_kafka_ConfigResource_t *describe(struct provision *job, const char *topic,
                                                 rd_kafka_event_t **event)
{
    rd_kafka_ConfigResource_t *question = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    rd_kafka_DescribeConfigs(job->call.client->rk, &question, 1, NULL, job->answers);
    rd_kafka_ConfigResource_destroy(question);
    return await_resource(job, event, rd_kafka_DescribeConfigs_result_resources);
}

static struct span text_of(const rd_kafka_ConfigResource_t *topic, const char *name)
{
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = topic ? rd_kafka_ConfigResource_configs(topic, &count) : NULL;
    for (size_t i = 0; i < count; i++)
        if (strcmp(rd_kafka_ConfigEntry_name(entries[i]), name) == 0)
            return span_of(rd_kafka_ConfigEntry_value(entries[i]));
    return span_of(NULL);
}

static int64_t number_of(const rd_kafka_ConfigResource_t *topic, const char *name, int64_t fallback)
{
    (void)span_to_int(text_of(topic, name), &fallback);
    return fallback;
}

/* Someone who only prints the commands may not be allowed to read settings; Kafka's defaults then stand in.
 */
static void excuse_printing(struct provision *job)
{
    if (job->print_only && job->code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        job->code = RD_KAFKA_RESP_ERR_NO_ERROR;
}

static void study_source(struct provision *job)
{
    job->failed_topic = job->source;
    if (!check(job,
               kafka_topic_shape(job->call.client->rk, job->source, KAFKA_TIMEOUT_MS, &job->partitions,
                                 &job->replicas),
               NULL))
        return;
    rd_kafka_event_t *event = NULL;
    const rd_kafka_ConfigResource_t *source = describe(job, job->source, &event);
    excuse_printing(job);
    int64_t retention_ms = number_of(source, "retention.ms", 0);
    job->retention_ms = retention_ms < 0 ? -1 : MAX(retention_ms, MAX(RETENTION_MS, job->least_retention_ms));
    job->message_bytes = MIN(number_of(source, "max.message.bytes", 1 << 20) + HEADROOM_BYTES, INT32_MAX);
    job->in_sync = number_of(source, "min.insync.replicas", 0);
    rd_kafka_event_destroy(event);
}

static void want(struct topic_settings *settings, const char *name, int64_t value)
{
    struct topic_setting *setting = &settings->items[settings->count++];
    setting->name = name;
    (void)snprintf(setting->value, sizeof setting->value, "%" PRId64, value);
}

/* What must be set on `topic`, or on a new one if that is NULL. */
static struct topic_settings needed(const struct provision *job, const rd_kafka_ConfigResource_t *topic)
{
    struct topic_settings settings = {0};
    if (!span_equal(text_of(topic, "cleanup.policy"), SPAN("delete")))
        settings.items[settings.count++] = (struct topic_setting){"cleanup.policy", "delete"};
    int64_t retention_ms = number_of(topic, "retention.ms", 0);
    if (retention_ms >= 0 && retention_ms < job->least_retention_ms)
        want(&settings, "retention.ms", job->retention_ms);
    if (number_of(topic, "retention.bytes", 0) >= 0)
        want(&settings, "retention.bytes", -1);
    if (number_of(topic, "max.message.bytes", 0) < job->message_bytes)
        want(&settings, "max.message.bytes", job->message_bytes);
    if (!topic && job->in_sync)
        want(&settings, "min.insync.replicas", job->in_sync);
    return settings;
}

static void print_settings(FILE *out, const struct topic_settings *settings, const char *first,
                           const char *between)
{
    for (size_t i = 0; i < settings->count; i++)
        (void)fprintf(out, "%s%s=%s", i ? between : first, settings->items[i].name, settings->items[i].value);
    (void)fputc('\n', out);
}

static void create(struct provision *job, const char *topic)
{
    struct topic_settings settings = needed(job, NULL);
    if (job->print_only) {
        (void)fprintf(job->out,
                      "kafka-topics.sh --bootstrap-server %s --create --topic %s --partitions %d "
                      "--replication-factor %d",
                      job->server, topic, job->partitions, job->replicas);
        print_settings(job->out, &settings, " --config ", " --config ");
        return;
    }
    char why[256];
    rd_kafka_NewTopic_t *wanted =
        rd_kafka_NewTopic_new(topic, job->partitions, job->replicas, why, sizeof why);
    if (!check(job, wanted ? RD_KAFKA_RESP_ERR_NO_ERROR : RD_KAFKA_RESP_ERR__INVALID_ARG, why))
        return;
    for (size_t i = 0; i < settings.count; i++)
        rd_kafka_NewTopic_set_config(wanted, settings.items[i].name, settings.items[i].value);
    rd_kafka_CreateTopics(job->call.client->rk, &wanted, 1, NULL, job->answers);
    rd_kafka_NewTopic_destroy(wanted);
    await_topic(job, rd_kafka_CreateTopics_result_topics);
    (void)fprintf(job->out, "created topic %s with %d partitions", topic, job->partitions);
    print_settings(job->out, &settings, ": ", ", ");
}

static void widen(struct provision *job, const char *topic)
{
    if (job->print_only) {
        (void)fprintf(job->out, "kafka-topics.sh --bootstrap-server %s --alter --topic %s --partitions %d\n",
                      job->server, topic, job->partitions);
        return;
    }
    char why[256];
    rd_kafka_NewPartitions_t *wanted =
        rd_kafka_NewPartitions_new(topic, (size_t)job->partitions, why, sizeof why);
    if (!check(job, wanted ? RD_KAFKA_RESP_ERR_NO_ERROR : RD_KAFKA_RESP_ERR__INVALID_ARG, why))
        return;
    rd_kafka_CreatePartitions(job->call.client->rk, &wanted, 1, NULL, job->answers);
    rd_kafka_NewPartitions_destroy(wanted);
    await_topic(job, rd_kafka_CreatePartitions_result_topics);
    (void)fprintf(job->out, "widened topic %s to %d partitions\n", topic, job->partitions);
}

static bool has_setting(const struct topic_settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->count; i++)
        if (strcmp(settings->items[i].name, name) == 0)
            return true;
    return false;
}

/* AlterConfigs replaces all of a topic's settings, and its incremental form needs librdkafka 2.2. */
static void alter(struct provision *job, const rd_kafka_ConfigResource_t *present,
                  const struct topic_settings *settings)
{
    rd_kafka_ConfigResource_t *wanted =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, rd_kafka_ConfigResource_name(present));
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(present, &count);
    for (size_t i = 0; i < count; i++)
        if (rd_kafka_ConfigEntry_source(entries[i]) == RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG &&
            !has_setting(settings, rd_kafka_ConfigEntry_name(entries[i])))
            rd_kafka_ConfigResource_set_config(wanted, rd_kafka_ConfigEntry_name(entries[i]),
                                               rd_kafka_ConfigEntry_value(entries[i]));
    for (size_t i = 0; i < settings->count; i++)
        rd_kafka_ConfigResource_set_config(wanted, settings->items[i].name, settings->items[i].value);
    rd_kafka_AlterConfigs(job->call.client->rk, &wanted, 1, NULL, job->answers);
    rd_kafka_ConfigResource_destroy(wanted);
    rd_kafka_event_t *event = NULL;
    await_resource(job, &event, rd_kafka_AlterConfigs_result_resources);
    rd_kafka_event_destroy(event);
}

/* False if there was nothing to correct. */
static bool correct(struct provision *job, const char *topic)
{
    rd_kafka_event_t *event = NULL;
    const rd_kafka_ConfigResource_t *present = describe(job, topic, &event);
    excuse_printing(job);
    struct topic_settings settings = needed(job, present);
    if (settings.count && job->print_only) {
        (void)fprintf(job->out, "kafka-configs.sh --bootstrap-server %s --alter --topic %s", job->server,
                      topic);
        print_settings(job->out, &settings, " --add-config ", ",");
    } else if (settings.count && present) {
        alter(job, present, &settings);
        (void)fprintf(job->out, "changed topic %s", topic);
        print_settings(job->out, &settings, ": ", ", ");
    }
    rd_kafka_event_destroy(event);
    return settings.count > 0;
}

static rd_kafka_resp_err_t count_partitions(struct provision *job, const char *topic, int *partitions)
{
    return kafka_topic_shape(job->call.client->rk, topic, kafka_call_remaining_ms(&job->call), partitions,
                             NULL);
}

/* The controller answers before the brokers know. */
static void await_partitions(struct provision *job, const char *topic)
{
    int partitions = 0;
    while (!job->code && (count_partitions(job, topic, &partitions) || partitions < job->partitions)) {
        if (!kafka_call_remaining_ms(&job->call))
            check(job, RD_KAFKA_RESP_ERR__TIMED_OUT, NULL);
        usleep(20000);
    }
}

static void provide(struct provision *job, const char *topic)
{
    job->failed_topic = topic;
    int partitions = 0;
    rd_kafka_resp_err_t code = count_partitions(job, topic, &partitions);
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
        (job->print_only && code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)) {
        create(job, topic);
    } else if (check(job, code, NULL)) {
        bool corrected = correct(job, topic);
        if (partitions < job->partitions && !job->code)
            widen(job, topic);
        else if (!corrected)
            (void)fprintf(job->out, "%stopic %s is ready, with %d partitions\n", job->print_only ? "# " : "",
                          topic, partitions);
    }
    if (!job->print_only)
        await_partitions(job, topic);
}

static void run(struct kafka_call *call)
{
    struct provision *job = (struct provision *)call;
    job->out = open_memstream(&job->text, &job->text_bytes);
    if (!check(job, job->out ? RD_KAFKA_RESP_ERR_NO_ERROR : RD_KAFKA_RESP_ERR__CRIT_SYS_RESOURCE, NULL))
        return;
    job->answers = rd_kafka_queue_new(call->client->rk);
    study_source(job);
    for (size_t i = 0; i < ARRAY_COUNT(job->targets) && !job->code; i++)
        provide(job, job->targets[i]);
    rd_kafka_queue_destroy(job->answers);
    (void)fclose(job->out);
}

static void on_ran(struct kafka_call *call)
{
    struct provision *job = (struct provision *)call;
    if (!job->code) {
        kafka_call_finish(call, &(struct broker_reply){.text = job->text});
        return;
    }
    free(call->subject);
    call->subject = xprintf("topic %s", job->failed_topic);
    kafka_call_fail(call, job->code, job->detail.text);
}

static void on_free(struct kafka_call *call)
{
    struct provision *job = (struct provision *)call;
    free(job->source);
    free(job->targets[0]);
    free(job->targets[1]);
    free(job->server);
    free(job->text);
}

void kafka_provision(struct broker *broker, const struct subscription_config *subscription, bool print_only,
                     struct request *request)
{
    struct kafka *kafka = kafka_of(broker);
    struct provision *job =
        kafka_call_new(kafka, sizeof *job, request, xprintf("topic %s", subscription->topic));
    job->call.on_free = on_free;
    job->failed_topic = job->source = xstrdup(subscription->topic);
    job->targets[0] = xstrdup(subscription->poison_topic);
    job->targets[1] = xstrdup(subscription->state_topic);
    job->server = xstrdup(kafka->config->address.words[0]);
    /* An open case is written again at this age, and must survive a sidecar being down for a while then. */
    job->least_retention_ms = 4 * subscription->rewrite_after_ms;
    job->print_only = print_only;
    if (kafka_call_use(&job->call, KAFKA_ADMIN))
        kafka_call_run(&job->call, PROVISION_MS, run, on_ran);
}
