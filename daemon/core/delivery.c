#include "core/delivery.h"

#include "base/text.h"
#include "core/failure.h"
#include "core/key.h"
#include "core/queue.h"
#include "core/subscription.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* How many cancelled deliveries with free slots an app can still ack late. */
enum { MAX_REMEMBERED = 256 };
/* sidecar.proto cuts the key of a Running frame to this size. */
enum { RUNNING_KEY_MAX_BYTES = 32 * 1024 };

static void place_by_deadline(struct deliveries *deliveries, struct delivery *delivery)
{
    struct delivery *after = TAILQ_LAST(&deliveries->live, delivery_list);
    while (after && after->deadline_ms > delivery->deadline_ms)
        after = TAILQ_PREV(after, delivery_list, link);
    if (after) {
        TAILQ_INSERT_AFTER(&deliveries->live, after, delivery, link);
    } else {
        TAILQ_INSERT_HEAD(&deliveries->live, delivery, link);
        timer_by(&deliveries->deadline, delivery->deadline_ms);
    }
}

void delivery_forget_item(struct item *item)
{
    struct delivery *delivery = item->delivery;
    for (size_t i = 0; i < delivery->count; i++)
        if (delivery->items[i] == item)
            delivery->items[i] = NULL;
    item->delivery = NULL;
}

static struct delivery *delivery_new(struct app *app, struct lane *lane, size_t count)
{
    struct subscription *sub = app->sub;
    struct delivery *delivery = xmalloc(sizeof *delivery + count * sizeof(struct item *));
    int64_t now_us = clock_now_us(sub->clock);
    int64_t deadline_ms = now_us / 1000 + sub->deadline.ms;
    *delivery = (struct delivery){.token = ++sub->engine->last_token,
                                  .app = app,
                                  .lane = lane,
                                  .started_us = now_us,
                                  .deadline_ms = deadline_ms,
                                  .last_deadline_ms = deadline_ms + sub->config->max_extension_ms,
                                  .probe = sub->breaker.state == BREAKER_HALF_OPEN,
                                  .count = count};
    LIST_INSERT_HEAD(&sub->deliveries.by_token[delivery->token % DELIVERY_BUCKETS], delivery, by_token);
    place_by_deadline(&sub->deliveries, delivery);
    sub->probes += delivery->probe;
    lane->queue->live++;
    app->live++;
    return delivery;
}

void delivery_start(struct app *app, struct lane *lane, struct item *const *items, size_t count)
{
    struct queue *queue = lane->queue;
    struct delivery *delivery = delivery_new(app, lane, count);
    struct payload *payloads[CONFIG_MAX_BATCH];
    for (size_t i = 0; i < count; i++) {
        struct item *item = items[i];
        if (item->delivery)
            delivery_forget_item(item);
        item->delivery = delivery;
        item->attempts++;
        delivery->items[i] = item;
        payloads[i] = item->payload;
    }
    delivery->attempt = items[0]->attempts;
    queue->sub->outcomes[OUTCOME_DELIVERED] += count;
    app->isolated = items[0]->suspect;
    lane_set_state(lane, LANE_LIVE);
    struct handover handover = {.token = delivery->token,
                                .attempt = delivery->attempt,
                                .deadline_unix_ms = delivery->deadline_ms + queue->clock->unix_offset_ms,
                                .replay = items[0]->replay,
                                .lease_epoch = queue->journal.ledger.epoch,
                                .place = queue->place,
                                .payloads = payloads,
                                .count = count};
    delivery->mark = app->link->deliver(app->ctx, &handover);
    app_review(app);
}

struct delivery *delivery_find(struct app *app, uint64_t token)
{
    struct delivery *delivery = NULL;
    LIST_FOREACH (delivery, &app->sub->deliveries.by_token[token % DELIVERY_BUCKETS], by_token)
        if (delivery->token == token && delivery->app == app)
            break;
    return delivery;
}

void app_extend(struct app *app, uint64_t token)
{
    struct subscription *sub = app->sub;
    struct delivery *delivery = delivery_find(app, token);
    if (!delivery || !delivery->lane)
        return;
    int64_t allowed_ms = app->told_deadline_ms > sub->deadline.ms ? app->told_deadline_ms : sub->deadline.ms;
    int64_t deadline_ms = clock_now_ms(sub->clock) + allowed_ms;
    if (deadline_ms > delivery->last_deadline_ms)
        deadline_ms = delivery->last_deadline_ms;
    if (deadline_ms <= delivery->deadline_ms)
        return;
    delivery->deadline_ms = deadline_ms;
    delivery->is_extended = true;
    TAILQ_REMOVE(&sub->deliveries.live, delivery, link);
    place_by_deadline(&sub->deliveries, delivery);
}

