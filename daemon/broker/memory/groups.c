/* The cluster's side of groups: who is in one, whose share a queue is, and who has its lock. */
#include "broker/memory/store.h"

#include <stdlib.h>

static void announce_change(struct memory_cluster *cluster, const char *group)
{
    struct memory_watch *watch;
    TAILQ_FOREACH (watch, &cluster->watches, link)
        if (strcmp(watch->group, group) == 0)
            task_soon(watch->task);
}

static bool is_sidecar(const char *client_id)
{
    return span_starts(span_of(client_id), SPAN(BROKER_SIDECAR_PREFIX));
}

static bool is_with(const struct memory_seat *seat, const struct memory_call *call)
{
    return strcmp(seat->group, call->group) == 0 && strcmp(seat->topic, call->place.topic) == 0;
}

static bool is_member(struct memory_cluster *cluster, struct memory_seat *seat,
                      const struct memory_call *call)
{
    if (seat->present && clock_now_ms(cluster->clock) - seat->heard_ms > MEMORY_MEMBER_MS) {
        seat->present = false;
        announce_change(cluster, seat->group);
    }
    return seat->present && is_with(seat, call);
}

static struct memory_seat *find_seat(struct memory_cluster *cluster, const struct memory_call *call)
{
    size_t at = 0;
    for (size_t i = 0; i < cluster->seat_count; i++) {
        int order = strcmp(cluster->seats[i].client_id, call->client_id);
        if (order == 0 && is_with(&cluster->seats[i], call))
            return &cluster->seats[i];
        at += order <= 0;
    }
    cluster->seats = xgrow(cluster->seats, cluster->seat_count, sizeof *cluster->seats);
    struct memory_seat *seat = &cluster->seats[at];
    memmove(seat + 1, seat, (cluster->seat_count++ - at) * sizeof *seat);
    *seat = (struct memory_seat){xstrdup(call->group), xstrdup(call->place.topic), xstrdup(call->client_id)};
    return seat;
}

/* Notes that the caller is in its group, or is not. False if a later call of its own has overtaken this one.
 */
static bool take_seat(struct memory_cluster *cluster, struct memory_call *call, bool present)
{
    struct memory_seat *seat = find_seat(cluster, call);
    if (call->serial < seat->serial) {
        memory_call_fail(call, BROKER_FAILED, "a later request came first");
        return false;
    }
    if (is_member(cluster, seat, call) != present)
        announce_change(cluster, call->group);
    seat->present = present;
    seat->serial = call->serial;
    seat->heard_ms = clock_now_ms(cluster->clock);
    return true;
}

static const char *holder_of(struct memory_cluster *cluster, const struct memory_cursor *cursor)
{
    return clock_now_ms(cluster->clock) - cursor->locked_ms > MEMORY_LOCK_MS ? NULL : cursor->holder;
}

static void unlock(struct memory_cluster *cluster, struct memory_cursor *cursor, const char *client_id)
{
    if (!cursor->holder || strcmp(cursor->holder, client_id) != 0)
        return;
    free(cursor->holder);
    cursor->holder = NULL;
    announce_change(cluster, cursor->group);
}

static bool lock(struct memory_cluster *cluster, struct memory_cursor *cursor, const char *client_id)
{
    const char *holder = holder_of(cluster, cursor);
    if (holder && strcmp(holder, client_id) != 0)
        return false;
    if (!holder) {
        free(cursor->holder);
        cursor->holder = xstrdup(client_id);
        cursor->reset = -1;
    }
    cursor->locked_ms = clock_now_ms(cluster->clock);
    return true;
}

static bool has_left(struct memory_cluster *cluster, const struct memory_call *call, const char *client_id)
{
    for (size_t i = 0; i < cluster->seat_count; i++)
        if (is_member(cluster, &cluster->seats[i], call) &&
            strcmp(cluster->seats[i].client_id, client_id) == 0)
            return false;
    return true;
}

/* Runs of queues in the order of client ids, as RocketMQ's clients divide them. */
static void find_share(struct memory_cluster *cluster, struct memory_call *call)
{
    size_t rank = 0;
    for (size_t i = 0; i < cluster->seat_count; i++) {
        struct memory_seat *seat = &cluster->seats[i];
        if (!is_member(cluster, seat, call))
            continue;
        if (strcmp(seat->client_id, call->client_id) == 0) {
            rank = call->member_count;
            call->sidecar_index = call->member_count - call->foreign_count;
        }
        call->member_count++;
        call->foreign_count += !is_sidecar(seat->client_id);
    }
    if (!call->member_count)
        return;
    size_t each = call->queue_count / call->member_count, extra = call->queue_count % call->member_count;
    call->share_start = rank * each + (rank < extra ? rank : extra);
    call->share_end = call->share_start + each + (rank < extra);
}

void memory_serve_renewal(struct memory_cluster *cluster, struct memory_call *call,
                          struct memory_topic *topic)
{
    if (!take_seat(cluster, call, true))
        return;
    find_share(cluster, call);
    /* As on RocketMQ, a lock does not require a listed queue. */
    memory_allocate_queues(topic, call->claim_count);
    for (size_t i = 0; i < call->claim_count; i++) {
        struct memory_claim *claim = &call->claims[i];
        struct memory_cursor *cursor = memory_cursor(topic->queues[i], call->group);
        if (!claim->wanted) {
            unlock(cluster, cursor, call->client_id);
            continue;
        }
        if (claim->evict && is_sidecar(claim->evict) && has_left(cluster, call, claim->evict))
            unlock(cluster, cursor, claim->evict);
        claim->granted = lock(cluster, cursor, call->client_id);
        if (claim->granted) {
            claim->reset = cursor->reset;
            cursor->reset = -1;
        }
    }
}

void memory_serve_departure(struct memory_cluster *cluster, struct memory_call *call,
                            struct memory_topic *topic)
{
    if (!take_seat(cluster, call, false) || call->verb == MEMORY_HANG_UP)
        return;
    for (size_t i = 0; i < topic->allocated_count; i++)
        unlock(cluster, memory_cursor(topic->queues[i], call->group), call->client_id);
}

void memory_serve_members(struct memory_cluster *cluster, struct memory_call *call)
{
    for (size_t i = 0; i < cluster->seat_count; i++)
        if (is_member(cluster, &cluster->seats[i], call))
            ARRAY_PUSH(call->members, call->member_count) = xstrdup(cluster->seats[i].client_id);
}

void memory_reset(struct memory_cluster *cluster, const char *group, struct place place, int64_t offset)
{
    memory_store_commit(cluster, group, place, offset, NULL);
    memory_cursor(memory_find_queue(cluster, place), group)->reset = offset;
    announce_change(cluster, group);
}

const char *memory_lock_holder(struct memory_cluster *cluster, const char *group, struct place place)
{
    return holder_of(cluster, memory_cursor(memory_find_queue(cluster, place), group));
}

void memory_forget_members(struct memory_cluster *cluster)
{
    for (size_t i = 0; i < cluster->seat_count; i++)
        cluster->seats[i].present = false;
    for (struct memory_topic *topic = cluster->topics; topic; topic = topic->hh.next)
        for (size_t i = 0; i < topic->allocated_count; i++)
            for (size_t j = 0; j < topic->queues[i]->cursor_count; j++) {
                struct memory_cursor *cursor = &topic->queues[i]->cursors[j];
                free(cursor->holder);
                cursor->holder = NULL;
            }
}
