#include "broker/rocketmq/member.h"

#include "broker/rocketmq/offset_file.h"
#include "broker/rocketmq/seat.h"
#include "broker/rocketmq/stream.h"
#include "broker/rocketmq/trace.h"

#include <stdlib.h>

enum {
    ROUTE_EVERY_MS = 5000,
    MISSING_ROUTE_EVERY_MS = 1000,
    YOUNG_MS = 5000,
    LEAVE_TIMEOUT_MS = 3000,
};

static struct rmq_seat *find_seat(const struct member *member, struct span broker)
{
    struct rmq_seat *seat = NULL;
    LIST_FOREACH (seat, &member->seats, link) {
        if (span_equal(span_of(seat->broker), broker))
            break;
    }
    return seat;
}

static struct rmq_claim *find_claim(struct member *member, struct place place, struct rmq_seat **seat)
{
    struct rmq_claim *claim = NULL;
    for (size_t feed = 0; feed < member->feed_count; feed++) {
        if (strcmp(member->feeds[feed].name, place.topic) != 0)
            continue;
        struct rmq_queue queue;
        rmq_queue_init(&queue, member->feeds[feed].topic, place.queue);
        *seat = find_seat(member, span_of(queue.broker));
        claim = *seat ? rmq_claims_find(&(*seat)->claims, feed, queue.id) : NULL;
        rmq_queue_clear(&queue);
    }
    return claim;
}

/* Summing up ------------------------------------------------------------------------------------------- */

void rmq_member_count(struct member *member)
{
    size_t count = 1;
    size_t foreign = 0;
    const struct rmq_seat *seat = NULL;
    LIST_FOREACH (seat, &member->seats, link) {
        size_t foreign_here = member->offset_file ? 0 : rmq_seat_foreign(seat);
        count = seat->ids.count > count ? seat->ids.count : count;
        foreign = foreign_here > foreign ? foreign_here : foreign;
    }
    if (member->leaving || (count == member->count && foreign == member->foreign))
        return;
    member->count = count;
    member->foreign = foreign;
    member->events->on_members(member->ctx, count, foreign);
}

static void on_left(void *ctx)
{
    struct member *member = ctx;
    member->left = true;
    timer_stop(&member->leave_deadline);
    struct rmq_seat *seat = NULL;
    struct rmq_seat *next = NULL;
    LIST_FOREACH_SAFE (seat, &member->seats, link, next) {
        rmq_seat_say_goodbye(seat);
        rmq_seat_free(seat);
    }
    member->events->on_left(member->ctx);
}

static void on_review(void *ctx)
{
    struct member *member = ctx;
    if (!member->leaving) {
        rmq_member_review_health(member);
        return;
    }
    bool gone = !member->left && rmq_tracer_idle(member->tracer);
    const struct rmq_seat *seat = NULL;
    LIST_FOREACH (seat, &member->seats, link)
        gone &= seat->gone;
    if (gone)
        on_left(member);
}

/* Routes ----------------------------------------------------------------------------------------------- */

/* Producers pick a queue by a key's hash modulo this. */
static void notice_resize(struct member *member)
{
    const struct rmq_route *route = &member->feeds[RMQ_SOURCE].topic->route;
    int64_t count = 0;
    for (size_t i = 0; i < route->count; i++)
        count += route->shards[i].perm & RMQ_PERM_WRITE ? route->shards[i].write_queues : 0;
    if (count && member->queue_count && count != member->queue_count) {
        member->old_queue_count = member->queue_count;
        member->resized_ms = clock_now_ms(member->client->clock);
    }
    if (count)
        member->queue_count = count;
}

const struct rmq_shard *rmq_member_find_retained_shard(const struct member *member, const char *broker)
{
    for (size_t i = 0; i < member->retained_count; i++) {
        if (strcmp(member->retained_queues[i].broker, broker) == 0)
            return rmq_route_find(&member->state_topic->route, broker);
    }
    return nullptr;
}

static void add_seat(struct member *member, const struct rmq_shard *shard)
{
    if (shard && !shard->absent_since_ms && !find_seat(member, span_of(shard->broker)))
        rmq_seat_new(member, shard->broker);
}

