#include "broker/memory/client.h"

#include "broker/memory/store.h"
#include "broker/shard.h"

#include <stdio.h>
#include <stdlib.h>

enum { SOCKET_TIMEOUT_MS = 10000 };

struct memory_client *memory_client_of(struct broker *broker)
{
    return CONTAINER_OF(broker, struct memory_client, broker);
}

static void forget(struct memory_call *call)
{
    timer_stop(&call->timeout);
    TAILQ_REMOVE(&call->client->calls, call, in_client);
    call->client = NULL;
}

void memory_client_abandon(struct memory_call *call)
{
    if (!call)
        return;
    if (call->request)
        broker_cancel(call->request);
    forget(call);
    if (call->held_in)
        task_soon(&call->task);
    else if (!call->cluster)
        memory_call_free(call);
}

void memory_client_answer(struct memory_call *call)
{
    forget(call);
    call->on_answer(call->ctx, call);
    memory_call_free(call);
}

static void on_turn_ended(void *ctx)
{
    memory_client_answer(ctx);
}

void memory_client_answer_soon(struct memory_call *call)
{
    task_init(&call->task, call->client->clock, on_turn_ended, call);
    task_soon(&call->task);
}

void memory_client_answer_with(struct memory_call *call, struct memory_call *reply)
{
    void (*on_answer)(void *, struct memory_call *) = call->on_answer;
    void *ctx = call->ctx;
    if (call->request)
        request_hold(&reply->request, call->request);
    call->request = NULL;
    memory_client_abandon(call);
    on_answer(ctx, reply);
    memory_call_free(reply);
}

/* The call itself may still be on its way, so a stand-in carries the failure. */
static void on_timeout(void *ctx)
{
    struct memory_call *call = ctx;
    struct memory_call *failure = memory_call_new(call->verb, call->place, NULL, NULL);
    memory_call_fail(failure, BROKER_FAILED, "the memory broker did not reply in time");
    memory_client_answer_with(call, failure);
}

void memory_client_send(struct memory_client *client, struct memory_call *call,
                        void (*on_answer)(void *ctx, struct memory_call *call), void *ctx)
{
    call->client = client;
    call->on_answer = on_answer;
    call->ctx = ctx;
    TAILQ_INSERT_TAIL(&client->calls, call, in_client);
    if (client->decide || !client->cluster) {
        int64_t timeout_ms = client->cluster ? MEMORY_TIMEOUT_MS : SOCKET_TIMEOUT_MS;
        timer_init(&call->timeout, client->clock, on_timeout, call);
        timer_after(&call->timeout, timeout_ms + (call->waits ? MEMORY_HOLD_MS : 0));
    }
    if (client->cluster)
        memory_serve(client->cluster, call);
    else
        client->send(client->ctx, call);
}

/* Requests ----------------------------------------------------------------------------------------------- */

static void finish_queues(struct memory_call *call)
{
    struct queue_info *queues = xcalloc(call->queue_count, sizeof *queues);
    char (*names)[24] = xcalloc(call->queue_count, sizeof *names);
    for (size_t i = 0; i < call->queue_count; i++) {
        (void)snprintf(names[i], sizeof names[i], "%zu", i);
        queues[i] = (struct queue_info){names[i], true};
    }
    request_finish(&call->request, &(struct broker_reply){.queues = queues, .count = call->queue_count});
    free(names);
    free(queues);
}

static void finish_members(struct memory_call *call)
{
    struct member_info *members = xcalloc(call->member_count, sizeof *members);
    for (size_t i = 0; i < call->member_count; i++)
        members[i].id = call->members[i];
    request_finish(&call->request, &(struct broker_reply){.members = members, .count = call->member_count});
    free(members);
}

static void finish_write(struct memory_call *call)
{
    int64_t *offsets = xcalloc(call->max_count, sizeof *offsets);
    for (size_t i = 0; i < call->max_count; i++)
        offsets[i] = call->offset + (int64_t)i;
    request_finish(&call->request, &(struct broker_reply){.offsets = offsets, .count = call->max_count});
    free(offsets);
}

static void on_request_answer(void *ctx, struct memory_call *call)
{
    if (call->status != BROKER_OK) {
        request_finish(&call->request, &(struct broker_reply){.status = call->status, .error = call->error});
    } else if (call->verb == MEMORY_LIST_QUEUES) {
        finish_queues(call);
    } else if (call->verb == MEMORY_LIST_MEMBERS) {
        finish_members(call);
    } else if (call->verb == MEMORY_LIST_GROUP_TOPICS) {
        request_finish(&call->request,
                       &(struct broker_reply){.topics = (const char *const *)call->topics.words,
                                              .count = call->topics.count});
    } else if (call->verb == MEMORY_WRITE) {
        finish_write(call);
    } else {
        for (size_t i = 0; i < call->record_count && call->request; i++)
            call->request->on_message(call->request->ctx, &call->records[i]->message);
        request_finish(&call->request,
                       &(struct broker_reply){.offset = call->offset, .end_offset = call->end_offset});
    }
}

static struct memory_call *call_for(struct broker *broker, enum memory_verb verb, struct place place,
                                    const char *group)
{
    return memory_call_new(verb, place, group, memory_client_of(broker)->id);
}

