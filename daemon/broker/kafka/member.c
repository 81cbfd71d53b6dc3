#include "broker/kafka/member.h"

#include "broker/kafka/assignment.h"
#include "broker/kafka/call.h"
#include "broker/kafka/failure.h"
#include "broker/kafka/groups.h"
#include "broker/kafka/lease.h"
#include "broker/kafka/producer.h"
#include "broker/kafka/shares.h"
#include "broker/kafka/stream.h"

#include <stdlib.h>

enum { TICK_MS = 100, RENEW_MS = 1000, RETRY_MS = 250, LEAVE_MS = 3000, SLOW_JOIN_MS = 5000 };

/* librdkafka sends at most one JoinGroup in JOIN_INTERVAL_MS. MAX_REJOINS bounds the rebalances for a group
 * leader whose assignor never assigns every partition. */
enum { JOIN_INTERVAL_MS = 1000, MAX_REJOINS = 3, LEAVE_POLL_MS = 5 };

/* The check for orphaned partitions (assignment.h) that follows the replacement of a static member. */
enum recovery_state {
    RECOVERY_NONE,
    RECOVERY_CHECKING, /* assigned partitions are not announced yet */
    RECOVERY_RETRYING, /* the check failed; partitions are announced while it is retried */
    RECOVERY_LEAVING,  /* unsubscribed, and waiting for the LeaveGroup response */
};

struct member {
    struct kafka *kafka;
    const struct member_events *events;
    void *ctx;
    char *topic;
    char *group;
    char *instance_id;
    struct word_list tags;

    struct kafka_client *client; /* NULL until the group has been described, and between attempts */
    struct kafka_committer committer;
    char *member_id; /* as of the last rebalance */
    int64_t session_ms;
    int64_t rebalance_ms;
    int64_t joined_ms;
    bool unlisted; /* the group was last described without us */
    bool fenced;   /* another process has taken our instance id */

    struct kafka_shares shares;
    int64_t rejoin_by_ms; /* CLOCK_NEVER unless librdkafka is waiting for our answer to a revoke */

    struct request describe;
    struct kafka_evidence evidence;
    int64_t describe_at_ms;
    int64_t lease_from_ms;
    size_t member_count;
    size_t foreign_count;
    bool troubled;
    bool warned;

    enum recovery_state recovery;
    struct request orphan_check;
    int64_t recovery_at_ms; /* the time of the next check; in RECOVERY_LEAVING, the deadline */
    int rejoin_count;

    int64_t leave_by_ms; /* 0 unless it is leaving */
    struct timer tick;
    LIST_ENTRY(member) link;
};

static int64_t now_ms(const struct member *member)
{
    return clock_now_ms(member->kafka->clock);
}

static void set_trouble(struct member *member, const char *why)
{
    bool changes = why || member->troubled;
    member->troubled = why != NULL;
    if (changes && !member->leave_by_ms)
        member->events->on_trouble(member->ctx, why);
}

static void forget_member_id(struct member *member)
{
    broker_cancel(&member->describe);
    broker_cancel(&member->orphan_check);
    free(member->member_id);
    member->member_id = NULL;
    member->unlisted = false;
    member->joined_ms = now_ms(member);
}

static void drop_client(struct member *member)
{
    forget_member_id(member);
    member->recovery = RECOVERY_NONE;
    if (!member->client)
        return;
    kafka_committer_clear(&member->committer);
    member->shares.committer = NULL;
    kafka_client_release_member(member->client);
    member->client = NULL;
    member->rejoin_by_ms = CLOCK_NEVER;
}

/* For when librdkafka's idea of our assignment can no longer be trusted. */
static void start_over(struct member *member, const char *why)
{
    drop_client(member);
    member->describe_at_ms = now_ms(member) + RETRY_MS;
    kafka_shares_lose_all(&member->shares, SHARE_DUE, why);
    set_trouble(member, why);
}

