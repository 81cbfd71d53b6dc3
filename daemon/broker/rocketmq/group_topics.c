/* Lists the topics in which a group has a stored offset, by querying every master of one topic at once. */
#include "broker/rocketmq/fastjson.h"
#include "broker/rocketmq/operations.h"

#include <stdlib.h>

/* How long the other masters may take once one has answered. */
enum { REMAINING_MASTERS_TIMEOUT_MS = 1000 };
/* For RMQ_GROUP_TOPICS, leaving time for the second request. */
enum { FIRST_TIMEOUT_MS = 3000 };

struct master_query {
    struct topic_listing *listing;
    struct rmq_connection *connection;
    struct rmq_call call;
    int64_t started_ms;
    bool has_timed_out; /* on RMQ_GROUP_TOPICS */
};

struct topic_listing {
    struct rmq_job job;
    struct rmq_topic *topic;
    char *group; /* with the namespace */
    struct rmq_waiter waiter;
    struct timer finish_timer;
    struct master_query *queries;
    size_t query_count, pending_count;
    bool has_answer;
    struct word_list topics;
};

static void finish_listing(void *ctx)
{
    struct topic_listing *listing = ctx;
    rmq_job_finish(&listing->job, &(struct broker_reply){.topics = (const char *const *)listing->topics.words,
                                                         .count = listing->topics.count});
}

static void add_topic(struct topic_listing *listing, struct span full_name)
{
    char *name = rmq_strip_namespace(listing->job.client, full_name);
    if (name && word_list_index(&listing->topics, span_of(name)) < 0)
        word_list_add(&listing->topics, span_of(name));
    free(name);
}

/* `has_result` is whether `reply` held a well-formed list, which has been added. */
static void complete_query(struct master_query *query, const struct rmq_frame *reply, bool has_result)
{
    struct topic_listing *listing = query->listing;
    struct error err;
    listing->has_answer |= has_result || reply->code == RMQ_NOT_SUPPORTED ||
                           rmq_frame_explain(reply, listing->job.client->config, &err) == BROKER_DENIED;
    listing->pending_count--;
    if (!listing->has_answer && !listing->pending_count)
        rmq_job_refused(&listing->job, reply);
    else if (!listing->pending_count)
        finish_listing(listing);
    else if (listing->has_answer)
        timer_by(&listing->finish_timer,
                 clock_now_ms(listing->job.client->clock) + REMAINING_MASTERS_TIMEOUT_MS);
}

/* The table's keys are "TOPIC@GROUP". Neither name may contain "@". */
static void on_offset_table(void *ctx, const struct rmq_frame *reply)
{
    struct master_query *query = ctx;
    json_t *root = reply->code == RMQ_SUCCESS ? rmq_json_parse(reply->body) : nullptr;
    json_t *table = json_object_get(root, "offsetTable");
    const char *key = nullptr;
    json_t *offsets = nullptr;
    json_object_foreach (table, key, offsets) {
        const char *separator = strchr(key, '@');
        if (separator && strcmp(separator + 1, query->listing->group) == 0)
            add_topic(query->listing, (struct span){key, (size_t)(separator - key)});
    }
    bool has_result = json_is_object(table);
    query->listing->job.client->lacks_group_topics |= has_result && query->has_timed_out;
    json_decref(root);
    complete_query(query, reply, has_result);
}

/* RocketMQ 4 has no RMQ_GROUP_TOPICS. Its consume statistics omit topics that no member subscribes to, so
 * only the whole offset table has the answer. */
static void request_offset_table(struct master_query *query)
{
    query->call.on_reply = on_offset_table;
    rmq_call(&query->call, query->connection, &(struct rmq_frame){.code = RMQ_ALL_OFFSETS}, RMQ_TIMEOUT_MS);
}

static void on_topic_list(void *ctx, const struct rmq_frame *reply)
{
    struct master_query *query = ctx;
    /* Older 4.x brokers send no reply to a request that they do not know. */
    query->has_timed_out =
        reply->code == RMQ_NO_REPLY &&
        clock_now_ms(query->listing->job.client->clock) - query->started_ms >= FIRST_TIMEOUT_MS;
    if (reply->code == RMQ_NOT_SUPPORTED || query->has_timed_out) {
        request_offset_table(query);
        return;
    }
    json_t *root = reply->code == RMQ_SUCCESS ? rmq_json_parse(reply->body) : nullptr;
    const json_t *names = json_object_get(root, "topicList");
    for (size_t i = 0; i < json_array_size(names); i++)
        add_topic(query->listing, span_of(json_string_value(json_array_get(names, i))));
    bool has_result = json_is_array(names);
    json_decref(root);
    complete_query(query, reply, has_result);
}

/* Not on RMQ_CONTROL, where a large reply or a timeout would cost the member its leases. */
static void query_masters(struct topic_listing *listing)
{
    const struct rmq_route *route = &listing->topic->route;
    listing->queries = xcalloc(route->count, sizeof *listing->queries);
    for (size_t i = 0; i < route->count; i++) {
        const struct rmq_shard *shard = &route->shards[i];
        if (!shard->master || shard->absent_since_ms)
            continue;
        struct master_query *query = &listing->queries[listing->query_count++];
        *query = (struct master_query){
            listing, rmq_connection(listing->job.client->network, shard->master, RMQ_WRITES),
            .call = {on_topic_list, query}, .started_ms = clock_now_ms(listing->job.client->clock)};
        if (listing->job.client->lacks_group_topics) {
            request_offset_table(query);
            continue;
        }
        struct rmq_frame request = {.code = RMQ_GROUP_TOPICS};
        rmq_frame_add(&request, "group", listing->group);
        rmq_call(&query->call, query->connection, &request, FIRST_TIMEOUT_MS);
    }
    listing->pending_count = listing->query_count;
}

static void on_route(void *ctx)
{
    struct topic_listing *listing = ctx;
    const struct rmq_topic *topic = listing->topic;
    if (rmq_route_masters(&topic->route))
        query_masters(listing);
    else if (topic->status == BROKER_OK)
        rmq_job_fail(&listing->job, BROKER_FAILED, "no broker of the topic has a master");
    else
        rmq_job_fail(&listing->job, topic->status, topic->error.text);
}

static void clear_listing(void *job)
{
    struct topic_listing *listing = job;
    rmq_waiter_cancel(&listing->waiter);
    timer_stop(&listing->finish_timer);
    for (size_t i = 0; i < listing->query_count; i++)
        rmq_call_cancel(&listing->queries[i].call);
    free(listing->queries);
    word_list_clear(&listing->topics);
    free(listing->group);
}

void rmq_list_group_topics(struct broker *broker, const char *group, const char *topic,
                           struct request *request)
{
    struct rmq_client *client = rmq_client_of(broker);
    struct topic_listing *listing = rmq_job_new(client, sizeof *listing, request, clear_listing);
    listing->topic = rmq_client_topic(client, topic);
    listing->group = rmq_full_name(client, group);
    listing->waiter = (struct rmq_waiter){on_route, listing};
    timer_init(&listing->finish_timer, client->clock, finish_listing, listing);
    if (client->config->proxy) /* it forwards neither request */
        timer_after(&listing->finish_timer, 0);
    else if (rmq_route_masters(&listing->topic->route))
        query_masters(listing);
    else
        rmq_topic_await(listing->topic, &listing->waiter, 0);
}
