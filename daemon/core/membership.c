/* A subscription's membership of its group, and the broker's news of it. subscription.h declares these. */
#include "core/subscription.h"

#include <stdlib.h>

enum { TOPIC_CHECK_RETRY_MS = 1000, LEAVE_RESERVE_MS = 1000 };

/* A shutdown keeps some of its time back for telling the broker. */
static int64_t release_by_ms(const struct subscription *sub)
{
    const struct engine *engine = sub->engine;
    int64_t reserve_ms = engine->shutdown_timeout_ms / 8;
    if (!engine->stopping)
        return CLOCK_NEVER;
    return engine->stop_by_ms - (reserve_ms < LEAVE_RESERVE_MS ? reserve_ms : LEAVE_RESERVE_MS);
}

static void on_assign(void *ctx, struct place place)
{
    struct subscription *sub = ctx;
    if (subscription_queue(sub, place))
        return;
    struct queue *queue = queue_new(sub, place);
    subscription_add_queue(sub, queue);
    if (sub->leaving)
        queue_release(queue, release_by_ms(sub));
}

static void on_lease(void *ctx, struct place place, int64_t until_ms)
{
    struct queue *queue = subscription_queue(ctx, place);
    if (queue)
        queue_leased(queue, until_ms);
}

static void on_refused(void *ctx, struct place place, bool taken, const char *why)
{
    struct queue *queue = subscription_queue(ctx, place);
    if (queue)
        queue_refused(queue, taken, why);
}

static void on_revoke(void *ctx, struct place place, int64_t within_ms)
{
    struct queue *queue = subscription_queue(ctx, place);
    if (!queue)
        return;
    queue->revoked = true;
    queue_release(queue, within_ms == INT64_MAX ? CLOCK_NEVER : clock_now_ms(queue->clock) + within_ms);
    task_soon(&queue->sub->step);
}

static void on_lost(void *ctx, struct place place, const char *why)
{
    struct subscription *sub = ctx;
    struct queue *queue = subscription_queue(sub, place);
    if (!queue)
        return;
    log_warning("queue lost", QUEUE_FIELDS(queue), log_str("cause", why));
    subscription_drop_queue(sub, queue, "its queue was lost");
    task_soon(&sub->step);
}

static void on_reset(void *ctx, struct place place, int64_t offset)
{
    struct queue *queue = subscription_queue(ctx, place);
    if (!queue)
        return;
    log_warning("an operator has reset the offset", QUEUE_FIELDS(queue), log_int("offset", offset));
    queue_seek(queue, (struct position){POSITION_OFFSET, offset});
}

static void on_members(void *ctx, size_t count, size_t foreign)
{
    struct subscription *sub = ctx;
    bool halted = subscription_halts(sub);
    sub->members = count;
    sub->foreign_members = foreign;
    if (subscription_halts(sub) != halted)
        log_at(halted ? LEVEL_INFO : LEVEL_WARNING,
               halted ? "all members are sidecars, so hold-key applies again"
                      : "the group has members that are not sidecars, so hold-key acts as halt",
               log_str("subscription", sub->config->name), log_int("others", (int64_t)foreign));
}

static void on_trouble(void *ctx, const char *why)
{
    trouble_set(&((struct subscription *)ctx)->trouble, why);
}

static void on_warning(void *ctx, const char *what)
{
    struct subscription *sub = ctx;
    if (what && !span_equal(span_of(what), span_of(sub->warning)))
        log_warning("group fault", log_str("subscription", sub->config->name), log_str("detail", what));
    else if (!what && sub->warning)
        log_info("group fault is gone", log_str("subscription", sub->config->name));
    trouble_set(&sub->warning, what);
}

static void describe(void *ctx, struct place place, int64_t *commit_offset, size_t *buffered)
{
    const struct queue *queue = subscription_queue(ctx, place);
    *commit_offset = queue ? queue->committer.confirmed : -1;
    *buffered = queue ? queue->window.count : 0;
}

static void on_left(void *ctx)
{
    struct subscription *sub = ctx;
    sub->left = true;
    task_soon(&sub->step);
}

