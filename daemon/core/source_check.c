#include "core/source_check.h"

#include "core/subscription.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    FIRST_RETRY_MS = 250,
    MAX_RETRY_MS = 4000,
    /* A group whose only sidecar is being replaced has no members for a while. */
    OTHER_GROUP_IDLE_MS = 5 * 60 * 1000,
};

/* What one state queue means for the settings. */
struct queue_summary {
    bool has_usable_entries;
    bool has_unnamed_owner;  /* an unreleased, recent tenure whose pages name no group */
    bool has_other_owner;    /* the same, of other_group */
    int64_t owner_unix_ms;   /* when an owner last wrote to it */
    const char *other_group; /* NULL, or the group that its last owner belongs to */
    const char *conflict;    /* NULL, or the cases that the settings cannot serve */
    /* For another state topic only. */
    int64_t conflict_until_ms; /* CLOCK_NEVER for cases; for running handlers, when their reports expire */
    int64_t wait_ms;           /* for its last owner, before the next one delivers */
    struct inherited_state inherited;
};

void source_binding_set(struct source_binding *binding, const struct source_binding *from)
{
    free(binding->group);
    free(binding->topic);
    free(binding->state_topic);
    *binding = (struct source_binding){};
    if (from && from->group)
        *binding =
            (struct source_binding){xstrdup(from->group), xstrdup(from->topic), xstrdup(from->state_topic)};
}

