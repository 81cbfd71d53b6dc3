/* The `poison import` command. */
#include "base/memory.h"
#include "cli/plural.h"
#include "cli/poison/marks.h"
#include "cli/poison/ownership.h"
#include "cli/poison/petition.h"
#include "cli/poison/story.h"
#include "core/copy.h"
#include "core/key.h"

#include <stdio.h>

/* An imported message's origin offset is this plus its dead-letter offset: before every live message, in its
 * own order, and the same on each run. It is a stored value, and small enough to be exact in JSON. */
#define IMPORT_BASE (-(INT64_C(1) << 52))

struct import {
    struct remote *remote;
    const char *topic;
    struct survey survey;
    struct marks known;
    struct marks discarded_ids; /* of dropped and expired messages, each with offset 0 */
    struct queue_list source, dead;
    size_t *targets; /* for each source queue, its index in the survey */
    char *detail;
    size_t room; /* how many more may be open */
    bool full;
    /* The batch under way: a copy and an entry for each. */
    struct outbox copies;
    struct ledger ledger;
    struct entry **entries;
    size_t imported, skipped;
};

static void adopt(struct import *import, const struct message *message)
{
    const struct remote *remote = import->remote;
    const struct subscription_config *config = remote->subscription;
    struct order_key key;
    key_read(&config->key, message, &key);
    size_t queue =
        remote->broker->ops->queue_for_key(key.whole.size ? key.whole : message->id, import->source.count);
    struct entry *entry =
        ledger_add(&import->ledger, message->offset, message->id, key.bounded, message->tag);
    order_key_clear(&key);
    ledger_set_detail(&import->ledger, entry, span_of(import->detail));
    entry->reason = message->undecodable ? REASON_UNDECODABLE : REASON_REJECTED;
    entry->size = (uint32_t)message->body.size;
    entry->loose = !call_option(remote->call, "hold");
    entry->failed_replays = REPLAYS_UNKNOWN;
    entry->opened_unix_ms = entry->failed_unix_ms = entry->copied_unix_ms = clock_system_unix_ms();
    size_t count = import->copies.count;
    ARRAY_PUSH(import->entries, count) = entry;
    struct copy_facts facts = {entry->reason,
                               span_of(import->detail),
                               0,
                               entry_key(entry),
                               {config->topic, import->source.queues[queue].name},
                               config->group};
    outbox_add(&import->copies, import->targets[queue], copy_make(message, &facts));
}

static void collect_discarded_id(void *ctx, struct book *book, struct entry *entry, const State__Page *page,
                                 const State__Record *record)
{
    struct import *import = ctx;
    if (is_discarded(entry))
        marks_add(&import->discarded_ids, marks_make(0, entry_id(entry)));
}

static void on_record(void *ctx, struct book *book, struct entry *entry, const State__Page *page,
                      const State__Record *record)
{
    struct import *import = ctx;
    marks_on_record(&import->known, book, entry, page, record);
    collect_discarded_id(import, book, entry, page, record);
}

/* A tombstone outlasts the record of its drop. */
static bool has_tombstone(const struct import *import, const struct message *imported)
{
    for (const struct book *book = survey_next(&import->survey, NULL); book;
         book = survey_next(&import->survey, book))
        if (tombstones_contain(&book->ledger.tombstones, imported->offset, imported->id, 0))
            return true;
    return false;
}

/* A dead letter keeps its id on RocketMQ, and a poisoned copy names its original's. */
static bool was_discarded(struct import *import, const struct message *message)
{
    int64_t origin_offset;
    struct span origin_id;
    return marks_have(&import->discarded_ids, marks_make(0, message->id)) ||
           (copy_origin(message, &origin_offset, &origin_id) &&
            marks_have(&import->discarded_ids, marks_make(0, origin_id)));
}

static bool on_dead_letter(struct errand *errand, const struct message *message)
{
    struct import *import = errand->ctx;
    struct message view = *message;
    view.offset += IMPORT_BASE;
    if (marks_have(&import->known, marks_make(view.offset, view.id)) || was_discarded(import, message) ||
        has_tombstone(import, &view)) {
        import->skipped++;
        return true;
    }
    if (!import->room) {
        import->full = true;
        errand->stop = message->offset;
        return true;
    }
    import->room--;
    adopt(import, &view);
    if (outbox_is_full(&import->copies))
        errand->stop = message->offset + 1;
    return true;
}

/* The copies, then their records. */
static bool write_batch(struct import *import)
{
    if (!outbox_write(&import->copies))
        return false;
    struct petition *petition = petition_new(&import->survey);
    for (size_t i = 0; i < import->copies.count; i++) {
        State__Record record;
        import->entries[i]->copy_offset = import->copies.letters[i].offset;
        record_init(&record, STATE__RECORD__KIND__OPEN, import->entries[i]);
        petition_add(petition, import->copies.letters[i].queue, "", &record);
    }
    bool ok = petition_send(petition);
    petition_free(petition);
    return ok;
}

/* The history tells what was imported before. A stored offset still does once that history has expired. */
static bool import_queue(struct import *import, const char *queue)
{
    struct remote *remote = import->remote;
    struct errand mark = {ERRAND_GET_COMMIT, {import->topic, queue}};
    bool dry = call_option(remote->call, "dry-run") != NULL;
    bool ok = call_option(remote->call, "again") || errands_run(remote, &mark, 1);
    struct errand read = {ERRAND_READ, mark.place, .offset = mark.offset < 0 ? 0 : mark.offset,
                          .on_message = on_dead_letter, .ctx = import};
    while (ok && !import->full && read.stop != INT64_MAX) {
        read.stop = INT64_MAX;
        ok = errands_run(remote, &read, 1);
        mark = (struct errand){ERRAND_COMMIT, read.place, .offset = import->full ? read.stop : read.offset};
        ok = ok && (dry || (write_batch(import) && errands_run(remote, &mark, 1)));
        import->imported += ok ? import->copies.count : 0;
        outbox_clear(&import->copies);
        ledger_clear(&import->ledger);
        free(import->entries);
        import->entries = NULL;
    }
    return ok;
}