static void update_seats(struct member *member)
{
    struct rmq_seat *seat = NULL;
    struct rmq_seat *next = NULL;
    LIST_FOREACH_SAFE (seat, &member->seats, link, next) {
        if (!rmq_seat_follow_routes(seat)) {
            rmq_seat_say_goodbye(seat);
            rmq_seat_free(seat);
        }
    }
    task_soon(&member->review);
}

/* A retained queue can be on a broker that has no part of the source or retry topic. */
static void on_state_route(void *ctx)
{
    struct member *member = ctx;
    if (member->retained_count)
        rmq_topic_await(member->state_topic, &member->state_waiter, ROUTE_EVERY_MS);
    const struct rmq_route *route = &member->state_topic->route;
    for (size_t i = 0; i < route->count; i++)
        add_seat(member, rmq_member_find_retained_shard(member, route->shards[i].broker));
    update_seats(member);
}

static void on_route(void *ctx)
{
    struct rmq_feed *feed = ctx;
    struct member *member = feed->member;
    /* The retry topic comes into being with the group's first heartbeat, or on some brokers never. */
    bool urgent = feed == &member->feeds[RMQ_SOURCE] ||
                  clock_unix_ms(member->client->clock) < member->joined_unix_ms + YOUNG_MS;
    bool missing = feed->topic->status != BROKER_OK;
    rmq_topic_await(feed->topic, &feed->waiter, missing && urgent ? MISSING_ROUTE_EVERY_MS : ROUTE_EVERY_MS);
    notice_resize(member);

    const struct rmq_route *route = &feed->topic->route;
    for (size_t i = 0; i < route->count; i++)
        add_seat(member, &route->shards[i]);
    update_seats(member);
}

/* The interface ---------------------------------------------------------------------------------------- */

static void add_feed(struct member *member, char *name, const struct subscription_config *filter)
{
    struct rmq_feed *feed = &member->feeds[member->feed_count++];
    *feed =
        (struct rmq_feed){member, name, rmq_client_topic(member->client, name), .waiter = {on_route, feed}};
    rmq_filter_init(&feed->filter, filter);
    rmq_topic_await(feed->topic, &feed->waiter, 0);
}

struct member *rmq_member_join(struct broker *broker, const struct subscription_config *subscription,
                               const struct member_events *events, void *ctx)
{
    struct rmq_client *client = rmq_client_of(broker);
    struct member *member = xmalloc(sizeof *member);
    *member = (struct member){.client = client,
                              .events = events,
                              .ctx = ctx,
                              .group = rmq_full_name(client, subscription->group),
                              .state_topic = rmq_client_topic(client, subscription->state_topic),
                              .state_waiter = {on_state_route, member},
                              .start = subscription->start.kind,
                              .joined_unix_ms = clock_unix_ms(client->clock)};
    task_init(&member->review, client->clock, on_review, member);
    timer_init(&member->leave_deadline, client->clock, on_left, member);
    add_feed(member, xstrdup(subscription->topic), subscription);
    if (subscription->broadcast)
        member->offset_file = rmq_offset_file(client, member->group);
    else
        add_feed(member, rmq_retry_topic(subscription), NULL);
    if (client->config->trace_topic)
        member->tracer = rmq_tracer_new(client, subscription->group, &member->review);
    LIST_INSERT_HEAD(&client->members, member, link);
    return member;
}

static void clear_retained_queues(struct member *member)
{
    for (size_t i = 0; i < member->retained_count; i++)
        rmq_queue_clear(&member->retained_queues[i]);
    free(member->retained_queues);
    member->retained_queues = nullptr;
    member->retained_count = 0;
}

void rmq_member_retain_queues(struct member *member, const struct word_list *queues)
{
    if (member->leaving || (!queues->count && !member->retained_count))
        return;
    clear_retained_queues(member);
    for (size_t i = 0; i < queues->count; i++) {
        struct rmq_queue queue;
        rmq_queue_init(&queue, member->feeds[RMQ_SOURCE].topic, queues->words[i]);
        if (queue.id >= 0)
            ARRAY_PUSH(member->retained_queues, member->retained_count) = queue;
        else
            rmq_queue_clear(&queue);
    }
    rmq_topic_await(member->state_topic, &member->state_waiter, 0);
}

