#include "broker/rocketmq/directory.h"

#include "base/log.h"
#include "broker/rocketmq/discovery.h"

#include <stdlib.h>

enum { ROUTE_TIMEOUT_MS = 6000, TRY_ANOTHER_MS = 2500, SHORTEST_GAP_MS = 100, DOUBT_GAP_MS = 1000 };

struct rmq_directory {
    struct clock *clock;
    struct rmq_network *network;
    const struct broker_config *config;
    struct rmq_discovery *discovery; /* NULL if the settings list the name servers */
    size_t favourite;                /* the one that last gave the best answer */
    struct rmq_lookup *lookups;
};

/* Name servers can disagree, and one that has just started knows nothing. So a look-up asks one after another
 * until an answer is as complete as the last, and else takes the best. */
struct rmq_lookup {
    struct rmq_topic topic;
    struct rmq_directory *directory;
    UT_hash_handle hh;
    LIST_HEAD(, rmq_waiter) waiters;
    struct timer start;
    struct rmq_call call;
    bool running;
    size_t first, asked;
    enum broker_status status;
    struct error error;
    struct rmq_route best;
    size_t best_server;
};

static const struct word_list *servers(const struct rmq_directory *directory)
{
    return directory->discovery ? rmq_discovery_servers(directory->discovery) : &directory->config->address;
}

/* Requests that are held up at a broker's old address must not wait for their time-outs. */
static void notice_moves(struct rmq_lookup *lookup)
{
    struct rmq_directory *directory = lookup->directory;
    for (size_t i = 0; i < lookup->best.count; i++) {
        const struct rmq_shard *now = &lookup->best.shards[i];
        const struct rmq_shard *before = rmq_route_find(&lookup->topic.route, now->broker);
        if (!before || !before->master || span_equal(span_of(before->master), span_of(now->master)))
            continue;
        log_info("a broker's master has changed", log_str("broker", now->broker),
                 log_str("topic", lookup->topic.name), log_str("from", before->master),
                 log_str("to", now->master ? now->master : "none"));
        if (now->master || !directory->config->proxy) /* else other brokers still use it */
            rmq_network_drop(directory->network, before->master, "it is no longer the broker's master");
        for (struct rmq_lookup *other = directory->lookups; other; other = other->hh.next) {
            const struct rmq_shard *stale = rmq_route_find(&other->topic.route, now->broker);
            if (other != lookup && stale && !span_equal(span_of(stale->master), span_of(now->master)))
                timer_after(&other->start, 0);
        }
    }
}

static void finish(struct rmq_lookup *lookup)
{
    struct rmq_topic *topic = &lookup->topic;
    topic->checked_ms = clock_now_ms(lookup->directory->clock);
    topic->status = lookup->status;
    topic->error = lookup->error;
    if (lookup->status == BROKER_OK) {
        lookup->directory->favourite = lookup->best_server;
        notice_moves(lookup);
        rmq_route_update(&topic->route, &lookup->best, topic->checked_ms);
    }
    lookup->running = false;
    timer_stop(&lookup->start);

    LIST_HEAD(, rmq_waiter) due = LIST_HEAD_INITIALIZER(due);
    LIST_SWAP(&due, &lookup->waiters, rmq_waiter, link);
    while (!LIST_EMPTY(&due)) {
        struct rmq_waiter *waiter = LIST_FIRST(&due);
        rmq_waiter_cancel(waiter);
        waiter->on_route(waiter->ctx);
    }
}

static void ask_next(struct rmq_lookup *lookup)
{
    struct rmq_directory *directory = lookup->directory;
    const struct word_list *list = servers(directory);
    if (lookup->asked >= list->count) {
        finish(lookup);
        return;
    }
    const char *address = list->words[(lookup->first + lookup->asked++) % list->count];
    struct rmq_frame request = {.code = RMQ_ROUTE};
    rmq_frame_add(&request, "topic", lookup->topic.name);
    rmq_call(&lookup->call, rmq_connection(directory->network, address, RMQ_CONTROL), &request,
             list->count > 1 ? TRY_ANOTHER_MS : ROUTE_TIMEOUT_MS);
}

static void note_answer(struct rmq_lookup *lookup, struct rmq_route *route)
{
    if (lookup->status == BROKER_OK && rmq_route_masters(route) <= rmq_route_masters(&lookup->best)) {
        rmq_route_clear(route);
        return;
    }
    rmq_route_clear(&lookup->best);
    lookup->best = *route;
    lookup->best_server = (lookup->first + lookup->asked - 1) % servers(lookup->directory)->count;
    lookup->status = BROKER_OK;
}

static void on_route_reply(void *ctx, const struct rmq_frame *reply)
{
    struct rmq_lookup *lookup = ctx;
    struct rmq_directory *directory = lookup->directory;
    const char *name = lookup->topic.name;
    struct rmq_route route;
    struct error err;
    if (reply->code == RMQ_SUCCESS && rmq_route_parse(reply->body, &route, &err)) {
        note_answer(lookup, &route);
    } else if (reply->code == RMQ_NO_TOPIC && lookup->status != BROKER_OK) {
        lookup->status = BROKER_MISSING;
        error_set(&lookup->error, "topic %s does not exist, or no broker that has it is up", name);
    } else if (lookup->status == BROKER_FAILED) {
        if (reply->code != RMQ_SUCCESS)
            lookup->status = rmq_frame_explain(reply, directory->config, &err);
        error_set(&lookup->error, "no route for topic %s from the name server: %s", name, err.text);
    }
    if (reply->code == RMQ_NO_REPLY)
        directory->favourite = lookup->first + lookup->asked;

    size_t masters = rmq_route_masters(&lookup->best);
    if (masters && masters >= rmq_route_masters(&lookup->topic.route))
        finish(lookup);
    else
        ask_next(lookup);
}