static struct lane *end_life(struct delivery *delivery)
{
    struct subscription *sub = delivery->app->sub;
    struct lane *lane = delivery->lane;
    struct queue *queue = lane->queue;
    TAILQ_REMOVE(&sub->deliveries.live, delivery, link);
    delivery->lane = NULL;
    delivery->app->live--;
    delivery->app->isolated = false;
    sub->probes -= delivery->probe;
    lane->state = LANE_IDLE;
    lane->replayed_last = delivery->items[0]->replay;
    task_soon(&sub->dispatch);
    if (!--queue->live && queue_is_draining(queue))
        task_soon(&queue->step);
    return lane;
}

struct lane *delivery_end(struct delivery *delivery)
{
    struct lane *lane = end_life(delivery);
    for (size_t i = 0; i < delivery->count; i++)
        delivery->items[i]->delivery = NULL;
    app_review(delivery->app);
    return lane;
}

/* The rest of the delivery's deadline, or a whole one. The deadline in force may have fallen since it began.
 */
static int64_t get_allowed_ms(const struct delivery *delivery)
{
    const struct subscription *sub = delivery->app->sub;
    return MAX(delivery->deadline_ms - clock_now_ms(sub->clock), sub->deadline.ms);
}

/* When a handler that nobody can ask is presumed to have stopped. */
static int64_t get_presumed_end_ms(const struct delivery *delivery)
{
    const struct app *app = delivery->app;
    int64_t presumed_ms = handler_get_presumed_ms(get_allowed_ms(delivery));
    return clock_now_ms(app->sub->clock) + MAX(presumed_ms, app->reports_running ? HANDLER_RECONNECT_MS : 0);
}

static struct handler *start_handler(const struct delivery *delivery, int64_t block_until_ms, bool may_run)
{
    struct queue *queue = delivery->lane->queue;
    struct handler *handler =
        handler_new(handlers_get_set(queue->sub, queue->place), delivery->token, block_until_ms);
    for (size_t i = 0; may_run && i < delivery->count; i++)
        handler_add_message(handler, delivery->items[i]->offset, delivery->items[i]->payload->key);
    return handler;
}

/* Frees the delivery's slot. Its keys stay busy until expires_ms. */
static void detach_handler(struct delivery *delivery, int64_t expires_ms)
{
    if (!delivery->handler)
        return;
    if (expires_ms > clock_now_ms(delivery->app->sub->clock))
        handler_expire_at(delivery->handler, expires_ms);
    else
        handler_free(delivery->handler);
    delivery->handler = NULL;
    delivery->app->running--;
}

void delivery_free(struct delivery *delivery)
{
    if (delivery->topic) {
        for (size_t i = 0; i < delivery->count; i++)
            if (delivery->items[i])
                delivery->items[i]->delivery = NULL;
        detach_handler(delivery, 0);
        TAILQ_REMOVE(&delivery->app->cancelled, delivery, link);
        delivery->app->cancelled_count--;
        free(delivery->topic);
        free(delivery->trails);
        free(delivery->queue_name);
        free((char *)delivery->id.data);
    }
    LIST_REMOVE(delivery, by_token);
    free(delivery);
}

static void add_cancelled(struct delivery *delivery, struct place place, int64_t offset, struct span id)
{
    struct app *app = delivery->app;
    delivery->topic = xstrdup(place.topic);
    delivery->queue_name = xstrdup(place.queue);
    delivery->id = (struct span){span_dup(id), id.size};
    delivery->offset = offset;
    app->running++;
    app->cancelled_count++;
    TAILQ_INSERT_TAIL(&app->cancelled, delivery, link);
}

/* Without may_run the delivery keeps only its slot, and no key. A handler that was extending its deadline may
 * take as long as it could have done uncancelled. */