static void join(struct subscription *sub)
{
    static const struct member_events events = {on_assign,  on_lease, on_refused, on_revoke,
                                                on_lost,    on_reset, on_members, on_trouble,
                                                on_warning, describe, on_left};
    struct broker *broker = sub->engine->setup.broker;
    log_info("joining the group", log_str("subscription", sub->config->name),
             log_str("group", sub->config->group), log_str("topic", sub->config->topic));
    sub->member = broker->ops->join(broker, sub->config, &events, sub);
    task_soon(&sub->step);
}

static void accept_binding(struct subscription *sub)
{
    const struct engine_setup *setup = &sub->engine->setup;
    source_binding_set(&sub->binding, &sub->check->binding);
    if (setup->save_binding)
        setup->save_binding(setup->ctx, sub->config->name, &sub->binding);
}

/* Whether the settings have passed a check that began after the subscription last left its group. */
static bool has_passed_check(struct subscription *sub)
{
    if (!sub->check)
        sub->check = source_check_new(sub, sub->config);
    if (!sub->join_round)
        sub->join_round = rounds_request(&sub->check->rounds);
    source_check_step(sub->check, CHECK_JOIN);
    if (!rounds_has_finished(&sub->check->rounds, sub->join_round))
        return false;
    trouble_set(&sub->trouble, sub->check->refusal);
    return !sub->check->refusal && !rounds_is_running(&sub->check->rounds);
}

static const char *topic_to_check(const struct subscription *sub)
{
    return sub->topics_found ? sub->config->state_topic : sub->config->poison_topic;
}

static void on_topic_checked(void *ctx, const struct broker_reply *reply)
{
    struct subscription *sub = ctx;
    trouble_set_topic(&sub->trouble, "find", topic_to_check(sub), reply->status, reply->error);
    if (reply->status == BROKER_OK)
        sub->topics_found++;
    else
        sub->topic_check_ms = clock_now_ms(sub->clock) + TOPIC_CHECK_RETRY_MS;
    task_soon(&sub->step);
}

/* A subscription that was renamed must have left before it joins again under the same client id. */
static bool group_is_in_use(const struct subscription *sub)
{
    const struct subscription *other = NULL;
    TAILQ_FOREACH (other, &sub->engine->subscriptions, link)
        if (other->member && strcmp(other->config->group, sub->config->group) == 0)
            return true;
    return false;
}

/* Joining without the poison and state topics would take queues from members that can serve them. */
static void step_towards_joining(struct subscription *sub)
{
    struct broker *broker = sub->engine->setup.broker;
    if (sub->topics_found == 2) {
        if (!group_is_in_use(sub) && has_passed_check(sub)) {
            accept_binding(sub);
            join(sub);
        }
    } else if (!request_is_pending(&sub->topic_check) && clock_now_ms(sub->clock) >= sub->topic_check_ms) {
        sub->topic_check = (struct request){.on_done = on_topic_checked, .ctx = sub};
        broker->ops->list_queues(broker, topic_to_check(sub), &sub->topic_check);
    }
}

void membership_check_again(struct subscription *sub)
{
    sub->leaving = true;
    task_soon(&sub->step);
}

void membership_clear(struct subscription *sub, const char *reason)
{
    while (!RB_EMPTY(&sub->queues))
        subscription_drop_queue(sub, RB_ROOT(&sub->queues), reason);
    if (sub->member)
        sub->engine->setup.broker->ops->close_member(sub->member);
    broker_cancel(&sub->topic_check);
    start_clear(&sub->start);
    source_check_free(sub->check);
    sub->check = NULL;
    sub->join_round = sub->reload_round = 0;
    layout_clear(&sub->layout);
    remote_cases_clear(&sub->remote_cases);
    trouble_set(&sub->trouble, NULL);
    trouble_set(&sub->warning, NULL);
    sub->member = NULL;
    sub->leaving = sub->left_asked = sub->left = false;
    sub->members = sub->foreign_members = 0;
    sub->topics_found = 0;
}

