#include "core/case_recovery.h"

#include "core/copy.h"
#include "core/key.h"
#include "core/subscription.h"

#include <stdlib.h>
#include <sys/param.h>

enum { READ_COUNT = 256, RETRY_MS = 500 };

#define LOST_DETAIL \
    "restored from its copy after its state records were lost; it may have been handled or dropped already"

void case_recovery_save(struct queue *queue)
{
    struct case_recovery *recovery = &queue->recovery;
    if (recovery->state == RECOVERY_SAVED)
        return;
    if (queue->phase != PHASE_STARTING) { /* the owner's own pages do not pass through its ledger */
        free(queue->journal.ledger.source.key_setting);
        queue->journal.ledger.source.key_setting = xstrdup(queue->key_setting.text);
    }
    recovery->state = RECOVERY_SAVED;
    recovery->saved = queue->journal.ledger;
    queue->journal.ledger = (struct ledger){};
    queue->budget->cases += recovery->saved.bytes;
}

void case_recovery_reset(struct queue *queue, bool discard)
{
    struct case_recovery *recovery = &queue->recovery;
    if (recovery->state == RECOVERY_SAVED && !discard)
        return;
    queue->budget->cases -= recovery->saved.bytes;
    ledger_clear(&recovery->saved);
    broker_cancel(&recovery->request);
    free(recovery->error);
    *recovery = (struct case_recovery){};
}

/* As if a command had asked for it, so the journal records it. */
static void adopt_record(struct queue *queue, State__Record *record)
{
    State__Page page = STATE__PAGE__INIT;
    page.records = &record;
    page.n_records = 1;
    ledger_apply(&queue->journal.ledger, &page, queue->journal.last_page_offset);
}

static void restore_tombstones(struct ledger *ledger, const struct tombstones *saved, int64_t page_offset)
{
    for (size_t i = 0; i < saved->count; i++)
        ledger_add_tombstone(ledger, saved->items[i], page_offset, 0);
}

static void restore_saved(struct queue *queue)
{
    struct case_recovery *recovery = &queue->recovery;
    struct ledger *ledger = &queue->journal.ledger;
    for (struct entry *entry = ledger_from(ledger, INT64_MIN); entry; entry = ledger_next(entry))
        if (tombstones_contain(&recovery->saved.tombstones, entry->offset, entry_id(entry),
                               entry->stored_unix_ms))
            entry->verdict = VERDICT_DROPPED;
    restore_tombstones(ledger, &recovery->saved.tombstones, queue->journal.last_page_offset);
    if (ledger->tombstones.count)
        tombstone_writer_start_pass(&queue->journal.tombstone_writer);
    if (!ledger->source.key_setting && recovery->saved.source.key_setting)
        ledger->source.key_setting = xstrdup(recovery->saved.source.key_setting);
    /* Other sidecars' reports were deleted too, so the next owner learns of them only as a wait. */
    queue->quiet_until_ms = MAX(queue->quiet_until_ms, handler_report_get_remote_block_ms(queue));
    size_t count = ledger->count;
    for (struct entry *entry; (entry = ledger_from(&recovery->saved, INT64_MIN));) {
        State__Record record;
        record_init(&record, STATE__RECORD__KIND__OPEN, entry);
        record.asked = entry->asked > entry->answered; /* these were offsets in the old state queue */
        record.answered = 0;
        if (entry->copy_offset >= 0) /* else the source still has to bring it */
            adopt_record(queue, &record);
        queue->budget->cases -= recovery->saved.bytes;
        ledger_remove(&recovery->saved, entry);
        queue->budget->cases += recovery->saved.bytes;
    }
    log_warning("the state queue has lost records, so open entries are recorded again", QUEUE_FIELDS(queue),
                log_int("entries", (int64_t)(ledger->count - count)));
    case_recovery_reset(queue, true);
    journal_charge(queue);
}