/* If the imported topic is an earlier poison topic, its state topic has the drops. */
static bool read_earlier_drops(struct import *import)
{
    struct remote *remote = import->remote;
    const struct subscription_config *config = remote->subscription;
    struct subscription_config earlier = *config;
    earlier.state_topic = xprintf("%s%s", import->topic, config->state_topic + strlen(config->poison_topic));
    remote->subscription = &earlier;
    struct survey survey = {remote, collect_discarded_id, import};
    bool ok = survey_open(&survey, NULL) ? survey_read(&survey) : remote->status != BROKER_FAILED;
    survey_clear(&survey);
    remote->subscription = config;
    free(earlier.state_topic);
    return ok;
}

static bool prepare(struct import *import)
{
    struct remote *remote = import->remote;
    const struct subscription_config *config = remote->subscription;
    struct survey *survey = &import->survey;
    if (!remote_queues(remote, import->topic, &import->dead) ||
        !remote_queues(remote, config->topic, &import->source) || !survey_open(survey, NULL) ||
        !survey_read(survey) || !ownership_check_queues(survey, &import->source) ||
        !read_earlier_drops(import))
        return false;
    import->targets = xcalloc(import->source.count, sizeof *import->targets);
    for (size_t i = 0; i < import->source.count; i++) {
        const char *name = import->source.queues[i].name;
        if (!queue_list_has(&survey->queues, name))
            return error_set(&remote->err, "%s has no queue %s; run 'mq-sidecar init'", config->state_topic,
                             name);
        import->targets[i] =
            (size_t)(queue_list_find(&survey->queues, name, &remote->err) - survey->queues.queues);
    }
    /* At max_held a queue stops, and old dead letters must not bring that about. */
    import->room = ((size_t)config->max_held + 1) / 2;
    for (struct book *book = survey_next(survey, NULL); book; book = survey_next(survey, book))
        for (struct entry *entry = ledger_from(&book->ledger, INT64_MIN); entry; entry = ledger_next(entry))
            import->room -= import->room && !entry->verdict;
    return true;
}

static int report(const struct import *import)
{
    const struct call *call = import->remote->call;
    bool dry = call_option(call, "dry-run") != NULL;
    if (call->json)
        printf("{\"imported\":%zu,\"skipped\":%zu,\"complete\":%s}\n", import->imported, import->skipped,
               import->full ? "false" : "true");
    else if (import->imported)
        printf("%s %zu message%s from %s.%s\n", dry ? "Would import" : "Imported", import->imported,
               plural(import->imported), import->topic,
               dry ? "" : " None runs until 'poison replay' asks for it.");
    else if (!import->full)
        printf("Nothing new in %s.\n", import->topic);
    if (import->full)
        return call_fail(call, "more remain, but half of max_held is now open. Replay or drop some, or raise "
                               "max_held, and run this again");
    return EXIT_SUCCESS;
}

static int import_all(struct remote *remote)
{
    const struct subscription_config *config = remote->subscription;
    const char *topic = remote->call->operands[0];
    if (!strcmp(topic, config->topic) || !strcmp(topic, config->poison_topic) ||
        !strcmp(topic, config->state_topic))
        return call_fail(remote->call, "%s is one of the subscription's own topics; name a dead-letter topic",
                         topic);
    if (config->broadcast)
        return call_fail(remote->call, "a broadcasting subscription has no shared cases to import into");
    struct import import = {remote,
                            topic,
                            {remote, on_record, &import},
                            .detail = xprintf("imported from %s", topic),
                            .copies = {remote, config->poison_topic, &import.survey.queues}};
    bool ok = prepare(&import);
    for (size_t i = 0; ok && i < import.dead.count; i++)
        ok = import_queue(&import, import.dead.queues[i].name) ||
             error_wrap(&remote->err, "stopped after %zu, and is safe to run again", import.imported);
    int status = ok ? report(&import) : remote_fail(remote);
    free(import.detail);
    free(import.targets);
    free(import.known.marks);
    free(import.discarded_ids.marks);
    queue_list_clear(&import.dead);
    queue_list_clear(&import.source);
    survey_clear(&import.survey);
    return status;
}

static int run(struct call *call)
{
    return remote_for_one(call, import_all);
}

const struct command command_poison_import = {
    .name = "poison import",
    .operands = "TOPIC",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "adopt an existing dead-letter topic",
    .details =
        "Copies each message of TOPIC into the poison topic as an open case, which waits for `poison replay` "
        "or `poison drop`. TOPIC is left as it is. Running it again imports only what is new, and "
        "nothing that was dropped.\n"
        "  mq-sidecar poison import '%DLQ%order-service'",
    .flags = COMMAND_SUBSCRIPTION | COMMAND_JSON,
    .options =
        (const struct command_option[]){
            {"hold", NULL,
             "Replay a key's imported messages in order, and hold its live ones behind them. Live ones are "
             "held only if the producer picks queues as `send` does."},
            {"dry-run", NULL, "Only count what would be imported."},
            {"again", NULL,
             "Read TOPIC from its start, as is needed if it was created anew. What still has a history is "
             "skipped."},
            {0},
        },
    .run = run,
};