static struct lane *cancel(struct delivery *delivery, const char *reason, bool may_run)
{
    struct app *app = delivery->app;
    int64_t now_ms = clock_now_ms(app->sub->clock);
    int64_t block_until_ms = now_ms + get_allowed_ms(delivery);
    if (delivery->is_extended && now_ms < delivery->deadline_ms)
        block_until_ms = MAX(block_until_ms, delivery->last_deadline_ms);
    delivery->handler = start_handler(delivery, block_until_ms, may_run);
    delivery->presumed_end_ms = get_presumed_end_ms(delivery);
    struct lane *lane = end_life(delivery);
    add_cancelled(delivery, lane->queue->place, delivery->items[0]->offset,
                  delivery->items[0]->payload->message.id);
    delivery->trails = xmalloc(delivery->count * sizeof *delivery->trails);
    for (size_t i = 0; i < delivery->count; i++) {
        const struct item *item = delivery->items[i];
        delivery->trails[i] = (struct trail){item->offset, hash_span(item->payload->message.id)};
    }
    if (reason) {
        delivery->mark = app->link->cancel(app->ctx, delivery->token, reason);
        app_review(app);
    }
    return lane;
}

void deliveries_cancel(struct queue *queue, const char *reason)
{
    struct delivery *delivery = NULL;
    struct delivery *next = NULL;
    TAILQ_FOREACH_SAFE (delivery, &queue->sub->deliveries.live, link, next) {
        if (!queue->live)
            return;
        if (delivery->lane->queue != queue)
            continue;
        struct lane *lane = cancel(delivery, reason, true);
        failure_hand_back(queue, delivery, 0, true);
        failure_review(lane);
    }
}

/* A delivery that lay unread was never started. If the app had others open, one of those may be what blocks
 * its reading; the socket cannot tell which, so the first such is tried alone next time. */
static void expire_unread(struct delivery *delivery)
{
    struct app *app = delivery->app;
    struct item *first = delivery->items[0];
    bool stalls_it = !app->stalled_until_mark;
    if (stalls_it && app->live > 1)
        first->suspect = first->alone = true;
    struct lane *lane = cancel(delivery, "the deadline passed before it was read", false);
    app->stalled_until_mark = delivery->mark;
    app_review(app);
    if (stalls_it)
        log_warning("app is not reading its socket", log_str("subscription", app->sub->config->name),
                    log_str("app", app->name), log_int("pid", app->pid));
    failure_hand_back(lane->queue, delivery, 0, false);
    failure_review(lane);
}

static void expire(struct delivery *delivery)
{
    struct app *app = delivery->app;
    if (app->link->read_mark(app->ctx) < delivery->mark) {
        expire_unread(delivery);
        return;
    }
    char duration[TEXT_DURATION_BYTES];
    char detail[TEXT_DURATION_BYTES + 32];
    (void)snprintf(detail, sizeof detail, "no answer within %s",
                   text_duration(duration, delivery->deadline_ms - delivery->started_us / 1000));
    struct lane *lane = cancel(delivery, detail, true);
    delivery->failed = delivery->count == 1;
    if (delivery->failed) /* the next message of an app that never answers must not wait */
        delivery->presumed_end_ms = 0;
    failure_handle(lane, delivery, &(struct failure){.reason = REASON_DEADLINE, .detail = span_of(detail)});
}

static void on_deadline(void *ctx)
{
    struct subscription *sub = ctx;
    struct delivery *first = NULL;
    while ((first = TAILQ_FIRST(&sub->deliveries.live)) && first->deadline_ms <= clock_now_ms(sub->clock)) {
        if (queue_has_lease(first->lane->queue))
            expire(first);
        else
            queue_lapse(first->lane->queue);
    }
    if (first)
        timer_at(&sub->deliveries.deadline, first->deadline_ms);
}

void deliveries_init(struct subscription *sub)
{
    TAILQ_INIT(&sub->deliveries.live);
    timer_init(&sub->deliveries.deadline, sub->clock, on_deadline, sub);
}

