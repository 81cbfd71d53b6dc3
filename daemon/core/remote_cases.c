#include "core/remote_cases.h"

#include "core/key.h"
#include "core/subscription.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    CONFIRM_INTERVAL_MS = 200,
    FAST_INTERVAL_MS = 1000,
    FAST_PERIOD_MS = 10 * 60 * 1000,
    /* A backlog from before the change can open cases long after it. */
    SLOW_INTERVAL_MS = 30000,
    SLOW_PERIOD_MS = 24 * 3600 * 1000,
};

struct remote_head {
    uint64_t key_hash;
    int64_t offset;
    int64_t order_unix_ms;
    uint64_t queue_hash;
};

struct queue_summary {
    size_t entry_count;
    size_t head_count;
    struct remote_head heads[]; /* those that predate the change */
};

static int compare_heads(const void *left, const void *right)
{
    const struct remote_head *a = left;
    const struct remote_head *b = right;
    if (a->key_hash != b->key_hash)
        return a->key_hash < b->key_hash ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* Returns the first open entry of each key, if it predates the change, for free(). */
static struct remote_head *collect_heads(const struct layout *layout, struct ledger *ledger,
                                         size_t *head_count)
{
    struct remote_head *heads = nullptr;
    size_t count = 0;
    *head_count = 0;
    if (!ledger || !layout->changed_unix_ms)
        return nullptr;
    for (struct entry *entry = ledger_from(ledger, INT64_MIN); entry; entry = ledger_next(entry))
        if (!entry->verdict && entry_holds_key(entry) && !key_is_shared(entry_key(entry)))
            ARRAY_PUSH(heads, count) = (struct remote_head){
                hash_span(entry_key(entry)), entry->offset,
                layout_predates_change(layout, entry) ? entry_get_order_time(entry) : INT64_MAX};
    if (count)
        qsort(heads, count, sizeof *heads, compare_heads);
    for (size_t i = 0, first = 0; i < count; first = i) {
        while (i < count && heads[i].key_hash == heads[first].key_hash)
            i++;
        if (heads[first].order_unix_ms != INT64_MAX)
            heads[(*head_count)++] = heads[first];
    }
    return heads;
}

static struct queue_summary *summarize_ledger(const struct layout *layout, const char *queue,
                                              struct ledger *ledger)
{
    size_t count = 0;
    struct remote_head *heads = collect_heads(layout, ledger, &count);
    struct queue_summary *summary = xmalloc(sizeof *summary + count * sizeof *heads);
    *summary = (struct queue_summary){.entry_count = ledger ? ledger->count : 0, .head_count = count};
    for (size_t i = 0; i < count; i++) {
        summary->heads[i] = heads[i];
        summary->heads[i].queue_hash = hash_span(span_of(queue));
    }
    free(heads);
    return summary;
}

static void *summarize_queue(void *ctx, const struct scanned_queue *queue, struct scope_ledger *ledgers)
{
    struct subscription *sub = ctx;
    char *scope = subscription_scope(sub, sub->config->topic);
    while (ledgers && strcmp(ledgers->scope, scope) != 0)
        ledgers = ledgers->next;
    free(scope);
    if (ledgers)
        layout_merge(sub, &ledgers->ledger.source);
    return summarize_ledger(&sub->layout, queue->name, ledgers ? &ledgers->ledger : nullptr);
}

static struct queue *find_running_queue(struct subscription *sub, const char *name)
{
    struct queue *queue = subscription_queue(sub, (struct place){sub->config->topic, name});
    return queue && (queue->phase == PHASE_RUNNING || queue->phase == PHASE_SEALED) ? queue : nullptr;
}

static bool is_running_here(void *ctx, const char *name)
{
    return find_running_queue(ctx, name) != nullptr;
}

static void rebuild_index(struct subscription *sub)
{
    struct remote_cases *remote = &sub->remote_cases;
    free(remote->heads);
    remote->heads = nullptr;
    remote->head_count = 0;
    for (size_t i = 0; i < remote->scan->queue_count; i++) {
        const struct queue_summary *summary = remote->scan->queues[i].summary;
        if (!summary || !summary->head_count || is_running_here(sub, remote->scan->queues[i].name))
            continue;
        for (size_t h = 0; h < summary->head_count; h++)
            ARRAY_PUSH(remote->heads, remote->head_count) = summary->heads[h];
    }
    if (remote->head_count)
        qsort(remote->heads, remote->head_count, sizeof *remote->heads, compare_heads);
}

bool remote_cases_is_removed(const struct subscription *sub, const char *queue)
{
    return word_list_index(&sub->remote_cases.removed, span_of(queue)) >= 0 &&
           layout_lacks_queue(&sub->layout, queue);
}

/* A broker that returns to the route can show in the state topic's list before it does in the source topic's.
 * So a queue counts as removed only if a later list of the source topic lacks it too. */
static void find_removed_queues(struct subscription *sub)
{
    struct remote_cases *remote = &sub->remote_cases;
    bool is_confirmed = sub->layout.listed_round >= remote->confirm_round;
    struct word_list missing = {};
    struct word_list removed = {};
    for (size_t i = 0; i < remote->scan->queue_count; i++) {
        struct span name = span_of(remote->scan->queues[i].name);
        if (!layout_lacks_queue(&sub->layout, name.data))
            continue;
        word_list_add(&missing, name);
        if (word_list_index(is_confirmed ? &remote->missing : &remote->removed, name) >= 0)
            word_list_add(&removed, name);
    }
    word_list_clear(&remote->missing);
    word_list_clear(&remote->removed);
    remote->missing = missing;
    remote->removed = removed;
    if (missing.count > removed.count)
        remote->confirm_round = rounds_request(&sub->layout.rounds);
}

static void retain_removed_queues(struct subscription *sub)
{
    struct remote_cases *remote = &sub->remote_cases;
    struct word_list retained = {};
    for (size_t i = 0; i < remote->removed.count; i++) {
        const char *name = remote->removed.words[i];
        const struct queue *queue = find_running_queue(sub, name);
        const struct queue_summary *summary = state_scan_find(remote->scan, name)->summary;
        if (queue ? queue->journal.ledger.count : !summary || summary->entry_count)
            word_list_add(&retained, span_of(name));
    }
    if (!word_list_equal(&retained, &remote->retained) && !sub->left_asked)
        sub->engine->setup.broker->ops->retain_queues(sub->member, &retained);
    word_list_clear(&remote->retained);
    remote->retained = retained;
}

static int64_t get_interval_ms(const struct subscription *sub)
{
    const struct remote_cases *remote = &sub->remote_cases;
    int64_t changed_unix_ms = sub->layout.changed_unix_ms;
    int64_t age_ms = changed_unix_ms ? clock_unix_ms(sub->clock) - changed_unix_ms : INT64_MAX;
    if (remote->missing.count > remote->removed.count && !remote->scan->error)
        return CONFIRM_INTERVAL_MS;
    if (remote->head_count || remote->retained.count || remote->scan->error || age_ms < FAST_PERIOD_MS)
        return MAX(FAST_INTERVAL_MS, 4 * (clock_now_ms(sub->clock) - remote->started_ms));
    return remote->removed.count || age_ms < SLOW_PERIOD_MS ? SLOW_INTERVAL_MS : -1;
}

/* A queue that cannot be read must not stop the others, so a failed round counts, and is repeated. */
static void on_scan_done(void *ctx)
{
    struct subscription *sub = ctx;
    struct remote_cases *remote = &sub->remote_cases;
    rebuild_index(sub);
    if (sub->engine->setup.broker->ops->retain_queues) {
        find_removed_queues(sub);
        retain_removed_queues(sub);
    }
    int64_t interval_ms = get_interval_ms(sub);
    remote->next_ms = interval_ms < 0 ? CLOCK_NEVER : clock_now_ms(sub->clock) + interval_ms;
    remote->rounds.finished++;
    if (remote->scan->error && sub->layout.changed_unix_ms && !remote->is_error_logged)
        log_warning("cannot read the open cases of other queues, so their keys may be overtaken here",
                    log_str("subscription", sub->config->name), log_str("cause", remote->scan->error));
    remote->is_error_logged = remote->scan->error && sub->layout.changed_unix_ms;
    struct queue *queue = nullptr;
    QUEUE_FOREACH (queue, sub)
        queue_check_removal(queue);
    subscription_step_all(sub);
}

void remote_cases_step(struct subscription *sub)
{
    struct remote_cases *remote = &sub->remote_cases;
    if (!remote->scan) {
        struct state_scan_options options = {.topic = sub->config->state_topic,
                                             .group = sub->config->state_group,
                                             .from_checkpoint = !sub->config->broadcast,
                                             .survives_deletion = true,
                                             .should_skip = is_running_here,
                                             .summarize = summarize_queue,
                                             .on_done = on_scan_done,
                                             .ctx = sub};
        remote->scan = state_scan_new(sub->engine, &options);
        remote->required_round = rounds_request(&remote->rounds);
    }
    if (sub->layout.rounds.finished < MAX(remote->confirm_round, 1) ||
        !rounds_try_start(&remote->rounds, clock_now_ms(sub->clock) >= remote->next_ms))
        return;
    for (size_t i = 0; remote->rounds.started == remote->required_round && i < remote->scan->queue_count; i++)
        remote->scan->queues[i].end_offset = -1;
    remote->started_ms = clock_now_ms(sub->clock);
    state_scan_start(remote->scan);
}

void remote_cases_invalidate(struct subscription *sub)
{
    sub->remote_cases.required_round = rounds_request(&sub->remote_cases.rounds);
    task_soon(&sub->step);
}

void remote_cases_add_queue(struct queue *queue)
{
    struct subscription *sub = queue->sub;
    struct remote_cases *remote = &sub->remote_cases;
    struct scanned_queue *scanned =
        queue->is_source && remote->scan ? state_scan_find(remote->scan, queue->place.queue) : nullptr;
    if (!scanned)
        return;
    struct queue_summary *summary = summarize_ledger(&sub->layout, scanned->name, &queue->journal.ledger);
    free(scanned->summary);
    scanned->summary = summary;
    scanned->end_offset = -1;
    if (!summary->head_count)
        return;
    for (size_t i = 0; i < summary->head_count; i++)
        ARRAY_PUSH(remote->heads, remote->head_count) = summary->heads[i];
    qsort(remote->heads, remote->head_count, sizeof *remote->heads, compare_heads);
    remote->next_ms = MIN(remote->next_ms, clock_now_ms(sub->clock) + FAST_INTERVAL_MS);
}

bool remote_cases_hold_key(const struct queue *queue, struct span key, int64_t order_unix_ms)
{
    const struct remote_cases *remote = &queue->sub->remote_cases;
    uint64_t key_hash = hash_span(key);
    size_t low = 0;
    for (size_t high = remote->head_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (remote->heads[middle].key_hash < key_hash)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < remote->head_count && remote->heads[low].key_hash == key_hash; low++) {
        const struct remote_head *head = &remote->heads[low];
        if (head->queue_hash != queue->name_hash &&
            layout_precedes(head->order_unix_ms, head->queue_hash, order_unix_ms, queue->name_hash))
            return true;
    }
    return false;
}

void remote_cases_clear(struct remote_cases *remote)
{
    state_scan_free(remote->scan);
    free(remote->heads);
    word_list_clear(&remote->missing);
    word_list_clear(&remote->removed);
    word_list_clear(&remote->retained);
    *remote = (struct remote_cases){};
}
