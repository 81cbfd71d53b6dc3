#include "broker/rocketmq/claims.h"

#include "base/log.h"
#include "base/text.h"
#include "broker/rocketmq/fastjson.h"
#include "broker/rocketmq/seat.h"

#include <stdlib.h>

enum {
    RENEW_EVERY_MS = 1000,
    /* A refused lock is asked for again soon, since its holder is probably draining. After a minute it is
     * not. */
    FIRST_RETRY_MS = 20,
    LONGEST_RETRY_MS = 120,
    EAGER_FOR_MS = 60000,
    FAILURE_PAUSE_MS = 200,
    REASSIGN_AFTER_MS = 100,
    EVICT_EVERY_MS = 1000,
    LAPSE_MARGIN_MS = 100,
    /* A broker that answers us but has not registered again in this time no longer has the topic. */
    DELISTED_MS = 60000,
};

static int64_t now_ms(const struct rmq_seat *seat)
{
    return clock_now_ms(seat->member->client->clock);
}

/* Any callback may make the member leave, and then nothing more may be said. */
static bool is_live(const struct rmq_seat *seat, const struct rmq_claim *claim)
{
    return claim->assigned && !seat->member->leaving;
}

struct rmq_claim *rmq_claims_find(const struct rmq_claims *claims, size_t feed, int queue_id)
{
    return queue_id >= 0 && (size_t)queue_id < claims->id_count[feed] ? claims->by_id[feed][queue_id] : NULL;
}

bool rmq_claims_any_assigned(const struct rmq_claims *claims)
{
    for (size_t i = 0; i < claims->count; i++) {
        if (claims->all[i]->assigned)
            return true;
    }
    return false;
}

void rmq_claims_clear(struct rmq_claims *claims)
{
    rmq_call_cancel(&claims->call);
    for (size_t i = 0; i < claims->count; i++) {
        free((char *)claims->all[i]->place.queue);
        free(claims->all[i]->evictee);
        free(claims->all[i]);
    }
    for (size_t feed = 0; feed < RMQ_MAX_FEEDS; feed++)
        free(claims->by_id[feed]);
    free(claims->all);
}

json_t *rmq_claim_json(const struct rmq_seat *seat, const struct rmq_claim *claim)
{
    return json_pack("{ss si ss}", "brokerName", seat->broker, "queueId", claim->id, "topic",
                     seat->member->feeds[claim->feed].topic->name);
}

/* The share -------------------------------------------------------------------------------------------- */

static void add_claim(struct rmq_seat *seat, size_t feed)
{
    struct rmq_claims *claims = &seat->claims;
    int id = (int)claims->id_count[feed];
    struct rmq_claim *claim = xmalloc(sizeof *claim);
    /* An earlier run under this id may have died with the lock, and nobody evicts a member that is listed. */
    *claim = (struct rmq_claim){.place = {seat->member->feeds[feed].name, xprintf("%s/%d", seat->broker, id)},
                                .feed = feed,
                                .id = id,
                                .locked = true};
    ARRAY_PUSH(claims->by_id[feed], claims->id_count[feed]) = claim;
    ARRAY_PUSH(claims->all, claims->count) = claim;
}

/* Ids from `readable_count` up. They have an allocation of their own, so that of the others stays Java's. */
static void allocate_retained(struct rmq_seat *seat, int readable_count)
{
    const struct member *member = seat->member;
    for (size_t i = 0; i < member->retained_count; i++) {
        const struct rmq_queue *queue = &member->retained_queues[i];
        if (queue->id < readable_count || strcmp(queue->broker, seat->broker) != 0)
            continue;
        while (seat->claims.id_count[RMQ_SOURCE] <= (size_t)queue->id)
            add_claim(seat, RMQ_SOURCE);
        struct rmq_claim *claim = seat->claims.by_id[RMQ_SOURCE][queue->id];
        claim->retained = true;
        if (member->offset_file)
            claim->share = true;
        else if (rmq_seat_may_lock(seat))
            claim->share = span_equal(span_of(rmq_find_retained_owner(&seat->ids, queue->id)),
                                      span_of(member->client->id));
        else
            claim->share = claim->assigned && !claim->revoked;
    }
}