static void on_start(void *ctx)
{
    struct rmq_lookup *lookup = ctx;
    struct rmq_directory *directory = lookup->directory;
    if (lookup->running)
        return;
    const char *problem = directory->discovery ? rmq_discovery_problem(directory->discovery) : "none is set";
    if (!problem && !servers(directory)->count)
        return; /* on_discovered() starts it */
    lookup->running = true;
    lookup->first = directory->favourite;
    lookup->asked = 0;
    lookup->status = BROKER_FAILED;
    error_set(&lookup->error, "no name server: %s", problem ? problem : "");
    ask_next(lookup);
}

static void on_discovered(void *ctx)
{
    struct rmq_directory *directory = ctx;
    for (struct rmq_lookup *lookup = directory->lookups; lookup; lookup = lookup->hh.next) {
        if (!LIST_EMPTY(&lookup->waiters))
            timer_after(&lookup->start, 0);
    }
}

static void start_by(struct rmq_topic *topic, int64_t delay_ms, int64_t gap_ms)
{
    int64_t at_ms = clock_now_ms(topic->lookup->directory->clock) + delay_ms;
    timer_by(&topic->lookup->start, at_ms > topic->checked_ms + gap_ms ? at_ms : topic->checked_ms + gap_ms);
}

static void add_waiter(struct rmq_topic *topic, struct rmq_waiter *waiter)
{
    rmq_waiter_cancel(waiter);
    waiter->waiting = true;
    LIST_INSERT_HEAD(&topic->lookup->waiters, waiter, link);
}

void rmq_topic_await(struct rmq_topic *topic, struct rmq_waiter *waiter, int64_t delay_ms)
{
    add_waiter(topic, waiter);
    start_by(topic, delay_ms, SHORTEST_GAP_MS);
}

void rmq_topic_await_now(struct rmq_topic *topic, struct rmq_waiter *waiter)
{
    add_waiter(topic, waiter);
    start_by(topic, 0, topic->status == BROKER_OK ? 0 : SHORTEST_GAP_MS);
}

void rmq_waiter_cancel(struct rmq_waiter *waiter)
{
    if (waiter->waiting)
        LIST_REMOVE(waiter, link);
    waiter->waiting = false;
}

bool rmq_topic_is_resolving(const struct rmq_topic *topic)
{
    return topic->lookup->running;
}

void rmq_topic_doubt(struct rmq_topic *topic)
{
    start_by(topic, 0, DOUBT_GAP_MS);
}

const char *rmq_topic_master(const struct rmq_topic *topic, const char *broker, int queue_id, unsigned perm,
                             enum broker_status *status, struct error *err)
{
    const struct rmq_shard *shard = rmq_route_find(&topic->route, broker);
    int count = 0;
    if (shard)
        count = perm == RMQ_PERM_READ ? shard->read_queues : rmq_shard_queues(shard);
    if (!shard && topic->status != BROKER_OK) {
        *status = topic->status;
        *err = topic->error;
    } else if (!shard || queue_id < 0 || queue_id >= count) {
        *status = BROKER_MISSING;
        error_set(err, "topic %s has no queue %s/%d", topic->name, broker, queue_id);
    } else if (!shard->master) {
        *status = BROKER_FAILED;
        error_set(err, "broker %s has no master", broker);
    } else if ((shard->perm & perm) != perm) {
        *status = BROKER_DENIED;
        error_set(err, "topic %s is %s on %s (perm=%u)", topic->name,
                  perm == RMQ_PERM_READ ? "not readable" : "read-only", broker, shard->perm);
    } else {
        return shard->master;
    }
    return NULL;
}

struct rmq_topic *rmq_directory_topic(struct rmq_directory *directory, const char *name)
{
    struct rmq_lookup *lookup = NULL;
    HASH_FIND_STR(directory->lookups, name, lookup);
    if (lookup)
        return &lookup->topic;
    lookup = xcalloc(1, sizeof *lookup);
    lookup->topic = (struct rmq_topic){.name = xstrdup(name), .status = BROKER_FAILED, .lookup = lookup};
    error_set(&lookup->topic.error, "no name server has answered yet about topic %s", name);
    lookup->directory = directory;
    lookup->call = (struct rmq_call){on_route_reply, lookup};
    timer_init(&lookup->start, directory->clock, on_start, lookup);
    HASH_ADD_KEYPTR(hh, directory->lookups, lookup->topic.name, strlen(name), lookup);
    return &lookup->topic;
}

char *rmq_directory_servers(const struct rmq_directory *directory)
{
    return word_list_join(servers(directory), ";");
}

struct rmq_directory *rmq_directory_new(struct loop *loop, struct rmq_network *network,
                                        const struct broker_config *config)
{
    struct rmq_directory *directory = xmalloc(sizeof *directory);
    *directory = (struct rmq_directory){.clock = &loop->clock, .network = network, .config = config};
    if (config->address_url)
        directory->discovery = rmq_discovery_new(loop, config->address_url, on_discovered, directory);
    return directory;
}

void rmq_directory_free(struct rmq_directory *directory)
{
    if (!directory)
        return;
    struct rmq_lookup *lookup = directory->lookups;
    HASH_CLEAR(hh, directory->lookups);
    while (lookup) {
        struct rmq_lookup *next = lookup->hh.next;
        rmq_call_cancel(&lookup->call);
        timer_stop(&lookup->start);
        rmq_route_clear(&lookup->best);
        rmq_route_clear(&lookup->topic.route);
        free(lookup->topic.name);
        free(lookup);
        lookup = next;
    }
    rmq_discovery_free(directory->discovery);
    free(directory);
}
