#include "core/dispatch.h"

#include "core/delivery.h"
#include "core/key.h"
#include "core/queue.h"
#include "core/subscription.h"

enum {
    BATCH_MAX_BYTES = 1024 * 1024,
    /* A parked message would take a probe's slot for a whole deadline, so new ones get this long to come
     * first. */
    FRESH_FIRST_MS = 1000,
};

enum fate {
    FATE_DELIVER,
    FATE_HALTED,
    FATE_FULL,
    FATE_BLOCKED,
    FATE_UNVERIFIED,
    FATE_WAIT,
    FATE_HOLD,
    FATE_POISON,
    FATE_ACKED,
    FATE_DUPLICATE
};

/* What stops an item whatever it contains. Items below an open entry pass, or its replay could never start.
 */
static enum fate fate_by_offset(struct queue *queue, const struct item *item)
{
    struct ledger *ledger = &queue->journal.ledger;
    const struct entry *halting = ledger->count ? cases_halting(queue) : NULL;
    if (halting && halting->offset < item->offset)
        return FATE_HALTED;
    if (budget_cases_full(queue->budget) && (!ledger->count || ledger_last(ledger)->offset < item->offset))
        return FATE_FULL;
    return FATE_DELIVER;
}

static bool is_sidelined(const struct subscription_config *config, const struct message *message)
{
    return config->sideline_tags.count && word_list_index(&config->sideline_tags, message->tag) >= 0;
}

/* In a queue's only lane, an item that stopped below an entry would keep that entry from being replayed. */
static bool may_hold(struct queue *queue, const struct item *item)
{
    const struct subscription *sub = queue->sub;
    const struct entry *last = ledger_last(&queue->journal.ledger);
    return sub->held_count < (size_t)sub->config->max_held ||
           (queue->lanes.order == ORDER_QUEUE && last && item->offset < last->offset);
}

/* For a message that no case of its own queue claims. `first` is the first case of its key on any queue. */
static enum fate fate_by_blockers(struct queue *queue, const struct item *item, struct poison_case *first)
{
    struct span key = item->payload->key;
    enum handler_conflict conflict = handlers_find_conflict(queue, item->offset, key);
    /* After a rewind it precedes its own queue's case, whatever the clocks say. Else two cases could wait for
     * each other. */
    const struct poison_case *own = cases_select(first, queue);
    int64_t order_unix_ms = item->stored_unix_ms;
    if (own && case_head(own) && entry_get_order_time(case_head(own)) < order_unix_ms)
        order_unix_ms = entry_get_order_time(case_head(own));
    enum other_queue_claim claim = cases_get_other_queue_claim(queue, first, key, order_unix_ms);
    if (conflict == HANDLER_OVERDUE || claim == OTHER_QUEUE_HOLDS)
        return !subscription_halts(queue->sub) && may_hold(queue, item) ? FATE_HOLD : FATE_BLOCKED;
    if (conflict == HANDLER_BLOCKS || claim == OTHER_QUEUE_CLOSING)
        return FATE_BLOCKED;
    return claim == OTHER_QUEUE_IF_CHANGED && item->offset >= queue->watermark.verified_offset
               ? FATE_UNVERIFIED
               : FATE_DELIVER;
}

static enum fate fate_by_content(struct queue *queue, const struct item *item)
{
    const struct subscription *sub = queue->sub;
    const struct message *message = &item->payload->message;
    struct poison_case *first = cases_find_first(sub->cases_by_key, item->payload->key);
    const struct poison_case *held = cases_select(first, queue);
    enum case_claim claim = held ? case_claim(queue, held, item->offset) : CLAIM_NONE;
    if (item->acked)
        return FATE_ACKED;
    if (claim == CLAIM_WAIT)
        return FATE_WAIT;
    if (item->doomed || message->undecodable || item->payload->bytes > PAYLOAD_MAX_BYTES)
        return FATE_POISON;
    if (sub->config->dedupe_window_ms && dedupe_has(queue, message))
        return FATE_DUPLICATE;
    if (claim == CLAIM_HOLD)
        return may_hold(queue, item) ? FATE_HOLD : FATE_FULL;
    if (is_sidelined(sub->config, message))
        return FATE_POISON;
    return first || queue->handlers || sub->remote_cases.head_count ? fate_by_blockers(queue, item, first)
                                                                    : FATE_DELIVER;
}

static enum fate fate_of_replay(struct queue *queue, const struct item *item)
{
    if (cases_find_blocker(queue, item->entry))
        return FATE_BLOCKED;
    bool is_duplicate = queue->sub->config->dedupe_window_ms && entry_is_untried(item->entry) &&
                        dedupe_has(queue, &item->payload->message);
    return is_duplicate ? FATE_DUPLICATE : FATE_DELIVER;
}

