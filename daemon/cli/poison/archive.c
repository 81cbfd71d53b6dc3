/* The `poison archive` command.
 *
 * The file itself says how far it has got, in the same transaction as the rows, so a new file starts from the
 * beginning. The group's offsets are committed afterwards, so that the broker's tools show its lag. */
#include "base/memory.h"
#include "cli/plural.h"
#include "cli/poison/archive_db.h"
#include "cli/poison/fetch.h"

#include <inttypes.h>
#include <stdio.h>

enum { FOLLOW_MS = 1000, SAVE_BYTES = 64 << 20 };

struct archive {
    struct remote *remote;
    struct archive_db *db;
    struct survey survey;
    struct errand *copy_reads; /* like the survey's */
    int64_t *saved;       /* how far each queue had been read when last saved: its copies, then its pages */
    struct fetch *extras; /* bodies that only a record points to: repairs, and messages left in the source */
    size_t extra_count;
    size_t unsaved_bytes;
};

static bool save(struct archive *archive)
{
    archive->unsaved_bytes = 0;
    return archive_db_save(archive->db, &archive->remote->err);
}

static bool on_copy(struct errand *errand, const struct message *message)
{
    struct archive *archive = errand->ctx;
    archive_db_put_copy(archive->db, errand->place.queue, message);
    archive->unsaved_bytes += message_copy_bytes(message);
    if (archive->unsaved_bytes < SAVE_BYTES)
        return true;
    archive_db_put_position(archive->db, errand->place, message->offset + 1);
    return save(archive);
}

static void on_record(void *ctx, struct book *book, struct entry *entry, const State__Page *page,
                      const State__Record *record)
{
    struct archive *archive = ctx;
    archive_db_put_record(archive->db, (struct place){book_topic(book), book_queue(book)}, entry, page,
                          archive->survey.page_offset, record);
    if ((entry->in_source || entry->repaired) && record->copy)
        ARRAY_PUSH(archive->extras, archive->extra_count) = fetch_content(book, entry, archive);
}

static void on_extra(const struct fetch *fetch, const struct message *message)
{
    const struct archive *archive = fetch->ctx;
    if (strcmp(fetch->place.topic, archive->remote->subscription->poison_topic) == 0)
        archive_db_put_repair(archive->db, fetch->place.queue, message);
    else
        archive_db_put_source(archive->db, fetch->place, message);
}

static bool fetch_extras(struct archive *archive)
{
    if (!fetch_all(archive->remote, archive->extras, archive->extra_count, on_extra))
        return false;
    free(archive->extras);
    archive->extras = NULL;
    archive->extra_count = 0;
    return true;
}

/* A record counts only for an entry that the reader knows, so the next run starts at the oldest open one. */
static int64_t state_position(const struct survey *survey, size_t queue)
{
    int64_t position = survey->reads[queue].offset;
    for (struct book *book = survey->books[queue]; book; book = book->next)
        for (struct entry *entry = ledger_from(&book->ledger, INT64_MIN); entry; entry = ledger_next(entry))
            position = entry->page_offset < position ? entry->page_offset : position;
    return position;
}

/* Saves how far each queue that has moved was read, and then tells the broker. */
static bool save_and_commit(struct archive *archive)
{
    const struct survey *survey = &archive->survey;
    struct errand *moved = xcalloc(2 * survey->queues.count, sizeof *moved);
    size_t count = 0;
    for (size_t i = 0; i < 2 * survey->queues.count; i++) {
        const struct errand *read = i % 2 ? &survey->reads[i / 2] : &archive->copy_reads[i / 2];
        if (read->offset == archive->saved[i])
            continue;
        archive_db_put_position(archive->db, read->place,
                                i % 2 ? state_position(survey, i / 2) : read->offset);
        archive->saved[i] = read->offset;
        moved[count++] = (struct errand){ERRAND_COMMIT, read->place, .offset = read->offset};
    }
    bool ok = save(archive) && errands_run(archive->remote, moved, count);
    free(moved);
    return ok;
}

static bool catch_up(struct archive *archive)
{
    return errands_run(archive->remote, archive->copy_reads, archive->survey.queues.count) &&
           survey_read(&archive->survey) && fetch_extras(archive) && save_and_commit(archive);
}

static bool resume(struct archive *archive, struct errand *reads)
{
    const struct queue_list *queues = &archive->survey.queues;
    int64_t *ends =
        errands_find(archive->remote, reads->place.topic, queues, (struct position){POSITION_LATEST});
    for (size_t i = 0; ends && i < queues->count; i++) {
        int64_t position = archive_db_position(archive->db, reads[i].place);
        reads[i].offset = position > ends[i] ? 0 : position; /* past the end: the topic was created anew */
    }
    bool ok = ends != NULL;
    free(ends);
    return ok;
}