/* Rebalances --------------------------------------------------------------------------------------------- */

/* librdkafka keeps the group's assignment apart from what it is told to fetch, and it is told to fetch
 * nothing. */
static void answer_rebalance(struct member *member, bool assigned)
{
    rd_kafka_t *rk = member->client->rk;
    rd_kafka_topic_partition_list_t *none = rd_kafka_topic_partition_list_new(0);
    const char *protocol = rd_kafka_rebalance_protocol(rk);
    rd_kafka_error_t *error = NULL;
    member->rejoin_by_ms = CLOCK_NEVER;
    if (protocol && strcmp(protocol, "COOPERATIVE") == 0)
        error = assigned ? rd_kafka_incremental_assign(rk, none) : rd_kafka_incremental_unassign(rk, none);
    else
        (void)rd_kafka_assign(rk, assigned ? none : NULL);
    rd_kafka_topic_partition_list_destroy(none);
    kafka_committer_on_answered(&member->committer);
    if (error) {
        start_over(member, rd_kafka_error_string(error));
        rd_kafka_error_destroy(error);
    }
}

/* False if we had partitions under another id: then someone else may have had them in between. */
static bool learn_member_id(struct member *member)
{
    char *id = rd_kafka_memberid(member->client->rk);
    bool same = id && member->member_id && strcmp(id, member->member_id) == 0;
    if (!same) {
        forget_member_id(member);
        member->member_id = xstrdup(id ? id : "");
    }
    rd_kafka_mem_free(member->client->rk, id);
    return same || !kafka_shares_any(&member->shares);
}

static void on_assigned(struct member *member, const rd_kafka_topic_partition_list_t *list)
{
    if (!learn_member_id(member)) {
        start_over(member, "the group dropped this member");
        return;
    }
    for (int i = 0; i < list->cnt; i++)
        if (strcmp(list->elems[i].topic, member->topic) == 0 &&
            !kafka_share_of(&member->shares, list->elems[i].partition))
            kafka_shares_set(&member->shares, list->elems[i].partition, SHARE_DUE);
    set_trouble(member, NULL);
    answer_rebalance(member, true);
}

static void on_revoked(struct member *member, const rd_kafka_topic_partition_list_t *list)
{
    bool lost = rd_kafka_assignment_lost(member->client->rk);
    /* The rebalance began no earlier than the last heartbeat that did not mention it. */
    int64_t heard_ms = member->client->wire.heard_ms;
    member->rejoin_by_ms = heard_ms + member->rebalance_ms - KAFKA_LEASE_MARGIN_MS;
    int64_t within_ms = member->rejoin_by_ms - now_ms(member);
    if (lost)
        forget_member_id(member);
    for (int i = 0; i < list->cnt; i++) {
        if (strcmp(list->elems[i].topic, member->topic) != 0)
            continue;
        if (lost)
            kafka_shares_lose(&member->shares, list->elems[i].partition, "the group dropped this member");
        else
            kafka_shares_revoke(&member->shares, list->elems[i].partition, within_ms > 0 ? within_ms : 0);
    }
}

static void on_error(struct member *member, rd_kafka_event_t *event)
{
    struct error why;
    bool is_the_brokers = rd_kafka_event_error(event) > 0;
    rd_kafka_resp_err_t code = rd_kafka_fatal_error(member->client->rk, why.text, sizeof why.text);
    if (code) {
        member->fenced = code == RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID;
        start_over(member,
                   member->fenced ? "another process has joined with the same instance id" : why.text);
    } else if (!member->member_id || is_the_brokers) {
        kafka_explain(member->kafka, rd_kafka_event_error(event), rd_kafka_event_error_string(event), &why);
        set_trouble(member, why.text);
    }
}

