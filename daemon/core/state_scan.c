#include "core/state_scan.h"

#include "core/subscription.h"

#include <stdlib.h>
#include <sys/param.h>

enum { MAX_READER_COUNT = 32 /* shared among the subscriptions */, READ_COUNT = 256 };

/* Reads one queue: its end, the checkpoint, and then the pages between them. */
struct scan_reader {
    LIST_ENTRY(scan_reader) link;
    struct state_scan *scan;
    struct scanned_queue *queue;
    struct request request;
    int64_t position, end_offset;
    struct scope_ledger *ledgers;
    size_t charged_bytes;
    bool is_out_of_memory;
    struct error page_error; /* empty, or why a page cannot be read */
};

static void start_readers(struct state_scan *scan);

static struct broker *get_broker(const struct state_scan *scan)
{
    return scan->engine->setup.broker;
}

static struct place get_place(const struct scan_reader *reader)
{
    return (struct place){reader->scan->options.topic, reader->queue->name};
}

static void record_failure(struct state_scan *scan, enum broker_status status, const char *cause)
{
    if (scan->status != BROKER_OK)
        return;
    scan->status = status;
    trouble_set_topic(&scan->error, "read", scan->options.topic, status, cause);
}

static void free_reader(struct scan_reader *reader)
{
    for (struct scope_ledger *scoped; (scoped = reader->ledgers);) {
        reader->ledgers = scoped->next;
        ledger_clear(&scoped->ledger);
        free(scoped->scope);
        free(scoped->reports);
        free(scoped);
    }
    reader->scan->engine->budget.cases -= reader->charged_bytes;
    reader->scan->reader_count--;
    broker_cancel(&reader->request);
    LIST_REMOVE(reader, link);
    free(reader);
}

static void finish_reader(struct scan_reader *reader, enum broker_status status, const char *cause)
{
    struct state_scan *scan = reader->scan;
    if (status != BROKER_OK)
        record_failure(scan, status, cause);
    if (status == BROKER_MISSING) /* a new queue may reach the same end */
        reader->queue->end_offset = -1;
    free_reader(reader);
    start_readers(scan);
}

static struct scope_ledger *get_scope(struct scan_reader *reader, const char *scope)
{
    struct scope_ledger **link = &reader->ledgers;
    while (*link && strcmp((*link)->scope, scope) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = xmalloc(sizeof **link);
        **link = (struct scope_ledger){.scope = xstrdup(scope)};
    }
    return *link;
}

static void record_report(struct scope_ledger *scoped, const State__Page *page)
{
    struct scanned_report report = {hash_span(span_of(page->writer)),
                                    scoped->last_unix_ms + handler_get_presumed_ms(page->running->valid_ms)};
    for (size_t i = 0; i < scoped->report_count; i++) {
        if (scoped->reports[i].writer_hash == report.writer_hash) {
            scoped->reports[i] = scoped->reports[--scoped->report_count];
            break;
        }
    }
    if (page->running->n_hashes)
        ARRAY_PUSH(scoped->reports, scoped->report_count) = report;
}

static void apply_page(struct scope_ledger *scoped, const State__Page *page, const struct message *message)
{
    scoped->last_unix_ms = message->stored_unix_ms;
    if (page->running)
        record_report(scoped, page);
    if (!ledger_apply(&scoped->ledger, page, message->offset) || !page->sequence)
        return;
    if (page->epoch >= message->offset) /* its takeover was in a state queue that has since been deleted */
        return;
    scoped->owner_unix_ms = message->stored_unix_ms;
    if (page->release)
        scoped->release_wait_ms = page->release->wait_ms;
}

