/* Following the state queue. */
#include "core/journal.h"

#include "core/queue.h"
#include "core/subscription.h"

#include <stdlib.h>

enum { ROOM_BYTES = 128 * 1024, RETRY_MS = 500 };

void journal_list(struct journal *journal, struct entry *entry, enum journal_list list)
{
    struct entry_list *lists[] = {NULL, &journal->recorded, &journal->changed, &journal->writing};
    if (entry->list != JOURNAL_UNLISTED)
        TAILQ_REMOVE(lists[entry->list], entry, in_journal);
    entry->list = (uint8_t)list;
    if (list != JOURNAL_UNLISTED)
        TAILQ_INSERT_TAIL(lists[list], entry, in_journal);
}

void journal_charge(struct queue *queue)
{
    struct journal *journal = &queue->journal;
    size_t tombstone_count = journal->ledger.tombstones.count;
    size_t bytes = journal->ledger.bytes + tombstone_count * sizeof(struct tombstone);
    queue->budget->cases += bytes - journal->charged_bytes;
    queue->budget->tombstone_count += tombstone_count - journal->charged_tombstone_count;
    journal->charged_bytes = bytes;
    journal->charged_tombstone_count = tombstone_count;
}

/* What a command sets is recorded again by the owner, since the checkpoint may move past the command. */
static void on_record(void *ctx, struct entry *entry, const State__Page *page, const State__Record *record)
{
    struct queue *queue = ctx;
    struct journal *journal = &queue->journal;
    if (!page->tenure) {
        /* The page being written lacks the command, which a reader applies only if it has read an earlier
         * OPEN. */
        journal->checkpoint_next = -1;
        journal_touch(queue, entry);
        if (queue->phase == PHASE_RUNNING)
            cases_commanded(queue, entry);
    } else if (record->kind == STATE__RECORD__KIND__CLOSED) {
        journal_list(journal, entry, JOURNAL_UNLISTED);
    } else if (entry->list != JOURNAL_CHANGED) {
        journal_list(journal, entry, JOURNAL_RECORDED);
    }
}

void journal_init(struct queue *queue, bool ignore_checkpoint)
{
    struct journal *journal = &queue->journal;
    *journal = (struct journal){.ledger = {.on_record = on_record, .ctx = queue},
                                .ignore_checkpoint = ignore_checkpoint,
                                .checkpoint_next = -1,
                                .checkpoint_good = -1,
                                .checkpoint_stored = -1};
    TAILQ_INIT(&journal->recorded);
    TAILQ_INIT(&journal->changed);
    TAILQ_INIT(&journal->writing);
}

void journal_clear(struct queue *queue)
{
    struct journal *journal = &queue->journal;
    if (journal->stream)
        queue->broker->ops->close_stream(journal->stream);
    broker_cancel(&journal->write);
    broker_cancel(&journal->tombstone_writer.request);
    broker_cancel(&journal->checkpoint_request);
    ledger_clear(&journal->ledger);
    journal_charge(queue);
    legacy_clear(&journal->before.legacy);
    free(journal->page);
    free(journal->read_trouble);
    free(journal->write_trouble);
}

static void note_release(struct queue *queue, const State__Page *page)
{
    const State__Release *release = page->release;
    struct handover_note *note = &queue->journal.before;
    struct legacy *legacy = &note->legacy;
    legacy_clear(legacy);
    note->commit = release->commit;
    /* However old the page looks: wall clocks differ, and step. */
    note->wait_ms = page->running ? release->unlisted_wait_ms : release->wait_ms;
    uint64_t at = (uint64_t)release->commit;
    for (size_t i = 0; i + 1 < release->n_runs; i += 2) {
        uint64_t from = at + release->runs[i];
        at = from + release->runs[i + 1];
        ARRAY_PUSH(legacy->finished, legacy->finished_count) = (struct range){(int64_t)from, (int64_t)at};
    }
    for (size_t i = 0; i < release->n_suspects; i++)
        ARRAY_PUSH(legacy->suspects, legacy->suspect_count) =
            (struct suspect){release->suspects[i]->offset, release->suspects[i]->crashes};
}