static void restore_copy(struct queue *queue, const struct message *copy, const struct message *original)
{
    struct entry *known = ledger_find(&queue->journal.ledger, original->offset, original->id);
    if (known) {
        known->copy_offset = copy->offset;
        return;
    }
    if (!queue->recovery.restored_count)
        key_setting_use_stored(queue);
    struct order_key key;
    key_read(&queue->key_setting.source, original, &key);
    enum reason reason = copy_get_reason(copy);
    State__Record record = STATE__RECORD__INIT;
    record.origin_offset = original->offset;
    record.id = (ProtobufCBinaryData){original->id.size, (uint8_t *)original->id.data};
    record.key = (ProtobufCBinaryData){key.bounded.size, (uint8_t *)key.bounded.data};
    record.tag = (ProtobufCBinaryData){original->tag.size, (uint8_t *)original->tag.data};
    record.detail = (ProtobufCBinaryData){strlen(LOST_DETAIL), (uint8_t *)LOST_DETAIL};
    record.copy = copy->offset + 1;
    record.reason =
        (State__Record__Reason)(reason == REASON_HELD || reason == REASON_BREAKER ? REASON_REJECTED : reason);
    record.loose = queue->sub->config->after_poison == AFTER_POISON_CONTINUE;
    record.failed_replays = REPLAYS_UNKNOWN;
    record.size = (uint32_t)original->body.size;
    record.stored_unix_ms = original->stored_unix_ms;
    record.copied_unix_ms = copy->stored_unix_ms;
    /* With no failed_unix_ms it does not expire: it may be a follower that has never been delivered. */
    record.opened_unix_ms = clock_unix_ms(queue->clock);
    adopt_record(queue, &record);
    queue->recovery.restored_count++;
    order_key_clear(&key);
}

/* The source will bring the messages from the group's offset on. That offset passes a note's message only
 * once its case has closed. */
static void on_copy(void *ctx, const struct message *copy)
{
    struct queue *queue = ctx;
    struct message *original =
        copy_is_from(copy, queue->sub->config->group, queue->place) ? copy_restore(copy) : nullptr;
    if (original && original->offset < queue->committer.confirmed && !copy_is_note(original))
        restore_copy(queue, copy, original);
    free(original);
}

static void on_read(void *ctx, const struct broker_reply *reply)
{
    struct queue *queue = ctx;
    struct case_recovery *recovery = &queue->recovery;
    trouble_set_topic(&recovery->error, "read", queue->sub->config->poison_topic, reply->status,
                      reply->error);
    journal_charge(queue);
    task_soon(&queue->step);
    if (reply->status != BROKER_OK) {
        recovery->retry_ms = clock_now_ms(queue->clock) + RETRY_MS;
        return;
    }
    recovery->position = reply->offset;
    if (reply->offset < reply->end_offset)
        return;
    recovery->state = RECOVERY_DONE;
    if (recovery->restored_count) {
        char *detail =
            xprintf("the state queue is empty although the poison queue has %zu of this group's messages; "
                    "each now holds its key until it is replayed or dropped",
                    recovery->restored_count);
        log_error("state records lost", QUEUE_FIELDS(queue), log_str("detail", detail));
        watch_notify(queue->sub, queue, NOTICE_OFFSETS_SKIPPED, detail);
        free(detail);
    }
}

/* The group has consumed from the queue, yet no sidecar has run under its state queue. */
static bool may_have_lost_records(const struct queue *queue)
{
    return !queue->journal.has_history && queue->is_source && !queue->sub->config->broadcast &&
           queue->committer.confirmed > 0;
}

bool case_recovery_step(struct queue *queue, int64_t now_ms)
{
    struct case_recovery *recovery = &queue->recovery;
    const struct subscription_config *config = queue->sub->config;
    if (recovery->state == RECOVERY_SAVED) {
        restore_saved(queue);
        recovery->state = RECOVERY_DONE;
    } else if (recovery->state == RECOVERY_UNCHECKED) {
        recovery->state = may_have_lost_records(queue) ? RECOVERY_READING : RECOVERY_DONE;
    }
    if (recovery->state == RECOVERY_DONE)
        return true;
    queue->journal.starved = queue->journal.ledger.count && queue->budget->cases > queue->budget->limit;
    if (!request_is_pending(&recovery->request) && now_ms >= recovery->retry_ms && !queue->journal.starved) {
        recovery->request = (struct request){.on_done = on_read, .on_message = on_copy, .ctx = queue};
        queue->broker->ops->read(queue->broker, config->state_group,
                                 (struct place){config->poison_topic, queue->place.queue}, recovery->position,
                                 READ_COUNT, &recovery->request);
    }
    return false;
}