static void send_request(struct broker *broker, struct memory_call *call, struct request *request)
{
    request_hold(&call->request, request);
    memory_client_send(memory_client_of(broker), call, on_request_answer, NULL);
}

static void list_queues(struct broker *broker, const char *topic, struct request *request)
{
    struct memory_client *client = memory_client_of(broker);
    if (client->own_queues)
        memory_create_topic(client->cluster, topic, client->own_queues);
    send_request(broker, call_for(broker, MEMORY_LIST_QUEUES, (struct place){topic}, NULL), request);
}

static void list_group_topics(struct broker *broker, const char *group, const char *topic,
                              struct request *request)
{
    send_request(broker, call_for(broker, MEMORY_LIST_GROUP_TOPICS, (struct place){topic}, group), request);
}

static void find_offset(struct broker *broker, struct place place, struct position position,
                        struct request *request)
{
    struct memory_call *call = call_for(broker, MEMORY_FIND_OFFSET, place, NULL);
    call->position = position.kind;
    call->offset = position.value;
    send_request(broker, call, request);
}

static void get_commit(struct broker *broker, struct member *member, const char *group, struct place place,
                       struct request *request)
{
    char *name = memory_member_group(member, group);
    send_request(broker, call_for(broker, MEMORY_GET_COMMIT, place, name), request);
    free(name);
}

static void commit(struct broker *broker, struct member *member, const char *group, struct place place,
                   int64_t offset, struct request *request)
{
    char *name = memory_member_group(member, group);
    struct memory_call *call = call_for(broker, MEMORY_COMMIT, place, name);
    free(name);
    call->offset = offset;
    send_request(broker, call, request);
}

static void read_messages(struct broker *broker, const char *group, struct place place, int64_t offset,
                          size_t max_count, struct request *request)
{
    struct memory_call *call = call_for(broker, MEMORY_READ, place, NULL);
    call->offset = offset;
    call->max_count = max_count;
    call->max_bytes = SIZE_MAX;
    send_request(broker, call, request);
}

static void write_messages(struct broker *broker, struct place place, const struct message *messages,
                           size_t count, struct request *request)
{
    struct memory_call *call = call_for(broker, MEMORY_WRITE, place, NULL);
    call->max_count = count;
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(call->records, call->record_count) = memory_record_new(&messages[i]);
    send_request(broker, call, request);
}

static void list_members(struct broker *broker, const struct subscription_config *subscription,
                         struct request *request)
{
    struct place place = {subscription->topic};
    send_request(broker, call_for(broker, MEMORY_LIST_MEMBERS, place, subscription->group), request);
}

static void on_provisioned(void *ctx, struct memory_call *call)
{
    const char *text =
        "# Nothing to create: with kind = memory, the daemon makes its topics when it starts.\n";
    request_finish(&call->request, &(struct broker_reply){.text = text});
}

/* Needs no cluster, so that `init` works before the daemon has started. */
static void provision(struct broker *broker, const struct subscription_config *subscription, bool print_only,
                      struct request *request)
{
    struct memory_client *client = memory_client_of(broker);
    struct memory_call *call = call_for(broker, MEMORY_LIST_QUEUES, (struct place){0}, NULL);
    request_hold(&call->request, request);
    call->client = client;
    call->on_answer = on_provisioned;
    TAILQ_INSERT_TAIL(&client->calls, call, in_client);
    memory_client_answer_soon(call);
}

static void free_client(struct broker *broker)
{
    struct memory_client *client = memory_client_of(broker);
    while (!TAILQ_EMPTY(&client->streams))
        memory_close_stream(TAILQ_FIRST(&client->streams));
    while (!TAILQ_EMPTY(&client->members))
        memory_close_member(TAILQ_FIRST(&client->members));
    struct memory_call *call, *next;
    TAILQ_FOREACH_SAFE (call, &client->calls, in_client, next)
        memory_client_abandon(call);
    if (client->on_free)
        client->on_free(client->ctx);
    free(client->id);
    free(client);
}

static const struct broker_ops client_ops = {
    .free = free_client,
    .list_queues = list_queues,
    .list_group_topics = list_group_topics,
    .find_offset = find_offset,
    .get_commit = get_commit,
    .commit = commit,
    .read = read_messages,
    .write = write_messages,
    .open_stream = memory_open_stream,
    .set_room = memory_set_room,
    .close_stream = memory_close_stream,
    .join = memory_join,
    .retain_queues = memory_retain_queues,
    .release = memory_release,
    .evict = memory_evict,
    .leave = memory_leave,
    .close_member = memory_close_member,
    .provision = provision,
    .list_members = list_members,
    .queue_for_key = shard_by_java_hash,
};

struct broker *memory_client_new(struct memory_cluster *cluster, struct clock *clock, const char *client_id)
{
    struct memory_client *client = xcalloc(1, sizeof *client);
    client->broker.ops = &client_ops;
    client->clock = clock;
    client->cluster = cluster;
    client->id = xstrdup(client_id ? client_id : "");
    TAILQ_INIT(&client->calls);
    TAILQ_INIT(&client->streams);
    TAILQ_INIT(&client->members);
    return &client->broker;
}

void memory_client_set_network(struct broker *client, memory_network *decide, void *ctx)
{
    memory_client_of(client)->decide = decide;
    memory_client_of(client)->decide_ctx = ctx;
}
