#include "cli/poison/repair.h"

#include "base/file.h"
#include "cli/poison/fetch.h"
#include "cli/remote/outbox.h"
#include "core/copy.h"
#include "core/key.h"

char *repair_read(const char *path, size_t *size, struct error *err)
{
    char *body = strcmp(path, "-") == 0 ? file_read_stdin(MESSAGE_MAX_BODY_BYTES, size, err)
                                        : file_read(path, MESSAGE_MAX_BODY_BYTES, size, err);
    if (!body || *size)
        return body;
    /* It is what a failed `show --body > FILE` or a failed filter leaves, and a handler might ack it. */
    error_set(err, "the new body is empty, so nothing was done");
    free(body);
    return NULL;
}

bool repair_write(const struct item *item, struct span body, int64_t *offset)
{
    struct remote *remote = item->book->survey->remote;
    const struct entry *entry = item->entry;
    struct message *original;
    if (!fetch_original(item->book, entry, &original))
        return false;
    /* With its copy gone, what the entry knows is enough to put a message back. */
    struct message view =
        original ? *original
                 : (struct message){entry_id(entry), .tag = entry_tag(entry), .offset = entry->offset};
    if (!original && !key_source_has_shared_key(&remote->subscription->key))
        view.key = entry_key(entry); /* only then is the order key the record key */
    view.body = body;
    view.tombstone = false;
    struct copy_facts facts = {entry->reason,
                               span_of(entry->detail),
                               entry->attempts,
                               entry_key(entry),
                               {book_topic(item->book), book_queue(item->book)},
                               remote->subscription->group};
    struct outbox outbox = {remote, remote->subscription->poison_topic, &item->book->survey->queues};
    outbox_add(&outbox, item->book->queue, copy_make(&view, &facts));
    bool ok = outbox_write(&outbox);
    *offset = outbox.letters[0].offset;
    outbox_clear(&outbox);
    free(original);
    return ok;
}