static bool is_same(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool source_is_moved(const struct subscription_config *config, const struct subscription_config *other)
{
    return !is_same(config->group, other->group) || !is_same(config->topic, other->topic) ||
           !is_same(config->state_topic, other->state_topic) || config->broadcast != other->broadcast;
}

static struct entry *find_open_entry(struct ledger *ledger)
{
    struct entry *entry = ledger_from(ledger, INT64_MIN);
    while (entry && entry->verdict)
        entry = ledger_next(entry);
    return entry;
}

bool source_has_foreign_entries(struct ledger *ledger, const struct subscription_config *config)
{
    const struct ledger_source *source = &ledger->source;
    return ((source->group && !is_same(source->group, config->group)) ||
            (source->topic && !is_same(source->topic, config->topic))) &&
           find_open_entry(ledger);
}

static char *describe_conflict(const char *state_topic, const char *queue, struct ledger *ledger,
                               const char *setting)
{
    char *cases = ledger_describe_open(ledger);
    char *text =
        xprintf("queue %s of poison topic %.*s has %s, opened under %s. Restore that setting, replay or drop "
                "them, and then change it; or give a new service its own poison_topic",
                queue, (int)(strlen(state_topic) - strlen(CONFIG_STATE_SUFFIX)), state_topic, cases, setting);
    free(cases);
    return text;
}

/* Returns one allocation with the tombstones and texts in it. Frees `conflict`. */
static struct queue_summary *new_summary(struct queue_summary fields, char *conflict)
{
    struct span tombstones = {(const char *)fields.inherited.tombstones,
                              fields.inherited.tombstone_count * sizeof(struct tombstone)};
    struct queue_summary *summary = xmalloc(sizeof *summary + tombstones.size + span_of(conflict).size +
                                            span_of(fields.other_group).size + 2);
    char *text = (char *)(summary + 1);
    *summary = fields;
    summary->inherited.tombstones = (const struct tombstone *)span_put(&text, tombstones).data;
    if (conflict) {
        summary->conflict = text;
        text = stpcpy(text, conflict) + 1;
    }
    if (fields.other_group) {
        summary->other_group = text;
        stpcpy(text, fields.other_group);
    }
    free(conflict);
    return summary;
}

/* The group or topic, for free(), that a ledger of state_topic was written under, if it differs. Else NULL.
 */
static char *find_changed_source(const struct source_check *check, const char *state_topic,
                                 const struct ledger_source *source)
{
    bool was_ours = is_same(check->previous.state_topic, state_topic);
    const char *group = source->group ? source->group : was_ours ? check->previous.group : nullptr;
    const char *topic = source->topic ? source->topic : was_ours ? check->previous.topic : nullptr;
    if (group && !is_same(group, check->binding.group))
        return xprintf("group = %s", group);
    return topic && !is_same(topic, check->binding.topic) ? xprintf("topic = %s", topic) : nullptr;
}

/* The same for the subscription's own state topic, and for `broadcast` too. */
static char *find_changed_setting(const struct source_check *check, const struct scope_ledger *scoped)
{
    char *setting = find_changed_source(check, check->binding.state_topic, &scoped->ledger.source);
    if (!setting && (page_sidecar(scoped->scope) != nullptr) != check->is_broadcast)
        return xprintf("broadcast = %s", check->is_broadcast ? "off" : "on");
    return setting;
}

static void *summarize_own_queue(void *ctx, const struct scanned_queue *queue, struct scope_ledger *ledgers)
{
    const struct source_check *check = ctx;
    struct queue_summary fields = {};
    char *conflict = nullptr;
    int64_t recent_unix_ms = clock_unix_ms(check->sub->clock) - check->sub->config->rewrite_after_ms;
    for (struct scope_ledger *scoped = ledgers; scoped; scoped = scoped->next) {
        struct ledger *ledger = &scoped->ledger;
        fields.owner_unix_ms = MAX(fields.owner_unix_ms, scoped->owner_unix_ms);
        bool has_owner = !ledger->released && ledger->source.unix_ms > MAX(recent_unix_ms, 0);
        if (ledger->source.group && !is_same(ledger->source.group, check->binding.group)) {
            fields.other_group = ledger->source.group;
            fields.has_other_owner |= has_owner;
        }
        fields.has_unnamed_owner |= has_owner && !scoped->scope[0] && !ledger->source.group;
        if (!find_open_entry(ledger))
            continue;
        char *setting = find_changed_setting(check, scoped);
        fields.has_usable_entries |= !setting;
        if (setting && !conflict)
            conflict = describe_conflict(check->binding.state_topic, queue->name, ledger, setting);
        free(setting);
    }
    return new_summary(fields, conflict);
}

static const char *get_scan_topic(const struct source_check *check, const struct scanned_queue *queue)
{
    size_t i = 0;
    while (state_scan_find(check->scans[i], queue->name) != queue)
        i++;
    return check->scans[i]->options.topic;
}

/* Notes how long the handlers of the scope's last owners can run on. */
static void add_handlers(const struct source_check *check, const struct scope_ledger *scoped,
                         struct queue_summary *summary)
{
    const struct subscription *sub = check->sub;
    const char *sidecar = page_sidecar(scoped->scope);
    if (sidecar && !is_same(sidecar, sub->engine->setup.client_id))
        return;
    int64_t wait_ms = scoped->release_wait_ms;
    if (scoped->ledger.tenure && !scoped->ledger.released)
        wait_ms = BROKER_LEASE_MS + handler_get_presumed_ms(deadline_ceiling_ms(sub->config));
    summary->wait_ms = MAX(summary->wait_ms, wait_ms);
    /* The last page may have been stored just now, so a report has aged by at least its distance from that.
     */
    for (size_t i = 0; i < scoped->report_count; i++) {
        int64_t valid_ms = handler_get_presumed_ms(scoped->reports[i].expires_unix_ms - scoped->last_unix_ms);
        if (valid_ms > 0)
            summary->conflict_until_ms = MAX(summary->conflict_until_ms, clock_now_ms(sub->clock) + valid_ms);
    }
}

/* The result borrows from the ledger, to which it adds the drops that no owner has closed yet. */
static struct inherited_state get_inherited_state(const struct source_check *check, struct ledger *ledger)
{
    if (ledger->source.topic && !is_same(ledger->source.topic, check->binding.topic))
        return (struct inherited_state){};
    for (struct entry *entry = ledger_from(ledger, INT64_MIN); entry; entry = ledger_next(entry))
        ledger_record_drop(ledger, entry, 0, 0);
    struct inherited_state state = {ledger->tombstones.items, ledger->tombstones.count, ledger->source};
    state.source.group = state.source.topic = state.source.key_setting = nullptr;
    return state;
}

/* The topic may have passed to another group since we used it. */
static void *summarize_other_queue(void *ctx, const struct scanned_queue *queue, struct scope_ledger *ledgers)
{
    const struct source_check *check = ctx;
    const char *topic = get_scan_topic(check, queue);
    int name_length = (int)(strlen(topic) - strlen(CONFIG_STATE_SUFFIX));
    struct queue_summary fields = {};
    char *conflict = nullptr;
    for (struct scope_ledger *scoped = ledgers; scoped; scoped = scoped->next) {
        const char *group = scoped->ledger.source.group;
        if (group && !is_same(group, check->binding.group) && !is_same(group, check->previous.group))
            continue;
        fields.owner_unix_ms = MAX(fields.owner_unix_ms, scoped->owner_unix_ms);
        add_handlers(check, scoped, &fields);
        if (!scoped->scope[0])
            fields.inherited = get_inherited_state(check, &scoped->ledger);
        if (conflict || !find_open_entry(&scoped->ledger))
            continue;
        char *setting =
            find_changed_source(check, topic, &scoped->ledger.source); /* the default name has both */
        if (!setting)
            setting = xprintf("poison_topic = %.*s", name_length, topic);
        conflict = describe_conflict(topic, queue->name, &scoped->ledger, setting);
        free(setting);
    }
    if (conflict)
        fields.conflict_until_ms = CLOCK_NEVER;
    else if (fields.conflict_until_ms)
        conflict = xprintf("a cancelled handler of queue %s is still running under poison_topic = %.*s",
                           queue->name, name_length, topic);
    return new_summary(fields, conflict);
}

/* Whether the queue has had an owner under the present poison topic since its last owner under the other. */
static bool is_superseded(const struct source_check *check, const struct scanned_queue *queue)
{
    const struct queue_summary *summary = queue->summary;
    const struct scanned_queue *own = state_scan_find(check->scans[0], queue->name);
    const struct queue_summary *own_summary = own ? own->summary : nullptr;
    return own_summary && own_summary->owner_unix_ms > summary->owner_unix_ms;
}

/* Cases that a queue has already been consumed past, under the present poison topic, no longer stop it. Just
 * after a change they do, unless the queue has cases in both topics and would be stopped under either. */
static const char *get_other_conflict(const struct source_check *check, const struct scanned_queue *queue)
{
    const struct queue_summary *summary = queue ? queue->summary : nullptr;
    if (!summary || clock_now_ms(check->sub->clock) >= summary->conflict_until_ms)
        return nullptr;
    const struct scanned_queue *own = state_scan_find(check->scans[0], queue->name);
    bool is_passed =
        is_superseded(check, queue) && (((const struct queue_summary *)own->summary)->has_usable_entries ||
                                        !is_same(check->previous.state_topic, get_scan_topic(check, queue)));
    return is_passed ? nullptr : summary->conflict;
}

int64_t source_check_get_other_owner_time(const struct source_check *check, const char *queue)
{
    int64_t unix_ms = 0;
    for (size_t i = 1; i < check->scan_count; i++) {
        const struct scanned_queue *scanned = state_scan_find(check->scans[i], queue);
        const struct queue_summary *summary = scanned ? scanned->summary : nullptr;
        unix_ms = MAX(unix_ms, summary ? summary->owner_unix_ms : 0);
    }
    return unix_ms;
}

int64_t source_check_get_wait_ms(const struct source_check *check, const char *queue)
{
    int64_t wait_ms = 0;
    for (size_t i = 1; i < check->scan_count; i++) {
        const struct scanned_queue *scanned = state_scan_find(check->scans[i], queue);
        const struct queue_summary *summary = scanned ? scanned->summary : nullptr;
        if (summary && !is_superseded(check, scanned))
            wait_ms = MAX(wait_ms, summary->wait_ms);
    }
    return wait_ms;
}

const struct inherited_state *source_check_find_inherited_state(const struct source_check *check,
                                                                const char *queue)
{
    const struct queue_summary *newest = nullptr;
    for (size_t i = 1; i < check->scan_count; i++) {
        const struct scanned_queue *scanned = state_scan_find(check->scans[i], queue);
        const struct queue_summary *summary = scanned ? scanned->summary : nullptr;
        if (summary && !is_superseded(check, scanned) &&
            (!newest || summary->owner_unix_ms > newest->owner_unix_ms))
            newest = summary;
    }
    return newest ? &newest->inherited : nullptr;
}

/* Why another state topic may have cases that could not be read; or NULL. An outage must not stop a group
 * that moved long ago, so a failed request counts only for the previous topic, or if has_run_here is false.
 */
static const char *get_other_error(const struct source_check *check, const struct state_scan *scan,
                                   bool has_run_here)
{
    if (scan->is_out_of_memory || is_same(check->previous.state_topic, scan->options.topic))
        return scan->status != BROKER_MISSING ? scan->error : nullptr;
    return scan->status == BROKER_FAILED && !has_run_here ? scan->error : nullptr;
}

const char *source_check_find_conflict(const struct source_check *check, const char *queue)
{
    for (size_t i = 1; i < check->scan_count; i++) {
        const struct scanned_queue *own = state_scan_find(check->scans[0], queue);
        const struct queue_summary *own_summary = own ? own->summary : nullptr;
        const char *conflict = get_other_conflict(check, state_scan_find(check->scans[i], queue));
        const char *error =
            get_other_error(check, check->scans[i], own_summary && own_summary->owner_unix_ms);
        if (conflict || error)
            return conflict ? conflict : error;
    }
    return nullptr;
}

/* What the queues of the subscription's own state topic add up to. */
static struct queue_summary merge_own_summaries(const struct source_check *check)
{
    const struct state_scan *scan = check->scans[0];
    struct queue_summary merged = {};
    bool has_checkpoint = false;
    for (size_t i = 0; i < scan->queue_count; i++) {
        const struct queue_summary *summary = scan->queues[i].summary;
        has_checkpoint |= scan->queues[i].has_checkpoint;
        if (!summary)
            continue;
        merged.has_usable_entries |= summary->has_usable_entries;
        merged.has_unnamed_owner |= summary->has_unnamed_owner;
        merged.has_other_owner |= summary->has_other_owner;
        merged.owner_unix_ms = MAX(merged.owner_unix_ms, summary->owner_unix_ms);
        merged.other_group = summary->other_group ? summary->other_group : merged.other_group;
        merged.conflict = merged.conflict ? merged.conflict : summary->conflict;
    }
    merged.has_unnamed_owner &= !has_checkpoint && scan->options.from_checkpoint && scan->status == BROKER_OK;
    return merged;
}

static const char *find_any_other_conflict(const struct source_check *check, bool has_run_here)
{
    for (size_t i = 1; i < check->scan_count; i++) {
        const struct state_scan *scan = check->scans[i];
        for (size_t q = 0; q < scan->queue_count; q++)
            if (get_other_conflict(check, &scan->queues[q]))
                return get_other_conflict(check, &scan->queues[q]);
        if (get_other_error(check, scan, has_run_here))
            return scan->error;
    }
    return nullptr;
}

static bool is_binding_changed(const struct source_check *check)
{
    return check->purpose == CHECK_RELOAD ||
           (check->previous.group && (!is_same(check->previous.group, check->binding.group) ||
                                      !is_same(check->previous.topic, check->binding.topic)));
}

static char *describe_other_group(const struct source_check *check, const char *group)
{
    const char *state_topic = check->binding.state_topic;
    return xprintf("poison topic %.*s is in use by %s%s; give group %s its own poison_topic",
                   (int)(strlen(state_topic) - strlen(CONFIG_STATE_SUFFIX)), state_topic,
                   group ? "group " : "another group", group ? group : "", check->binding.group);
}

/* A subscription that has open cases in both topics may use either, since otherwise nobody could replay them.
 */
static char *find_refusal(const struct source_check *check)
{
    struct queue_summary own = merge_own_summaries(check);
    /* With CHECK_QUEUES the result only makes the check repeat: each queue has its own conflict. */
    const char *other_conflict =
        find_any_other_conflict(check, own.owner_unix_ms && check->purpose == CHECK_JOIN);
    if (check->purpose == CHECK_QUEUES)
        return other_conflict ? xstrdup(other_conflict) : nullptr;
    int64_t idle_ms = clock_now_ms(check->sub->clock) - check->other_group_seen_ms;
    int64_t required_idle_ms = is_same(own.other_group, check->previous.group) ? 1 : OTHER_GROUP_IDLE_MS;
    if (own.conflict)
        return xstrdup(own.conflict);
    if (own.other_group && check->other_group_seen_ms && idle_ms < required_idle_ms)
        return describe_other_group(check, own.other_group);
    if (own.has_unnamed_owner && check->purpose == CHECK_JOIN)
        return describe_other_group(check, nullptr);
    if (other_conflict && !own.has_usable_entries)
        return xstrdup(other_conflict);
    if (check->error && (!own.owner_unix_ms || own.other_group || is_binding_changed(check)))
        return xstrdup(check->error);
    return is_binding_changed(check) && check->scans[0]->status == BROKER_FAILED
               ? xstrdup(check->scans[0]->error)
               : nullptr;
}

static void finish_round(struct source_check *check)
{
    free(check->refusal);
    check->refusal = find_refusal(check);
    check->retry_delay_ms =
        check->refusal ? MIN(MAX(2 * check->retry_delay_ms, FIRST_RETRY_MS), MAX_RETRY_MS) : 0;
    check->retry_ms = clock_now_ms(check->sub->clock) + check->retry_delay_ms;
    check->rounds.finished++;
    subscription_step_all(check->sub);
}

static void on_members(void *ctx, const struct broker_reply *reply)
{
    struct source_check *check = ctx;
    if (reply->status == BROKER_FAILED)
        trouble_set_topic(&check->error, "list the members of the group that last used",
                          check->binding.state_topic, reply->status, reply->error);
    /* Without the right to list its members, the group's pages must tell whether it runs. */
    if (reply->status == BROKER_DENIED ? merge_own_summaries(check).has_other_owner
                                       : reply->status == BROKER_OK && reply->count)
        check->other_group_seen_ms = clock_now_ms(check->sub->clock);
    finish_round(check);
}

static void on_scan_done(void *ctx)
{
    struct source_check *check = ctx;
    if (--check->running_count)
        return;
    const char *other_group = check->purpose == CHECK_JOIN ? merge_own_summaries(check).other_group : nullptr;
    if (!other_group) {
        finish_round(check);
        return;
    }
    struct broker *broker = check->sub->engine->setup.broker;
    struct subscription_config config = *check->sub->config;
    config.group = (char *)other_group;
    check->request = (struct request){.on_done = on_members, .ctx = check};
    broker->ops->list_members(broker, &config, &check->request);
}

/* A broadcasting sidecar has no checkpoint on the broker, and other topics may have several scopes. */
static void add_scan(struct source_check *check, const char *topic)
{
    size_t length = strlen(topic);
    if (length <= strlen(CONFIG_STATE_SUFFIX) ||
        strcmp(topic + length - strlen(CONFIG_STATE_SUFFIX), CONFIG_STATE_SUFFIX) != 0)
        return;
    for (size_t i = 0; i < check->scan_count; i++)
        if (is_same(check->scans[i]->options.topic, topic))
            return;
    bool is_own = !check->scan_count;
    struct state_scan_options options = {.topic = topic,
                                         .group = check->state_group,
                                         .from_checkpoint = is_own && !check->is_broadcast,
                                         .keeps_tombstones = !is_own,
                                         .summarize = is_own ? summarize_own_queue : summarize_other_queue,
                                         .on_done = on_scan_done,
                                         .ctx = check};
    ARRAY_PUSH(check->scans, check->scan_count) = state_scan_new(check->sub->engine, &options);
}

static void on_group_topics(void *ctx, const struct broker_reply *reply)
{
    struct source_check *check = ctx;
    if (reply->status == BROKER_FAILED)
        trouble_set_topic(&check->error, "list the topics of group", check->state_group, reply->status,
                          reply->error);
    for (size_t i = 0; reply->status == BROKER_OK && i < reply->count; i++)
        add_scan(check, reply->topics[i]);
    size_t first = check->purpose == CHECK_QUEUES ? 1 : 0;
    check->running_count = check->scan_count - first;
    for (size_t i = first; i < check->scan_count; i++)
        state_scan_start(check->scans[i]);
    if (!check->running_count)
        finish_round(check);
}

void source_check_step(struct source_check *check, enum source_check_purpose purpose)
{
    struct broker *broker = check->sub->engine->setup.broker;
    if (!rounds_try_start(&check->rounds,
                          check->refusal && clock_now_ms(check->sub->clock) >= check->retry_ms))
        return;
    check->purpose = purpose;
    trouble_set(&check->error, nullptr);
    check->request = (struct request){.on_done = on_group_topics, .ctx = check};
    broker->ops->list_group_topics(broker, check->state_group, check->binding.topic, &check->request);
}

struct source_check *source_check_new(struct subscription *sub, const struct subscription_config *config)
{
    struct source_check *check = xmalloc(sizeof *check);
    *check = (struct source_check){
        .sub = sub, .state_group = xstrdup(config->state_group), .is_broadcast = config->broadcast};
    source_binding_set(&check->binding,
                       &(struct source_binding){config->group, config->topic, config->state_topic});
    source_binding_set(&check->previous, &sub->binding);
    add_scan(check, config->state_topic);
    if (check->previous.group)
        add_scan(check, check->previous.state_topic);
    return check;
}

void source_check_free(struct source_check *check)
{
    if (!check)
        return;
    broker_cancel(&check->request);
    for (size_t i = 0; i < check->scan_count; i++)
        state_scan_free(check->scans[i]);
    source_binding_set(&check->binding, nullptr);
    source_binding_set(&check->previous, nullptr);
    free(check->scans);
    free(check->state_group);
    free(check->refusal);
    free(check->error);
    free(check);
}