/* state_dir's lock proves that an earlier process with our id is dead, so its lease need not be waited out:
 * unless it was itself still waiting out another's. */
static void note_ending(struct queue *queue, const State__Page *takeover)
{
    struct journal *journal = &queue->journal;
    const struct ledger *ledger = &journal->ledger;
    struct handover_note *note = &journal->before;
    bool was_us = ledger->alone && strcmp(ledger->owner, takeover->writer) == 0;
    if (!ledger->tenure || ledger->released)
        note->how = ledger->released ? LEFT_CLEANLY : LEFT_NOTHING;
    else
        note->how = was_us ? LEFT_BY_CRASH : LEFT_BY_LOSS;
    if (note->how != LEFT_CLEANLY)
        legacy_clear(&note->legacy);
}

static void read_own_page(struct queue *queue, const State__Page *page, int64_t offset)
{
    struct journal *journal = &queue->journal;
    if (!journal->owned && page->sequence == 0) {
        note_ending(queue, page);
        ledger_apply(&journal->ledger, page, offset);
        journal_page_counts(queue, offset);
    } else if (journal->owned && journal->page && page->sequence == journal->ledger.sequence + 1) {
        journal_page_counts(queue, offset);
    }
}

static void read_page(struct queue *queue, const State__Page *page, int64_t offset)
{
    struct journal *journal = &queue->journal;
    if (page->running)
        handler_report_apply(queue, page, offset);
    if (page->tenure && page->tenure == journal->tenure) {
        read_own_page(queue, page, offset);
        return;
    }
    if (ledger_is_new_tenure(&journal->ledger, page)) {
        if (journal->owned) {
            queue_void(queue, "another sidecar has taken it over");
            if (page->source && strcmp(page->source->group, queue->sub->config->group) != 0)
                membership_check_again(queue->sub); /* two new groups have started together */
            return;
        }
        note_ending(queue, page);
    }
    if (ledger_apply(&journal->ledger, page, offset) && page->tenure) {
        /* A page with no takeover before it was meant for a state queue that has since been deleted. */
        journal->has_history |= page->sequence && journal->has_seen_takeover;
        journal->has_seen_takeover |= !page->sequence;
        if (page->release)
            note_release(queue, page);
    }
    journal_charge(queue);
}

static bool on_message(void *ctx, const struct message *message)
{
    struct queue *queue = ctx;
    struct journal *journal = &queue->journal;
    if (message->offset < journal->position || queue->voided)
        return true;
    journal->starved =
        !journal->owned && journal->ledger.count && queue->budget->cases > queue->budget->limit;
    if (journal->starved)
        return false;
    bool newer = false;
    struct error err;
    State__Page *page = page_decode(message, &newer, &err);
    if (newer) {
        trouble_set(&journal->read_trouble, err.text);
        if (journal->owned)
            queue_void(queue, err.text);
        return false;
    }
    journal->position = message->offset + 1;
    if (!page)
        log_warning("skipped a stray message", QUEUE_FIELDS(queue), log_str("detail", err.text));
    else if (strcmp(page->scope, queue->scope) == 0)
        read_page(queue, page, message->offset);
    page_free(page);
    trouble_set(&journal->read_trouble, NULL);
    return true;
}

static void on_progress(void *ctx, int64_t next_offset, int64_t end_offset)
{
    struct journal *journal = &((struct queue *)ctx)->journal;
    if (next_offset > journal->position)
        journal->position = next_offset;
    if (journal->position >= end_offset) {
        journal->caught_up = true;
        trouble_set(&journal->read_trouble, NULL);
    }
}

static void start_over(struct queue *queue)
{
    queue->journal.ignore_checkpoint = true;
    queue_void(queue, "its state queue has been cut short");
}

static void open_stream(struct queue *queue, int64_t known_end);

