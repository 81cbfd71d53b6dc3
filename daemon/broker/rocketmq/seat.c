#include "broker/rocketmq/seat.h"

#include "broker/rocketmq/fastjson.h"
#include "broker/rocketmq/subscriptions.h"

#include <stdlib.h>

enum {
    HEARTBEAT_EVERY_MS = 10000,
    LIST_EVERY_MS = 5000,
    PROXY_LIST_EVERY_MS = 1000, /* a proxy does not say when the members change */
    LIST_STALE_MS = 3000,
    FIRST_RETRY_MS = 50,
    LONGEST_RETRY_MS = 1000,
    /* After a broker's restart its members come back one by one. The first must not take every queue. */
    SETTLE_MS = 2 * LONGEST_RETRY_MS,
    /* Members that disagree overwrite each other's subscriptions in turn, Java ones every 30 s. */
    MISMATCH_LASTS_MS = 45000,
};

static int64_t now_ms(const struct rmq_seat *seat)
{
    return clock_now_ms(seat->member->client->clock);
}

static void set_text(struct rmq_seat *seat, char **field, char *text)
{
    free(*field);
    *field = text;
    task_soon(&seat->member->review);
}

/* Of the first feed that the broker has a part of, or else of its retained queues, preferring one where it is
 * not absent. */
static const struct rmq_shard *find_shard(const struct rmq_seat *seat)
{
    const struct rmq_shard *found = NULL;
    const struct member *member = seat->member;
    for (size_t i = 0; i <= member->feed_count; i++) {
        const struct rmq_shard *shard = i < member->feed_count
                                            ? rmq_route_find(&member->feeds[i].topic->route, seat->broker)
                                            : rmq_member_find_retained_shard(member, seat->broker);
        if (shard && (!found || (found->absent_since_ms && !shard->absent_since_ms)))
            found = shard;
    }
    return found;
}

size_t rmq_seat_lists(const struct rmq_seat *seat, const char *id)
{
    size_t count = 0;
    for (size_t i = 0; i < seat->ids.count; i++)
        count += strcmp(seat->ids.words[i], id) == 0;
    return count;
}

size_t rmq_seat_foreign(const struct rmq_seat *seat)
{
    size_t count = 0;
    for (size_t i = 0; i < seat->ids.count; i++)
        count += !span_starts(span_of(seat->ids.words[i]), SPAN(BROKER_SIDECAR_PREFIX));
    return count;
}

bool rmq_seat_may_lock(const struct rmq_seat *seat)
{
    return seat->listed && seat->unique;
}

/* The seat is not in the group, and will try to get back in. */
static void stand_down(struct rmq_seat *seat, const char *why)
{
    if (seat->listed)
        seat->lost_ms = now_ms(seat);
    seat->listed = seat->unique = false;
    seat->retry_ms = seat->retry_ms ? seat->retry_ms * 2 : FIRST_RETRY_MS;
    if (seat->retry_ms > LONGEST_RETRY_MS)
        seat->retry_ms = LONGEST_RETRY_MS;
    seat->heartbeat_due_ms = now_ms(seat) + seat->retry_ms;
    set_text(seat, &seat->trouble, xprintf("%s: %s", seat->broker, why));
    rmq_topic_doubt(seat->member->feeds[RMQ_SOURCE].topic);
    rmq_seat_wake(seat);
    rmq_claims_interrupt(seat, seat->trouble);
}

void rmq_seat_disconnected(struct rmq_seat *seat, const char *why)
{
    rmq_call_cancel(&seat->heartbeat);
    rmq_call_cancel(&seat->list);
    rmq_call_cancel(&seat->comparison);
    rmq_call_cancel(&seat->claims.call);
    seat->registered = false;
    stand_down(seat, why);
}

/* A request that fails while we are listed changes nothing: the broker may only be busy. */
static void on_refusal(struct rmq_seat *seat, const struct rmq_frame *reply)
{
    struct error err;
    rmq_frame_explain(reply, seat->member->client->config, &err);
    if (seat->listed)
        seat->heartbeat_due_ms = seat->list_due_ms = now_ms(seat) + LONGEST_RETRY_MS;
    else
        stand_down(seat, err.text);
}

/* Heartbeats ------------------------------------------------------------------------------------------- */