static bool begin(struct archive *archive)
{
    const struct queue_list *queues = &archive->survey.queues;
    archive->survey = (struct survey){archive->remote, on_record, archive};
    if (!survey_open(&archive->survey, NULL))
        return false;
    archive->copy_reads =
        errands_for_queues(queues, (struct errand){ERRAND_READ,
                                                   {archive->remote->subscription->poison_topic},
                                                   .stop = INT64_MAX,
                                                   .on_message = on_copy,
                                                   .ctx = archive});
    archive->saved = xcalloc(2 * queues->count, sizeof *archive->saved);
    return resume(archive, archive->copy_reads) && resume(archive, archive->survey.reads);
}

static void end(struct archive *archive)
{
    free(archive->extras);
    free(archive->saved);
    free(archive->copy_reads);
    survey_clear(&archive->survey);
    *archive = (struct archive){archive->remote, archive->db};
}

static bool has_same_queues(struct archive *archive)
{
    struct queue_list queues;
    bool same = !remote_queues(archive->remote, archive->remote->subscription->state_topic, &queues) ||
                queues.count == archive->survey.queues.count;
    queue_list_clear(&queues);
    return same;
}

/* Outlasts trouble with the broker, but not with the file. */
static bool follow(struct archive *archive)
{
    struct remote *remote = archive->remote;
    for (bool ready = true, healthy = true; remote_rest(remote, FOLLOW_MS), !remote->stopped;) {
        if (!ready || !has_same_queues(archive)) {
            end(archive);
            ready = begin(archive);
        }
        bool ok = ready && catch_up(archive);
        if (!ok && !save(archive)) /* others may be waiting for the file */
            return false;
        if (ok != healthy && !remote->stopped)
            call_note(remote->call, "%s%s", ok ? "reading again" : remote->err.text,
                      ok ? "" : "; trying again");
        healthy = ok;
    }
    return true;
}

static void report(const struct archive *archive)
{
    const struct call *call = archive->remote->call;
    int64_t total, open;
    archive_db_count(archive->db, &total, &open);
    if (call->json)
        printf("{\"messages\":%" PRId64 ",\"open\":%" PRId64 "}\n", total, open);
    else
        printf("%s has %" PRId64 " message%s of group %s, %" PRId64 " still open.\n", call_option(call, "db"),
               total, plural((size_t)total), archive->remote->subscription->group, open);
    (void)fflush(stdout);
}

static int archive_all(struct remote *remote)
{
    const struct call *call = remote->call;
    const struct subscription_config *config = remote->subscription;
    const char *named = call_option(call, "group");
    if (named && (!strcmp(named, config->group) || !strcmp(named, config->state_group)))
        return call_fail(call, "the sidecars use group %s; the archive needs one of its own", named);
    struct archive archive = {remote, archive_db_open(call_option(call, "db"), config->group, &remote->err)};
    if (!archive.db)
        return remote_fail(remote);
    remote->group = named ? named : config->archive_group;
    bool ok = begin(&archive) && catch_up(&archive);
    if (ok && call_option(call, "follow")) {
        remote_catch_signals(remote);
        report(&archive);
        ok = follow(&archive);
    } else if (ok) {
        report(&archive);
    }
    end(&archive);
    archive_db_close(archive.db);
    return ok ? EXIT_SUCCESS : remote_fail(remote);
}

static int run(struct call *call)
{
    if (!span_of(call_option(call, "db")).size)
        return call_misuse(call, "it needs --db FILE");
    return remote_for_one(call, archive_all);
}

const struct command command_poison_archive = {
    .name = "poison archive",
    .summary = "copy messages and verdicts into SQLite",
    .details = "Stores each poisoned or held message, with what became of it, in the table poison_message, "
               "which outlives the broker's retention. It goes on from where it stopped, and is safe to run "
               "twice. Several subscriptions can share a file.",
    .flags = COMMAND_SUBSCRIPTION | COMMAND_JSON,
    .options =
        (const struct command_option[]){
            {"db", "FILE", "The SQLite file. It is created if it is missing."},
            {"follow", NULL, "Keep it up to date until stopped.", 'f'},
            {"group", "GROUP", "The group to read under. Default: the subscription's, with _archive added."},
            {0},
        },
    .run = run,
};
