/* Creates what a subscription needs on each of its brokers: the poison and state topics, and the groups.
 *
 * The broker's requests for these overwrite what exists, so each is sent only for what is missing or too
 * narrow. */
#include "broker/rocketmq/fastjson.h"
#include "broker/rocketmq/operations.h"

#include <stdlib.h>
#include <sys/param.h>

enum { SOURCE, RETRY, POISON, STATE, TOPIC_COUNT };
enum { GROUP_COUNT = 3, REGISTRATION_MS = 8000 };

/* One thing to create on one broker. */
struct change {
    char *broker, *master, *cluster;
    const char *group;       /* or... */
    struct rmq_topic *topic; /* ...with: */
    int read_queues, write_queues;
    unsigned perm, sys_flag;
    bool widens;
    bool needless;
    bool unsure; /* the group may exist */
};

struct provision {
    struct rmq_job job;
    bool print_only;
    struct rmq_topic *topics[TOPIC_COUNT];
    char *groups[GROUP_COUNT];
    struct change *changes;
    size_t count;
    size_t next; /* the topic or change that the present stage is at */
    struct rmq_waiter waiter;
    struct rmq_call call;
    int64_t until_ms;
    struct rmq_buffer text;
};

static void call_master(struct provision *self, const struct change *change, struct rmq_frame *request,
                        void (*on_reply)(void *ctx, const struct rmq_frame *reply))
{
    self->call = (struct rmq_call){on_reply, self};
    rmq_call(&self->call, rmq_connection(self->job.client->network, change->master, RMQ_WRITES), request,
             RMQ_TIMEOUT_MS);
}

static void finish(struct provision *self)
{
    rmq_job_finish(&self->job, &(struct broker_reply){.text = self->text.data ? self->text.data : ""});
}

/* Printing --------------------------------------------------------------------------------------------- */

/* Quoted for a shell if it needs to be: a name may hold "|", and an address comes from the server. */
static void put_option(struct rmq_buffer *out, const char *option, const char *value)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%-._:";
    const char *quote = *value && !value[strspn(value, plain)] ? "" : "'";
    rmq_put_text(out, " %s %s", option, quote);
    for (; *value; value++) {
        if (*value == '\'')
            rmq_put_text(out, "'\\''");
        else
            rmq_put_text(out, "%c", (unsigned char)*value < ' ' ? '?' : *value);
    }
    rmq_put_text(out, "%s", quote);
}

static void print_change(struct provision *self, const struct change *change)
{
    const struct rmq_client *client = self->job.client;
    struct rmq_buffer *out = &self->text;
    if (change->unsure)
        rmq_put_text(out, "# Only if the group does not exist, as this would reset its settings:\n# ");
    rmq_put_text(out, "mqadmin %s", change->group ? "updateSubGroup" : "updateTopic");
    if (client->config->proxy) {
        rmq_put_text(out, " -n \"$NAMESRV_ADDR\"");
        put_option(out, "-c", change->cluster);
    } else {
        char *servers = rmq_directory_servers(client->directory);
        put_option(out, "-n", servers);
        put_option(out, "-b", change->master);
        free(servers);
    }
    put_option(out, change->group ? "-g" : "-t", change->group ? change->group : change->topic->name);
    if (change->topic)
        rmq_put_text(out, " -r %d -w %d -p %u", change->read_queues, change->write_queues, change->perm);
    rmq_put_text(out, "\n");
}

/* Applying --------------------------------------------------------------------------------------------- */

static bool is_routed(const struct change *change)
{
    const struct rmq_shard *shard = rmq_route_find(&change->topic->route, change->broker);
    return shard && !shard->absent_since_ms && shard->read_queues >= change->read_queues &&
           shard->write_queues >= change->write_queues;
}

/* So that whatever runs next finds the topics. */
static void await_routes(void *ctx)
{
    struct provision *self = ctx;
    for (size_t i = 0; i < self->count && clock_now_ms(self->job.client->clock) < self->until_ms; i++) {
        if (self->changes[i].topic && !is_routed(&self->changes[i])) {
            self->waiter = (struct rmq_waiter){await_routes, self};
            rmq_topic_await(self->changes[i].topic, &self->waiter, 0);
            return;
        }
    }
    finish(self);
}

static void apply_next(struct provision *self);

