/* A queue's lease, timed on our own clock. queue.h declares these. */
#include "core/delivery.h"
#include "core/queue.h"
#include "core/subscription.h"

/* A lock that is merely being handed over is free well within this time. */
enum { EVICT_EVERY_MS = 500 };

void queue_lapse(struct queue *queue)
{
    bool had_lease = queue->lease_until_ms != 0;
    queue->lease_until_ms = 0;
    timer_stop(&queue->lease_timer);
    if (!had_lease)
        return;
    log_warning("lease lapsed", QUEUE_FIELDS(queue), log_str("cause", queue->refusal),
                log_int("open_deliveries", (int64_t)queue->live));
    broker_cancel(&queue->lookup);
    if (queue->phase == PHASE_STARTING) {
        queue->offset_state = OFFSET_UNASKED;
        queue->layout_round = 0;
    }
    if (queue->journal.tenure)
        queue->continuity = LEASE_BROKEN;
    deliveries_cancel(queue, "the lease on its queue lapsed");
    task_soon(&queue->step);
}

static void on_lease_end(void *ctx)
{
    queue_lapse(ctx);
}

void queue_lease_init(struct queue *queue)
{
    timer_init(&queue->lease_timer, queue->clock, on_lease_end, queue);
}

void queue_leased(struct queue *queue, int64_t until_ms)
{
    if (!queue_has_lease(queue)) {
        queue_lapse(queue); /* the process may have been frozen past the timer */
        task_soon(&queue->step);
    }
    if (until_ms <= queue->lease_until_ms || until_ms <= clock_now_ms(queue->clock))
        return;
    queue->lease_until_ms = until_ms;
    queue->evict_ms = 0;
    timer_at(&queue->lease_timer, until_ms);
    trouble_set(&queue->refusal, NULL);
}

static void evict_last_owner(struct queue *queue)
{
    int64_t now_ms = clock_now_ms(queue->clock);
    const char *owner = queue->journal.ledger.owner;
    bool is_due = queue->evict_ms && now_ms >= queue->evict_ms;
    if (is_due || !queue->evict_ms)
        queue->evict_ms = now_ms + EVICT_EVERY_MS;
    if (is_due && !queue->releasing && queue->journal.caught_up && owner &&
        strcmp(owner, queue->sub->engine->setup.client_id) != 0)
        queue->broker->ops->evict(queue->sub->member, queue->place, owner);
}

void queue_refused(struct queue *queue, bool taken, const char *why)
{
    trouble_set(&queue->refusal, why);
    queue->committer.doubted = true; /* a broker that restarts can lose its last commits */
    if (taken) {
        queue_lapse(queue);
        evict_last_owner(queue);
    }
}

/* A sidecar in between shows as a takeover before our next page, or by its pages under another poison topic.
 * Any other client shows by the group's offset. */
void queue_check_continuity(struct queue *queue, int64_t now_ms)
{
    struct source_check *check = queue->sub->check;
    if (queue->continuity == LEASE_BROKEN) {
        queue->continuity = LEASE_CHECKING;
        queue->journal.wants_page = true;
        queue->check_round = rounds_request(&check->rounds);
        task_soon(&queue->sub->step);
    }
    if (queue->continuity != LEASE_CHECKING || !journal_is_idle(&queue->journal) ||
        request_is_pending(&queue->committer.request) ||
        !rounds_has_finished(&check->rounds, queue->check_round))
        return;
    if (source_check_get_other_owner_time(check, queue->place.queue) > queue->other_owner_unix_ms)
        queue_void(queue, "a sidecar with another poison topic has had it");
    else
        queue_check_commit(queue, now_ms);
}
