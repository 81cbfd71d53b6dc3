#include "cli/poison/tally.h"

#include "base/hash.h"
#include "cli/poison/marks.h"

struct tally_slot {
    uint64_t mark;
    UT_hash_handle hh;
};

static uint64_t mark_in_book(const struct book *book, const struct entry *entry)
{
    return marks_make(entry->offset, entry_id(entry)) ^ (uintptr_t)book;
}

static void add(struct tally *tally, const struct item *item)
{
    const struct entry *entry = item->entry;
    struct tally_slot *slot = &tally->slots[tally->count];
    slot->mark = mark_in_book(item->book, entry);
    HASH_ADD(hh, tally->index, mark, sizeof slot->mark, slot);
    tally->all[tally->count++] = (struct tracked){
        .book = item->book,
        .offset = entry->offset,
        .id = {span_dup(entry_id(entry)), entry->id_size},
        .held = item->held,
        /* A follower with a failure of its own would otherwise stop the case when its turn came. */
        .request = item->head == item || !entry_is_untried(entry) || entry->lost,
        .asked_before = entry->asked,
        .failed_before_unix_ms = entry->failed_unix_ms,
        .repaired_offset = -1,
    };
    tally->case_count += item->head == item;
}

void tally_init(struct tally *tally, const struct items *items)
{
    *tally = (struct tally){.all = xcalloc(items->count, sizeof *tally->all),
                            .slots = xcalloc(items->count, sizeof *tally->slots)};
    for (size_t i = 0; i < items->count; i++)
        if (items->items[i].head->chosen)
            add(tally, &items->items[i]);
    tally->outcomes[OUTCOME_PENDING] = tally->count;
}

void tally_clear(struct tally *tally)
{
    HASH_CLEAR(hh, tally->index);
    for (size_t i = 0; i < tally->count; i++) {
        free((char *)tally->all[i].id.data);
        free(tally->all[i].error);
    }
    free(tally->all);
    free(tally->slots);
    *tally = (struct tally){0};
}

static void settle(struct tally *tally, struct tracked *tracked, enum outcome outcome)
{
    tally->outcomes[tracked->outcome]--;
    tally->outcomes[outcome]++;
    tracked->outcome = outcome;
}

static void fail(struct tally *tally, struct tracked *tracked, const struct entry *entry)
{
    settle(tally, tracked, OUTCOME_FAILED);
    tracked->error = entry->lost ? xstrdup("its copy is gone")
                                 : xprintf("%s: %s", reason_names[entry->reason],
                                           entry->detail ? entry->detail : "no detail given");
    for (size_t i = 1; i <= tracked->held && tracked[i].outcome != OUTCOME_BLOCKED; i++)
        if (tracked[i].outcome == OUTCOME_PENDING)
            settle(tally, &tracked[i], OUTCOME_BLOCKED);
}

static bool has_failed(const struct tracked *tracked, const struct entry *entry, const State__Record *record)
{
    if (tracked->request)
        return record->asked > tracked->asked_before && (record->lost || record->answered >= entry->asked);
    return record->lost ||
           (!entry_is_untried(entry) && entry->failed_unix_ms != tracked->failed_before_unix_ms);
}

void tally_on_record(void *ctx, struct book *book, struct entry *entry, const State__Page *page,
                     const State__Record *record)
{
    struct tally *tally = ctx;
    struct tally_slot *slot;
    uint64_t mark = mark_in_book(book, entry);
    HASH_FIND(hh, tally->index, &mark, sizeof mark, slot);
    struct tracked *tracked = slot ? &tally->all[slot - tally->slots] : NULL;
    if (!tracked || tracked->outcome == OUTCOME_SUCCEEDED || tracked->outcome == OUTCOME_FAILED)
        return;
    if (entry->verdict == VERDICT_REPLAYED || entry->verdict == VERDICT_LATE_ACK) {
        settle(tally, tracked, OUTCOME_SUCCEEDED);
    } else if (entry->verdict) {
        settle(tally, tracked, OUTCOME_FAILED);
        tracked->error = xprintf("it was closed as %s, and not run", verdict_names[entry->verdict]);
    } else if (page->tenure && record->kind == STATE__RECORD__KIND__OPEN &&
               has_failed(tracked, entry, record)) {
        fail(tally, tracked, entry);
    }
}