static void on_applied(void *ctx, const struct rmq_frame *reply)
{
    struct provision *self = ctx;
    const struct change *change = &self->changes[self->next++];
    if (reply->code != RMQ_SUCCESS) {
        struct error err;
        enum broker_status status = rmq_frame_explain(reply, self->job.client->config, &err);
        error_wrap(&err, "cannot create %s on %s", change->group ? change->group : change->topic->name,
                   change->broker);
        rmq_job_fail(&self->job, status, err.text);
        return;
    }
    if (change->group)
        rmq_put_text(&self->text, "created group %s on %s\n", change->group, change->broker);
    else
        rmq_put_text(&self->text, "%s topic %s on %s, with %d queue%s\n",
                     change->widens ? "widened" : "created", change->topic->name, change->broker,
                     change->read_queues, change->read_queues == 1 ? "" : "s");
    apply_next(self);
}

static void apply(struct provision *self, const struct change *change)
{
    struct rmq_frame request = {.code = change->group ? RMQ_CREATE_GROUP : RMQ_CREATE_TOPIC};
    struct rmq_buffer body = {0};
    if (change->group) {
        rmq_json_put(&body, json_pack("{ss}", "groupName", change->group));
        request.body = rmq_buffer_span(&body);
    } else {
        rmq_frame_add(&request, "topic", change->topic->name);
        rmq_frame_add(&request, "defaultTopic", "TBW102");
        rmq_frame_add_int(&request, "readQueueNums", change->read_queues);
        rmq_frame_add_int(&request, "writeQueueNums", change->write_queues);
        rmq_frame_add_int(&request, "perm", change->perm);
        rmq_frame_add(&request, "topicFilterType", "SINGLE_TAG");
        rmq_frame_add_int(&request, "topicSysFlag", change->sys_flag);
        rmq_frame_add(&request, "order", "false");
    }
    call_master(self, change, &request, on_applied);
    rmq_buffer_clear(&body);
}

static void apply_next(struct provision *self)
{
    for (; self->next < self->count; self->next++) {
        const struct change *change = &self->changes[self->next];
        if (change->needless)
            continue;
        if (self->print_only) {
            print_change(self, change);
        } else if (change->unsure) {
            rmq_put_text(&self->text, "could not check that group %s exists on %s\n", change->group,
                         change->broker);
        } else if (self->job.client->config->proxy) {
            rmq_job_fail(&self->job, BROKER_ILLEGAL,
                         "a proxy cannot create topics; have an administrator run what `init --print` shows");
            return;
        } else {
            apply(self, change);
            return;
        }
    }
    self->until_ms = self->print_only ? 0 : clock_now_ms(self->job.client->clock) + REGISTRATION_MS;
    await_routes(self);
}

/* Planning --------------------------------------------------------------------------------------------- */

static void check_next_groups(struct provision *self);

/* A broker's groups are next to each other in the plan. */
static void on_groups(void *ctx, const struct rmq_frame *reply)
{
    struct provision *self = ctx;
    if (reply->code == RMQ_NO_REPLY) {
        rmq_job_refused(&self->job, reply);
        return;
    }
    json_t *root = reply->code == RMQ_SUCCESS ? rmq_json_parse(reply->body) : NULL;
    const json_t *table = json_object_get(root, "subscriptionGroupTable");
    for (size_t i = 0; i < GROUP_COUNT; i++) {
        struct change *change = &self->changes[self->next++];
        change->unsure = !json_is_object(table);
        change->needless = json_object_get(table, change->group) != NULL;
    }
    json_decref(root);
    check_next_groups(self);
}

static void check_next_groups(struct provision *self)
{
    while (self->next < self->count && !self->changes[self->next].group)
        self->next++;
    if (self->next < self->count) {
        call_master(self, &self->changes[self->next], &(struct rmq_frame){.code = RMQ_ALL_GROUPS}, on_groups);
    } else {
        self->next = 0;
        apply_next(self);
    }
}

static void add_change(struct provision *self, const struct rmq_shard *where, struct change change)
{
    change.broker = xstrdup(where->broker);
    change.master = xstrdup(where->master);
    change.cluster = xstrdup(where->cluster);
    ARRAY_PUSH(self->changes, self->count) = change;
}

