/* Lists a group's members and what each subscribes to, without joining it. */
#include "broker/rocketmq/fastjson.h"
#include "broker/rocketmq/operations.h"
#include "broker/rocketmq/subscriptions.h"

#include <stdlib.h>

/* The broker passes a question on to the member and waits for it on a thread that also serves locks. So
 * members are asked one at a time, and none after one that did not answer. */
enum { MEMBER_TIMEOUT_MS = 2000, ALL_MEMBERS_MS = 5000 };

struct roster {
    struct rmq_job job;
    struct rmq_topic *topic;
    struct rmq_filter filter;
    char *group;
    struct rmq_waiter waiter;
    struct rmq_connection *connection;
    struct rmq_call call;
    struct member_info *members;
    size_t count, asked;
    int64_t until_ms;
};

static void call(struct roster *roster, struct rmq_frame *request, int64_t timeout_ms,
                 void (*on_reply)(void *ctx, const struct rmq_frame *reply))
{
    rmq_frame_add(request, "consumerGroup", roster->group);
    roster->call = (struct rmq_call){on_reply, roster};
    rmq_call(&roster->call, roster->connection, request, timeout_ms);
}

static void describe(struct roster *roster, struct member_info *member, const json_t *subscriptions)
{
    member->subscription = rmq_subscriptions_text(subscriptions);
    member->differs = !rmq_subscriptions_match(subscriptions, roster->topic->name, &roster->filter);
}

static void ask_next_member(struct roster *roster);

static void on_running_info(void *ctx, const struct rmq_frame *reply)
{
    struct roster *roster = ctx;
    json_t *root = reply->code == RMQ_SUCCESS ? rmq_json_parse(reply->body) : NULL;
    const json_t *subscriptions = json_object_get(root, "subscriptionSet");
    if (json_is_array(subscriptions))
        describe(roster, &roster->members[roster->asked], subscriptions);
    json_decref(root);
    roster->asked = reply->code == RMQ_NO_REPLY ? roster->count : roster->asked + 1;
    ask_next_member(roster);
}

static void ask_next_member(struct roster *roster)
{
    if (roster->asked == roster->count || clock_now_ms(roster->job.client->clock) > roster->until_ms) {
        rmq_job_finish(&roster->job,
                       &(struct broker_reply){.members = roster->members, .count = roster->count});
        return;
    }
    struct rmq_frame request = {.code = RMQ_RUNNING_INFO};
    rmq_frame_add(&request, "clientId", roster->members[roster->asked].id);
    rmq_frame_add(&request, "jstackEnable", "false");
    call(roster, &request, MEMBER_TIMEOUT_MS, on_running_info);
}

static void on_connections(void *ctx, const struct rmq_frame *reply)
{
    struct roster *roster = ctx;
    json_t *group = reply->code == RMQ_SUCCESS ? rmq_json_parse(reply->body) : NULL;
    if (!group && reply->code != RMQ_GROUP_OFFLINE) {
        rmq_job_refused(&roster->job, reply);
        return;
    }
    const json_t *connections = json_object_get(group, "connectionSet");
    for (size_t i = 0; i < json_array_size(connections); i++) {
        ARRAY_PUSH(roster->members, roster->count) =
            (struct member_info){xstrdup(rmq_json_text(json_array_get(connections, i), "clientId"))};
    }
    json_decref(group);
    roster->until_ms = clock_now_ms(roster->job.client->clock) + ALL_MEMBERS_MS;
    ask_next_member(roster);
}

static void on_route(void *ctx)
{
    struct roster *roster = ctx;
    const struct rmq_topic *topic = roster->topic;
    for (size_t i = 0; topic->status == BROKER_OK && i < topic->route.count; i++) {
        const struct rmq_shard *shard = &topic->route.shards[i];
        if (shard->master && !shard->absent_since_ms) {
            roster->connection = rmq_connection(roster->job.client->network, shard->master, RMQ_WRITES);
            call(roster, &(struct rmq_frame){.code = RMQ_CONNECTION_LIST}, RMQ_TIMEOUT_MS, on_connections);
            return;
        }
    }
    if (topic->status == BROKER_OK)
        rmq_job_fail(&roster->job, BROKER_FAILED, "no broker of the topic has a master");
    else
        rmq_job_fail(&roster->job, topic->status, topic->error.text);
}

static void clear(void *job)
{
    struct roster *roster = job;
    rmq_waiter_cancel(&roster->waiter);
    rmq_call_cancel(&roster->call);
    for (size_t i = 0; i < roster->count; i++) {
        free((char *)roster->members[i].id);
        free((char *)roster->members[i].subscription);
    }
    free(roster->members);
    rmq_filter_clear(&roster->filter);
    free(roster->group);
}

void rmq_list_members(struct broker *broker, const struct subscription_config *subscription,
                      struct request *request)
{
    struct rmq_client *client = rmq_client_of(broker);
    struct roster *roster = rmq_job_new(client, sizeof *roster, request, clear);
    roster->topic = rmq_client_topic(client, subscription->topic);
    roster->group = rmq_full_name(client, subscription->group);
    rmq_filter_init(&roster->filter, subscription);
    roster->waiter = (struct rmq_waiter){on_route, roster};
    rmq_topic_await(roster->topic, &roster->waiter, 0);
}
