#include "core/replay.h"

#include "core/delivery.h"
#include "core/key.h"
#include "core/queue.h"
#include "core/subscription.h"

enum {
    LOOK_AGAIN_MS = 100,
    LOOKS_PER_MS = 100, /* at most, however many cases wait */
    MAX_SKIPS = 16
};

static int compare_cases(const struct poison_case *a, const struct poison_case *b)
{
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    return (a > b) - (a < b);
}

RB_GENERATE_INTERNAL(case_tree, poison_case, node, compare_cases, __attribute__((unused)) static) // NOLINT

void replays_init(struct replays *replays)
{
    *replays = (struct replays){0};
    TAILQ_INIT(&replays->items);
}

static void set_in_line(struct queue *queue, bool in_line)
{
    if (queue->replays.in_line)
        TAILQ_REMOVE(&queue->sub->replaying, queue, replays.link);
    if (in_line)
        TAILQ_INSERT_TAIL(&queue->sub->replaying, queue, replays.link);
    queue->replays.in_line = in_line;
}

void replays_withdraw_all(struct queue *queue)
{
    for (struct item *item; (item = TAILQ_FIRST(&queue->replays.items));)
        replay_withdraw(queue, item->entry->owner);
}

void replays_clear(struct queue *queue)
{
    replays_withdraw_all(queue);
    set_in_line(queue, false);
}

void replay_unplan(struct queue *queue, struct poison_case *held)
{
    if (held->plan != PLAN_NONE)
        RB_REMOVE(case_tree, held->plan == PLAN_DUE ? &queue->replays.due : &queue->replays.later, held);
    held->plan = PLAN_NONE;
}

static void plan_later(struct queue *queue, struct poison_case *held, int64_t delay_ms)
{
    replay_unplan(queue, held);
    held->plan = PLAN_LATER;
    held->rank = clock_now_ms(queue->clock) + delay_ms;
    RB_INSERT(case_tree, &queue->replays.later, held);
}

static bool is_urgent(const struct poison_case *held)
{
    return held->pardoned || case_head(held)->asked > case_head(held)->answered;
}

static void plan_due(struct queue *queue, struct poison_case *held)
{
    const struct word_list *first = &queue->sub->config->replay_first;
    int index = word_list_index(first, entry_tag(case_head(held)));
    held->plan = PLAN_DUE;
    held->rank = index >= 0 ? index : (int64_t)first->count;
    if (is_urgent(held))
        held->rank -= (int64_t)first->count + 1; /* below 0, in the same order */
    RB_INSERT(case_tree, &queue->replays.due, held);
    if (!queue->replays.in_line)
        set_in_line(queue, true);
    task_soon(&queue->sub->dispatch);
}

int64_t replay_due_in_ms(struct queue *queue, const struct poison_case *held)
{
    const struct subscription_config *config = queue->sub->config;
    struct entry *head = case_head(held);
    int64_t unix_ms = clock_unix_ms(queue->clock);
    if (head->failed_unix_ms > unix_ms) /* the wall clock has stepped back */
        head->failed_unix_ms = unix_ms;
    if (is_urgent(held))
        return 0;
    if (entry_needs_person(head, config, unix_ms))
        return -1;
    int64_t delay_ms = entry_is_untried(head) ? 0 : head->failed_unix_ms + config->replay_every_ms - unix_ms;
    return delay_ms > 0 ? delay_ms : 0;
}

static int64_t sooner(int64_t delay_ms, int64_t other_ms)
{
    return other_ms > 0 && (delay_ms < 0 || other_ms < delay_ms) ? other_ms : delay_ms;
}

void replay_plan(struct queue *queue, struct poison_case *held)
{
    const struct subscription_config *config = queue->sub->config;
    const struct entry *head = case_head(held);
    replay_unplan(queue, held);
    if (!head || held->replay || head->copying)
        return;
    held->order = head->offset;
    int64_t delay_ms = head->verdict ? LOOK_AGAIN_MS : replay_due_in_ms(queue, held);
    int64_t age_ms = clock_unix_ms(queue->clock) - head->opened_unix_ms;
    if (delay_ms > 0)
        delay_ms = sooner(delay_ms, config->replay_window_ms - age_ms);
    if (config->case_expiry_ms)
        delay_ms = sooner(delay_ms, config->case_expiry_ms - age_ms);
    if (delay_ms == 0)
        plan_due(queue, held);
    else if (delay_ms > 0)
        plan_later(queue, held, delay_ms);
}

void replays_tick(struct queue *queue, int64_t now_ms)
{
    struct poison_case *held = NULL;
    while ((held = RB_MIN(case_tree, &queue->replays.later)) && held->rank <= now_ms)
        cases_review(queue, held);
    if (queue->replays.in_line)
        task_soon(&queue->sub->dispatch);
}

static void start(struct queue *queue, struct poison_case *held, struct lane *lane)
{
    struct item *item = window_new_item(queue, case_head(held)->offset, true);
    item->entry = case_head(held);
    item->attempts = item->entry->attempts;
    item->suspect |= item->entry->reason == REASON_CRASH;
    item->lane = lane;
    lane->replay = item;
    held->replay = item;
    replay_unplan(queue, held);
    TAILQ_INSERT_TAIL(&queue->replays.items, item, in_window);
    queue->sub->replay_count++;
    lane_review(lane);
}

/* A follower whose tag is sidelined becomes the head without being delivered. */
static bool sideline(struct queue *queue, struct poison_case *held)
{
    struct entry *head = case_head(held);
    if (is_urgent(held) || word_list_index(&queue->sub->config->sideline_tags, entry_tag(head)) < 0)
        return false;
    head->reason = REASON_SIDELINED;
    head->opened_unix_ms = head->failed_unix_ms = clock_unix_ms(queue->clock);
    journal_touch(queue, head);
    cases_review(queue, held);
    return true;
}

