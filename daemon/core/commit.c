#include "core/commit.h"

#include "core/queue.h"
#include "core/subscription.h"

#include <stdlib.h>

/* A crash repeats what was finished since the last commit. The interval grows with the number of queues, so
 * that the broker gets at most about 500 commits a second. */
enum {
    MIN_INTERVAL_MS = 100,
    INTERVAL_PER_QUEUE_MS = 2,
    RETRY_MS = 100,
    /* An idle queue commits again now and then: a late commit of an earlier owner, or a broker's crash, can
     * put the offset back without a word to us. */
    REPEAT_MS = 30000
};

/* An entry whose record says that it halts the queue must be recorded otherwise before the offset passes it:
 * the next owner would take it for one that another kind of client has handled. */
static bool holds_commit(struct queue *queue, struct entry *entry)
{
    bool should_halt = entry->in_source || subscription_halts(queue->sub);
    if (entry->halts && (!should_halt || entry->offset < queue->committer.floor)) {
        entry->halts = false;
        journal_touch(queue, entry);
    }
    return entry->halts || !journal_has_recorded(entry);
}

int64_t commit_target(struct queue *queue)
{
    int64_t target = window_first_unfinished(&queue->window);
    int64_t sent = queue->committer.sent;
    if (sent >= target || sent > queue->cases.last_offset)
        return target;
    struct entry *entry = ledger_from(&queue->journal.ledger, sent < 0 ? 0 : sent);
    for (; entry && entry->offset < target; entry = ledger_next(entry))
        if (holds_commit(queue, entry))
            return entry->offset;
    return target;
}

bool commit_is_current(struct queue *queue)
{
    const struct committer *committer = &queue->committer;
    return queue->is_removed || (!committer->doubted && !request_is_pending(&committer->request) &&
                                 commit_target(queue) == committer->confirmed);
}

static void on_committed(void *ctx, const struct broker_reply *reply)
{
    struct queue *queue = ctx;
    struct committer *committer = &queue->committer;
    int64_t now_ms = clock_now_ms(queue->clock);
    trouble_set(&committer->trouble, reply->error);
    if (reply->status == BROKER_OK) {
        committer->confirmed = committer->sent;
        committer->behind_since_ms = committer->failing_since_ms = 0;
    } else {
        committer->doubted = true;
        committer->next_ms = now_ms + RETRY_MS;
        committer->failing_since_ms = committer->failing_since_ms ? committer->failing_since_ms : now_ms;
        queue->sub->commit_failures++;
    }
    task_soon(&queue->step);
}

void commit_step(struct queue *queue, int64_t now_ms, bool urgent)
{
    struct committer *committer = &queue->committer;
    if (!committer->repeat_ms)
        committer->repeat_ms = now_ms + REPEAT_MS;
    if (queue->is_removed || request_is_pending(&committer->request) ||
        (now_ms < committer->next_ms && (!urgent || committer->trouble)))
        return;
    int64_t target = commit_target(queue);
    if (target == committer->confirmed && !committer->doubted && (urgent || now_ms < committer->repeat_ms))
        return;
    int64_t interval_ms = (int64_t)queue->sub->engine->rationing.queue_count * INTERVAL_PER_QUEUE_MS;
    committer->next_ms = now_ms + (interval_ms > MIN_INTERVAL_MS ? interval_ms : MIN_INTERVAL_MS);
    committer->behind_since_ms = committer->behind_since_ms ? committer->behind_since_ms : now_ms;
    committer->repeat_ms = now_ms + REPEAT_MS;
    committer->sent = target;
    committer->highest_sent = target > committer->highest_sent ? target : committer->highest_sent;
    committer->doubted = false;
    committer->request = (struct request){.on_done = on_committed, .ctx = queue};
    queue->broker->ops->commit(queue->broker, queue->sub->member, queue->sub->config->group, queue->place,
                               target, &committer->request);
}

void commit_clear(struct committer *committer)
{
    broker_cancel(&committer->request);
    free(committer->trouble);
    *committer = (struct committer){.confirmed = -1, .sent = -1};
}
