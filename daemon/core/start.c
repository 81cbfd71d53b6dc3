#include "core/start.h"

#include "core/subscription.h"

#include <stdlib.h>
#include <sys/param.h>

enum { RETRY_MS = 1000 };

static struct request *prepare(struct subscription *sub, void (*on_done)(void *, const struct broker_reply *))
{
    sub->start.request = (struct request){.on_done = on_done, .ctx = sub};
    return &sub->start.request;
}

static void conclude(struct subscription *sub, bool is_new)
{
    sub->start.state = is_new ? START_NEW_GROUP : START_OLD_GROUP;
    trouble_set(&sub->start.trouble, NULL);
    struct queue *queue = NULL;
    QUEUE_FOREACH (queue, sub)
        task_soon(&queue->step);
}

static void try_again(struct subscription *sub, const char *why)
{
    char *trouble = xprintf("cannot tell whether the group is new: %s", why);
    start_clear(&sub->start);
    sub->start.trouble = trouble;
    sub->start.retry_ms = clock_now_ms(sub->clock) + RETRY_MS;
}

static void on_first_page(void *ctx, const struct message *message)
{
    struct subscription *sub = ctx;
    sub->start.page_unix_ms = message->offset == 0 ? message->stored_unix_ms : 0;
}

static void ask_next_queue(struct subscription *sub);

static void on_first_page_read(void *ctx, const struct broker_reply *reply)
{
    struct subscription *sub = ctx;
    struct start *start = &sub->start;
    if (reply->status != BROKER_OK) {
        try_again(sub, reply->error);
    } else if (start->page_unix_ms) {
        if (!start->began_unix_ms || start->page_unix_ms < start->began_unix_ms)
            start->began_unix_ms = start->page_unix_ms;
        ask_next_queue(sub);
    } else if (reply->end_offset == 0) { /* no page ever: the offset is from another kind of client */
        ask_next_queue(sub);
    } else {
        start->began_unix_ms = 0;
        conclude(sub, false);
    }
}

static void on_commit(void *ctx, const struct broker_reply *reply)
{
    struct subscription *sub = ctx;
    struct start *start = &sub->start;
    struct broker *broker = sub->engine->setup.broker;
    if (reply->status != BROKER_OK) {
        try_again(sub, reply->error);
    } else if (reply->offset < 0) {
        ask_next_queue(sub);
    } else {
        struct place place = {sub->config->state_topic, start->queues.words[start->asked - 1]};
        struct request *request = prepare(sub, on_first_page_read);
        request->on_message = on_first_page;
        start->page_unix_ms = 0;
        broker->ops->read(broker, sub->config->state_group, place, 0, 1, request);
    }
}

static void ask_next_queue(struct subscription *sub)
{
    struct start *start = &sub->start;
    struct broker *broker = sub->engine->setup.broker;
    if (start->asked == start->queues.count) {
        conclude(sub, !start->began_unix_ms);
        return;
    }
    struct place place = {sub->config->topic, start->queues.words[start->asked++]};
    broker->ops->get_commit(broker, sub->member, sub->config->group, place, prepare(sub, on_commit));
}

static void on_queues(void *ctx, const struct broker_reply *reply)
{
    struct subscription *sub = ctx;
    if (reply->status != BROKER_OK) {
        try_again(sub, reply->error);
        return;
    }
    for (size_t i = 0; i < reply->count; i++)
        word_list_add(&sub->start.queues, span_of(reply->queues[i].name));
    ask_next_queue(sub);
}

static bool was_released(const struct queue *queue)
{
    return queue->sub->start.state == START_OLD_GROUP && queue->journal.before.commit > 0;
}

static struct position position_of(const struct queue *queue)
{
    const struct start *start = &queue->sub->start;
    struct position configured = queue->sub->config->start;
    struct position earliest = {POSITION_EARLIEST, 0};
    if (start->state == START_NEW_GROUP)
        return word_list_index(&start->queues, span_of(queue->place.queue)) >= 0 ? configured : earliest;
    if (was_released(queue))
        return configured;
    if (!start->began_unix_ms)
        return earliest;
    bool is_earlier = configured.kind == POSITION_TIME && configured.value < start->began_unix_ms;
    return is_earlier ? configured : (struct position){POSITION_TIME, start->began_unix_ms};
}

bool start_find(struct queue *queue, struct position *position)
{
    struct subscription *sub = queue->sub;
    struct start *start = &sub->start;
    *position = (struct position){POSITION_EARLIEST, 0};
    if (!queue->is_source || sub->config->start.kind == POSITION_EARLIEST)
        return true;
    if (start->state == START_UNASKED && clock_now_ms(sub->clock) >= start->retry_ms) {
        start->state = START_ASKING;
        queue->broker->ops->list_queues(queue->broker, sub->config->topic, prepare(sub, on_queues));
    }
    if (start->state == START_UNASKED || start->state == START_ASKING)
        return false;
    if (start->state == START_OLD_GROUP && !queue->journal.owned)
        return false;
    *position = position_of(queue);
    return true;
}

int64_t start_limit(const struct queue *queue, int64_t offset)
{
    return was_released(queue) ? MIN(offset, queue->journal.before.commit) : offset;
}

void start_clear(struct start *start)
{
    broker_cancel(&start->request);
    word_list_clear(&start->queues);
    free(start->trouble);
    *start = (struct start){0};
}
