/* Reads each page as the broker stores it, by the rules that the commands use, and tells the checker what it
 * means. */
#include "sim/world.h"

#include <inttypes.h>

struct takeover {
    size_t queue;
    int64_t offset;
    int64_t position; /* among all of the feed's pages */
    char writer[NAME_BYTES];
};

struct page_context {
    struct group *group;
    struct event event;
};

void pages_clear_ledgers(struct group *group)
{
    for (size_t i = 0; i < MAX_QUEUES; i++)
        for (enum source source = SOURCE_ORIGINAL; source < SOURCE_COUNT; source++)
            ledger_clear(&group->ledgers[source][i]);
}

int64_t pages_get_epoch(struct consumer *consumer, size_t queue, int64_t lease_epoch)
{
    struct feed *feed = consumer->feed;
    for (size_t i = feed->takeover_count; i--;) {
        const struct takeover *takeover = &feed->takeovers[i];
        if (takeover->queue == queue && takeover->offset == lease_epoch &&
            strcmp(takeover->writer, consumer->sidecar->client_id) == 0)
            return takeover->position;
    }
    world_fail(feed->world, "lease_epoch %" PRId64 " of queue %zu is not the offset of a takeover",
               lease_epoch, queue);
    return 0;
}

static void print_page(struct world *world, struct place place, int64_t offset, const State__Page *page)
{
    static const char *const kinds[] = {"OPEN", "CLOSED", "DROP", "REPLAY"};
    (void)printf("%7" PRId64 " # page %s/%s@%" PRId64 " by %s, epoch %" PRId64 " no. %" PRIu64 ":",
                 world_now(world), place.topic, place.queue, offset, page->writer, page->epoch,
                 page->sequence);
    for (size_t i = 0; i < page->n_records; i++) {
        const State__Record *record = page->records[i];
        (void)printf(" %s %" PRId64 " (%s);", kinds[record->kind], record->origin_offset,
                     record->kind || record->verdict ? verdict_names[record->verdict]
                                                     : reason_names[record->reason]);
    }
    if (page->release)
        (void)printf(" release at %" PRId64 " with %zu runs", page->release->commit, page->release->n_runs);
    if (page->dropped)
        (void)printf(" %zu tombstones", page->dropped->n_offsets);
    if (page->running)
        (void)printf(" running report %" PRIu64 " with %zu hashes, valid for %u ms", page->running->sequence,
                     page->running->n_hashes, page->running->valid_ms);
    (void)putchar('\n');
}

static void on_record(void *ctx, struct entry *entry, const State__Page *page, const State__Record *record)
{
    const struct page_context *context = ctx;
    struct event event = context->event;
    if (record->kind == STATE__RECORD__KIND__REPLAY)
        return;
    event.kind = entry->verdict ? EVENT_CLOSE : EVENT_OPEN;
    event.offset = entry->offset;
    /* An owner's OPEN without a verdict shows that the owner has not read the command that set one. */
    event.sidecar = entry->verdict && !record->verdict ? 0 : event.sidecar;
    event.what = entry->verdict;
    event.key_setting = scenario_parse_key_setting(entry_key(entry));
    if (event.kind == EVENT_OPEN && event.source)
        context->group->feed->entry_sources[event.queue] = (enum source)(event.source - 1);
    group_emit(context->group, event);
}

/* The settings of the owner that wrote the page. */
static enum source get_page_source(const struct feed *feed, struct place place, const State__Page *page)
{
    if (feed->profile.source_change != CHANGES_GROUP)
        return feed_get_topic_source(feed, place.topic);
    bool is_changed = page->source && strcmp(page->source->group, feed->group_names[SOURCE_CHANGED]) == 0;
    return is_changed ? SOURCE_CHANGED : SOURCE_ORIGINAL;
}

static void apply_page(struct group *group, struct place place, const State__Page *page, int64_t offset)
{
    struct feed *feed = group->feed;
    size_t queue = (size_t)(place.queue[0] - '0');
    struct page_context context = {group, {.queue = (int64_t)queue, .epoch = feed->page_count}};
    /* An owner that has lost its disk since has no number. */
    if (page->tenure) {
        context.event.sidecar = feed_find_sidecar(feed, page->writer) ?: feed->world->sidecar_serial + 1;
        context.event.source = 1 + get_page_source(feed, place, page);
    }
    for (size_t i = 0; i < page->n_records; i++)
        if (page->records[i]->verdict == STATE__RECORD__VERDICT__EXPIRED)
            group_emit(group, (struct event){.kind = EVENT_EXPIRE,
                                             .queue = (int64_t)queue,
                                             .offset = page->records[i]->origin_offset});
    struct ledger *ledger = &group->ledgers[feed_get_topic_source(feed, place.topic)][queue];
    ledger->on_record = on_record;
    ledger->ctx = &context;
    ledger_apply(ledger, page, offset);
    ledger->ctx = nullptr;
}

void pages_on_stored(struct feed *feed, struct place place, const struct message *message)
{
    size_t queue = (size_t)(place.queue[0] - '0');
    struct error err;
    bool is_newer = false;
    State__Page *page = page_decode(message, &is_newer, &err);
    if (!page)
        return;
    feed->page_count++;
    if (feed->world->traces)
        print_page(feed->world, place, message->offset, page);
    if (page->tenure && !page->sequence) {
        struct takeover takeover = {queue, message->offset, feed->page_count};
        (void)snprintf(takeover.writer, sizeof takeover.writer, "%s", page->writer);
        ARRAY_PUSH(feed->takeovers, feed->takeover_count) = takeover;
    }
    for (size_t i = 0; i < feed->group_count; i++)
        if (strcmp(page->scope, feed->groups[i].scope) == 0)
            apply_page(&feed->groups[i], place, page, message->offset);
    page_free(page);
}
