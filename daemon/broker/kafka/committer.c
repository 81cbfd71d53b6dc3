#include "broker/kafka/committer.h"

#include "broker/kafka/call.h"

#include <jansson.h>

struct kafka_commit {
    struct kafka_call call;
    int32_t partition;
    int64_t offset;
    STAILQ_ENTRY(kafka_commit) link;
};

static struct kafka_commit *pop(struct kafka_commit_list *list)
{
    struct kafka_commit *commit = STAILQ_FIRST(list);
    if (commit)
        STAILQ_REMOVE_HEAD(list, link);
    return commit;
}

static void refuse(struct kafka_commit *commit)
{
    kafka_call_refuse(&commit->call, RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST, NULL);
}

/* The whole text grows with the cluster and comes ten times a second, so only the one value is parsed. */
static json_t *statistic(const char *statistics, const char *label)
{
    const char *at = strstr(statistics, label);
    return at ? json_loads(at + strlen(label), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL) : NULL;
}

static int64_t steady_at_us(const char *statistics)
{
    json_t *state = statistic(statistics, "\"join_state\":");
    json_t *taken = statistic(statistics, "\"ts\":");
    int64_t at_us =
        span_equal(span_of(json_string_value(state)), SPAN("steady")) ? json_integer_value(taken) : 0;
    json_decref(state);
    json_decref(taken);
    return at_us;
}

static void send_waiting(void *ctx)
{
    struct kafka_committer *committer = ctx;
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    for (struct kafka_commit *commit; (commit = pop(&committer->waiting));) {
        if (!commit->call.request) {
            kafka_call_free(&commit->call);
            continue;
        }
        rd_kafka_topic_partition_t *entry =
            rd_kafka_topic_partition_list_find(list, committer->topic, commit->partition);
        if (!entry)
            entry = rd_kafka_topic_partition_list_add(list, committer->topic, commit->partition);
        entry->offset = commit->offset;
        STAILQ_INSERT_TAIL(&committer->sent, commit, link);
    }
    struct kafka_client *client = committer->client;
    rd_kafka_resp_err_t code = list->cnt ? rd_kafka_commit_queue(client->rk, list, client->events, NULL, NULL)
                                         : RD_KAFKA_RESP_ERR_NO_ERROR;
    for (struct kafka_commit *commit; code && (commit = pop(&committer->sent));)
        kafka_call_refuse(&commit->call, code, NULL);
    rd_kafka_topic_partition_list_destroy(list);
}

static void on_flush(void *ctx)
{
    struct kafka_committer *committer = ctx;
    if (STAILQ_EMPTY(&committer->waiting) || !STAILQ_EMPTY(&committer->sent))
        return;
    if (committer->is_awaited)
        send_waiting(committer);
    else
        kafka_wire_before_news(&committer->client->wire, committer->steady_us, send_waiting, committer);
}

void kafka_committer_init(struct kafka_committer *committer, struct kafka_client *client, const char *topic)
{
    *committer = (struct kafka_committer){.client = client, .topic = topic};
    STAILQ_INIT(&committer->waiting);
    STAILQ_INIT(&committer->sent);
    timer_init(&committer->flush, client->kafka->clock, on_flush, committer);
}

void kafka_committer_clear(struct kafka_committer *committer)
{
    timer_stop(&committer->flush);
    STAILQ_CONCAT(&committer->sent, &committer->waiting);
    for (struct kafka_commit *commit; (commit = pop(&committer->sent));)
        refuse(commit);
}

void kafka_committer_add(struct kafka_committer *committer, int32_t partition, int64_t offset,
                         struct request *request)
{
    struct kafka_commit *commit =
        kafka_call_new(committer->client->kafka, sizeof *commit, request,
                       xprintf("topic %s partition %d", committer->topic, partition));
    commit->partition = partition;
    commit->offset = offset;
    STAILQ_INSERT_TAIL(&committer->waiting, commit, link);
    timer_by(&committer->flush, clock_now_ms(committer->client->kafka->clock));
}

void kafka_committer_forget(struct kafka_committer *committer, int32_t partition)
{
    struct kafka_commit_list all = STAILQ_HEAD_INITIALIZER(all);
    STAILQ_CONCAT(&all, &committer->waiting);
    for (struct kafka_commit *commit; (commit = pop(&all));) {
        if (commit->partition == partition)
            refuse(commit);
        else
            STAILQ_INSERT_TAIL(&committer->waiting, commit, link);
    }
}

static void on_result(struct kafka_committer *committer, rd_kafka_event_t *event)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_event_topic_partition_list(event);
    for (struct kafka_commit *commit; (commit = pop(&committer->sent));) {
        const rd_kafka_topic_partition_t *entry =
            list ? rd_kafka_topic_partition_list_find(list, committer->topic, commit->partition) : NULL;
        rd_kafka_resp_err_t code = entry && entry->err ? entry->err : rd_kafka_event_error(event);
        if (code)
            kafka_call_fail(&commit->call, code, NULL);
        else
            kafka_call_finish(&commit->call, &(struct broker_reply){0});
    }
}

void kafka_committer_on_event(struct kafka_committer *committer, rd_kafka_event_t *event)
{
    rd_kafka_event_type_t type = rd_kafka_event_type(event);
    if (type == RD_KAFKA_EVENT_OFFSET_COMMIT)
        on_result(committer, event);
    else if (type == RD_KAFKA_EVENT_REBALANCE)
        committer->is_awaited = true;
    else if (type == RD_KAFKA_EVENT_STATS)
        committer->steady_us = steady_at_us(rd_kafka_event_stats(event));
    if (!STAILQ_EMPTY(&committer->waiting))
        timer_by(&committer->flush, clock_now_ms(committer->client->kafka->clock));
}

void kafka_committer_on_answered(struct kafka_committer *committer)
{
    committer->is_awaited = false;
    kafka_wire_note_news(&committer->client->wire);
}