static void on_page(void *ctx, const struct message *message)
{
    struct scan_reader *reader = ctx;
    struct budget *budget = &reader->scan->engine->budget;
    if (reader->page_error.text[0])
        return;
    bool is_newer = false;
    struct error err;
    State__Page *page = page_decode(message, &is_newer, &err);
    if (is_newer)
        reader->page_error = err;
    if (!page)
        return;
    struct scope_ledger *scoped = get_scope(reader, page->scope);
    struct ledger *ledger = &scoped->ledger;
    size_t previous_bytes = ledger->bytes;
    apply_page(scoped, page, message);
    if (!reader->scan->options.keeps_tombstones)
        tombstones_clear(&ledger->tombstones);
    page_free(page);
    reader->charged_bytes += ledger->bytes - previous_bytes;
    budget->cases += ledger->bytes - previous_bytes;
    if (ledger->bytes > previous_bytes && budget->cases > budget->limit) {
        reader->is_out_of_memory = true;
        error_set(&reader->page_error, "the open cases of queue %s do not fit in buffer_memory",
                  reader->queue->name);
    }
}

static void read_pages(struct scan_reader *reader);

static void on_pages_read(void *ctx, const struct broker_reply *reply)
{
    struct scan_reader *reader = ctx;
    if (reply->status != BROKER_OK) {
        finish_reader(reader, reply->status, reply->error);
    } else if (reader->is_out_of_memory && reader->scan->pass != SCAN_SECOND_PASS) {
        reader->scan->pass = SCAN_NEEDS_SECOND_PASS;
        finish_reader(reader, BROKER_OK, nullptr);
    } else if (reader->page_error.text[0]) {
        reader->scan->is_out_of_memory |= reader->is_out_of_memory;
        finish_reader(reader, BROKER_FAILED, reader->page_error.text);
    } else {
        if (reply->end_offset < reader->end_offset)
            reader->end_offset = reply->end_offset;
        reader->position = reply->offset;
        read_pages(reader);
    }
}

static bool has_owner_page(const struct scan_reader *reader)
{
    const struct scope_ledger *scoped = reader->ledgers;
    while (scoped && !scoped->owner_unix_ms)
        scoped = scoped->next;
    return scoped != nullptr;
}

static void read_pages(struct scan_reader *reader)
{
    struct state_scan *scan = reader->scan;
    struct scanned_queue *queue = reader->queue;
    if (reader->position < reader->end_offset) {
        reader->request = (struct request){.on_done = on_pages_read, .on_message = on_page, .ctx = reader};
        get_broker(scan)->ops->read(get_broker(scan), scan->options.group, get_place(reader),
                                    reader->position, READ_COUNT, &reader->request);
        return;
    }
    queue->end_offset = reader->end_offset;
    if (!scan->options.survives_deletion || !queue->summary || has_owner_page(reader)) {
        free(queue->summary);
        queue->summary = scan->options.summarize(scan->options.ctx, queue, reader->ledgers);
    }
    finish_reader(reader, BROKER_OK, nullptr);
}

static void on_checkpoint(void *ctx, const struct broker_reply *reply)
{
    struct scan_reader *reader = ctx;
    if (reply->status != BROKER_OK) {
        finish_reader(reader, reply->status, reply->error);
        return;
    }
    reader->queue->has_checkpoint = reply->offset >= 0;
    if (reply->offset > 0 && reply->offset < reader->end_offset)
        reader->position = reply->offset;
    read_pages(reader);
}

static void on_end_offset(void *ctx, const struct broker_reply *reply)
{
    struct scan_reader *reader = ctx;
    struct state_scan *scan = reader->scan;
    reader->end_offset = reply->offset;
    if (reply->status != BROKER_OK || reply->offset == reader->queue->end_offset) {
        finish_reader(reader, reply->status, reply->error);
    } else if ((scan->options.from_checkpoint || scan->pass == SCAN_SECOND_PASS) && reply->offset > 0) {
        reader->request = (struct request){.on_done = on_checkpoint, .ctx = reader};
        get_broker(scan)->ops->get_commit(get_broker(scan), nullptr, scan->options.group, get_place(reader),
                                          &reader->request);
    } else {
        read_pages(reader);
    }
}