/* While we are leaving, a queue that we released early would only be assigned to us again. */
static void release_done_queues(struct subscription *sub)
{
    const struct broker_ops *ops = sub->engine->setup.broker->ops;
    bool all_done = true;
    struct queue *queue = NULL;
    QUEUE_FOREACH (queue, sub) {
        all_done = all_done && queue->phase == PHASE_DONE;
        if (sub->leaving && queue->phase != PHASE_DONE && (!queue->releasing || sub->engine->stopping))
            queue_release(queue, release_by_ms(sub));
    }
    for (struct queue *next = subscription_first_queue(sub); (queue = next);) {
        next = subscription_next_queue(queue);
        if (queue->phase != PHASE_DONE || (sub->leaving && !all_done && !queue->revoked))
            continue;
        struct place place = {xstrdup(queue->place.topic), xstrdup(queue->place.queue)};
        subscription_drop_queue(sub, queue, NULL);
        ops->release(sub->member, place);
        free((char *)place.topic);
        free((char *)place.queue);
    }
    if (sub->leaving && all_done) {
        sub->left_asked = true;
        ops->leave(sub->member);
    }
}

/* Whether next_config may apply, as far as is known. Until then the present settings stay in force. */
static bool is_reload_approved(const struct subscription *sub)
{
    const struct source_check *check = sub->reload_check;
    return sub->next_config && (!check || (check->rounds.finished && !check->refusal));
}

/* Cases can open while the subscription drains, so the check is repeated once it has left the group. */
static void step_reload(struct subscription *sub)
{
    struct source_check *check = sub->reload_check;
    if (check) {
        if (sub->member)
            sub->reload_round = 0;
        else if (!sub->reload_round)
            sub->reload_round = rounds_request(&check->rounds);
        source_check_step(check, CHECK_RELOAD);
        if (check->refusal && hash_span(span_of(check->refusal)) != sub->logged_refusal) {
            sub->logged_refusal = hash_span(span_of(check->refusal));
            log_error("settings refused, so the previous ones stay in force",
                      log_str("subscription", sub->config->name), log_str("cause", check->refusal));
        }
    }
    if (sub->member || !is_reload_approved(sub) ||
        (check && !rounds_has_finished(&check->rounds, sub->reload_round)))
        return;
    membership_clear(sub, NULL);
    sub->config = sub->next_config;
    subscription_configure(sub, sub->config);
}

static bool wants_membership(const struct subscription *sub)
{
    if (sub->engine->stopping || sub->removed || is_reload_approved(sub))
        return false;
    return subscription_has_usable_app(sub) ||
           (sub->member && clock_now_ms(sub->clock) < sub->linger_until_ms);
}

static void finish(struct subscription *sub)
{
    bool stopping = sub->engine->stopping;
    while (!TAILQ_EMPTY(&sub->apps))
        app_close(TAILQ_FIRST(&sub->apps),
                  stopping ? "the sidecar is shutting down"
                           : "the subscription was removed from the settings",
                  true);
    sub->finished = true;
    task_soon(&sub->engine->reap);
}

void membership_step(struct subscription *sub)
{
    const struct engine *engine = sub->engine;
    bool is_overdue = engine->stopping && clock_now_ms(sub->clock) >= engine->stop_by_ms;
    if (sub->member && (sub->left || is_overdue)) {
        log_info("left the group", log_str("subscription", sub->config->name));
        membership_clear(sub, "the sidecar is shutting down");
    }
    if (sub->next_config && !engine->stopping)
        step_reload(sub);
    bool wanted = wants_membership(sub);
    sub->leaving = sub->member && (sub->leaving || !wanted);
    if (!sub->member && !wanted)
        sub->join_round = 0;
    if (sub->member && !sub->left_asked) {
        layout_step(sub);
        remote_cases_step(sub);
        source_check_step(sub->check, CHECK_QUEUES);
        release_done_queues(sub);
    } else if (!sub->member && wanted)
        step_towards_joining(sub);
    else if (!sub->member && (engine->stopping || sub->removed) &&
             ((LIST_EMPTY(&sub->late_acks) && !handler_report_is_pending(sub)) || is_overdue))
        finish(sub);
}
