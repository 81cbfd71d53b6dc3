#include "cli/poison/items.h"

#include "base/memory.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Brings the messages of a case together. 0 only for two of one case. */
static int compare_cases(const struct entry *a, const struct entry *b)
{
    if (entry_holds_key(a) != entry_holds_key(b))
        return entry_holds_key(a) ? 1 : -1;
    if (!entry_holds_key(a))
        return COMPARE(a->offset, b->offset) ?: COMPARE((uintptr_t)a, (uintptr_t)b);
    return COMPARE(a->key_size, b->key_size) ?: memcmp(entry_key(a).data, entry_key(b).data, a->key_size);
}

/* While they are sorted, `held` is an item's position in its ledger. */
static int compare_in_book(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    return compare_cases(a->entry, b->entry) ?: COMPARE(a->held, b->held);
}

static int compare_heads(const void *left, const void *right)
{
    const struct item *a = *(struct item *const *)left, *b = *(struct item *const *)right;
    return COMPARE(a->entry->opened_unix_ms, b->entry->opened_unix_ms)
               ?: COMPARE(a->entry->offset, b->entry->offset)
               ?: COMPARE(a, b);
}

/* Every open message, with those of each case together and in order. */
static struct items gather_by_case(const struct survey *survey)
{
    struct items all = {0};
    for (struct book *book = survey_next(survey, NULL); book; book = survey_next(survey, book)) {
        size_t start = all.count, position = 0;
        for (struct entry *entry = ledger_from(&book->ledger, INT64_MIN); entry; entry = ledger_next(entry))
            if (!entry->verdict)
                ARRAY_PUSH(all.items, all.count) = (struct item){book, entry, .held = position++};
        if (position)
            qsort(all.items + start, position, sizeof *all.items, compare_in_book);
    }
    return all;
}

void items_gather(struct items *items, const struct survey *survey)
{
    struct items all = gather_by_case(survey);
    struct item **heads = xcalloc(all.count, sizeof(struct item *));
    size_t head_count = 0;
    for (size_t i = all.count; i--;) {
        struct item *item = &all.items[i];
        bool followed =
            i + 1 < all.count && item[1].book == item->book && !compare_cases(item->entry, item[1].entry);
        item->held = followed ? item[1].held + 1 : 0;
    }
    for (size_t i = 0; i < all.count; i += all.items[i].held + 1)
        heads[head_count++] = &all.items[i];
    qsort(heads, head_count, sizeof(struct item *), compare_heads);
    *items = (struct items){xcalloc(all.count, sizeof(struct item)), 0};
    for (size_t i = 0; i < head_count; i++) {
        struct item *head = &items->items[items->count];
        for (size_t rank = 0; rank <= heads[i]->held; rank++) {
            head[rank] = heads[i][rank];
            head[rank].head = head;
            items->count++;
        }
    }
    free(heads);
    free(all.items);
}

void items_clear(struct items *items)
{
    free(items->items);
    *items = (struct items){0};
}

static const struct subscription_config *config_of(const struct item *item)
{
    return item->book->survey->remote->subscription;
}

enum prospect item_prospect(const struct item *item, int64_t unix_ms)
{
    const struct entry *entry = item->entry;
    if (entry->lost)
        return PROSPECT_LOST;
    if (item->head != item)
        return PROSPECT_HELD;
    if (entry->asked > entry->answered)
        return PROSPECT_ASKED;
    return entry_needs_person(entry, config_of(item), unix_ms) ? PROSPECT_NEEDS_PERSON : PROSPECT_SCHEDULED;
}

int64_t item_due_unix_ms(const struct item *item)
{
    const struct entry *entry = item->entry;
    return entry_is_untried(entry) ? entry->opened_unix_ms
                                   : entry->failed_unix_ms + config_of(item)->replay_every_ms;
}