enum outset { OUTSET_STARTED, OUTSET_LANE_TAKEN, OUTSET_TOO_EARLY };

void replays_rest(const struct lane *lane, int64_t spent_ms)
{
    struct subscription *sub = lane->queue->sub;
    int64_t until_ms = clock_now_ms(sub->clock) + spent_ms;
    bool kept_waiting = !TAILQ_EMPTY(&lane->items) || !TAILQ_EMPTY(&sub->ready);
    if (kept_waiting && spent_ms >= LOOK_AGAIN_MS && until_ms > sub->replay_rest_until_ms)
        sub->replay_rest_until_ms = until_ms;
}

static bool must_rest(const struct queue *queue, const struct poison_case *held)
{
    return clock_now_ms(queue->clock) < queue->sub->replay_rest_until_ms && !is_urgent(held) &&
           !entry_is_untried(case_head(held));
}

/* After a rewind the lane may still have earlier messages of the key, and they go first. */
static enum outset try_start(struct queue *queue, struct poison_case *held)
{
    const struct entry *head = case_head(held);
    if (must_rest(queue, held) || !window_has_passed(&queue->window, head->offset) ||
        cases_find_blocker(queue, head))
        return OUTSET_TOO_EARLY;
    if (queue->lanes.order == ORDER_NONE)
        queue->lanes.common = NULL;
    struct lane *lane = lane_for(queue, entry_key(head));
    const struct item *first = TAILQ_FIRST(&lane->items);
    if (lane->replay)
        return OUTSET_LANE_TAKEN;
    if (first && first->offset < head->offset)
        return OUTSET_TOO_EARLY;
    start(queue, held, lane);
    return OUTSET_STARTED;
}

/* Only a taken lane counts as a skip: the end of its replay brings another look, and nothing else does. */
static bool start_one(struct queue *queue)
{
    const struct lane *only = queue->lanes.order == ORDER_QUEUE ? queue->lanes.common : NULL;
    if (queue_gate(queue) != WAIT_NONE || (only && only->replay))
        return false;
    struct poison_case *held = NULL;
    for (int skips = 0; skips < MAX_SKIPS && (held = RB_MIN(case_tree, &queue->replays.due));) {
        if (queue->sub->breaker.state != BREAKER_CLOSED && held->rank >= 0)
            return false;
        if (sideline(queue, held))
            continue;
        enum outset outset = try_start(queue, held);
        if (outset == OUTSET_STARTED)
            return true;
        skips += outset == OUTSET_LANE_TAKEN;
        plan_later(queue, held, LOOK_AGAIN_MS + (int64_t)(queue->cases.open_count / LOOKS_PER_MS));
    }
    return false;
}

/* Queues take turns: one that has started a replay goes to the end of the line. */
void replays_start(struct subscription *sub)
{
    const struct subscription_config *config = sub->config;
    struct queue *queue = TAILQ_FIRST(&sub->replaying);
    while (queue && sub->replay_count < (size_t)config->replay_concurrency &&
           pace_allows(&sub->replay_pace, config->replay_rate, 1)) {
        struct queue *next = TAILQ_NEXT(queue, replays.link);
        if (start_one(queue)) {
            pace_spend(&sub->replay_pace, config->replay_rate, 1);
            set_in_line(queue, true);
            next = next ? next : queue;
        } else if (RB_EMPTY(&queue->replays.due)) {
            set_in_line(queue, false);
        }
        queue = next;
    }
}

static void end(struct queue *queue, struct item *item)
{
    item->entry->owner->replay = NULL;
    TAILQ_REMOVE(&queue->replays.items, item, in_window);
    queue->sub->replay_count--;
    item_free(queue, item);
    task_soon(&queue->sub->dispatch);
}

void replay_withdraw(struct queue *queue, struct poison_case *held)
{
    struct lane *lane = held->replay->lane;
    end(queue, held->replay);
    lane_review(lane);
}

void replay_succeeded(struct queue *queue, struct item *item, enum verdict verdict)
{
    struct entry *entry = item->entry;
    entry->attempts = item->attempts;
    end(queue, item);
    cases_decide(queue, entry, verdict);
}

void replay_failed(struct queue *queue, struct item *item, enum reason reason, struct span detail,
                   bool counts)
{
    struct entry *entry = item->entry;
    struct poison_case *held = entry->owner;
    bool first_failure = entry_is_untried(entry);
    entry->failed_unix_ms = clock_unix_ms(queue->clock);
    if (first_failure)
        entry->opened_unix_ms = entry->failed_unix_ms;
    else if (counts && !held->pardoned && entry->failed_replays < REPLAYS_UNKNOWN)
        entry->failed_replays++;
    entry->reason = (uint8_t)reason;
    entry->attempts = item->attempts;
    if (!item->stale)
        entry->answered = entry->asked;
    held->pardoned = false;
    held->episode = reason != REASON_REJECTED ? queue->sub->breaker.episode : 0;
    ledger_set_detail(&queue->journal.ledger, entry, detail);
    journal_charge(queue);
    journal_touch(queue, entry);
    if (first_failure)
        cases_notify(queue, entry, NOTICE_POISONED, entry->detail, item->payload);
    else
        log_warning("replay failed", QUEUE_FIELDS(queue), log_span("id", entry_id(entry)),
                    log_span("trace_id", subscription_trace_id(queue->sub, item->payload)),
                    log_int("failed_replays", entry->failed_replays), log_span("detail", detail));
    end(queue, item);
    cases_review_entry(queue, entry);
}
