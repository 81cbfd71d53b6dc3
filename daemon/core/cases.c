#include "core/cases.h"

#include "core/delivery.h"
#include "core/key.h"
#include "core/queue.h"
#include "core/subscription.h"

#include <stdlib.h>

static size_t case_size(size_t key_size)
{
    return key_size ? sizeof(struct poison_case) + key_size : offsetof(struct poison_case, queue);
}

void cases_init(struct cases *cases)
{
    *cases = (struct cases){.last_offset = -1};
    TAILQ_INIT(&cases->keyed);
}

struct poison_case *cases_find(const struct queue *queue, struct span key)
{
    return cases_select(cases_find_first(queue->sub->cases_by_key, key), queue);
}

static void index_case(struct poison_case **table, struct poison_case *held)
{
    struct poison_case *first = cases_find_first(*table, (struct span){held->key, held->key_size});
    if (first) {
        held->next_of_key = first->next_of_key;
        first->next_of_key = held;
    } else {
        HASH_ADD_KEYPTR(hh, *table, held->key, held->key_size, held);
    }
}

static void unindex_case(struct poison_case **table, struct poison_case *held)
{
    struct poison_case *previous = cases_find_first(*table, (struct span){held->key, held->key_size});
    if (previous == held) {
        HASH_DELETE(hh, *table, held);
        if (held->next_of_key)
            index_case(table, held->next_of_key);
        return;
    }
    while (previous->next_of_key != held)
        previous = previous->next_of_key;
    previous->next_of_key = held->next_of_key;
}

static struct poison_case *case_new(struct queue *queue, struct span key)
{
    struct poison_case *held = xcalloc(1, case_size(key.size));
    TAILQ_INIT(&held->entries);
    TAILQ_INIT(&held->waiting);
    held->key_size = (uint16_t)key.size;
    if (key.size) {
        memcpy(held->key, key.data, key.size);
        held->queue = queue;
        index_case(&queue->sub->cases_by_key, held);
        TAILQ_INSERT_TAIL(&queue->cases.keyed, held, link);
    }
    queue->budget->cases += heap_bytes(case_size(key.size));
    return held;
}

static void recall_waiting(struct queue *queue, struct poison_case *held)
{
    const struct item *item = NULL;
    TAILQ_FOREACH (item, &held->waiting, in_line)
        queue->cases.waiting_count--;
    if (!TAILQ_EMPTY(&held->waiting))
        lanes_take_back(queue, (struct span){held->key, held->key_size}, &held->waiting);
}

void cases_recall_waiting(struct queue *queue)
{
    for (struct poison_case *held = TAILQ_FIRST(&queue->cases.keyed); held && queue->cases.waiting_count;
         held = TAILQ_NEXT(held, link))
        recall_waiting(queue, held);
}

static void set_alerted(struct queue *queue, struct poison_case *held, bool alerted)
{
    queue->cases.alerted_count += (size_t)(alerted - held->alerted);
    held->alerted = alerted;
}

static void case_free(struct queue *queue, struct poison_case *held)
{
    recall_waiting(queue, held);
    replay_unplan(queue, held);
    if (held->key_size) {
        unindex_case(&queue->sub->cases_by_key, held);
        TAILQ_REMOVE(&queue->cases.keyed, held, link);
    }
    queue->budget->cases -= heap_bytes(case_size(held->key_size));
    free(held);
}

static void count_entry(struct queue *queue, struct poison_case *held, int change)
{
    bool is_head = held->count == (change > 0 ? 0 : 1);
    held->count += (uint32_t)change;
    *(is_head ? &queue->cases.open_count : &queue->cases.held_count) += (size_t)change;
    queue->sub->entry_count += (size_t)change;
    queue->sub->held_count += is_head ? 0 : (size_t)change;
}

static void attach(struct queue *queue, struct entry *entry)
{
    struct span key = entry_holds_key(entry) ? entry_key(entry) : (struct span){0};
    struct poison_case *held = cases_find(queue, key);
    if (!held)
        held = case_new(queue, key);
    struct entry *after = TAILQ_LAST(&held->entries, entry_list);
    if (after && entry->offset < case_head(held)->offset)
        after = NULL;
    while (after && after->offset > entry->offset)
        after = TAILQ_PREV(after, entry_list, in_case);
    if (after) {
        TAILQ_INSERT_AFTER(&held->entries, after, entry, in_case);
    } else {
        replay_unplan(queue, held);
        TAILQ_INSERT_HEAD(&held->entries, entry, in_case);
    }
    entry->owner = held;
    count_entry(queue, held, 1);
    queue->cases.loose_count += entry->loose && entry->key_size;
    if (entry->offset > queue->cases.last_offset)
        queue->cases.last_offset = entry->offset;
}