static void start_readers(struct state_scan *scan)
{
    const struct state_scan_options *options = &scan->options;
    if (scan->pass == SCAN_NEEDS_SECOND_PASS && !scan->reader_count) {
        scan->pass = SCAN_SECOND_PASS;
        scan->next_index = 0;
        scan->max_reader_count = 1;
    }
    while (scan->pass != SCAN_NEEDS_SECOND_PASS && scan->reader_count < scan->max_reader_count &&
           scan->next_index < scan->queue_count) {
        struct scanned_queue *queue = &scan->queues[scan->next_index++];
        if (options->should_skip && options->should_skip(options->ctx, queue->name))
            continue;
        struct scan_reader *reader = xmalloc(sizeof *reader);
        *reader = (struct scan_reader){
            .scan = scan, .queue = queue, .request = {.on_done = on_end_offset, .ctx = reader}};
        LIST_INSERT_HEAD(&scan->readers, reader, link);
        scan->reader_count++;
        get_broker(scan)->ops->find_offset(get_broker(scan), get_place(reader),
                                           (struct position){POSITION_LATEST, 0}, &reader->request);
    }
    if (!scan->reader_count)
        options->on_done(options->ctx);
}

static void free_queues(struct state_scan *scan)
{
    for (size_t i = 0; i < scan->queue_count; i++) {
        free(scan->queues[i].name);
        free(scan->queues[i].summary);
    }
    free(scan->queues);
}

static void update_queues(struct state_scan *scan, const struct queue_info *listed, size_t count)
{
    struct scanned_queue *queues = xcalloc(count, sizeof *queues);
    for (size_t i = 0; i < count; i++) {
        bool is_at_index = i < scan->queue_count && strcmp(scan->queues[i].name, listed[i].name) == 0;
        struct scanned_queue *known = is_at_index ? &scan->queues[i] : state_scan_find(scan, listed[i].name);
        queues[i] = known ? *known : (struct scanned_queue){.end_offset = -1};
        queues[i].name = xstrdup(listed[i].name);
        if (known)
            known->summary = nullptr;
    }
    free_queues(scan);
    scan->queues = queues;
    scan->queue_count = count;
}

/* If the topic cannot be listed, the queues that it had are read. */
static void on_queues(void *ctx, const struct broker_reply *reply)
{
    struct state_scan *scan = ctx;
    if (reply->status != BROKER_OK)
        record_failure(scan, reply->status, reply->error);
    if (reply->status == BROKER_OK || (reply->status != BROKER_FAILED && !scan->options.survives_deletion))
        update_queues(scan, reply->queues, reply->status == BROKER_OK ? reply->count : 0);
    start_readers(scan);
}

void state_scan_start(struct state_scan *scan)
{
    size_t subscription_count = 0;
    const struct subscription *sub = nullptr;
    TAILQ_FOREACH (sub, &scan->engine->subscriptions, link)
        subscription_count++;
    scan->max_reader_count = MAX(MAX_READER_COUNT / MAX(subscription_count, 1), 1);
    scan->next_index = 0;
    scan->status = BROKER_OK;
    scan->is_out_of_memory = false;
    scan->pass = SCAN_FIRST_PASS;
    trouble_set(&scan->error, nullptr);
    scan->request = (struct request){.on_done = on_queues, .ctx = scan};
    get_broker(scan)->ops->list_queues(get_broker(scan), scan->options.topic, &scan->request);
}

struct scanned_queue *state_scan_find(const struct state_scan *scan, const char *name)
{
    for (size_t i = 0; i < scan->queue_count; i++)
        if (strcmp(scan->queues[i].name, name) == 0)
            return &scan->queues[i];
    return nullptr;
}

struct state_scan *state_scan_new(struct engine *engine, const struct state_scan_options *options)
{
    struct state_scan *scan = xmalloc(sizeof *scan);
    *scan = (struct state_scan){.engine = engine, .options = *options};
    scan->options.topic = xstrdup(options->topic);
    scan->options.group = xstrdup(options->group);
    return scan;
}

void state_scan_free(struct state_scan *scan)
{
    if (!scan)
        return;
    while (!LIST_EMPTY(&scan->readers))
        free_reader(LIST_FIRST(&scan->readers));
    broker_cancel(&scan->request);
    free_queues(scan);
    free((char *)scan->options.topic);
    free((char *)scan->options.group);
    free(scan->error);
    free(scan);
}