static void on_event(void *ctx, rd_kafka_event_t *event)
{
    struct member *member = ctx;
    rd_kafka_event_type_t type = rd_kafka_event_type(event);
    kafka_committer_on_event(&member->committer, event);
    if (type == RD_KAFKA_EVENT_ERROR) {
        on_error(member, event);
    } else if (type == RD_KAFKA_EVENT_REBALANCE) {
        if (rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS)
            on_assigned(member, rd_kafka_event_topic_partition_list(event));
        else
            on_revoked(member, rd_kafka_event_topic_partition_list(event));
        timer_by(&member->tick, now_ms(member));
    }
}

/* Joining, and leases ------------------------------------------------------------------------------------ */

static rd_kafka_resp_err_t subscribe_to_topic(struct member *member)
{
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, member->topic, RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(member->client->rk, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    return code;
}

static bool start_client(struct member *member, struct error *err)
{
    rd_kafka_conf_t *conf = kafka_settings(member->kafka, KAFKA_MEMBER, err);
    if (!conf)
        return false;
    /* librdkafka sends a heartbeat or a JoinGroup only when its main thread wakes, as it does for statistics.
     * Taking them off the queue then counts as a poll, for max.poll.interval.ms. The committer reads them. */
    kafka_set_int(conf, "statistics.interval.ms", TICK_MS);
    kafka_set(conf, "group.id", member->group);
    kafka_set(conf, "group.instance.id", member->instance_id);
    member->session_ms = kafka_get_int(conf, "session.timeout.ms");
    member->rebalance_ms = kafka_get_int(conf, "max.poll.interval.ms");
    member->client = kafka_client_new(member->kafka, KAFKA_MEMBER, conf, err);
    if (!member->client)
        return false;
    member->client->on_event = on_event;
    member->client->ctx = member;
    member->joined_ms = now_ms(member);
    kafka_committer_init(&member->committer, member->client, member->topic);
    member->shares.committer = &member->committer;
    rd_kafka_resp_err_t code = subscribe_to_topic(member);
    if (code)
        drop_client(member);
    return !code || error_set(err, "cannot subscribe to %s: %s", member->topic, rd_kafka_err2str(code));
}

static void join(struct member *member, const struct kafka_group_reply *group)
{
    struct error why;
    for (size_t i = 0; i < group->reply.count; i++) {
        if (!span_equal(span_of(group->peers[i].instance_id), span_of(member->instance_id)))
            continue;
        if (member->fenced) {
            error_set(&why, "another process is in group %s with the same instance id, %s", member->group,
                      member->instance_id);
            set_trouble(member, why.text);
            return;
        }
        member->recovery = RECOVERY_CHECKING;
        member->recovery_at_ms = 0;
        member->rejoin_count = 0;
        /* Joining takes its partitions at once. Unless it is our own dead self, it may still be running. */
        if (strcmp(group->reply.members[i].id, member->kafka->client_id) != 0)
            member->lease_from_ms = CLOCK_NEVER;
    }
    member->fenced = false;
    if (!start_client(member, &why))
        set_trouble(member, why.text);
}

static void report_members(struct member *member, const struct broker_reply *reply)
{
    size_t foreign = 0;
    const struct member_info *other = NULL;
    for (size_t i = 0; i < reply->count; i++) {
        foreign += !span_starts(span_of(reply->members[i].id), SPAN(BROKER_SIDECAR_PREFIX));
        if (reply->members[i].differs)
            other = &reply->members[i];
    }
    if (reply->count != member->member_count || foreign != member->foreign_count) {
        member->member_count = reply->count;
        member->foreign_count = foreign;
        member->events->on_members(member->ctx, reply->count, foreign);
    }
    if (member->warned == (other != NULL) || member->leave_by_ms)
        return;
    member->warned = other != NULL;
    struct error what;
    if (other)
        error_set(&what, "member %s of group %s subscribes differently: %s", other->id, member->group,
                  other->subscription);
    member->events->on_warning(member->ctx, other ? what.text : NULL);
}

/* Renews every lease; or with `refusal`, says why not. */
static void tell_leases(struct member *member, const char *refusal)
{
    int64_t until_ms = kafka_lease_until(&member->evidence, member->session_ms, member->rejoin_by_ms);
    if (!refusal && now_ms(member) < member->lease_from_ms)
        refusal = "waiting out the lease of the last process with this instance id";
    else if (!refusal && until_ms <= now_ms(member))
        refusal = "the group's coordinator is not answering heartbeats";
    if (refusal)
        kafka_shares_refuse(&member->shares, member->unlisted, refusal);
    else
        kafka_shares_renew(&member->shares, until_ms);
}

static bool is_listed(const struct member *member, const struct kafka_group_reply *group)
{
    for (size_t i = 0; i < group->reply.count; i++)
        if (span_equal(span_of(group->peers[i].member_id), span_of(member->member_id)))
            return true;
    return false;
}

static void on_described(void *ctx, const struct broker_reply *reply)
{
    struct member *member = ctx;
    const struct kafka_group_reply *group = (const struct kafka_group_reply *)reply;
    if (reply->status != BROKER_OK) {
        member->describe_at_ms = now_ms(member) + RETRY_MS;
        if (member->member_id)
            tell_leases(member, reply->error);
        else
            set_trouble(member, reply->error);
    } else if (!member->client) {
        join(member, group);
    } else if (is_listed(member, group)) {
        if (member->lease_from_ms == CLOCK_NEVER)
            member->lease_from_ms = now_ms(member) + BROKER_LEASE_MS;
        member->unlisted = false;
        if (member->troubled && kafka_shares_any(&member->shares))
            set_trouble(member, NULL);
        report_members(member, reply);
        tell_leases(member, NULL);
    } else if (!member->unlisted) {
        /* By the next time, a heartbeat should have told librdkafka, which then knows whether we were fenced.
         */
        member->unlisted = true;
        tell_leases(member, "the group dropped this member");
    } else {
        start_over(member, "the group dropped this member");
    }
}

static void describe(struct member *member)
{
    member->evidence = (struct kafka_evidence){.asked_ms = now_ms(member)};
    if (member->client) {
        member->evidence.join_open = member->client->wire.join_open;
        member->evidence.heard_ms = member->client->wire.heard_ms;
        member->evidence.answered_ms = member->client->wire.answered_ms;
    }
    member->describe_at_ms = now_ms(member) + RENEW_MS;
    kafka_describe_group(member->kafka, member->group, member->topic, &member->tags, &member->describe);
}

/* librdkafka has no call that only starts a rebalance, so the member leaves the group and joins it again. */
static void start_rejoin(struct member *member, size_t orphan_count)
{
    log_info("rejoining the group to rebalance unassigned partitions", log_str("group", member->group),
             log_str("topic", member->topic), log_int("partition_count", (int64_t)orphan_count));
    member->recovery = RECOVERY_LEAVING;
    member->recovery_at_ms = now_ms(member) + LEAVE_MS;
    member->rejoin_count++;
    broker_cancel(&member->describe);
    /* No lease may outlast the LeaveGroup. Each share stays SHARE_DUE until librdkafka revokes it. */
    for (int32_t i = 0; (size_t)i < member->shares.count; i++) {
        if (kafka_share_of(&member->shares, i) < SHARE_HELD)
            continue;
        kafka_shares_lose(&member->shares, i, "rejoining the group to rebalance unassigned partitions");
        kafka_shares_set(&member->shares, i, SHARE_DUE);
    }
    member->client->wire.left = false;
    (void)rd_kafka_unsubscribe(member->client->rk);
}

static void finish_rejoin(struct member *member)
{
    bool has_left = member->client->wire.left;
    if (!has_left && now_ms(member) < member->recovery_at_ms) {
        timer_after(&member->tick, LEAVE_POLL_MS);
    } else if (!has_left || kafka_shares_any(&member->shares) || subscribe_to_topic(member)) {
        start_over(member, "the rejoin did not complete; restarting the group client");
    } else {
        /* A failed LeaveGroup starts no rebalance, so the next assignment is checked too. */
        forget_member_id(member);
        member->recovery = RECOVERY_CHECKING;
        member->recovery_at_ms = 0;
    }
}

static void on_orphans_counted(void *ctx, const struct broker_reply *reply)
{
    struct member *member = ctx;
    timer_by(&member->tick, now_ms(member));
    if (reply->status != BROKER_OK) {
        if (member->recovery != RECOVERY_RETRYING)
            log_warning("cannot check the group for unassigned partitions; retrying",
                        log_str("group", member->group), log_str("error", reply->error));
        member->recovery = RECOVERY_RETRYING;
        member->recovery_at_ms = now_ms(member) + RENEW_MS;
    } else if (reply->count == 0) {
        member->recovery = RECOVERY_NONE;
    } else if (member->rejoin_count == MAX_REJOINS) {
        log_warning("the group leader leaves partitions unassigned", log_str("group", member->group),
                    log_str("topic", member->topic), log_int("partition_count", (int64_t)reply->count));
        member->recovery = RECOVERY_NONE;
    } else if (now_ms(member) < member->lease_from_ms ||
               now_ms(member) < member->joined_ms + JOIN_INTERVAL_MS) {
        /* The replaced process may hold leases until lease_from_ms. After JOIN_INTERVAL_MS, the JoinGroup
         * follows the LeaveGroup immediately, so that both normally fall into one rebalance. */
        member->recovery_at_ms = now_ms(member) + RETRY_MS;
    } else {
        start_rejoin(member, reply->count);
    }
}

/* Returns true while assigned partitions must not be announced. */
static bool advance_recovery(struct member *member)
{
    if (member->recovery == RECOVERY_LEAVING)
        finish_rejoin(member);
    else if (member->recovery != RECOVERY_NONE && member->member_id &&
             now_ms(member) >= member->recovery_at_ms && !request_is_pending(&member->orphan_check))
        kafka_count_orphaned_partitions(member->kafka, member->group, member->topic, &member->orphan_check);
    return member->recovery == RECOVERY_CHECKING || member->recovery == RECOVERY_LEAVING;
}

static void finish_revoke(struct member *member)
{
    if (member->leave_by_ms || now_ms(member) >= member->rejoin_by_ms)
        kafka_shares_lose_all(&member->shares, SHARE_REVOKING, "the rebalance could wait no longer");
    if (!member->shares.revoking_count)
        answer_rebalance(member, false);
}

static void go_on_leaving(struct member *member)
{
    struct kafka_client *client = member->client;
    if (client && client->wire.has_joined && !client->wire.left && !member->kafka->config->instance_id &&
        now_ms(member) < member->leave_by_ms) {
        timer_after(&member->tick, LEAVE_POLL_MS);
        return;
    }
    drop_client(member);
    timer_stop(&member->tick);
    member->events->on_left(member->ctx);
}

static void on_tick(void *ctx)
{
    struct member *member = ctx;
    timer_after(&member->tick, TICK_MS);
    if (member->rejoin_by_ms != CLOCK_NEVER)
        finish_revoke(member);
    if (member->leave_by_ms) {
        go_on_leaving(member);
        return;
    }
    bool is_recovering = advance_recovery(member);
    if (member->recovery == RECOVERY_LEAVING)
        return;
    if (!is_recovering && kafka_shares_announce(&member->shares)) {
        broker_cancel(&member->describe); /* its evidence may be from before the join */
        member->describe_at_ms = 0;
    }
    bool joining = member->client && !member->member_id;
    if (joining && !member->troubled && now_ms(member) - member->joined_ms > SLOW_JOIN_MS)
        set_trouble(member, "waiting for the group to rebalance");
    if (!joining && !member->leave_by_ms && now_ms(member) >= member->describe_at_ms &&
        !request_is_pending(&member->describe))
        describe(member);
}

struct member *kafka_join(struct broker *broker, const struct subscription_config *subscription,
                          const struct member_events *events, void *ctx)
{
    struct kafka *kafka = kafka_of(broker);
    struct member *member = xcalloc(1, sizeof *member);
    member->kafka = kafka;
    member->events = events;
    member->ctx = ctx;
    member->topic = xstrdup(subscription->topic);
    member->group = xstrdup(subscription->group);
    member->shares = (struct kafka_shares){.topic = member->topic, .events = events, .ctx = ctx};
    member->instance_id =
        kafka->config->instance_id
            ? xstrdup(kafka->config->instance_id)
            : kafka_default_instance_id(kafka->client_id, subscription->topic, &subscription->tags);
    for (size_t i = 0; i < subscription->tags.count; i++)
        word_list_add(&member->tags, span_of(subscription->tags.words[i]));
    member->rejoin_by_ms = CLOCK_NEVER;
    member->describe = (struct request){.on_done = on_described, .ctx = member};
    member->orphan_check = (struct request){.on_done = on_orphans_counted, .ctx = member};
    timer_init(&member->tick, kafka->clock, on_tick, member);
    timer_after(&member->tick, 0);
    LIST_INSERT_HEAD(&kafka->members, member, link);

    kafka_producer_prepare(kafka, subscription->state_topic);
    kafka_streams_prepare(kafka->streams, subscription->state_topic);
    kafka_streams_prepare(kafka->streams, subscription->topic);
    return member;
}

void kafka_release(struct member *member, struct place place)
{
    int32_t partition = kafka_partition(place.queue);
    enum kafka_share share = kafka_share_of(&member->shares, partition);
    if (share < SHARE_HELD)
        return;
    kafka_shares_set(&member->shares, partition, share == SHARE_HELD ? SHARE_DUE : SHARE_NONE);
    if (share == SHARE_REVOKING)
        timer_by(&member->tick, now_ms(member));
}

void kafka_leave(struct member *member)
{
    member->leave_by_ms = now_ms(member) + LEAVE_MS;
    member->shares.is_leaving = true;
    broker_cancel(&member->orphan_check);
    broker_cancel(&member->describe);
    /* A static member sends no LeaveGroup when it closes, but does when it unsubscribes. */
    if (member->client && !member->kafka->config->instance_id) {
        member->client->wire.left = false;
        (void)rd_kafka_unsubscribe(member->client->rk);
    }
    timer_by(&member->tick, now_ms(member));
}

void kafka_member_close(struct member *member)
{
    drop_client(member);
    timer_stop(&member->tick);
    LIST_REMOVE(member, link);
    word_list_clear(&member->tags);
    kafka_shares_clear(&member->shares);
    free(member->instance_id);
    free(member->group);
    free(member->topic);
    free(member);
}

void kafka_commit(struct broker *broker, struct member *member, const char *group, struct place place,
                  int64_t offset, struct request *request)
{
    int32_t partition = kafka_partition(place.queue);
    if (!member || strcmp(group, member->group) != 0) {
        kafka_set_group_offset(kafka_of(broker), group, place, offset, request);
    } else if (member->client && strcmp(place.topic, member->topic) == 0 &&
               kafka_share_of(&member->shares, partition) >= SHARE_HELD) {
        kafka_committer_add(&member->committer, partition, offset, request);
    } else {
        struct kafka_call *call =
            kafka_call_new(member->kafka, sizeof *call, request, xprintf("group %s", group));
        kafka_call_refuse(call, RD_KAFKA_RESP_ERR__ASSIGNMENT_LOST, NULL);
    }
}

const struct word_list *kafka_member_tags(const struct member *member)
{
    return member ? &member->tags : NULL;
}