static void detach(struct queue *queue, struct entry *entry)
{
    struct poison_case *held = entry->owner;
    if (entry == case_head(held)) {
        replay_unplan(queue, held);
        set_alerted(queue, held, false);
        held->pardoned = false;
        held->episode = 0;
    }
    TAILQ_REMOVE(&held->entries, entry, in_case);
    count_entry(queue, held, -1);
    queue->cases.loose_count -= entry->loose && entry->key_size;
}

void cases_notify(struct queue *queue, const struct entry *entry, enum notice_kind kind, const char *detail,
                  const struct payload *payload)
{
    struct notice notice = {.kind = kind,
                            .subscription = queue->sub->config->name,
                            .queue = queue->label->queue,
                            .detail = detail ? detail : "",
                            .id = entry_id(entry),
                            .key = entry_key(entry),
                            .tag = entry_tag(entry),
                            .trace_id = subscription_trace_id(queue->sub, payload),
                            .reason = entry->reason,
                            .held = entry->owner->count - (entry->owner->count && !entry->closing)};
    static const char *const events[NOTICE_COUNT] = {[NOTICE_POISONED] = "message poisoned",
                                                     [NOTICE_NEEDS_PERSON] = "case needs a person",
                                                     [NOTICE_COPY_LOST] = "poisoned copy lost",
                                                     [NOTICE_CASE_CLOSED] = "case closed"};
    enum log_level level = kind == NOTICE_CASE_CLOSED ? LEVEL_INFO
                           : kind == NOTICE_POISONED  ? LEVEL_WARNING
                                                      : LEVEL_ERROR;
    if (events[kind])
        log_at(level, events[kind], QUEUE_FIELDS(queue), log_int("offset", entry->offset),
               log_span("id", notice.id), log_span("key", notice.key), log_span("tag", notice.tag),
               log_span("trace_id", notice.trace_id), log_str("reason", reason_names[entry->reason]),
               log_str("detail", detail));
    engine_notify(queue->sub->engine, &notice);
}

static struct item *replay_of(const struct entry *entry)
{
    struct item *replay = entry->owner->replay;
    return replay && replay->entry == entry ? replay : NULL;
}

static bool is_closing_notified(const struct entry *entry)
{
    return !entry_is_untried(entry) || entry->lost || entry->verdict == VERDICT_DROPPED;
}

/* An entry is closed only once the source has passed it: until then it is what makes the source skip the
 * message. */
static bool try_close(struct queue *queue, struct entry *entry)
{
    struct poison_case *held = entry->owner;
    if (!entry->verdict || entry->closing || entry->copying ||
        !window_has_passed(&queue->window, entry->offset))
        return false;
    if (replay_of(entry)) {
        if (item_is_live(held->replay))
            return false;
        replay_withdraw(queue, held);
    }
    if (held->alerted && entry == case_head(held) && !is_closing_notified(entry))
        cases_notify(queue, entry, NOTICE_CASE_LEFT, NULL, NULL);
    detach(queue, entry);
    held->closing++;
    journal_close(queue, entry);
    return true;
}

static enum other_queue_claim get_claim_of(const struct poison_case *other, const struct queue *queue,
                                           int64_t order_unix_ms)
{
    const struct layout *layout = &queue->sub->layout;
    const struct entry *head = case_head(other);
    if (other->queue == queue || !other->queue->is_source)
        return OTHER_QUEUE_NONE;
    if (!head)
        return layout->changed_unix_ms ? OTHER_QUEUE_CLOSING : OTHER_QUEUE_NONE;
    if (!layout_precedes(entry_get_order_time(head), other->queue->name_hash, order_unix_ms,
                         queue->name_hash))
        return OTHER_QUEUE_NONE;
    return layout_predates_change(layout, head) ? OTHER_QUEUE_HOLDS : OTHER_QUEUE_IF_CHANGED;
}

enum other_queue_claim cases_get_other_queue_claim(const struct queue *queue, const struct poison_case *first,
                                                   struct span key, int64_t order_unix_ms)
{
    if (!key.size || !queue->is_source || key_is_shared(key))
        return OTHER_QUEUE_NONE;
    if (queue->sub->remote_cases.head_count && remote_cases_hold_key(queue, key, order_unix_ms))
        return OTHER_QUEUE_HOLDS;
    enum other_queue_claim claim = OTHER_QUEUE_NONE;
    for (const struct poison_case *other = first; other; other = other->next_of_key) {
        enum other_queue_claim other_claim = get_claim_of(other, queue, order_unix_ms);
        claim = other_claim > claim ? other_claim : claim;
    }
    return claim;
}