static void allocate_feed(struct rmq_seat *seat, size_t feed)
{
    const struct member *member = seat->member;
    const struct rmq_route *route = &member->feeds[feed].topic->route;
    const struct rmq_shard *shard = rmq_route_find(route, seat->broker);
    /* The queues of a broker that is down stay ours, so that they show as waiting. */
    if (shard && !(member->offset_file ? seat->filter_checked : rmq_seat_may_lock(seat)))
        return;
    if (shard && shard->absent_since_ms &&
        (!seat->listed || now_ms(seat) < shard->absent_since_ms + DELISTED_MS))
        return;

    int readable = shard ? rmq_shard_readable(shard) : 0;
    while (seat->claims.id_count[feed] < (size_t)readable)
        add_claim(seat, feed);
    for (size_t id = 0; id < seat->claims.id_count[feed]; id++) {
        struct rmq_claim *claim = seat->claims.by_id[feed][id];
        claim->share = claim->id < readable;
        claim->retained = false;
        if (claim->share && !member->offset_file) {
            size_t owner = rmq_route_owner(route, shard, claim->id, seat->ids.count);
            claim->share = strcmp(seat->ids.words[owner], member->client->id) == 0;
        }
    }
    if (feed == RMQ_SOURCE)
        allocate_retained(seat, readable);
}

void rmq_claims_allocate(struct rmq_seat *seat)
{
    for (size_t feed = 0; feed < seat->member->feed_count; feed++)
        allocate_feed(seat, feed);
}

static void follow_share(struct rmq_seat *seat, struct rmq_claim *claim)
{
    const struct member *member = seat->member;
    if (claim->share && !claim->assigned && claim->due_ms <= now_ms(seat)) {
        claim->assigned = true;
        claim->assigned_as_retained = claim->retained;
        claim->revoked = false;
        claim->refused_since_ms = claim->lease_until_ms = claim->quiet_until_ms = 0;
        member->events->on_assign(member->ctx, claim->place);
    } else if (claim->assigned && !claim->revoked &&
               (!claim->share || claim->retained != claim->assigned_as_retained)) {
        claim->revoked = true;
        if (seat->listed || member->offset_file) {
            member->events->on_revoke(member->ctx, claim->place, INT64_MAX);
        } else {
            rmq_claim_release(seat, claim);
            member->events->on_lost(member->ctx, claim->place, "its broker has left the cluster");
        }
    }
}

void rmq_claim_release(struct rmq_seat *seat, struct rmq_claim *claim)
{
    claim->assigned = false;
    /* A caller that is on its way out would only give it back again. */
    claim->due_ms = claim->revoked ? 0 : now_ms(seat) + REASSIGN_AFTER_MS;
    free(claim->evictee);
    claim->evictee = NULL;
    rmq_seat_wake(seat);
}

/* Locking ---------------------------------------------------------------------------------------------- */

/* Names the claims that are marked `asked`. */
static void send_request(struct rmq_seat *seat, int code, const char *client_id,
                         void (*on_reply)(void *ctx, const struct rmq_frame *reply))
{
    json_t *queues = json_array();
    for (size_t i = 0; i < seat->claims.count; i++) {
        if (seat->claims.all[i]->asked)
            json_array_append_new(queues, rmq_claim_json(seat, seat->claims.all[i]));
    }
    struct rmq_buffer body = {0};
    rmq_json_put(&body, json_pack("{ss ss so}", "consumerGroup", seat->member->group, "clientId", client_id,
                                  "mqSet", queues));
    struct rmq_frame request = {.code = code, .body = rmq_buffer_span(&body)};
    rmq_frame_add(&request, "bname", seat->broker);
    seat->claims.call = (struct rmq_call){on_reply, seat};
    rmq_call(&seat->claims.call, seat->connection, &request, RMQ_TIMEOUT_MS);
    rmq_buffer_clear(&body);
}

static void refuse_all(struct rmq_seat *seat, const char *why, bool forgotten)
{
    for (size_t i = 0; i < seat->claims.count; i++) {
        struct rmq_claim *claim = seat->claims.all[i];
        /* A grant looks the same whether or not another client had the queue meanwhile. Letting the lease run
         * out makes the caller check. */
        if (forgotten && claim->lease_until_ms)
            claim->quiet_until_ms = claim->lease_until_ms + LAPSE_MARGIN_MS;
        if (is_live(seat, claim))
            seat->member->events->on_refused(seat->member->ctx, claim->place, false, why);
    }
}

void rmq_claims_interrupt(struct rmq_seat *seat, const char *why)
{
    seat->claims.renewal_due_ms = 0;
    if (!seat->member->offset_file)
        refuse_all(seat, why, true);
}

