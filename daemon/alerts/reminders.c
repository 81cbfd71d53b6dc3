#include "alerts/reminders.h"

#include "base/hash.h"

#include <stdlib.h>

struct reminder {
    struct reminder_key {
        uint64_t subscription, queue, id; /* hashes */
    } key;
    struct item *item;
    UT_hash_handle hh;
};

static void forget(struct reminders *reminders, struct reminder *reminder)
{
    HASH_DEL(reminders->table, reminder);
    item_release(reminder->item);
    free(reminder);
}

void reminders_notice(struct reminders *reminders, const struct notice *notice, int64_t unix_ms)
{
    bool opens = notice->kind == NOTICE_NEEDS_PERSON || notice->kind == NOTICE_COPY_LOST;
    bool ends = notice->kind == NOTICE_CASE_CLOSED || notice->kind == NOTICE_CASE_LEFT;
    if (!opens && !(ends && reminders->table))
        return;
    struct reminder_key key = {hash_span(span_of(notice->subscription)), hash_span(span_of(notice->queue)),
                               hash_span(notice->id)};
    struct reminder *reminder = NULL;
    HASH_FIND(hh, reminders->table, &key, sizeof key, reminder);
    if (reminder && ends) {
        forget(reminders, reminder);
    } else if (!reminder && opens && reminders_count(reminders) < REMINDERS_MAX) {
        reminder = xmalloc(sizeof *reminder);
        *reminder = (struct reminder){.key = key, .item = item_new(notice, ITEM_REMINDER, unix_ms)};
        HASH_ADD(hh, reminders->table, key, sizeof key, reminder);
    }
}

void reminders_recall(const struct reminders *reminders, struct digest *digest)
{
    digest_forget(digest, ITEM_REMINDER);
    for (const struct reminder *reminder = reminders->table; reminder; reminder = reminder->hh.next)
        digest_add(digest, ITEM_REMINDER, reminder->item);
}

size_t reminders_count(const struct reminders *reminders)
{
    return HASH_COUNT(reminders->table);
}

void reminders_clear(struct reminders *reminders)
{
    struct reminder *reminder = reminders->table;
    HASH_CLEAR(hh, reminders->table);
    for (struct reminder *next; reminder; reminder = next) {
        next = reminder->hh.next;
        item_release(reminder->item);
        free(reminder);
    }
}