enum case_blocker cases_find_blocker(const struct queue *queue, const struct entry *head)
{
    struct span key = entry_key(head);
    if (handlers_find_conflict(queue, head->offset, key))
        return BLOCKER_HANDLER;
    if (!queue->sub->layout.changed_unix_ms || !entry_holds_key(head))
        return BLOCKER_NONE;
    const struct poison_case *first = cases_find_first(queue->sub->cases_by_key, key);
    return cases_get_other_queue_claim(queue, first, key, entry_get_order_time(head)) >= OTHER_QUEUE_CLOSING
               ? BLOCKER_OTHER_QUEUE
               : BLOCKER_NONE;
}

static bool is_draining(const struct queue *queue, const struct poison_case *held)
{
    const struct entry *head = case_head(held);
    if (!head || head->verdict)
        return true;
    return entry_is_untried(head) && !head->lost && !outage_diverts(queue->sub) &&
           !cases_find_blocker(queue, head);
}

enum case_claim case_claim(const struct queue *queue, const struct poison_case *held, int64_t offset)
{
    const struct entry *head = case_head(held);
    if (head && offset < head->offset)
        return CLAIM_NONE;
    if (head && offset < TAILQ_LAST(&held->entries, entry_list)->offset)
        return CLAIM_HOLD;
    return is_draining(queue, held) || !TAILQ_EMPTY(&held->waiting) ? CLAIM_WAIT : CLAIM_HOLD;
}

const struct entry *cases_halting(struct queue *queue)
{
    return subscription_halts(queue->sub) ? ledger_from(&queue->journal.ledger, 0) : NULL;
}

/* Why the head needs a person, or NULL. One that has failed was reported when it was poisoned. */
static const char *get_alert_detail(struct queue *queue, const struct poison_case *held,
                                    const struct entry *head)
{
    const struct subscription_config *config = queue->sub->config;
    int64_t unix_ms = clock_unix_ms(queue->clock);
    if (head->verdict || head->copying || held->replay)
        return NULL;
    if (!held->pardoned && head->asked <= head->answered && entry_needs_person(head, config, unix_ms))
        return head->lost ? "its copy is lost" : head->detail ? head->detail : "";
    bool is_stuck = entry_is_untried(head) && unix_ms - head->opened_unix_ms >= config->stuck_timeout_ms &&
                    handlers_find_conflict(queue, head->offset, entry_key(head)) == HANDLER_OVERDUE;
    return is_stuck ? "a cancelled handler of its key has not ended within stuck_timeout; restart that app"
                    : NULL;
}

static void alert_once(struct queue *queue, struct poison_case *held, const struct entry *head)
{
    const char *detail = held->alerted ? NULL : get_alert_detail(queue, held, head);
    if (detail) {
        set_alerted(queue, held, true);
        cases_notify(queue, head, NOTICE_NEEDS_PERSON, detail[0] ? detail : NULL, NULL);
    }
}

static void expire_if_due(struct queue *queue, struct entry *head)
{
    int64_t expiry_ms = queue->sub->config->case_expiry_ms;
    if (expiry_ms && !head->verdict && !entry_is_untried(head) && head->failed_unix_ms &&
        head->opened_unix_ms <= clock_unix_ms(queue->clock) - expiry_ms)
        head->verdict = VERDICT_EXPIRED;
}

void cases_review(struct queue *queue, struct poison_case *held)
{
    struct entry *head = NULL;
    while ((head = case_head(held))) {
        expire_if_due(queue, head);
        if (!try_close(queue, head))
            break;
    }
    if (!head && !held->closing) {
        case_free(queue, held);
        return;
    }
    if (!is_draining(queue, held))
        recall_waiting(queue, held);
    if (head)
        alert_once(queue, held, head);
    replay_plan(queue, held);
}

void cases_review_entry(struct queue *queue, struct entry *entry)
{
    try_close(queue, entry);
    cases_review(queue, entry->owner);
}

void cases_review_all(struct queue *queue)
{
    struct entry *entry = NULL;
    CASE_FOREACH (entry, queue)
        cases_review(queue, entry->owner);
}

void cases_open(struct queue *queue)
{
    struct entry *entry = ledger_from(&queue->journal.ledger, INT64_MIN);
    for (; entry; entry = ledger_next(entry)) {
        attach(queue, entry);
        if (entry->halts && !entry->verdict && entry->offset < queue->committer.confirmed)
            entry->verdict = VERDICT_PASSED;
    }
    for (entry = ledger_from(&queue->journal.ledger, INT64_MIN); entry; entry = ledger_next(entry))
        try_close(queue, entry);
    cases_review_all(queue);
}

void cases_clear(struct queue *queue)
{
    struct entry *entry = ledger_from(&queue->journal.ledger, INT64_MIN);
    for (; entry; entry = ledger_next(entry)) {
        struct poison_case *held = entry->owner;
        if (!held)
            continue;
        if (held->alerted && entry == case_head(held))
            cases_notify(queue, entry, NOTICE_CASE_LEFT, NULL, NULL);
        if (entry->closing)
            held->closing--;
        else
            detach(queue, entry);
        entry->owner = NULL;
        if (!held->count && !held->closing)
            case_free(queue, held);
    }
    cases_init(&queue->cases);
}

