/* Asking the broker for a queue's offsets. queue.h declares these. */
#include "core/queue.h"
#include "core/subscription.h"

enum { RETRY_MS = 300 };

static bool prepare(struct queue *queue, int64_t now_ms, void (*on_done)(void *, const struct broker_reply *))
{
    if (request_is_pending(&queue->lookup) || now_ms < queue->lookup_retry_ms)
        return false;
    queue->lookup = (struct request){.on_done = on_done, .ctx = queue};
    return true;
}

static bool succeeded(struct queue *queue, const struct broker_reply *reply)
{
    trouble_set(&queue->lookup_trouble, reply->error);
    if (reply->status != BROKER_OK)
        queue->lookup_retry_ms = clock_now_ms(queue->clock) + RETRY_MS;
    task_soon(&queue->step);
    return reply->status == BROKER_OK;
}

static void ask_commit(struct queue *queue)
{
    queue->broker->ops->get_commit(queue->broker, queue->sub->member, queue->sub->config->group, queue->place,
                                   &queue->lookup);
}

static void on_start(void *ctx, const struct broker_reply *reply)
{
    struct queue *queue = ctx;
    if (!succeeded(queue, reply))
        return;
    if (queue->offset_state == OFFSET_UNASKED)
        queue->committer.confirmed = queue->committer.sent = reply->offset;
    queue->committer.floor =
        queue->offset_state == OFFSET_NONE ? start_limit(queue, reply->offset) : reply->offset;
    queue->offset_state = reply->offset < 0 ? OFFSET_NONE : OFFSET_KNOWN;
}

void queue_find_start(struct queue *queue, int64_t now_ms)
{
    struct position position;
    if (queue->is_removed) {
        queue->committer.confirmed = queue->committer.sent = queue->committer.floor = 0;
        queue->offset_state = OFFSET_KNOWN;
    }
    if (queue->offset_state == OFFSET_KNOWN || !prepare(queue, now_ms, on_start))
        return;
    if (queue->offset_state == OFFSET_UNASKED)
        ask_commit(queue);
    else if (start_find(queue, &position))
        queue->broker->ops->find_offset(queue->broker, queue->place, position, &queue->lookup);
    else
        trouble_set(&queue->lookup_trouble, queue->sub->start.trouble);
}

static void on_seek(void *ctx, const struct broker_reply *reply)
{
    struct queue *queue = ctx;
    if (succeeded(queue, reply))
        queue->seek = (struct position){POSITION_OFFSET, reply->offset};
}

void queue_find_seek(struct queue *queue, int64_t now_ms)
{
    if (prepare(queue, now_ms, on_seek))
        queue->broker->ops->find_offset(queue->broker, queue->place, queue->seek, &queue->lookup);
}

/* A lower offset than ours is one that the broker has lost. */
static void on_checked(void *ctx, const struct broker_reply *reply)
{
    struct queue *queue = ctx;
    struct committer *committer = &queue->committer;
    if (!succeeded(queue, reply) || queue->continuity != LEASE_CHECKING)
        return;
    if (reply->offset > committer->confirmed && reply->offset > committer->highest_sent) {
        queue_void(queue, "another client has consumed from it");
        return;
    }
    committer->doubted |= reply->offset != committer->confirmed;
    queue->continuity = LEASE_UNBROKEN;
    queue->lanes_may_move = true;
    log_info("lease is back", QUEUE_FIELDS(queue));
}

void queue_check_commit(struct queue *queue, int64_t now_ms)
{
    if (queue->is_removed)
        on_checked(queue, &(struct broker_reply){.offset = queue->committer.confirmed});
    else if (prepare(queue, now_ms, on_checked))
        ask_commit(queue);
}