/* NULL unless the name servers list it now. */
static const struct rmq_shard *present_shard(const struct rmq_topic *topic, const char *broker)
{
    const struct rmq_shard *shard = topic->status == BROKER_OK ? rmq_route_find(&topic->route, broker) : NULL;
    return shard && !shard->absent_since_ms ? shard : NULL;
}

static void plan_broker(struct provision *self, const struct rmq_shard *where)
{
    int queues = 1;
    for (size_t i = SOURCE; i <= RETRY; i++) {
        const struct rmq_shard *shard = present_shard(self->topics[i], where->broker);
        if (shard)
            queues = MAX(queues, rmq_shard_queues(shard));
    }
    for (size_t i = POISON; i <= STATE; i++) {
        const struct rmq_shard *old = present_shard(self->topics[i], where->broker);
        if (old && old->read_queues >= queues && old->write_queues >= queues)
            continue;
        /* A route's perm is also cut by its broker's, as during maintenance. That must not be made to last.
         */
        struct rmq_shard was = old ? *old : (struct rmq_shard){0};
        add_change(self, where,
                   (struct change){.topic = self->topics[i],
                                   .read_queues = MAX(queues, was.read_queues),
                                   .write_queues = MAX(queues, was.write_queues),
                                   .perm = was.perm | RMQ_PERM_READ | RMQ_PERM_WRITE,
                                   .sys_flag = was.sys_flag,
                                   .widens = old != NULL});
    }
    for (size_t i = 0; i < GROUP_COUNT; i++)
        add_change(self, where, (struct change){.group = self->groups[i]});
}

static bool plan(struct provision *self, struct error *err)
{
    for (size_t i = SOURCE; i <= RETRY; i++) {
        const struct rmq_route *route = &self->topics[i]->route;
        for (size_t j = 0; j < route->count; j++) {
            const struct rmq_shard *shard = present_shard(self->topics[i], route->shards[j].broker);
            if (!shard || (i == RETRY && present_shard(self->topics[SOURCE], shard->broker)))
                continue;
            if (!shard->master)
                return error_set(err, "broker %s has no master", shard->broker);
            plan_broker(self, shard);
        }
    }
    return true;
}

static void on_route(void *ctx)
{
    struct provision *self = ctx;
    const struct rmq_topic *topic = self->topics[self->next];
    struct error err;
    if (topic->status != BROKER_OK && (self->next == SOURCE || topic->status != BROKER_MISSING)) {
        rmq_job_fail(&self->job, topic->status, topic->error.text);
    } else if (++self->next < TOPIC_COUNT) {
        rmq_topic_await(self->topics[self->next], &self->waiter, 0);
    } else if (!plan(self, &err)) {
        rmq_job_fail(&self->job, BROKER_FAILED, err.text);
    } else {
        self->next = 0;
        check_next_groups(self);
    }
}

static void clear(void *job)
{
    struct provision *self = job;
    rmq_waiter_cancel(&self->waiter);
    rmq_call_cancel(&self->call);
    for (size_t i = 0; i < self->count; i++) {
        free(self->changes[i].broker);
        free(self->changes[i].master);
        free(self->changes[i].cluster);
    }
    free(self->changes);
    for (size_t i = 0; i < GROUP_COUNT; i++)
        free(self->groups[i]);
    rmq_buffer_clear(&self->text);
}

void rmq_provision(struct broker *broker, const struct subscription_config *subscription, bool print_only,
                   struct request *request)
{
    struct rmq_client *client = rmq_client_of(broker);
    struct provision *self = rmq_job_new(client, sizeof *self, request, clear);
    char *retry_topic = rmq_retry_topic(subscription);
    self->print_only = print_only;
    self->topics[SOURCE] = rmq_client_topic(client, subscription->topic);
    self->topics[RETRY] = rmq_client_topic(client, retry_topic);
    self->topics[POISON] = rmq_client_topic(client, subscription->poison_topic);
    self->topics[STATE] = rmq_client_topic(client, subscription->state_topic);
    self->groups[0] = rmq_full_name(client, subscription->group);
    self->groups[1] = rmq_full_name(client, subscription->state_group);
    self->groups[2] = rmq_full_name(client, subscription->archive_group);
    self->waiter = (struct rmq_waiter){on_route, self};
    rmq_topic_await(self->topics[SOURCE], &self->waiter, 0);
    free(retry_topic);
}
