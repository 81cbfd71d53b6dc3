#include "cli/remote/remote.h"

#include "base/memory.h"
#include "broker/open.h"

#include <event2/event.h>
#include <signal.h>

static int run_each(struct call *call, const struct subscription_config *subscriptions, size_t count,
                    int (*work)(struct remote *remote), void *ctx)
{
    const struct config *config = call->config;
    /* Failures come back as replies, so the back end's log would only say them twice. */
    log_setup(config->sidecar.log_level == LEVEL_DEBUG ? LEVEL_DEBUG : LEVEL_OFF, LOG_TEXT);
    struct remote remote = {.call = call, .ctx = ctx, .loop = loop_new()};
    remote.broker = broker_open(&(struct broker_setup){.loop = remote.loop, .config = config}, &remote.err);
    int worst = remote.broker ? EXIT_SUCCESS : remote_fail(&remote);
    for (size_t i = 0; remote.broker && i < count; i++) {
        remote.subscription = &subscriptions[i];
        remote.group = subscriptions[i].state_group;
        int status = work(&remote);
        worst = status > worst ? status : worst;
    }
    if (remote.broker)
        remote.broker->ops->free(remote.broker);
    for (size_t i = 0; i < ARRAY_COUNT(remote.signals) && remote.signals[i]; i++)
        event_free(remote.signals[i]);
    loop_free(remote.loop);
    return worst;
}

int remote_for_one(struct call *call, int (*work)(struct remote *remote))
{
    const struct subscription_config *subscription = call_subscription(call);
    return subscription ? run_each(call, subscription, 1, work, NULL) : EXIT_FAILURE;
}

int remote_for_each(struct call *call, int (*work)(struct remote *remote), void *ctx)
{
    const struct config *config = call_config(call);
    if (!config)
        return EXIT_FAILURE;
    if (!call->subscription)
        return run_each(call, config->subscriptions, config->subscription_count, work, ctx);
    const struct subscription_config *subscription = call_subscription(call);
    return subscription ? run_each(call, subscription, 1, work, ctx) : EXIT_FAILURE;
}

int remote_fail(const struct remote *remote)
{
    return call_fail(remote->call, "%s", remote->err.text);
}

static void on_signal(evutil_socket_t number, short what, void *ctx)
{
    struct remote *remote = ctx;
    remote->stopped = true;
}

void remote_catch_signals(struct remote *remote)
{
    for (size_t i = 0; i < ARRAY_COUNT(remote->signals); i++) {
        remote->signals[i] = evsignal_new(remote->loop->base, i ? SIGTERM : SIGINT, on_signal, remote);
        evsignal_add(remote->signals[i], NULL);
    }
}

void remote_rest(struct remote *remote, int64_t ms)
{
    loop_until(remote->loop, &remote->stopped, ms);
}

/* One request, and what takes its reply. */
struct question {
    struct request request;
    struct remote *remote;
    void (*take)(void *result, const struct broker_reply *reply);
    void *result;
    bool done;
};

static void on_answer(void *ctx, const struct broker_reply *reply)
{
    struct question *question = ctx;
    question->done = true;
    question->remote->status = reply->status;
    if (reply->status == BROKER_OK)
        question->take(question->result, reply);
    else
        error_set(&question->remote->err, "%s", reply->error);
}

static struct request *request_of(struct question *question)
{
    question->remote->loop->clock.stale = true;
    question->request = (struct request){.on_done = on_answer, .ctx = question};
    return &question->request;
}

static bool await(struct question *question)
{
    loop_until(question->remote->loop, &question->done, CLOCK_NEVER);
    return question->remote->status == BROKER_OK;
}

static void take_queues(void *result, const struct broker_reply *reply)
{
    struct queue_list *list = result;
    for (size_t i = 0; i < reply->count; i++)
        ARRAY_PUSH(list->queues, list->count) =
            (struct queue_info){xstrdup(reply->queues[i].name), reply->queues[i].writable};
}

bool remote_queues(struct remote *remote, const char *topic, struct queue_list *list)
{
    *list = (struct queue_list){0};
    struct question question = {.remote = remote, .take = take_queues, .result = list};
    remote->broker->ops->list_queues(remote->broker, topic, request_of(&question));
    if (!await(&question))
        return strstr(remote->err.text, topic) ? false : error_wrap(&remote->err, "topic %s", topic);
    if (list->count)
        return true;
    remote->status = BROKER_DENIED;
    return error_set(&remote->err, "topic %s has no queue that may be read; give it read permission", topic);
}

static void take_members(void *result, const struct broker_reply *reply)
{
    struct member_list *list = result;
    for (size_t i = 0; i < reply->count; i++) {
        const struct member_info *member = &reply->members[i];
        ARRAY_PUSH(list->members, list->count) = (struct member_info){
            xstrdup(member->id), xstrdup(member->subscription ? member->subscription : ""), member->differs};
        list->sidecars += span_starts(span_of(member->id), SPAN(BROKER_SIDECAR_PREFIX));
    }
}

bool remote_members(struct remote *remote, struct member_list *list)
{
    *list = (struct member_list){0};
    struct question question = {.remote = remote, .take = take_members, .result = list};
    remote->broker->ops->list_members(remote->broker, remote->subscription, request_of(&question));
    return await(&question) || remote->status == BROKER_MISSING;
}

void member_list_clear(struct member_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free((char *)list->members[i].id);
        free((char *)list->members[i].subscription);
    }
    free(list->members);
    *list = (struct member_list){0};
}

static void take_text(void *result, const struct broker_reply *reply)
{
    *(char **)result = xstrdup(reply->text ? reply->text : "");
}

bool remote_provision(struct remote *remote, bool print_only, char **text)
{
    struct question question = {.remote = remote, .take = take_text, .result = text};
    remote->broker->ops->provision(remote->broker, remote->subscription, print_only, request_of(&question));
    return await(&question);
}
