/* The person on call, who reads the state topic and appends to it as the `poison` commands do. */
#include "core/key.h"
#include "core/ledger.h"
#include "sim/world.h"

#include <inttypes.h>
#include <stdlib.h>

/* Applies the pages from the checkpoint on to `ledger`, which must be empty. */
static void read_ledger(struct group *group, size_t queue, struct ledger *ledger)
{
    struct world *world = group->feed->world;
    struct place place = feed_place(group->feed, TOPIC_STATE, queue);
    int64_t offset = memory_committed(world->cluster, group->state_name, place);
    for (offset = offset < 0 ? 0 : offset; offset < memory_end(world->cluster, place); offset++) {
        struct error err;
        bool newer = false;
        State__Page *page = page_decode(memory_message(world->cluster, place, offset), &newer, &err);
        if (page && strcmp(page->scope, group->scope) == 0)
            ledger_apply(ledger, page, offset);
        page_free(page);
    }
}

/* A command on its way to the broker. */
struct pending_command {
    LIST_ENTRY(pending_command) link;
    struct group *group;
    char *scope;
    struct place place;
    size_t queue;
    int64_t offset;
    bool drops;
    struct message *page;
    struct timer timer;
};

static void free_command(struct pending_command *command)
{
    LIST_REMOVE(command, link);
    timer_stop(&command->timer);
    free(command->scope);
    free(command->page);
    free(command);
}

void operator_clear(struct feed *feed)
{
    for (struct pending_command *command = LIST_FIRST(&feed->pending_commands), *next; command;
         command = next) {
        next = LIST_NEXT(command, link);
        free_command(command);
    }
}

static void store_command(void *ctx)
{
    struct pending_command *command = ctx;
    struct group *group = command->group;
    struct memory_cluster *cluster = group->feed->world->cluster;
    struct place place = command->place;
    if (command->queue < memory_get_queue_count(cluster, place.topic) &&
        strcmp(command->scope, group->scope) == 0) {
        if (command->drops)
            group_emit(group, (struct event){.kind = EVENT_DROP,
                                             .queue = (int64_t)command->queue,
                                             .offset = command->offset});
        memory_append(cluster, place, command->page);
    }
    free_command(command);
}

/* An OPEN record is followed by a REPLAY. */
static void send_record(struct group *group, size_t queue, const struct entry *entry, State__Record *record,
                        int64_t delay_ms)
{
    struct world *world = group->feed->world;
    State__Record__Kind kind = record->kind;
    State__Record replay, *records[] = {record, &replay};
    record_init(&replay, STATE__RECORD__KIND__REPLAY, entry);
    State__Page page = STATE__PAGE__INIT;
    page.scope = group->scope;
    page.writer = "operator";
    page.unix_ms = clock_unix_ms(&world->clock);
    page.n_records = kind == STATE__RECORD__KIND__OPEN ? 2 : 1;
    page.records = records;
    struct pending_command *command = xmalloc(sizeof *command);
    *command = (struct pending_command){.group = group,
                                        .scope = xstrdup(group->scope),
                                        .place = feed_place(group->feed, TOPIC_STATE, queue),
                                        .queue = queue,
                                        .offset = entry->offset,
                                        .drops = kind == STATE__RECORD__KIND__DROP,
                                        .page = page_encode(&page)};
    LIST_INSERT_HEAD(&group->feed->pending_commands, command, link);
    timer_init(&command->timer, &world->clock, store_command, command);
    timer_after(&command->timer, delay_ms);
}

static void send_command(struct group *group, size_t queue, const struct entry *entry,
                         State__Record__Kind kind, int64_t delay_ms)
{
    State__Record record;
    record_init(&record, kind, entry);
    send_record(group, queue, entry, &record, delay_ms);
}

