/* Writing the owner's pages and its checkpoint. journal.h declares these. */
#include "core/journal.h"

#include "core/queue.h"
#include "core/subscription.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    PAGE_MAX_RECORDS = 1000,
    PAGE_MAX_BYTES = 128 * 1024,
    RECORD_FIXED_BYTES = 80,
    RETRY_MS = 300,
    CHECKPOINT_EVERY_MS = 1000,
    CHECKPOINT_RETRY_MS = 30000,
};

void journal_touch(struct queue *queue, struct entry *entry)
{
    if (entry->closing || entry->list == JOURNAL_CHANGED || (entry->copying && entry->copy_offset < 0))
        return;
    journal_list(&queue->journal, entry, JOURNAL_CHANGED);
    task_soon(&queue->step);
}

/* To the end of the list, so that a case's entries are recorded as closed in the order in which they ran. */
void journal_close(struct queue *queue, struct entry *entry)
{
    entry->closing = true;
    journal_list(&queue->journal, entry, JOURNAL_CHANGED);
    task_soon(&queue->step);
}

static void on_written(void *ctx, const struct broker_reply *reply)
{
    struct queue *queue = ctx;
    struct journal *journal = &queue->journal;
    trouble_set_topic(&journal->write_trouble, "write", queue->sub->config->state_topic, reply->status,
                      reply->error);
    if (reply->status != BROKER_OK)
        journal->write_retry_ms = clock_now_ms(queue->clock) + RETRY_MS;
    else if (!queue->voided)
        journal_page_stored(queue, reply->offsets[0]);
    task_soon(&queue->step);
}

static void send_page(struct queue *queue)
{
    struct journal *journal = &queue->journal;
    struct place place = {queue->sub->config->state_topic, queue->place.queue};
    journal->write = (struct request){.on_done = on_written, .ctx = queue};
    queue->broker->ops->write(queue->broker, place, journal->page, 1, &journal->write);
}

static void start_page(struct queue *queue, State__Page *page)
{
    struct journal *journal = &queue->journal;
    const struct subscription *sub = queue->sub;
    State__Source source = STATE__SOURCE__INIT;
    source.group = sub->config->group;
    source.topic = sub->config->topic;
    page->source = &source;
    page->scope = queue->scope;
    page->writer = (char *)queue->sub->engine->setup.client_id;
    page->unix_ms = clock_unix_ms(queue->clock);
    page->tenure = journal->tenure;
    if (journal->owned) {
        page->epoch = journal->ledger.epoch;
        page->sequence = journal->ledger.sequence + 1;
        page->alone = journal->ledger.alone;
        source.key_setting = queue->key_setting.text;
        source.layout_id = sub->layout.id;
        source.layout_changed_unix_ms = sub->layout.changed_unix_ms;
        journal->wants_page = false;
    }
    journal->page = page_encode(page);
    page->source = NULL;
    send_page(queue);
}

/* A reader needs the last record of each open entry, the tombstones, the reports of running handlers, and one
 * of our pages from which to learn the tenure. That is the last one that counted: commands that stand after
 * it may not be in any record yet. */
static int64_t safe_checkpoint(const struct queue *queue)
{
    const struct journal *journal = &queue->journal;
    const struct entry *oldest = TAILQ_FIRST(&journal->recorded);
    if (!TAILQ_EMPTY(&journal->changed))
        return -1;
    int64_t report_offset = handler_report_get_oldest_offset(queue);
    int64_t offset = MIN(journal->last_page_offset, report_offset);
    if (journal->ledger.tombstones.count)
        offset = MIN(offset, journal->ledger.tombstones.page_offset);
    return oldest ? MIN(offset, oldest->page_offset) : offset;
}

static void write_changes(struct queue *queue)
{
    struct journal *journal = &queue->journal;
    State__Record *records = xmalloc(PAGE_MAX_RECORDS * sizeof *records);
    State__Record *pointers[PAGE_MAX_RECORDS];
    State__Page page = STATE__PAGE__INIT;
    page.records = pointers;
    struct entry *entry = NULL;
    for (size_t bytes = 0; bytes < PAGE_MAX_BYTES && page.n_records < PAGE_MAX_RECORDS &&
                           (entry = TAILQ_FIRST(&journal->changed));) {
        State__Record *record = &records[page.n_records];
        record_init(record, entry->closing ? STATE__RECORD__KIND__CLOSED : STATE__RECORD__KIND__OPEN, entry);
        bytes += RECORD_FIXED_BYTES + record->id.len + record->key.len + record->tag.len + record->detail.len;
        pointers[page.n_records++] = record;
        entry->serial = ++journal->ledger.serial;
        journal_list(journal, entry, JOURNAL_WRITING);
    }
    journal->checkpoint_next = safe_checkpoint(queue);
    State__Dropped dropped;
    tombstone_writer_fill(queue, &dropped);
    page.dropped = dropped.n_offsets ? &dropped : NULL;
    start_page(queue, &page);
    free(dropped.offsets);
    free(dropped.identities);
    free(records);
}