/* Only a message that the app had read, and that was all it had, can be blamed for its death. */
void deliveries_orphan(struct app *app, const char *why)
{
    uint64_t read_mark = app->live ? app->link->read_mark(app->ctx) : 0;
    bool had_only_one = app->live == 1 && !app->running;
    struct delivery *delivery = NULL;
    struct delivery *next = NULL;
    TAILQ_FOREACH_SAFE (delivery, &app->sub->deliveries.live, link, next) {
        if (delivery->app != app)
            continue;
        bool blamed = had_only_one && delivery->count == 1 && delivery->mark <= read_mark;
        int64_t end_ms = get_presumed_end_ms(delivery);
        struct handler *handler = start_handler(delivery, end_ms, true);
        /* It got no Cancel, so its whole lane waits, and that lane has more than its key. */
        if (delivery->lane->queue->lanes.order != ORDER_NONE && !delivery->lane->key_size)
            handler_add_hash(handler, HANDLER_ALL_KEYS);
        handler_expire_at(handler, end_ms);
        struct lane *lane = delivery_end(delivery);
        for (size_t i = 0; i < delivery->count; i++) {
            delivery->items[i]->alone = true;
            delivery->items[i]->suspect = true;
        }
        if (blamed) {
            char *detail = xprintf("the app died while handling it (%s)", why);
            failure_handle(lane, delivery,
                           &(struct failure){.reason = REASON_CRASH, .detail = span_of(detail)});
            free(detail);
        } else {
            failure_hand_back(lane->queue, delivery, 0, true);
            failure_review(lane);
        }
        delivery_free(delivery);
    }
    TAILQ_FOREACH (delivery, &app->cancelled, link)
        detach_handler(delivery, get_presumed_end_ms(delivery));
}

void deliveries_cancel_read(struct app *app, uint64_t mark)
{
    struct delivery *delivery = NULL;
    struct delivery *next = NULL;
    TAILQ_FOREACH_SAFE (delivery, &app->cancelled, link, next) {
        if (delivery->mark > mark)
            return;
        detach_handler(delivery, delivery->presumed_end_ms);
        if (app->cancelled_count > app->running + MAX_REMEMBERED)
            delivery_free(delivery);
    }
}

static struct delivery *adopt_delivery(struct app *app, const struct running_message *message)
{
    struct subscription *sub = app->sub;
    struct handler_set *set = handlers_get_set(sub, message->place);
    struct delivery *delivery = xmalloc(sizeof *delivery);
    *delivery =
        (struct delivery){.token = message->token, .app = app, .started_us = clock_now_us(sub->clock)};
    handlers_forget_presumed(set, message->token);
    delivery->handler = handler_new(set, message->token, clock_now_ms(sub->clock) + sub->deadline.ms);
    add_cancelled(delivery, message->place, message->offset, message->id);
    LIST_INSERT_HEAD(&sub->deliveries.by_token[delivery->token % DELIVERY_BUCKETS], delivery, by_token);
    return delivery;
}

/* The delivery moves in memory, so it leaves its two lists meanwhile. */
static struct delivery *append_message(struct delivery *delivery, struct trail trail)
{
    struct app *app = delivery->app;
    LIST_REMOVE(delivery, by_token);
    TAILQ_REMOVE(&app->cancelled, delivery, link);
    delivery = xrealloc(delivery, sizeof *delivery + (delivery->count + 1) * sizeof(struct item *));
    delivery->items[delivery->count] = NULL;
    ARRAY_PUSH(delivery->trails, delivery->count) = trail;
    TAILQ_INSERT_TAIL(&app->cancelled, delivery, link);
    LIST_INSERT_HEAD(&app->sub->deliveries.by_token[delivery->token % DELIVERY_BUCKETS], delivery, by_token);
    return delivery;
}

bool app_report_running(struct app *app, const struct running_message *message, struct error *err)
{
    if (app->state != APP_REPORTING)
        return error_set(
            err, "a Running frame needs reports_running in Subscribe, and must precede the first Capacity");
    if (!message->token || !message->place.topic[0] || !message->place.queue[0])
        return error_set(err, "a Running frame needs the token, topic and queue of its delivery");
    struct delivery *delivery = delivery_find(app, message->token);
    if (delivery ? delivery->count == CONFIG_MAX_BATCH : app->running == 2 * (size_t)APP_MAX_SLOTS)
        return error_set(err, "too many Running frames: the limits are %d deliveries and %d messages in each",
                         2 * APP_MAX_SLOTS, CONFIG_MAX_BATCH);
    delivery = append_message(delivery ? delivery : adopt_delivery(app, message),
                              (struct trail){message->offset, hash_span(message->id)});
    struct key_buffer buffer;
    handler_add_message(delivery->handler, message->offset,
                        key_from_app(&app->sub->config->key, message->key, &buffer));
    if (message->key.size >= RUNNING_KEY_MAX_BYTES)
        handler_add_hash(delivery->handler, HANDLER_ALL_KEYS);
    return true;
}
