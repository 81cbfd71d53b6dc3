#include "cli/poison/reopen.h"

#include "base/memory.h"
#include "cli/poison/fetch.h"
#include "cli/poison/story.h"
#include "core/key.h"

/* `ctx` is an array with one struct stories for each operand. */
static void on_record(void *ctx, struct book *book, struct entry *entry, const State__Page *page,
                      const State__Record *record)
{
    struct stories *stories = ctx;
    for (size_t i = 0; i < (size_t)book->survey->remote->call->operand_count; i++)
        stories_on_record(&stories[i], book, entry, page, record);
}

/* The entry starts with no failed replays and a new age, so that case_expiry does not close it again. It
 * cannot halt its queue, which has passed it. */
static void add_entry(struct ledger *ledger, const struct entry *closed, const struct message *original)
{
    struct span key = key_dup_under_setting(ledger->source.key_setting, original, entry_key(closed));
    struct entry *entry = ledger_add(ledger, closed->offset, entry_id(closed), key, entry_tag(closed));
    free((char *)key.data);
    entry->copy_offset = closed->copy_offset;
    entry->stored_unix_ms = closed->stored_unix_ms;
    entry->copied_unix_ms = closed->copied_unix_ms;
    entry->opened_unix_ms = clock_system_unix_ms();
    entry->failed_unix_ms = entry_is_untried(closed) ? 0 : entry->opened_unix_ms;
    entry->size = closed->size;
    entry->attempts = closed->attempts;
    entry->reason = closed->reason;
    entry->in_source = closed->in_source;
    entry->repaired = closed->repaired;
    entry->loose = closed->loose;
}

static bool reopen_story(const struct story *story, const char *id)
{
    struct remote *remote = story->book->survey->remote;
    const struct entry *present = ledger_find(&story->book->ledger, story->last->offset, span_of(id));
    if (present && !present->verdict) /* the id is repeated on the command line */
        return true;
    if (present) /* the owner ignores an OPEN record for an entry that it still has */
        return error_set(&remote->err, "no sidecar has closed %s yet; run this again once one owns queue %s",
                         id, book_queue(story->book));
    struct message *original = nullptr;
    if (!fetch_original(story->book, story->last, &original))
        return false;
    bool has_body = original || call_option(remote->call, "body-file");
    if (!has_body)
        return error_set(&remote->err, "the broker no longer has the body of %s; pass it with --body-file",
                         id);
    add_entry(&story->book->ledger, story->last, original);
    free(original);
    return true;
}

static bool reopen_id(struct remote *remote, const struct stories *stories, const char *id)
{
    size_t reopened_count = 0;
    for (size_t i = 0; i < stories->count; i++) {
        if (!is_discarded(stories->stories[i].last))
            continue;
        if (!reopen_story(&stories->stories[i], id))
            return false;
        reopened_count++;
    }
    return reopened_count ||
           error_set(&remote->err, "%s is not recorded as dropped or expired; 'poison show' tells its state",
                     id);
}

bool reopen_load_survey(struct survey *survey)
{
    struct remote *remote = survey->remote;
    const struct call *call = remote->call;
    size_t id_count = (size_t)call->operand_count;
    struct stories *stories = xcalloc(id_count, sizeof *stories);
    for (size_t i = 0; i < id_count; i++)
        stories[i].id = span_of(call->operands[i]);
    survey->on_record = on_record;
    survey->ctx = stories;
    bool ok = survey_open(survey, call_option(call, "queue")) && survey_read(survey);
    survey->on_record = nullptr;
    survey->ctx = nullptr;
    for (size_t i = 0; i < id_count; i++) {
        ok = ok && (reopen_id(remote, &stories[i], call->operands[i]) ||
                    error_wrap(&remote->err, "nothing was done"));
        stories_clear(&stories[i]);
    }
    free(stories);
    return ok;
}

void reopen_add_records(struct petition *petition, const struct items *items)
{
    for (const struct item *item = items->items; item < items->items + items->count; item++) {
        if (item->entry->page_offset >= 0)
            continue;
        State__Record record;
        record_init(&record, STATE__RECORD__KIND__OPEN, item->entry);
        petition_add(petition, item->book->queue, item->book->scope, &record);
    }
}