void rmq_member_release(struct member *member, struct place place)
{
    struct rmq_seat *seat = NULL;
    struct rmq_claim *claim = find_claim(member, place, &seat);
    if (claim)
        rmq_claim_release(seat, claim);
}

void rmq_member_evict(struct member *member, struct place place, const char *owner)
{
    struct rmq_seat *seat = NULL;
    struct rmq_claim *claim = find_claim(member, place, &seat);
    if (claim)
        rmq_claim_evict(seat, claim, owner);
}

void rmq_member_leave(struct member *member)
{
    if (member->leaving)
        return;
    member->leaving = true;
    rmq_waiter_cancel(&member->state_waiter);
    for (size_t i = 0; i < member->feed_count; i++)
        rmq_waiter_cancel(&member->feeds[i].waiter);
    struct rmq_seat *seat = NULL;
    LIST_FOREACH (seat, &member->seats, link)
        rmq_seat_wake(seat);
    rmq_tracer_flush(member->tracer);
    timer_after(&member->leave_deadline, LEAVE_TIMEOUT_MS);
    task_soon(&member->review);
}

void rmq_member_close(struct member *member)
{
    if (!member)
        return;
    rmq_streams_detach(member->client, member);
    struct rmq_seat *seat = NULL;
    struct rmq_seat *next = NULL;
    LIST_FOREACH_SAFE (seat, &member->seats, link, next)
        rmq_seat_free(seat);
    for (size_t i = 0; i < member->feed_count; i++) {
        rmq_waiter_cancel(&member->feeds[i].waiter);
        rmq_filter_clear(&member->feeds[i].filter);
        free(member->feeds[i].name);
    }
    rmq_waiter_cancel(&member->state_waiter);
    clear_retained_queues(member);
    rmq_tracer_free(member->tracer);
    task_stop(&member->review);
    timer_stop(&member->leave_deadline);
    LIST_REMOVE(member, link);
    free(member->trouble);
    free(member->warning);
    free(member->group);
    free(member);
}

const struct rmq_feed *rmq_member_feed(const struct member *member, const struct rmq_topic *topic)
{
    for (size_t i = 0; i < member->feed_count; i++) {
        if (member->feeds[i].topic == topic)
            return &member->feeds[i];
    }
    return NULL;
}

struct rmq_trail *rmq_member_trail(struct member *member, const struct rmq_queue *queue)
{
    const struct rmq_feed *feed = rmq_member_feed(member, queue->topic);
    struct rmq_seat *seat = feed ? find_seat(member, span_of(queue->broker)) : NULL;
    struct rmq_claim *claim =
        seat ? rmq_claims_find(&seat->claims, (size_t)(feed - member->feeds), queue->id) : NULL;
    return claim ? &claim->trail : NULL;
}

void rmq_member_inspect(struct member *member, const struct rmq_feed *feed, struct rmq_records *records)
{
    if (member->tracer)
        rmq_tracer_note(member->tracer, &records->notes);
    /* A group has one retry topic for all the topics that it has ever read. The app knows only this one. */
    const struct rmq_feed *source = &member->feeds[RMQ_SOURCE];
    struct span first = records->notes.first_topic;
    if (feed != source && first.size && !span_equal(first, span_of(source->topic->name)) &&
        !span_equal(first, span_of(source->name)) && !span_equal(first, span_of(feed->topic->name)))
        records->message.undecodable = "it came to the group's retry topic from another topic";
}

void rmq_member_reset(struct member *member, const char *topic, const char *broker, int queue_id,
                      int64_t offset)
{
    struct rmq_seat *seat = find_seat(member, span_of(broker));
    for (size_t feed = 0; seat && !member->leaving && feed < member->feed_count; feed++) {
        const struct rmq_claim *claim = rmq_claims_find(&seat->claims, feed, queue_id);
        if (claim && claim->assigned && !claim->retained &&
            strcmp(member->feeds[feed].topic->name, topic) == 0)
            member->events->on_reset(member->ctx, claim->place, offset);
    }
}
