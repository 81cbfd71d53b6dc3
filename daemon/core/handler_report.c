#include "core/handler_report.h"

#include "core/subscription.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    REPORT_DELAY_MS = 100, /* most cancelled handlers end sooner, and then cost no page */
    RENEW_MS = HANDLER_MAX_PRESUMED_MS / 3,
    RETRY_MS = 500,
    MAX_HASH_COUNT = 12 * 1024,
};

void handler_report_init(struct handler_report *report)
{
    *report = (struct handler_report){.due_ms = CLOCK_NEVER, .page_offset = -1};
}

void handler_report_clear(struct handler_report *report)
{
    broker_cancel(&report->request);
}

void handler_report_schedule(struct handler_set *set)
{
    const struct subscription *sub = set->sub;
    int64_t due_ms = clock_now_ms(sub->clock) + REPORT_DELAY_MS;
    set->report.is_changed = true;
    set->report.due_ms = MIN(set->report.due_ms, due_ms);
    timer_by(&set->timer, set->report.due_ms);
}

static void build_report(struct subscription *sub, const struct handler_set *set, State__Running *running)
{
    int64_t now_ms = clock_now_ms(sub->clock);
    int64_t expires_ms = now_ms;
    int64_t block_until_ms = now_ms;
    state__running__init(running);
    running->instance = sub->instance;
    running->sequence = ++sub->report_sequence;
    for (const struct handler *handler = set ? LIST_FIRST(&set->handlers) : nullptr; handler;
         handler = LIST_NEXT(handler, link)) {
        if (handler->is_remote || !handler->hash_count)
            continue;
        expires_ms = MAX(expires_ms, handler->expires_ms);
        block_until_ms = MAX(block_until_ms, handler->block_until_ms);
        for (size_t i = 0; i < handler->hash_count; i++)
            ARRAY_PUSH(running->hashes, running->n_hashes) = handler->hashes[i];
    }
    running->valid_ms = (uint32_t)handler_get_presumed_ms(expires_ms - now_ms);
    running->block_ms = (uint32_t)(block_until_ms - now_ms);
    if (running->n_hashes > MAX_HASH_COUNT) {
        running->hashes[0] = HANDLER_ALL_KEYS;
        running->n_hashes = 1;
    }
}

void handler_report_build_for_release(struct queue *queue, State__Running *running)
{
    build_report(queue->sub, queue->handlers, running);
    if (running->n_hashes) {
        queue->handlers->report.is_published = true;
        queue->handlers->report.is_empty = false;
    }
}

static void on_written(void *ctx, const struct broker_reply *reply)
{
    struct handler_set *set = ctx;
    struct handler_report *report = &set->report;
    int64_t now_ms = clock_now_ms(set->sub->clock);
    report->failure_count = reply->status == BROKER_OK ? 0 : report->failure_count + 1;
    if (report->failure_count == 1)
        log_warning("cannot report running handlers to other sidecars",
                    log_str("subscription", set->sub->config->name), log_str("queue", set->place.queue),
                    log_str("cause", reply->error));
    /* An empty report only shortens a wait, which ends by itself. */
    if (report->is_empty &&
        (!report->failure_count || report->failure_count > HANDLER_MAX_PRESUMED_MS / RETRY_MS))
        report->is_published = false;
    else
        report->due_ms = MIN(report->due_ms, now_ms + (report->failure_count ? RETRY_MS : RENEW_MS));
    timer_by(&set->timer, now_ms);
    task_soon(&set->sub->step);
}

static void write_report(struct handler_set *set, State__Running *running)
{
    struct subscription *sub = set->sub;
    struct broker *broker = sub->engine->setup.broker;
    State__Page page = STATE__PAGE__INIT;
    page.running = running;
    struct message *message = subscription_encode_command(sub, set->place.topic, &page);
    set->report.is_published = true;
    set->report.is_empty = !running->n_hashes;
    set->report.request = (struct request){.on_done = on_written, .ctx = set};
    /* Until changed settings have passed their check, the queue's owner reads the previous state topic. */
    const char *state_topic = sub->binding.state_topic ? sub->binding.state_topic : sub->config->state_topic;
    broker->ops->write(broker, (struct place){state_topic, set->place.queue}, message, 1,
                       &set->report.request);
    free(message);
}

int64_t handler_report_step(struct handler_set *set, int64_t now_ms)
{
    struct handler_report *report = &set->report;
    if (request_is_pending(&report->request))
        return CLOCK_NEVER;
    if (now_ms < report->due_ms)
        return report->due_ms;
    /* A late ack must close its case before the end of its handler lets the replay start. */
    if (report->is_changed && report->is_published &&
        late_acks_include(&set->sub->late_acks, set->place.queue)) {
        report->due_ms = now_ms + REPORT_DELAY_MS;
        return report->due_ms;
    }
    State__Running running;
    build_report(set->sub, set, &running);
    report->due_ms = CLOCK_NEVER;
    report->is_changed = false;
    if (running.n_hashes || report->is_published)
        write_report(set, &running);
    free(running.hashes);
    task_soon(&set->sub->step);
    return CLOCK_NEVER;
}