void cases_poison(struct queue *queue, struct item *item, enum reason reason, struct span detail)
{
    const struct message *message = &item->payload->message;
    struct subscription *sub = queue->sub;
    struct ledger *ledger = &queue->journal.ledger;
    struct entry *entry = ledger_add(ledger, item->offset, message->id, item->payload->key, message->tag);
    entry->reason = (uint8_t)reason;
    entry->attempts = item->attempts;
    entry->size = (uint32_t)message->body.size;
    entry->stored_unix_ms = message->stored_unix_ms;
    entry->opened_unix_ms = clock_unix_ms(queue->clock);
    entry->failed_unix_ms = entry_is_untried(entry) ? 0 : entry->opened_unix_ms;
    entry->halts = subscription_halts(sub);
    entry->loose = sub->config->after_poison == AFTER_POISON_CONTINUE && reason != REASON_HELD &&
                   !cases_find(queue, item->payload->key);
    if (!entry_is_untried(entry))
        ledger_set_detail(ledger, entry, detail);
    journal_charge(queue);
    item->entry = entry;
    copier_add(queue, item, detail);
    attach(queue, entry);
    if (!entry_is_untried(entry))
        lane_set_state(item->lane, LANE_STORING);
    cases_review(queue, entry->owner);
    if (entry_is_untried(entry)) /* last: the review can withdraw a replay, which frees an empty lane */
        lane_remove(item);
}

void cases_wait(struct queue *queue, struct poison_case *held, struct item *item)
{
    struct item *after = TAILQ_LAST(&held->waiting, item_list);
    while (after && after->offset > item->offset)
        after = TAILQ_PREV(after, item_list, in_line);
    lane_remove(item);
    if (after)
        TAILQ_INSERT_AFTER(&held->waiting, after, item, in_line);
    else
        TAILQ_INSERT_HEAD(&held->waiting, item, in_line);
    queue->cases.waiting_count++;
}

void cases_stored(struct queue *queue, struct item *item)
{
    struct entry *entry = item->entry;
    struct lane *lane = item->lane;
    queue->sub->poisoned[entry->reason]++;
    history_add(queue, entry_id(entry), item->offset,
                entry->reason == REASON_HELD ? OUTCOME_HELD : OUTCOME_POISONED, item->attempts, 0);
    if (!entry_is_untried(entry) || entry->in_source)
        cases_notify(queue, entry, NOTICE_POISONED, entry->detail, item->payload);
    item_free(queue, item);
    if (lane)
        lane_resume(lane);
    cases_review_entry(queue, entry);
}

void cases_decide(struct queue *queue, struct entry *entry, enum verdict verdict)
{
    if (entry->closing)
        return;
    if (!entry->verdict || verdict == VERDICT_REPLAYED)
        entry->verdict = (uint8_t)verdict;
    journal_touch(queue, entry);
    cases_review_entry(queue, entry);
}

void cases_closed(struct queue *queue, struct entry *entry)
{
    struct poison_case *held = entry->owner;
    if (entry->verdict == VERDICT_DROPPED || entry->verdict == VERDICT_EXPIRED)
        history_add(queue, entry_id(entry), entry->offset, OUTCOME_DROPPED, entry->attempts, 0);
    if (is_closing_notified(entry))
        cases_notify(queue, entry, NOTICE_CASE_CLOSED, verdict_names[entry->verdict], NULL);
    if (queue->loader.entry == entry)
        queue->loader.entry = NULL;
    ledger_remove(&queue->journal.ledger, entry);
    journal_charge(queue);
    queue->lanes_may_move = true;
    held->closing--;
    if (!held->closing && !held->count)
        case_free(queue, held);
}

void cases_commanded(struct queue *queue, struct entry *entry)
{
    if (!entry->owner)
        attach(queue, entry);
    struct poison_case *held = entry->owner;
    struct item *replay = replay_of(entry);
    if (replay && item_is_live(replay))
        replay->stale = true;
    else if (replay)
        replay_withdraw(queue, held); /* it may have been given a new body */
    cases_review_entry(queue, entry);
}

bool cases_copy_lost(struct queue *queue, struct entry *entry)
{
    struct poison_case *held = entry->owner;
    const struct item *replay = replay_of(entry);
    if (entry->closing || (replay && replay->payload))
        return false;
    if (replay)
        replay_withdraw(queue, held);
    entry->lost = true;
    entry->answered = entry->asked;
    held->pardoned = held->pardoned && entry != case_head(held);
    journal_touch(queue, entry);
    cases_notify(queue, entry, NOTICE_COPY_LOST,
                 "the broker no longer has it; its key stays held until it is dropped", NULL);
    cases_review(queue, held);
    return true;
}
