#include "cli/poison/fetch.h"

#include "base/memory.h"
#include "core/copy.h"

/* Messages this close together are cheaper to read in one sweep than to ask for one by one. */
enum { SWEEP_GAP = 16 };

struct sweep {
    const struct fetch *next, *end;
    void (*on_found)(const struct fetch *fetch, const struct message *message);
};

struct fetch fetch_content(const struct book *book, const struct entry *entry, void *ctx)
{
    if (entry->in_source)
        return (struct fetch){{book_topic(book), book_queue(book)}, entry->offset, ctx};
    const char *topic = book->survey->remote->subscription->poison_topic;
    return (struct fetch){{topic, book_queue(book)}, entry->copy_offset, ctx};
}

static int compare_places(const struct fetch *a, const struct fetch *b)
{
    return strcmp(a->place.queue, b->place.queue) ?: strcmp(a->place.topic, b->place.topic);
}

static int compare_fetches(const void *left, const void *right)
{
    const struct fetch *a = left, *b = right;
    return compare_places(a, b) ?: (a->offset > b->offset) - (a->offset < b->offset);
}

static bool on_message(struct errand *errand, const struct message *message)
{
    struct sweep *sweep = errand->ctx;
    for (; sweep->next < sweep->end && sweep->next->offset <= message->offset; sweep->next++)
        if (sweep->next->offset == message->offset)
            sweep->on_found(sweep->next, message);
    return true;
}

bool fetch_all(struct remote *remote, struct fetch *fetches, size_t count,
               void (*on_found)(const struct fetch *fetch, const struct message *message))
{
    if (!count)
        return true;
    qsort(fetches, count, sizeof *fetches, compare_fetches);
    struct sweep *sweeps = NULL;
    size_t sweep_count = 0;
    for (const struct fetch *fetch = fetches; fetch < fetches + count; fetch++) {
        if (fetch->offset < 0 || fetch->offset == INT64_MAX)
            continue;
        struct sweep *last = sweep_count ? &sweeps[sweep_count - 1] : NULL;
        if (last && last->end == fetch && !compare_places(fetch - 1, fetch) &&
            fetch->offset - fetch[-1].offset <= SWEEP_GAP)
            last->end++;
        else
            ARRAY_PUSH(sweeps, sweep_count) = (struct sweep){fetch, fetch + 1, on_found};
    }
    struct errand *errands = xcalloc(sweep_count, sizeof *errands);
    for (size_t i = 0; i < sweep_count; i++)
        errands[i] = (struct errand){.kind = ERRAND_READ,
                                     .place = sweeps[i].next->place,
                                     .offset = sweeps[i].next->offset,
                                     .stop = sweeps[i].end[-1].offset + 1,
                                     .on_message = on_message,
                                     .ctx = &sweeps[i]};
    bool ok = errands_run(remote, errands, sweep_count);
    free(errands);
    free(sweeps);
    return ok;
}

bool fetch_is_entry(const struct entry *entry, const struct message *found)
{
    int64_t offset = found->offset;
    struct span id = found->id;
    /* An entry keeps only the start of a very long id. */
    return (entry->in_source || copy_origin(found, &offset, &id)) && offset == entry->offset &&
           (span_starts(id, entry_id(entry)) ||
            (entry->in_source && span_equal(found->batch_id, entry_id(entry))));
}

struct single {
    const struct entry *entry;
    struct message *original;
};

static void on_single(const struct fetch *fetch, const struct message *message)
{
    struct single *single = fetch->ctx;
    if (fetch_is_entry(single->entry, message))
        single->original = single->entry->in_source ? message_dup(message) : copy_restore(message);
}

bool fetch_original(const struct book *book, const struct entry *entry, struct message **original)
{
    struct single single = {entry};
    struct fetch fetch = fetch_content(book, entry, &single);
    bool ok = fetch_all(book->survey->remote, &fetch, 1, on_single);
    *original = single.original;
    /* The source topic may have lost the queue. */
    return ok || single.original || (entry->in_source && book->survey->remote->status == BROKER_MISSING);
}