/* Java members ask a slave for the list when its master is down, so slaves must know of us too. */
static void tell_slaves(const struct rmq_seat *seat, const struct rmq_frame *request)
{
    const struct rmq_shard *shard = find_shard(seat);
    struct rmq_client *client = seat->member->client;
    for (size_t i = 0; shard && !client->config->proxy && i < shard->slaves.count; i++) {
        struct rmq_frame copy = *request;
        rmq_send_one_way(rmq_connection(client->network, shard->slaves.words[i], RMQ_CONTROL), &copy);
    }
}

static void on_heartbeat(void *ctx, const struct rmq_frame *reply)
{
    struct rmq_seat *seat = ctx;
    rmq_seat_wake(seat);
    if (reply->code != RMQ_SUCCESS) {
        on_refusal(seat, reply);
        return;
    }
    seat->registered = true;
    if (!seat->listed)
        seat->list_due_ms = 0;
}

static void on_filter_checked(void *ctx, const struct rmq_frame *reply)
{
    struct rmq_seat *seat = ctx;
    seat->filter_checked = reply->code == RMQ_SUCCESS;
    if (seat->filter_checked)
        rmq_seat_wake(seat);
    else
        on_refusal(seat, reply);
}

/* A pull whose SQL does not parse is not refused: it gets every message. */
static void check_filter(struct rmq_seat *seat)
{
    const struct member *member = seat->member;
    const struct rmq_feed *source = &member->feeds[RMQ_SOURCE];
    struct rmq_buffer body = {0};
    rmq_json_put(&body,
                 json_pack("{ss ss so}", "clientId", member->client->id, "group", member->group,
                           "subscriptionData", rmq_filter_json(&source->filter, source->topic->name, 0)));
    seat->heartbeat.on_reply = on_filter_checked;
    rmq_call(&seat->heartbeat, seat->connection,
             &(struct rmq_frame){.code = RMQ_CHECK_FILTER, .body = rmq_buffer_span(&body)}, RMQ_TIMEOUT_MS);
    rmq_buffer_clear(&body);
}

static void send_heartbeat(struct rmq_seat *seat)
{
    if (!seat->filter_checked && seat->connection) {
        check_filter(seat);
        return;
    }
    seat->heartbeat.on_reply = on_heartbeat;
    struct rmq_buffer body = {0};
    rmq_json_put(&body, rmq_heartbeat_json(seat->member, seat->version));
    struct rmq_frame request = {.code = RMQ_HEARTBEAT, .body = rmq_buffer_span(&body)};
    if (seat->filter_checked)
        tell_slaves(seat, &request);
    if (seat->connection)
        rmq_call(&seat->heartbeat, seat->connection, &request, RMQ_TIMEOUT_MS);
    seat->heartbeat_due_ms = now_ms(seat) + HEARTBEAT_EVERY_MS;
    rmq_buffer_clear(&body);
}

static void fill_goodbye(const struct rmq_seat *seat, struct rmq_frame *request)
{
    request->code = RMQ_UNREGISTER;
    rmq_frame_add(request, "clientID", seat->member->client->id);
    rmq_frame_add(request, "consumerGroup", seat->member->group);
}

void rmq_seat_say_goodbye(struct rmq_seat *seat)
{
    struct rmq_frame request = {0};
    fill_goodbye(seat, &request);
    tell_slaves(seat, &request);
    if (seat->connection && (seat->registered || rmq_call_pending(&seat->heartbeat)))
        rmq_send_one_way(seat->connection, &request);
}

static void on_unregistered(void *ctx, const struct rmq_frame *reply)
{
    struct rmq_seat *seat = ctx;
    seat->registered = false;
    rmq_seat_wake(seat);
}

/* The broker runs requests in any order, so each step waits for the one before. Unlocking comes first, so
 * that the others find the queues free when they hear that we have gone. */
static void leave(struct rmq_seat *seat)
{
    rmq_call_cancel(&seat->list);
    rmq_call_cancel(&seat->comparison);
    if (rmq_call_pending(&seat->heartbeat) || !rmq_claims_give_up(seat))
        return;
    if (seat->registered) {
        struct rmq_frame request = {0};
        fill_goodbye(seat, &request);
        seat->heartbeat.on_reply = on_unregistered;
        rmq_call(&seat->heartbeat, seat->connection, &request, RMQ_TIMEOUT_MS);
    } else {
        seat->gone = true;
        task_soon(&seat->member->review);
    }
}