void journal_end(struct queue *queue, int64_t commit, int64_t wait_ms)
{
    struct legacy legacy = window_legacy(queue, commit);
    State__Release release = STATE__RELEASE__INIT;
    State__Release__Suspect *suspects = xcalloc(legacy.suspect_count, sizeof *suspects);
    release.commit = commit;
    State__Running running;
    handler_report_build_for_release(queue, &running);
    release.unlisted_wait_ms = (uint32_t)wait_ms;
    release.wait_ms = (uint32_t)MAX(wait_ms, MIN(running.block_ms, running.valid_ms));
    for (size_t i = 0; i < legacy.finished_count; i++) {
        ARRAY_PUSH(release.runs, release.n_runs) = (uint64_t)(legacy.finished[i].from - commit);
        ARRAY_PUSH(release.runs, release.n_runs) =
            (uint64_t)(legacy.finished[i].to - legacy.finished[i].from);
        commit = legacy.finished[i].to;
    }
    for (size_t i = 0; i < legacy.suspect_count; i++) {
        state__release__suspect__init(&suspects[i]);
        suspects[i].offset = legacy.suspects[i].offset;
        suspects[i].crashes = legacy.suspects[i].crashes;
        ARRAY_PUSH(release.suspects, release.n_suspects) = &suspects[i];
    }
    State__Page page = STATE__PAGE__INIT;
    page.release = &release;
    page.running = &running;
    queue->journal.ended = true;
    start_page(queue, &page);
    free(running.hashes);
    free(release.runs);
    free(release.suspects);
    free(suspects);
    legacy_clear(&legacy);
}

void journal_page_counts(struct queue *queue, int64_t offset)
{
    struct journal *journal = &queue->journal;
    broker_cancel(&journal->write);
    trouble_set(&journal->write_trouble, NULL);
    free(journal->page);
    journal->page = NULL;
    journal->page_stored = false;
    journal->last_page_offset = offset;
    journal->last_page_ms = clock_now_ms(queue->clock);
    if (journal->owned)
        journal->ledger.sequence++;
    else
        journal->checkpoint_next = safe_checkpoint(queue);
    journal->owned = true;
    if (journal->checkpoint_next >= 0)
        journal->checkpoint_good = journal->checkpoint_next;
    journal->checkpoint_next = -1;
    for (struct entry *entry; (entry = TAILQ_FIRST(&journal->writing));) {
        entry->page_offset = offset;
        journal_list(journal, entry, entry->closing ? JOURNAL_UNLISTED : JOURNAL_RECORDED);
        if (!entry->closing)
            continue;
        ledger_record_drop(&journal->ledger, entry, offset, clock_unix_ms(queue->clock));
        cases_closed(queue, entry);
    }
    tombstone_writer_confirm_page(queue, offset);
    copier_recorded(queue);
    task_soon(&queue->step);
}

/* Records the oldest entries again once much history lies behind them, so that the checkpoint can pass it. An
 * idle queue writes an empty page now and then, so that its checkpoint never points at what has expired. */
static void renew_records(struct queue *queue, int64_t now_ms)
{
    struct journal *journal = &queue->journal;
    const struct ledger *ledger = &journal->ledger;
    struct entry *oldest = NULL;
    for (int i = 0; i < PAGE_MAX_RECORDS / 2 && (oldest = TAILQ_FIRST(&journal->recorded)) &&
                    ledger->serial - oldest->serial > 2 * ledger->count + JOURNAL_HISTORY_SLACK;
         i++)
        journal_touch(queue, oldest);
    if (now_ms - journal->last_page_ms >= queue->sub->config->rewrite_after_ms)
        journal->wants_page = true;
}

/* Says so once, so that a restart after a crash need not wait out a lease. */
static void declare_alone(struct journal *journal, int64_t now_ms)
{
    if (!journal->ledger.alone && now_ms >= journal->alone_from_ms)
        journal->ledger.alone = journal->wants_page = true;
}

static void on_checkpointed(void *ctx, const struct broker_reply *reply)
{
    struct queue *queue = ctx;
    if (reply->status == BROKER_OK) {
        queue->journal.checkpoint_stored = queue->journal.checkpoint_sent;
        return;
    }
    log_warning("cannot store the state checkpoint, so the next start will be slower", QUEUE_FIELDS(queue),
                log_str("cause", reply->error));
    queue->journal.checkpoint_ms += CHECKPOINT_RETRY_MS;
}

static void write_checkpoint(struct queue *queue, int64_t now_ms)
{
    struct journal *journal = &queue->journal;
    const struct subscription_config *config = queue->sub->config;
    if (journal->checkpoint_good < 0 || journal->checkpoint_good == journal->checkpoint_stored ||
        request_is_pending(&journal->checkpoint_request) || now_ms < journal->checkpoint_ms)
        return;
    struct place place = {page_checkpoint_topic(config, queue->scope), queue->place.queue};
    journal->checkpoint_ms = now_ms + CHECKPOINT_EVERY_MS;
    journal->checkpoint_sent = journal->checkpoint_good;
    journal->checkpoint_request = (struct request){.on_done = on_checkpointed, .ctx = queue};
    queue->broker->ops->commit(queue->broker, queue->sub->member, config->state_group, place,
                               journal->checkpoint_sent, &journal->checkpoint_request);
}

void journal_write(struct queue *queue, int64_t now_ms)
{
    struct journal *journal = &queue->journal;
    if (journal->page) {
        if (!journal->page_stored && !request_is_pending(&journal->write) &&
            now_ms >= journal->write_retry_ms)
            send_page(queue);
    } else if (!journal->tenure && journal->stream) {
        State__Page takeover = STATE__PAGE__INIT;
        journal->tenure = engine_random(queue->sub->engine) | 1;
        start_page(queue, &takeover);
    } else if (journal->owned && !journal->ended && queue->phase != PHASE_STARTING) {
        if (!queue->releasing) {
            renew_records(queue, now_ms);
            declare_alone(journal, now_ms);
            tombstone_writer_step(queue);
        }
        if (!journal_is_idle(journal))
            write_changes(queue);
    }
    /* A checkpoint tells the next owner that one has run here, so the takeover alone must not move it. */
    if (journal->owned && journal->ledger.sequence)
        write_checkpoint(queue, now_ms);
}