int64_t operator_send_commands(struct group *group, size_t queue, unsigned plan)
{
    struct world *world = group->feed->world;
    struct ledger ledger = {0};
    read_ledger(group, queue, &ledger);
    struct entry *entry = ledger_from(&ledger, 0);
    for (int64_t skip = entry && random_percent(world, 70) ? random_in(world, 0, (int64_t)ledger.count - 1)
                                                           : 0;
         skip; skip--)
        entry = ledger_next(entry);
    int64_t offset = entry && !entry->verdict ? entry->offset : -1;
    for (unsigned bit = OPERATOR_REPLAY; offset >= 0 && bit <= OPERATOR_DROP; bit <<= 1)
        if (plan & bit)
            send_command(group, queue, entry,
                         bit == OPERATOR_DROP ? STATE__RECORD__KIND__DROP : STATE__RECORD__KIND__REPLAY,
                         random_in(world, 0, RANDOM_OF(world, 0, 20, 400, 3000)));
    ledger_clear(&ledger);
    return offset;
}

/* `ctx` is a ledger, which keeps the last dropped entry in the state in which it would be reopened. */
static void keep_dropped_entry(void *ctx, struct entry *entry, const State__Page *page,
                               const State__Record *record)
{
    if (!page->tenure || record->kind != STATE__RECORD__KIND__CLOSED || entry->verdict != VERDICT_DROPPED)
        return;
    ledger_clear(ctx);
    struct entry *kept = ledger_add(ctx, entry->offset, entry_id(entry), entry_key(entry), entry_tag(entry));
    kept->copy_offset = entry->copy_offset;
    kept->copied_unix_ms = entry->copied_unix_ms;
    kept->stored_unix_ms = entry->stored_unix_ms;
    kept->size = entry->size;
    kept->reason = entry->reason;
    kept->in_source = entry->in_source;
    kept->loose = entry->loose;
}

void operator_reopen_entry(struct group *group, size_t queue)
{
    struct ledger dropped = {0}, ledger = {.on_record = keep_dropped_entry, .ctx = &dropped};
    read_ledger(group, queue, &ledger);
    struct entry *entry = ledger_from(&dropped, 0);
    if (entry && !ledger_find(&ledger, entry->offset, entry_id(entry))) {
        entry->opened_unix_ms = clock_unix_ms(&group->feed->world->clock);
        entry->failed_unix_ms = entry_is_untried(entry) ? 0 : entry->opened_unix_ms;
        struct feed *feed = group->feed;
        const struct message *original =
            memory_message(feed->world->cluster, feed_place(feed, TOPIC_SOURCE, queue), entry->offset);
        struct span key = key_dup_under_setting(ledger.source.key_setting, original, entry_key(entry));
        State__Record record;
        record_init(&record, STATE__RECORD__KIND__OPEN, entry);
        record.key = (ProtobufCBinaryData){key.size, (uint8_t *)key.data};
        send_record(group, queue, entry, &record, 0);
        free((char *)key.data);
    }
    ledger_clear(&ledger);
    ledger_clear(&dropped);
}

size_t operator_clear_cases(struct group *group)
{
    const struct feed *feed = group->feed;
    struct world *world = feed->world;
    bool can_wait = feed->profile.case_expiry_ms && !world->has_stepped;
    size_t open = 0;
    for (size_t queue = 0; queue < feed->max_queue_count; queue++) {
        struct ledger ledger = {0};
        read_ledger(group, queue, &ledger);
        for (struct entry *entry = ledger_from(&ledger, 0); entry; entry = ledger_next(entry)) {
            /* A follower needs no help: it must come back by itself once its head has gone. */
            bool is_unreadable = entry->in_source && queue >= feed->queue_count;
            bool hopeless = entry->lost || is_unreadable || entry->reason == REASON_UNDECODABLE;
            bool failed = entry->reason != REASON_HELD && entry->asked <= entry->answered;
            bool will_expire = can_wait && !entry_is_untried(entry) && entry->failed_unix_ms;
            if (!entry->verdict && !will_expire && (hopeless || failed))
                send_command(group, queue, entry,
                             hopeless ? STATE__RECORD__KIND__DROP : STATE__RECORD__KIND__REPLAY, 0);
            if (entry->lost && !feed->deletes)
                world_fail(world, "the copy of offset %" PRId64 " is taken for lost", entry->offset);
        }
        open += ledger.count;
        ledger_clear(&ledger);
    }
    return open;
}