static struct handler *find_report(const struct handler_set *set, uint64_t instance)
{
    struct handler *handler = set ? LIST_FIRST(&set->handlers) : nullptr;
    while (handler && !(handler->origin.client_id && handler->origin.instance == instance))
        handler = LIST_NEXT(handler, link);
    return handler;
}

/* The sidecar has restarted, and what its apps have not reported again is only presumed to run. Its later
 * reports tell a reader that is catching up how much of that time has passed. */
static void shorten_earlier_reports(struct queue *queue, const State__Page *page, int64_t page_offset)
{
    int64_t presumed_ms =
        MAX(handler_get_presumed_ms(deadline_ceiling_ms(queue->sub->config)), HANDLER_RECONNECT_MS);
    for (struct handler *handler = queue->handlers ? LIST_FIRST(&queue->handlers->handlers) : nullptr;
         handler; handler = LIST_NEXT(handler, link)) {
        struct report_origin *origin = &handler->origin;
        if (!origin->client_id || strcmp(origin->client_id, page->writer) != 0 ||
            origin->instance == page->running->instance || origin->page_offset > page_offset)
            continue;
        if (!origin->superseded_unix_ms)
            origin->superseded_unix_ms = MAX(page->unix_ms, 1);
        int64_t passed_ms =
            page->unix_ms > origin->superseded_unix_ms ? page->unix_ms - origin->superseded_unix_ms : 0;
        int64_t expires_ms = clock_now_ms(queue->clock) + MAX(presumed_ms - passed_ms, 0);
        if (expires_ms < handler->expires_ms)
            handler_expire_at(handler, expires_ms);
    }
}

/* A report is trusted from when it is read, however old it looks: wall clocks differ, and step. */
void handler_report_apply(struct queue *queue, const State__Page *page, int64_t page_offset)
{
    const State__Running *running = page->running;
    struct subscription *sub = queue->sub;
    if (running->instance == sub->instance) {
        if (queue->handlers)
            queue->handlers->report.page_offset = running->n_hashes ? page_offset : -1;
        return;
    }
    shorten_earlier_reports(queue, page, page_offset);
    struct handler *previous = find_report(queue->handlers, running->instance);
    if (previous && previous->origin.sequence >= running->sequence)
        return;
    if (!previous && !running->n_hashes)
        return;
    int64_t now_ms = clock_now_ms(queue->clock);
    int64_t valid_ms = handler_get_presumed_ms(running->valid_ms);
    int64_t block_ms = running->block_ms;
    bool is_remote = strcmp(page->writer, sub->engine->setup.client_id) != 0;
    if (!is_remote) /* its apps will report to this process */
        valid_ms = block_ms = MIN(valid_ms, MAX(sub->deadline.ms, HANDLER_RECONNECT_MS));
    handler_free(previous);
    struct handler *handler = handler_new(handlers_get_set(sub, queue->place), 0, now_ms + block_ms);
    handler->is_remote = is_remote;
    handler->origin =
        (struct report_origin){xstrdup(page->writer), running->instance, running->sequence, page_offset};
    for (size_t i = 0; i < running->n_hashes; i++)
        handler_add_hash(handler, running->hashes[i]);
    /* An empty report is kept too, to recognise an earlier one that is stored after it. */
    handler_expire_at(handler, now_ms + (running->n_hashes ? valid_ms : HANDLER_MAX_PRESUMED_MS));
}

int64_t handler_report_get_oldest_offset(const struct queue *queue)
{
    const struct handler_set *set = queue->handlers;
    if (!set)
        return INT64_MAX;
    int64_t offset = set->report.page_offset < 0 ? INT64_MAX : set->report.page_offset;
    const struct handler *handler = nullptr;
    LIST_FOREACH (handler, &set->handlers, link)
        if (handler->origin.client_id && handler->hash_count)
            offset = MIN(offset, handler->origin.page_offset);
    return offset;
}

int64_t handler_report_get_remote_block_ms(const struct queue *queue)
{
    int64_t until_ms = 0;
    for (const struct handler *handler = queue->handlers ? LIST_FIRST(&queue->handlers->handlers) : nullptr;
         handler; handler = LIST_NEXT(handler, link))
        if (handler->is_remote && handler->hash_count)
            until_ms = MAX(until_ms, MIN(handler->block_until_ms, handler->expires_ms));
    return until_ms;
}

bool handler_report_is_pending(const struct subscription *sub)
{
    const struct handler_set *set = nullptr;
    LIST_FOREACH (set, &sub->handler_sets, link)
        if ((set->report.is_changed || request_is_pending(&set->report.request)) &&
            !set->report.failure_count)
            return true;
    return false;
}