/* The list --------------------------------------------------------------------------------------------- */

/* The broker keeps one subscription for each topic of a group: that of the highest version. Ours starts at
 * the lowest, so it never displaces a Java member's, who would then skip messages, and we see theirs. Among
 * sidecars, who pull with their own filters, each outbids the other, so that both notice and a leftover is
 * cleared. */
static void on_comparison(void *ctx, const struct rmq_frame *reply)
{
    struct rmq_seat *seat = ctx;
    json_t *group = reply->code == RMQ_SUCCESS ? rmq_json_parse(reply->body) : NULL;
    if (!group)
        return;
    int64_t version = 0;
    char *difference = rmq_group_difference(seat->member, group, &version);
    json_decref(group);
    if (difference && !rmq_seat_foreign(seat) && version >= seat->version && version < INT64_MAX)
        seat->version = version + 1;
    if (difference && seat->ids.count > 1) {
        seat->mismatch_ms = now_ms(seat);
        set_text(seat, &seat->mismatch,
                 xprintf("members of group %s subscribe differently, so messages can go unread: %s",
                         seat->member->group, difference));
    } else if (seat->mismatch &&
               (seat->ids.count <= 1 || now_ms(seat) > seat->mismatch_ms + MISMATCH_LASTS_MS)) {
        set_text(seat, &seat->mismatch, NULL);
    }
    free(difference);
}

static void ask_about_group(struct rmq_seat *seat, struct rmq_call *call, int code)
{
    struct rmq_frame request = {.code = code};
    rmq_frame_add(&request, "consumerGroup", seat->member->group);
    rmq_call(call, seat->connection, &request, RMQ_TIMEOUT_MS);
}

static bool read_ids(const struct rmq_frame *reply, struct word_list *ids)
{
    json_t *root = reply->code == RMQ_SUCCESS ? rmq_json_parse(reply->body) : NULL;
    const json_t *list = json_object_get(root, "consumerIdList");
    bool good = json_is_array(list) || (reply->code == RMQ_SYSTEM_ERROR &&
                                        span_starts(reply->remark, SPAN("no consumer for this group")));
    if (good)
        word_list_clear(ids);
    for (size_t i = 0; i < json_array_size(list); i++)
        word_list_add(ids, span_of(json_string_value(json_array_get(list, i))));
    rmq_sort_ids(ids);
    json_decref(root);
    return good;
}

/* The broker gives a lock to every process with the holder's id. So of two with one id, only one that has
 * been alone goes on. */
static void accept_listing(struct rmq_seat *seat, size_t times)
{
    if (!seat->listed && seat->lost_ms) {
        /* By then, the leases that others had before a restart have run out. */
        int64_t safe_ms = seat->lost_ms + BROKER_LEASE_MS;
        seat->settled_ms = now_ms(seat) + SETTLE_MS > safe_ms ? now_ms(seat) + SETTLE_MS : safe_ms;
    }
    seat->listed = true;
    seat->unique |= times == 1;
    seat->retry_ms = 0;
    seat->share_stale = true;
    if (times > 1) {
        set_text(
            seat, &seat->trouble,
            xprintf("%s: client id %s is in use twice, and the broker cannot tell the two apart; give each "
                    "sidecar a state_dir of its own",
                    seat->broker, seat->member->client->id));
        seat->list_due_ms = now_ms(seat) + LONGEST_RETRY_MS;
    } else {
        set_text(seat, &seat->trouble, NULL);
    }
    rmq_member_count(seat->member);
    if (!rmq_call_pending(&seat->comparison))
        ask_about_group(seat, &seat->comparison, RMQ_CONNECTION_LIST);
}

/* The share stays as it was, so the queues of a member that has left meanwhile are nobody's. */
static void on_list_refused(struct rmq_seat *seat, const struct rmq_frame *reply)
{
    on_refusal(seat, reply);
    if (!seat->list_failing_ms)
        seat->list_failing_ms = seat->list.sent_ms;
    if (!seat->listed || now_ms(seat) < seat->list_failing_ms + LIST_STALE_MS)
        return;
    struct error err;
    rmq_frame_explain(reply, seat->member->client->config, &err);
    set_text(seat, &seat->trouble,
             xprintf("%s: cannot list the group's members, so queues may be left with no owner: %s",
                     seat->broker, err.text));
}