static void poison_undelivered(struct queue *queue, struct item *item)
{
    const struct message *message = &item->payload->message;
    if (item->doomed)
        cases_poison(queue, item, item->strike, span_of(item->detail));
    else if (message->undecodable)
        cases_poison(queue, item, REASON_UNDECODABLE, span_of(message->undecodable));
    else if (item->payload->bytes > PAYLOAD_MAX_BYTES)
        cases_poison(queue, item, REASON_UNDECODABLE,
                     SPAN("with its properties it is over the limit of 17MiB"));
    else
        cases_poison(queue, item, REASON_SIDELINED, SPAN("its tag is in sideline_tags"));
}

/* A replay can still go through a lane whose source messages cannot. */
static void block(struct lane *lane, enum wait reason)
{
    lane->queue->lanes.gate_reason = reason;
    if (lane->replay && lane->replayed_last && reason != WAIT_NONE)
        lane->replayed_last = false;
    else
        lane_set_state(lane, LANE_GATED);
}

static void withdraw_replay(struct lane *lane)
{
    struct poison_case *held = lane->replay->entry->owner;
    struct queue *queue = lane->queue;
    replay_withdraw(queue, held);
    cases_review(queue, held);
}

/* A replay makes way for the lane's source messages, and they for a replay. */
static void wait_for_blocker(struct lane *lane, const struct item *item)
{
    if (item->replay)
        withdraw_replay(lane);
    else if (lane->replay)
        lane->replayed_last = false;
    else
        lane_set_state(lane, LANE_BLOCKED);
}

static void carry_out(struct lane *lane, struct item *item, enum fate fate)
{
    struct queue *queue = lane->queue;
    switch (fate) {
    case FATE_HALTED:
    case FATE_FULL:
        block(lane, fate == FATE_HALTED ? WAIT_HALTED : WAIT_MAX_HELD);
        return;
    case FATE_UNVERIFIED:
        layout_verify(queue);
        [[fallthrough]];
    case FATE_BLOCKED:
        wait_for_blocker(lane, item);
        return;
    case FATE_WAIT:
        cases_wait(queue, cases_find(queue, item->payload->key), item);
        break;
    case FATE_HOLD:
        cases_poison(queue, item, REASON_HELD, (struct span){0});
        break;
    case FATE_POISON:
        poison_undelivered(queue, item);
        break;
    default:
        history_add(queue, item->payload->message.id, item->offset,
                    fate == FATE_ACKED ? OUTCOME_LATE_ACK : OUTCOME_DUPLICATE, 0, 0);
        if (item->replay)
            replay_succeeded(queue, item, VERDICT_REPLAYED);
        else
            item_free(queue, item);
    }
    lane_review(lane);
}

/* The lane's front item if it is to be delivered. Otherwise deals with the item or the lane, and returns
 * NULL. */
static struct item *triage(struct lane *lane)
{
    struct queue *queue = lane->queue;
    struct item *item = lane_front(lane);
    if (queue_gate(queue) != WAIT_NONE) {
        block(lane, WAIT_NONE);
        return NULL;
    }
    enum fate fate = item->replay ? FATE_DELIVER : fate_by_offset(queue, item);
    if (fate == FATE_DELIVER && !item->payload && !loader_want(lane))
        return NULL;
    if (fate == FATE_DELIVER)
        fate = item->replay ? fate_of_replay(queue, item) : fate_by_content(queue, item);
    if (fate == FATE_DELIVER)
        return item;
    carry_out(lane, item, fate);
    return NULL;
}

/* Takes whatever is at hand behind the first item, and never waits for more. */
static void deliver(struct app *app, struct lane *lane, struct item *first, size_t max_count)
{
    struct queue *queue = lane->queue;
    struct item *items[CONFIG_MAX_BATCH];
    size_t count = 0;
    size_t bytes = 0;
    for (struct item *item = first;;) {
        items[count++] = item;
        bytes += item->payload->bytes;
        if (count == max_count || first->alone || first->replay)
            break;
        item = TAILQ_NEXT(item, in_line);
        if (!item || !item->payload || item->alone || bytes + item->payload->bytes > BATCH_MAX_BYTES ||
            fate_by_offset(queue, item) != FATE_DELIVER || fate_by_content(queue, item) != FATE_DELIVER)
            break;
    }
    pace_spend(&queue->sub->pace, queue->sub->config->rate_limit, count);
    delivery_start(app, lane, items, count);
}