static void on_moved(void *ctx, int64_t offset, const char *why)
{
    struct queue *queue = ctx;
    struct journal *journal = &queue->journal;
    if (offset < journal->position || journal->owned) {
        start_over(queue);
        return;
    }
    if (journal->checkpoint_stored > 0 && offset > journal->position) {
        const char *detail =
            "the broker has deleted state records that no sidecar had renewed; if cases were open, "
            "their keys are no longer held: run `mq-sidecar poison verify`";
        log_error("state records expired", QUEUE_FIELDS(queue), log_str("detail", detail));
        watch_notify(queue->sub, queue, NOTICE_OFFSETS_SKIPPED, detail);
    }
    journal->has_history = true;
    journal->position = offset;
    open_stream(queue, 0);
}

static void on_trouble(void *ctx, enum broker_status status, const char *why)
{
    struct queue *queue = ctx;
    trouble_set_topic(&queue->journal.read_trouble, "read", queue->sub->config->state_topic, status, why);
}

static void open_stream(struct queue *queue, int64_t known_end)
{
    static const struct stream_events events = {on_message, on_progress, on_moved, on_trouble};
    struct journal *journal = &queue->journal;
    const struct broker_ops *ops = queue->broker->ops;
    struct stream_options options = {.place = {queue->sub->config->state_topic, queue->place.queue},
                                     .offset = journal->position,
                                     .known_end = known_end,
                                     .group = queue->sub->config->state_group,
                                     .events = &events,
                                     .ctx = queue};
    if (journal->stream)
        ops->close_stream(journal->stream);
    journal->stream = ops->open_stream(queue->broker, &options);
    ops->set_room(journal->stream, ROOM_BYTES);
}

void journal_page_stored(struct queue *queue, int64_t offset)
{
    struct journal *journal = &queue->journal;
    journal->page_stored = true;
    if (offset < journal->position) {
        start_over(queue);
    } else if (offset == journal->position) {
        /* Nothing stands in between, so there is no need to read it back. */
        journal->page->offset = offset;
        if (journal->owned) {
            journal->position++;
            journal_page_counts(queue, offset);
        } else {
            on_message(queue, journal->page);
        }
    } else {
        open_stream(queue, offset + 1);
    }
}

static void on_checkpoint(void *ctx, const struct broker_reply *reply)
{
    struct queue *queue = ctx;
    struct journal *journal = &queue->journal;
    trouble_set_topic(&journal->read_trouble, "read", queue->sub->config->state_topic, reply->status,
                      reply->error);
    if (reply->status != BROKER_OK) {
        journal->checkpoint_ms = clock_now_ms(queue->clock) + RETRY_MS;
        return;
    }
    /* RocketMQ 4 answers 0 where there is none, and the first must be stored: it leads to this state topic.
     */
    journal->checkpoint_stored = journal->ignore_checkpoint || !reply->offset ? -1 : reply->offset;
    journal->ignore_checkpoint = false;
    journal->has_history = journal->checkpoint_stored > 0;
    journal->position = journal->checkpoint_stored > 0 ? journal->checkpoint_stored : 0;
    open_stream(queue, 0);
    task_soon(&queue->step);
}

void journal_follow(struct queue *queue, int64_t now_ms)
{
    struct journal *journal = &queue->journal;
    const struct subscription_config *config = queue->sub->config;
    if (journal->starved && queue->budget->cases <= queue->budget->limit) {
        journal->starved = false;
        queue->broker->ops->set_room(journal->stream, ROOM_BYTES);
    }
    if (journal->stream || request_is_pending(&journal->checkpoint_request) ||
        now_ms < journal->checkpoint_ms)
        return;
    struct place place = {page_checkpoint_topic(config, queue->scope), queue->place.queue};
    journal->checkpoint_request = (struct request){.on_done = on_checkpoint, .ctx = queue};
    queue->broker->ops->get_commit(queue->broker, queue->sub->member, config->state_group, place,
                                   &journal->checkpoint_request);
}