static void on_list(void *ctx, const struct rmq_frame *reply)
{
    struct rmq_seat *seat = ctx;
    rmq_seat_wake(seat);
    if (!read_ids(reply, &seat->ids)) {
        on_list_refused(seat, reply);
        return;
    }
    seat->list_failing_ms = 0;
    seat->lists_answered = seat->lists_asked;
    size_t times = rmq_seat_lists(seat, seat->member->client->id);
    if (times)
        accept_listing(seat, times);
    else
        stand_down(seat, "the broker does not list this member; if the group does not exist, "
                         "`mq-sidecar init` creates it");
}

void rmq_seat_refresh_list(struct rmq_seat *seat)
{
    seat->list_due_ms = 0;
    rmq_seat_wake(seat);
}

/* The schedule ----------------------------------------------------------------------------------------- */

/* True if it is time; else the seat wakes when it is. */
static bool is_due(struct rmq_seat *seat, int64_t due_ms)
{
    if (now_ms(seat) < due_ms)
        timer_by(&seat->wake, due_ms);
    return now_ms(seat) >= due_ms;
}

static void on_wake(void *ctx)
{
    struct rmq_seat *seat = ctx;
    if (seat->member->leaving) {
        leave(seat);
        return;
    }
    if (!rmq_call_pending(&seat->heartbeat) && is_due(seat, seat->heartbeat_due_ms))
        send_heartbeat(seat);
    if (seat->registered && !rmq_call_pending(&seat->list) && is_due(seat, seat->list_due_ms)) {
        seat->lists_asked++;
        seat->list_due_ms =
            now_ms(seat) + (seat->member->client->config->proxy ? PROXY_LIST_EVERY_MS : LIST_EVERY_MS);
        ask_about_group(seat, &seat->list, RMQ_MEMBER_LIST);
    }
    if (seat->share_stale && is_due(seat, seat->settled_ms)) {
        seat->share_stale = false;
        rmq_claims_allocate(seat);
    }
    rmq_claims_work(seat);
}

void rmq_seat_wake(struct rmq_seat *seat)
{
    timer_by(&seat->wake, now_ms(seat));
}

bool rmq_seat_follow_routes(struct rmq_seat *seat)
{
    const struct rmq_shard *shard = find_shard(seat);
    seat->share_stale = true;
    rmq_seat_wake(seat);
    if (!shard)
        return rmq_claims_any_assigned(&seat->claims);

    struct rmq_network *network = seat->member->client->network;
    struct rmq_connection *master =
        shard->master ? rmq_connection(network, shard->master, RMQ_CONTROL) : NULL;
    if (master != seat->connection || !master) {
        if (seat->connection || !master)
            rmq_seat_disconnected(seat, master ? "the broker has moved" : "the broker has no master");
        seat->connection = master;
        seat->heartbeat_due_ms = 0;
    }
    return true;
}

void rmq_seat_new(struct member *member, const char *broker)
{
    struct rmq_seat *seat = xmalloc(sizeof *seat);
    *seat = (struct rmq_seat){.member = member,
                              .broker = xstrdup(broker),
                              .filter_checked = !rmq_filter_is_sql(&member->feeds[RMQ_SOURCE].filter),
                              .heartbeat = {.ctx = seat},
                              .list = {on_list, seat},
                              .comparison = {on_comparison, seat},
                              .version = 1};
    timer_init(&seat->wake, member->client->clock, on_wake, seat);
    LIST_INSERT_HEAD(&member->seats, seat, link);
}

void rmq_seat_free(struct rmq_seat *seat)
{
    LIST_REMOVE(seat, link);
    timer_stop(&seat->wake);
    rmq_call_cancel(&seat->heartbeat);
    rmq_call_cancel(&seat->list);
    rmq_call_cancel(&seat->comparison);
    rmq_claims_clear(&seat->claims);
    word_list_clear(&seat->ids);
    free(seat->trouble);
    free(seat->mismatch);
    free(seat->broker);
    free(seat);
}