static void report_lease(struct rmq_seat *seat, struct rmq_claim *claim, int64_t asked_ms)
{
    claim->refused_since_ms = 0;
    claim->due_ms = asked_ms < claim->quiet_until_ms ? claim->quiet_until_ms : CLOCK_NEVER;
    if (asked_ms < claim->quiet_until_ms || asked_ms + BROKER_LEASE_MS <= now_ms(seat))
        return;
    claim->lease_until_ms = asked_ms + BROKER_LEASE_MS;
    seat->member->events->on_lease(seat->member->ctx, claim->place, claim->lease_until_ms);
}

static void report_taken(struct rmq_seat *seat, struct rmq_claim *claim)
{
    if (!claim->refused_since_ms)
        claim->refused_since_ms = now_ms(seat);
    int64_t waited_ms = now_ms(seat) - claim->refused_since_ms;
    int64_t delay_ms = FIRST_RETRY_MS + waited_ms / 20;
    claim->due_ms = now_ms(seat) + (delay_ms < LONGEST_RETRY_MS ? delay_ms : LONGEST_RETRY_MS);
    if (waited_ms > EAGER_FOR_MS)
        claim->due_ms = CLOCK_NEVER;
    claim->lease_until_ms = claim->quiet_until_ms = 0;
    seat->member->events->on_refused(seat->member->ctx, claim->place, true,
                                     "another client holds the queue's lock");
}

/* False if the reply is a failure. */
static bool read_grants(struct rmq_seat *seat, const struct rmq_frame *reply)
{
    json_t *root = reply->code == RMQ_SUCCESS ? rmq_json_parse(reply->body) : NULL;
    const json_t *grants = json_object_get(root, "lockOKMQSet");
    for (size_t i = 0; i < json_array_size(grants); i++) {
        const json_t *queue = json_array_get(grants, i);
        for (size_t feed = 0; feed < seat->member->feed_count; feed++) {
            struct rmq_claim *claim =
                rmq_claims_find(&seat->claims, feed, (int)rmq_json_int(queue, "queueId"));
            if (claim && strcmp(rmq_json_text(queue, "topic"), seat->member->feeds[feed].topic->name) == 0)
                claim->granted = true;
        }
    }
    bool good = json_is_object(root);
    json_decref(root);
    return good;
}

static void on_locked(void *ctx, const struct rmq_frame *reply)
{
    struct rmq_seat *seat = ctx;
    rmq_seat_wake(seat);
    if (!read_grants(seat, reply)) {
        const struct broker_config *config = seat->member->client->config;
        struct error err;
        rmq_frame_explain(reply, config, &err);
        error_wrap(&err, "cannot lock on %s", seat->broker);
        seat->claims.renewal_due_ms = seat->claims.resume_ms = now_ms(seat) + FAILURE_PAUSE_MS;
        /* A connection to a proxy outlives the broker behind it. */
        refuse_all(seat, err.text, config->proxy);
        return;
    }
    for (size_t i = 0; i < seat->claims.count; i++) {
        struct rmq_claim *claim = seat->claims.all[i];
        if (!claim->asked)
            continue;
        claim->locked = claim->granted;
        if (is_live(seat, claim) && !claim->granted)
            report_taken(seat, claim);
        else if (is_live(seat, claim) && rmq_seat_may_lock(seat))
            report_lease(seat, claim, seat->claims.call.sent_ms);
    }
}

/* Marks what is due to be locked, and wakes the seat for the rest. */
static bool choose_locks(struct rmq_seat *seat)
{
    struct rmq_claims *claims = &seat->claims;
    bool renewing = now_ms(seat) >= claims->renewal_due_ms;
    if (renewing)
        claims->renewal_due_ms = now_ms(seat) + RENEW_EVERY_MS;
    int64_t next_ms = claims->renewal_due_ms;
    bool any = false;
    for (size_t i = 0; i < claims->count; i++) {
        struct rmq_claim *claim = claims->all[i];
        claim->asked = claim->assigned && (renewing || claim->due_ms <= now_ms(seat));
        claim->granted = false;
        claim->locked |= claim->asked;
        any |= claim->asked;
        if (claim->assigned && !claim->asked && claim->due_ms < next_ms)
            next_ms = claim->due_ms;
    }
    timer_by(&seat->wake, next_ms);
    return any;
}

