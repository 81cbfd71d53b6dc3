#include "core/tombstone_writer.h"

#include "core/subscription.h"

#include <sys/param.h>

enum { PAGE_MAX_TOMBSTONES = 4096 };

void tombstone_writer_start_pass(struct tombstone_writer *writer)
{
    *writer = (struct tombstone_writer){
        .state = TOMBSTONES_WRITING, .next_offset = INT64_MIN, .first_page_offset = -1};
}

static void on_earliest_offset(void *ctx, const struct broker_reply *reply)
{
    struct queue *queue = ctx;
    struct journal *journal = &queue->journal;
    if (reply->status == BROKER_OK)
        tombstones_remove(&journal->ledger.tombstones, INT64_MIN, reply->offset);
    journal_charge(queue);
    tombstone_writer_start_pass(&journal->tombstone_writer);
    task_soon(&queue->step);
}

/* Tombstones may take a sixteenth of buffer_memory. Past that, a queue with more than its share loses its
 * oldest. */
static void enforce_limit(struct queue *queue)
{
    struct tombstones *tombstones = &queue->journal.ledger.tombstones;
    size_t max_count = queue->budget->limit / 16 / sizeof(struct tombstone);
    if (queue->budget->tombstone_count <= max_count ||
        tombstones->count <= max_count / queue->sub->engine->rationing.queue_count)
        return;
    int64_t last_offset = tombstones->items[tombstones->count / 8].offset;
    log_warning("too many dropped messages to remember, so a rewind would deliver the oldest again",
                QUEUE_FIELDS(queue), log_int("up_to_offset", last_offset));
    tombstones_remove(tombstones, INT64_MIN, last_offset + 1);
    journal_charge(queue);
}

void tombstone_writer_step(struct queue *queue)
{
    struct tombstone_writer *writer = &queue->journal.tombstone_writer;
    const struct ledger *ledger = &queue->journal.ledger;
    const struct tombstones *tombstones = &ledger->tombstones;
    if (writer->state != TOMBSTONES_IDLE || !tombstones->count)
        return;
    enforce_limit(queue);
    if (clock_unix_ms(queue->clock) - tombstones->page_unix_ms >= queue->sub->config->rewrite_after_ms ||
        ledger->serial - tombstones->serial > 2 * ledger->count + tombstones->count + JOURNAL_HISTORY_SLACK) {
        writer->state = TOMBSTONES_PRUNING;
        writer->request = (struct request){.on_done = on_earliest_offset, .ctx = queue};
        queue->broker->ops->find_offset(queue->broker, queue->place, (struct position){POSITION_EARLIEST, 0},
                                        &writer->request);
    }
}

void tombstone_writer_fill(struct queue *queue, State__Dropped *dropped)
{
    struct tombstone_writer *writer = &queue->journal.tombstone_writer;
    const struct tombstones *tombstones = &queue->journal.ledger.tombstones;
    state__dropped__init(dropped);
    if (writer->state != TOMBSTONES_WRITING)
        return;
    size_t index = tombstones_find_index(tombstones, writer->next_offset);
    for (; index < tombstones->count && dropped->n_offsets < PAGE_MAX_TOMBSTONES; index++) {
        ARRAY_PUSH(dropped->offsets, dropped->n_offsets) = tombstones->items[index].offset;
        ARRAY_PUSH(dropped->identities, dropped->n_identities) = tombstones->items[index].identity;
    }
    writer->is_in_page = true;
    if (index < tombstones->count)
        writer->next_offset = tombstones->items[index].offset;
    else
        writer->state = TOMBSTONES_LAST_PAGE;
}

void tombstone_writer_confirm_page(struct queue *queue, int64_t page_offset)
{
    struct tombstone_writer *writer = &queue->journal.tombstone_writer;
    struct ledger *ledger = &queue->journal.ledger;
    if (!writer->is_in_page)
        return;
    writer->is_in_page = false;
    if (writer->first_page_offset < 0)
        writer->first_page_offset = page_offset;
    if (writer->state != TOMBSTONES_LAST_PAGE)
        return;
    writer->state = TOMBSTONES_IDLE;
    ledger->tombstones.page_offset = writer->first_page_offset;
    ledger->tombstones.page_unix_ms = clock_unix_ms(queue->clock);
    ledger->tombstones.serial = ledger->serial;
}