/* While there are suspects, the app with the least to finish is given nothing else. */
static struct app *find_clinic(struct subscription *sub)
{
    struct app *best = NULL;
    struct app *app = NULL;
    TAILQ_FOREACH (app, &sub->apps, link_all)
        if (app_is_willing(app) && !app->isolated && (!best || app->live < best->live))
            best = app;
    return best;
}

/* Apps take turns. */
static struct app *next_app(struct subscription *sub, const struct app *clinic)
{
    struct app *app = TAILQ_FIRST(&sub->free_apps);
    if (app && app == clinic)
        app = TAILQ_NEXT(app, link_free);
    if (app && TAILQ_NEXT(app, link_free)) {
        TAILQ_REMOVE(&sub->free_apps, app, link_free);
        TAILQ_INSERT_TAIL(&sub->free_apps, app, link_free);
    }
    return app;
}

/* Serves one lane. False if none can be served now. */
static bool serve_closed(struct subscription *sub)
{
    struct app *clinic = TAILQ_EMPTY(&sub->suspects) ? NULL : find_clinic(sub);
    bool to_clinic = clinic && clinic->is_free && !clinic->live;
    struct lane *lane = TAILQ_FIRST(to_clinic ? &sub->suspects : &sub->ready);
    struct app *app = to_clinic ? clinic : lane ? next_app(sub, clinic) : NULL;
    size_t max_count = app ? pace_allows(&sub->pace, sub->config->rate_limit, (size_t)sub->config->batch) : 0;
    if (!max_count)
        return false;
    struct item *item = triage(lane);
    if (item && item->suspect != to_clinic)
        lane_review(lane);
    else if (item)
        deliver(app, lane, item, max_count);
    return true;
}

static size_t probe_slots(const struct subscription *sub)
{
    size_t slots = 0;
    const struct app *app = NULL;
    TAILQ_FOREACH (app, &sub->apps, link_all)
        slots += app_is_willing(app) ? app->capacity - app->running : 0;
    slots = slots * (size_t)sub->config->breaker_probe_percent / 100;
    return slots ? slots : 1;
}

static struct lane *next_probe(struct subscription *sub)
{
    struct lane *lane = NULL;
    while ((lane = TAILQ_FIRST(&sub->suspects)))
        lane_set_state(lane, LANE_PARKED);
    while ((lane = TAILQ_FIRST(&sub->ready))) {
        const struct item *item = lane_front(lane);
        if (!item->failures && !item->strike && (!item->attempts || item->replay))
            return lane;
        lane_set_state(lane, LANE_PARKED);
    }
    bool too_soon = !sub->breaker.opened && clock_now_ms(sub->clock) - sub->breaker.since_ms < FRESH_FIRST_MS;
    return too_soon ? NULL : TAILQ_FIRST(&sub->parked);
}

static bool serve_half_open(struct subscription *sub)
{
    struct lane *lane = sub->probes < probe_slots(sub) ? next_probe(sub) : NULL;
    struct app *app = !lane ? NULL : lane_front(lane)->suspect ? find_clinic(sub) : next_app(sub, NULL);
    if (!app || !app->is_free || (lane_front(lane)->suspect && app->live) ||
        !pace_allows(&sub->pace, sub->config->rate_limit, 1))
        return false;
    struct item *item = triage(lane);
    if (item)
        deliver(app, lane, item, 1);
    return true;
}

/* False if the lane stays where it is. */
static bool divert(struct subscription *sub, struct lane *lane)
{
    if (lane->replay) {
        withdraw_replay(lane);
        return true;
    }
    struct item *item = triage(lane);
    if (item && sub->entry_count >= (size_t)sub->config->max_held)
        return false;
    if (item) {
        cases_poison(lane->queue, item, REASON_BREAKER, span_of(sub->breaker.cause));
        lane_review(lane);
    }
    return true;
}

static void divert_all(struct subscription *sub)
{
    struct lane_list *lists[] = {&sub->parked, &sub->suspects, &sub->ready};
    for (size_t i = 0; i < ARRAY_COUNT(lists); i++) {
        while (!TAILQ_EMPTY(lists[i]) && divert(sub, TAILQ_FIRST(lists[i])))
            continue;
    }
}

void dispatch_run(struct subscription *sub)
{
    if (sub->breaker.state == BREAKER_OPEN) {
        if (outage_diverts(sub))
            divert_all(sub);
    } else {
        if (!TAILQ_EMPTY(&sub->replaying))
            replays_start(sub);
        while (sub->breaker.state == BREAKER_CLOSED ? serve_closed(sub) : serve_half_open(sub))
            continue;
    }
}