/* Every broadcasting member reads every queue, so there is nobody to keep out. */
static void grant_locally(struct rmq_seat *seat)
{
    choose_locks(seat);
    rmq_member_count(seat->member);
    for (size_t i = 0; i < seat->claims.count; i++) {
        if (seat->claims.all[i]->asked && is_live(seat, seat->claims.all[i]))
            report_lease(seat, seat->claims.all[i], now_ms(seat));
    }
}

/* Unlocking -------------------------------------------------------------------------------------------- */

static void on_unlocked(void *ctx, const struct rmq_frame *reply)
{
    struct rmq_seat *seat = ctx;
    rmq_seat_wake(seat);
    if (reply->code != RMQ_SUCCESS && !seat->member->leaving) {
        seat->claims.unlock_resume_ms = now_ms(seat) + RENEW_EVERY_MS;
        return;
    }
    for (size_t i = 0; i < seat->claims.count; i++)
        seat->claims.all[i]->locked &= !seat->claims.all[i]->asked;
}

static bool unlock(struct rmq_seat *seat, bool everything)
{
    bool any = false;
    for (size_t i = 0; i < seat->claims.count; i++) {
        struct rmq_claim *claim = seat->claims.all[i];
        claim->asked = claim->locked && (everything || (!claim->assigned && !claim->share));
        any |= claim->asked;
    }
    if (any)
        send_request(seat, RMQ_UNLOCK, seat->member->client->id, on_unlocked);
    return any;
}

bool rmq_claims_give_up(struct rmq_seat *seat)
{
    if (rmq_call_pending(&seat->claims.call))
        return false;
    return seat->member->offset_file || !rmq_seat_may_lock(seat) || !unlock(seat, true);
}

void rmq_claim_evict(struct rmq_seat *seat, struct rmq_claim *claim, const char *owner)
{
    if (!claim->assigned || claim->evictee || seat->member->offset_file ||
        now_ms(seat) < claim->evicted_ms + EVICT_EVERY_MS ||
        !span_starts(span_of(owner), SPAN(BROKER_SIDECAR_PREFIX)) || !text_is_utf8(span_of(owner)) ||
        rmq_seat_lists(seat, owner))
        return;
    claim->evictee = xstrdup(owner);
    claim->evict_after_list = seat->lists_asked + 1;
    rmq_seat_refresh_list(seat);
}

static void on_evicted(void *ctx, const struct rmq_frame *reply)
{
    rmq_seat_wake(ctx);
}

/* Breaks the locks of one member that a list, asked for since, has shown to be gone. */
static bool evict(struct rmq_seat *seat)
{
    char *owner = NULL;
    int64_t count = 0;
    for (size_t i = 0; i < seat->claims.count; i++) {
        struct rmq_claim *claim = seat->claims.all[i];
        claim->asked = false;
        if (!claim->evictee || seat->lists_answered < claim->evict_after_list ||
            (owner && strcmp(owner, claim->evictee) != 0))
            continue;
        if (!rmq_seat_lists(seat, claim->evictee)) {
            owner = owner ? owner : xstrdup(claim->evictee);
            claim->asked = true;
            claim->due_ms = claim->evicted_ms = now_ms(seat);
            count++;
        }
        free(claim->evictee);
        claim->evictee = NULL;
    }
    if (owner) {
        log_info("unlocking for a sidecar that has left", log_str("group", seat->member->group),
                 log_str("broker", seat->broker), log_str("owner", owner), log_int("queues", count));
        send_request(seat, RMQ_UNLOCK, owner, on_evicted);
    }
    free(owner);
    return count > 0;
}

void rmq_claims_work(struct rmq_seat *seat)
{
    struct rmq_claims *claims = &seat->claims;
    for (size_t i = 0; i < claims->count && !seat->member->leaving; i++) {
        struct rmq_claim *claim = claims->all[i];
        follow_share(seat, claim);
        if (claim->share && !claim->assigned)
            timer_by(&seat->wake, claim->due_ms);
    }
    if (seat->member->leaving || rmq_call_pending(&claims->call))
        return;
    if (seat->member->offset_file) {
        grant_locally(seat);
    } else if (now_ms(seat) < claims->resume_ms) {
        timer_by(&seat->wake, claims->resume_ms);
    } else if (rmq_seat_may_lock(seat)) {
        bool busy = (now_ms(seat) >= claims->unlock_resume_ms && unlock(seat, false)) || evict(seat);
        if (!busy && choose_locks(seat))
            send_request(seat, RMQ_LOCK, seat->member->client->id, on_locked);
    }
}
