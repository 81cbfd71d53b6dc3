/* Sums up what ails a member's seats and routes, as one trouble and one warning. member.h declares it. */
#include "broker/rocketmq/seat.h"

#include <inttypes.h>
#include <stdlib.h>

enum { RESIZE_WARNING_MS = 10 * 60 * 1000 };

static void add_remark(struct rmq_buffer *text, const char *remark)
{
    if (remark && !(text->data && strstr(text->data, remark)))
        rmq_put_text(text, "%s%s", text->size ? "; " : "", remark);
}

static void tell(struct member *member, char **told, struct rmq_buffer *text,
                 void (*event)(void *ctx, const char *text))
{
    bool changed = !span_equal(span_of(*told), rmq_buffer_span(text));
    free(*told);
    *told = text->data;
    if (changed && !member->leaving)
        event(member->ctx, *told);
}

/* Nobody is given such a queue, so it shows in no status and no lag. */
static void remark_on_unreadable(struct rmq_buffer *text, const struct rmq_topic *topic)
{
    for (size_t i = 0; i < topic->route.count; i++) {
        const struct rmq_shard *shard = &topic->route.shards[i];
        int readable = rmq_shard_readable(shard);
        if (shard->absent_since_ms || !(shard->perm & RMQ_PERM_WRITE) || shard->write_queues <= readable)
            continue;
        struct error remark;
        error_set(&remark,
                  "topic %s takes writes on %d queues of %s, but only %d can be read; check its "
                  "readQueueNums and perm",
                  topic->name, shard->write_queues, shard->broker, readable);
        add_remark(text, remark.text);
        return;
    }
}

/* What stops one broker of several is only a warning; its queues say why they wait. */
void rmq_member_review_health(struct member *member)
{
    const struct rmq_topic *source = member->feeds[RMQ_SOURCE].topic;
    struct rmq_buffer trouble = {0};
    struct rmq_buffer warning = {0};
    bool working = false;
    const struct rmq_seat *seat = NULL;
    LIST_FOREACH (seat, &member->seats, link)
        working |= rmq_seat_may_lock(seat) && rmq_route_find(&source->route, seat->broker);

    struct rmq_buffer *faults = working ? &warning : &trouble;
    if (source->checked_ms && source->status != BROKER_OK)
        add_remark(faults, source->error.text);
    LIST_FOREACH (seat, &member->seats, link) {
        add_remark(faults, seat->trouble);
        add_remark(&warning, seat->mismatch);
    }
    remark_on_unreadable(&warning, source);
    struct error resized;
    error_set(&resized,
              "topic %s went from %" PRId64 " to %" PRId64
              " queues, which remaps keys: a key's messages from "
              "before and after the change can be handled out of order",
              source->name, member->old_queue_count, member->queue_count);
    if (member->resized_ms && clock_now_ms(member->client->clock) < member->resized_ms + RESIZE_WARNING_MS)
        add_remark(&warning, resized.text);
    tell(member, &member->trouble, &trouble, member->events->on_trouble);
    tell(member, &member->warning, &warning, member->events->on_warning);
}
